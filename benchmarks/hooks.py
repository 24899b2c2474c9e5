"""How long a host waits for a hook.

A real `handrail run`, with a scope, a check and a budget, starts this module under the name of a
host, so the hooks that it times are the ones that the wiring wrote. Over HTTP the time is a round
trip on a new connection, as seen by the caller. A command hook is started without a shell, taking
turns with a bare `python -I -S -c pass`. A write's time includes its checkpoint. Every call is
different, and the project has 1,000 files.
"""

import http.client
import itertools
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.measure import row, side_by_side
from tests.support.project import BIN, CHECKOUT, Project, clean_environment

NUMBERS = itertools.count()
CALLS = {
    "a read": lambda n: ("Read", {"file_path": f"src/{n % 1000}.py", "offset": n}),
    "a shell call": lambda n: ("Bash", {"command": f"cd src && pytest -q -k case{n} | tail -5"}),
    "a 4 KB write": lambda n: (
        "Write",
        {"file_path": f"src/{n % 1000}.py", "content": "x\n" * 2000},
    ),
    "a refused write": lambda n: ("Bash", {"command": f"echo {n} > notes{n}.txt"}),
}
LARGE = {
    "a 1 MB write": lambda n: ("Write", {"file_path": "src/0.py", "content": "x = 1\n" * 150_000})
}


def entry(make):
    number = next(NUMBERS)
    name, arguments = make(number)
    return {"tool_name": name, "tool_input": arguments, "tool_use_id": f"toolu_{number}"}


def before(make):
    return json.dumps({"hook_event_name": "PreToolUse", "cwd": os.getcwd(), **entry(make)}).encode()


def after(make):
    output = "".join(f"def f{next(NUMBERS)}(): pass\n" for _ in range(200))
    calls = [entry(make) | {"tool_response": output}]
    return json.dumps({"hook_event_name": "PostToolBatch", "tool_calls": calls}).encode()


def registered(settings_file):
    return json.loads(Path(settings_file).read_text())["hooks"]["PreToolUse"][0]["hooks"][0]


def as_claude():
    url = urlsplit(registered(sys.argv[3])["url"])

    def timed(payload, make, rounds):
        bodies = iter([payload(make) for _ in range(rounds + 2)])

        def post():
            connection = http.client.HTTPConnection(url.netloc)
            connection.request("POST", url.path, next(bodies))
            reply = connection.getresponse().read()
            connection.close()
            assert reply == b"{}" or b"OUT_OF_SCOPE" in reply, reply

        return side_by_side({"hook": post}, rounds)["hook"]

    for name, make in CALLS.items():
        row(f"HTTP hook before {name}", timed(before, make, 300), " ms", at_most=2)
    for name in ("a read", "a shell call"):
        row(f"HTTP hook after {name}", timed(after, CALLS[name], 300), " ms", at_most=2)
    for name, make in LARGE.items():
        row(f"HTTP hook before {name}", timed(before, make, 20), " ms")


def as_qwen():
    command = shlex.split(registered(os.environ["QWEN_CODE_SYSTEM_SETTINGS_PATH"])["command"])

    def start(argv, make):
        return lambda: subprocess.run(argv, input=before(make), capture_output=True, check=True)

    for name, make in CALLS.items():
        bare = start([sys.executable, "-I", "-S", "-c", "pass"], make)
        ms = side_by_side({"hook": start(command, make), "bare": bare}, 60)
        detail = f"{ms['hook']:.1f} ms beside {ms['bare']:.1f} ms for a bare `python -I -S`"
        row(f"Command hook before {name}", ms["hook"] / ms["bare"], "x", at_most=1.5, detail=detail)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = clean_environment(folder) | {"PYTHONPATH": str(CHECKOUT)}
        files = {f"src/{n}.py": f"value = {n}\n" for n in range(1000)}
        project = Project(folder / "project", env, files)
        for host in ("claude", "qwen"):
            program = folder / host
            program.write_text(
                f'#!/bin/sh\nexec {sys.executable} -m benchmarks.hooks {host} "$@"\n'
            )
            program.chmod(0o755)
            options = ["--scope=src/**", "--check=true", "--budget=5"]
            command = [BIN / "handrail", "run", *options, "--", program]
            done = subprocess.run(command, cwd=project.root, env=env, stderr=subprocess.PIPE)
            assert done.returncode == 0, done.stderr.decode()


if __name__ == "__main__":
    {"claude": as_claude, "qwen": as_qwen, "": main}["".join(sys.argv[1:2])]()
