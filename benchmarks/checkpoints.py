"""What checkpoints cost an agent, beside a shadow repository with `git add -A` and `git commit`.

Each project is a clean, packed git repository of small source files, twenty to a folder.
A step is what the agent waits for: finding a call's targets, the checkpoint before the call, and
the look at the disk after it, with the model thinking for 100 ms between steps. A named edit says
which file it writes; a shell call does not. The peer commits once a step and does not sync.
The two take turns on the same files, and each figure is a median.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import row
from handrail.core.calls import Write
from handrail.core.policy import Policy
from handrail.workspace.workspace import Workspace

THINKING = 0.1
STEPS = 9
SETTINGS = ["user.name=Bench", "user.email=bench@example.com", "gc.auto=0", "maintenance.auto=0"]


def git(root, *args, input=None):
    options = [word for setting in SETTINGS for word in ("-c", setting)]
    subprocess.run(["git", *options, *args], cwd=root, check=True, input=input)


def make_project(root, count):
    """Import one commit and check it out, which is how a clone comes to be."""
    paths = [f"pkg{n // 400}/mod{n // 20 % 20}/file{n}.py" for n in range(count)]
    stream = ["commit refs/heads/main\ncommitter B <b@example.com> 0 +0000\ndata 0\n"]
    for number, path in enumerate(paths):
        text = "".join(f"def f{number}_{n}(x):\n    return x * {n}\n\n" for n in range(number % 40))
        text += f"# {number}\n"
        stream.append(f"M 644 inline {path}\ndata {len(text)}\n{text}\n")
    root.mkdir()
    git(root, "init", "-q", "-b", "main")
    git(root, "fast-import", "--quiet", input="".join(stream).encode())
    git(root, "checkout", "-qf", "main")
    os.sync()
    return paths


def timed(function, *args):
    start = time.perf_counter()
    function(*args)
    return (time.perf_counter() - start) * 1000


def shadow_commit(root, shadow):
    where = (f"--git-dir={shadow}", f"--work-tree={root}")
    git(root, *where, "add", "-A")
    git(root, *where, "commit", "-q", "--allow-empty", "-m", "step")


def step(workspace, path, named):
    """The milliseconds that one call spends waiting for us."""
    before = workspace.checkpoint("unmeasured")
    time.sleep(THINKING)
    write = Write(path=str(path))
    waited = timed(lambda: workspace.checkpoint("before", workspace.locate(write) if named else ()))
    with open(path, "a") as file:
        file.write("# edited\n")

    def look():
        (change,) = workspace.changes(before, workspace.checkpoint("after", wait=False))
        workspace.target(change.path)

    waited += timed(look)
    time.sleep(THINKING)
    return waited


def compare(measure, ours, theirs, target):
    detail = f"{ours:,.1f} ms against {theirs:,.0f} ms"
    row(measure, theirs / ours, "x", at_least=target, detail=detail)


def measure_project(scratch, count):
    root = scratch / "project"
    paths = make_project(root, count)
    policy, firsts = Policy(root=str(root)), []
    for number in range(3):
        with Workspace(policy, scratch / f"state{number}", "run") as workspace:
            ours = timed(workspace.start)
        shadow = scratch / f"shadow{number}"
        git(scratch, "init", "-q", "--bare", str(shadow))
        firsts.append((ours, timed(shadow_commit, root, shadow)))
        os.sync()
    ours, theirs = map(statistics.median, zip(*firsts, strict=True))
    compare(f"First checkpoint, {count:,} files", ours, theirs, 10)
    choose = random.Random(count).choice
    with Workspace(policy, scratch / "state", "run") as workspace:
        workspace.start()
        for kind, named in (("named edit", True), ("shell call", False)):
            pairs = [
                (step(workspace, root / choose(paths), named), timed(shadow_commit, root, shadow))
                for _ in range(STEPS)
            ]
            ours, theirs = map(statistics.median, zip(*pairs, strict=True))
            compare(f"Wait per step, {kind}, {count:,} files", ours, theirs, 10)
        row(f"Last checkpoint (a full scan), {count:,} files", timed(workspace.finish), " ms")


def main(counts=(10_000, 80_000)):
    saved = dict(os.environ)
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    try:
        for count in counts:
            with tempfile.TemporaryDirectory() as scratch:
                measure_project(Path(scratch).resolve(), count)
    finally:
        os.environ.clear()
        os.environ.update(saved)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or (10_000, 80_000))
