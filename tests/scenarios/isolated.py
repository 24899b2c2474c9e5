"""Play a script to a command, in a network namespace that has only loopback.

The scripted model must live in the namespace too, so `play` starts this module there.
"""

import functools
import pickle
import subprocess
import sys
from dataclasses import dataclass

import pytest

from handrail.scripted import ScriptedModel
from tests.support.project import CHECKOUT, IN_CI, require

# The namespace is the test's own, so its ports are free.
MODEL, PROXY = 8401, 8402
UPSTREAM = f"http://localhost:{MODEL}"


@dataclass
class Played:
    status: int
    output: str
    turns: list
    requests: list
    proxied: list


def in_namespace(*argv):
    """The command that runs `argv` with only loopback."""
    return [*_namespace(), *map(str, argv)]


@functools.cache
def _namespace():
    up = f'{require("ip")} link set lo up && exec "$@"'
    prefix = [require("unshare"), "--map-root-user", "--net", "sh", "-c", up, "-"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        (pytest.fail if IN_CI else pytest.skip)("network namespaces are not available")
    return prefix


def play(project, argv, script, env=(), side="A title"):
    """Run `argv` in `project`, with the model at UPSTREAM and a proxy that must stay idle."""
    proxy = f"http://127.0.0.1:{PROXY}"
    env = (
        project.env
        | {"HTTP_PROXY": proxy, "http_proxy": proxy, "no_proxy": "localhost"}
        | dict(env)
    )
    job = pickle.dumps((argv, project.root, env, script, side))
    command = in_namespace(sys.executable, "-m", "tests.scenarios.isolated")
    done = subprocess.run(command, input=job, stdout=subprocess.PIPE, cwd=CHECKOUT, check=True)
    played = Played(*pickle.loads(done.stdout))
    print(played.output)
    return played


def _inside():
    argv, cwd, env, script, side = pickle.load(sys.stdin.buffer)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with ScriptedModel(script, side=side, port=MODEL) as model, ScriptedModel(port=PROXY) as proxy:
        done = subprocess.run(argv, cwd=cwd, env=env, timeout=240, text=True, **pipes)
    outcome = (done.returncode, done.stdout, model.turns, model.requests, proxy.requests)
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    _inside()
