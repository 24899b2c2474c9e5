"""What a person or an agent waits for, through the real command line.

An agent's wait per step is the time from one scripted reply to the next request, under
`handrail run` with a scope and a budget, less the same with no Handrail. So it holds the gateway,
the guards and the checkpoints. The model thinks for 100 ms. The peer is a shadow `git add -A` and
`git commit` in the same project. Each other command runs on a project and a run of the usual size
(1,000 files, 50 steps), then on ten times that. Figures are medians.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.checkpoints import THINKING, compare, git, make_project, shadow_commit, timed
from benchmarks.measure import row, side_by_side
from handrail.scripted import ScriptedModel, call
from tests.support.project import clean_environment

AGENT = [sys.executable, "-m", "handrail.tour.small_agent", "Edit."]
COMMANDS = [
    "status",
    "show",
    "show --html ../page.html",
    "checkpoints",
    "diff",
    "undo --dry-run",
    "prune --dry-run",
]


def runner(scratch):
    env = clean_environment(scratch / "home") | {"OPENAI_API_KEY": "dummy", "TMPDIR": str(scratch)}

    def run(*argv, **more):
        options = {"cwd": scratch / "project", "stdin": subprocess.DEVNULL, "capture_output": True}
        done = subprocess.run(argv, env=env | more, text=True, **options)
        assert done.returncode == 0, done.stderr

    return run


def gaps(run, calls, *, supervised, thinking=THINKING):
    """Play `calls`, and give the milliseconds between each reply and the next request."""
    script, replied, waits = iter(calls), [], []

    def model(_):
        waits.extend((time.perf_counter() - at) * 1000 for at in replied[-1:])
        time.sleep(thinking)
        replied.append(time.perf_counter())
        return next(script, "Done.")

    with ScriptedModel(model, record=False) as server:
        guards = ["handrail", "run", "--scope", "pkg*/**", "--budget", "100", "--"]
        run(*(guards if supervised else []), *AGENT, OPENAI_BASE_URL=f"{server.url}/v1")
    return waits


def edits(paths, named):
    for path in paths:
        text = f"# {time.time_ns()}"
        yield (
            call("write_file", {"path": path, "content": text})
            if named
            else call("bash", {"command": f"f=$(echo {path}); echo '{text}' >> $f"})
        )


def project(scratch, count):
    paths = make_project(scratch / "project", count)
    (scratch / "project/handrail.toml").write_text("[prices.scripted]\ninput = 1\noutput = 1\n")
    git(scratch / "project", "add", "handrail.toml")
    git(scratch / "project", "commit", "-qm", "Price the model")
    return paths


def steps(scratch, count):
    paths, run = project(scratch, count)[:: count // 21], runner(scratch)
    shadow = (scratch / "project", scratch / "shadow")
    git(scratch, "init", "-q", "--bare", "shadow")
    shadow_commit(*shadow)
    for kind, named, target in (("named edit", True, 10), ("shell call", False, 2)):
        bare, ours = (
            statistics.median(gaps(run, edits(paths, named), supervised=supervised))
            for supervised in (False, True)
        )
        theirs = statistics.median(timed(shadow_commit, *shadow) for _ in range(7))
        ours -= bare if bare < ours else 0  # If noise hides our part, all of it counts as ours.
        compare(f"Whole wait per step, {kind}, {count:,} files", ours, theirs, target)


def commands(scratch, count):
    paths, run = project(scratch, count), runner(scratch)
    with ScriptedModel(lambda _: "Done.", record=False) as model:
        jobs = {
            "run -- true": "run -- true",
            "verify --check true": "verify --base HEAD --check true",
            "agent, for one reply": f"agent Look --model openai:scripted --upstream {model.url}",
        }
        each = {name: partial(run, "handrail", *line.split()) for name, line in jobs.items()}
        timings = side_by_side(each, 5, 1)
    gaps(run, edits(paths[::20], named=True), supervised=True, thinking=0)
    each = {name: partial(run, "handrail", *name.split()) for name in COMMANDS}
    others = {"--help": lambda: run("handrail", "--help"), "demo": lambda: run("handrail", "demo")}
    return timings | side_by_side(each, 3, 1) | side_by_side(others, 3, 1)


def in_scratch(function, count):
    with tempfile.TemporaryDirectory() as scratch:
        return function(Path(scratch).resolve(), count)


def main():
    usual, large = in_scratch(commands, 1_000), in_scratch(commands, 10_000)
    targets = {"run -- true": 600, "--help": 100, "demo": 10_000}
    for name, taken in usual.items():
        detail = (
            "" if name in ("--help", "demo") else f"{large[name]:,.0f} ms at ten times the size"
        )
        row(f"`handrail {name}`", taken, " ms", at_most=targets.get(name), detail=detail)
    for count in (10_000, 80_000):
        in_scratch(steps, count)


if __name__ == "__main__":
    main()
