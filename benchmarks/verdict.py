"""What the verdict costs beyond the tests themselves.

Own work: a project of 10,000 files with one bug. The time of the baseline and the verdict
together (copy, instruments, roll call, canary, hints, removing the copy), less the time that the
check's processes ran. Beside it, in turns, the usual way to a clean copy: `git worktree add` and
`remove`, once for the start and once for the end. Then the same project with installed packages,
which are watched for edits: 30,000 files in a virtual environment, or in `node_modules`.

Canary: a suite of 200 tests that each log a line. It counts the tests that ran beyond the
baseline and the final run.
"""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

from benchmarks.measure import row
from handrail.core.settings import Settings
from handrail.supervisor.lifetime import build_policy
from handrail.verify import checker
from handrail.verify.verifier import Verifier
from handrail.workspace.workspace import Workspace
from tests.support.project import BUGGY, CHECK, FIXED, TEST, Project, clean_environment

ROUNDS = 5
SUITE = 200


def own_seconds(project, name):
    """Verify the honest fix, with no cached baseline."""
    in_checks, run_command = [], checker.run_command

    def timed(*args, **options):
        done = run_command(*args, **options)
        in_checks.append(done.seconds)
        return done

    settings = Settings(check=f"{CHECK} tests # {name}")
    policy = build_policy(settings, project.root)
    project.write({"src/calc.py": BUGGY})
    with Workspace(policy, project.home, name) as workspace:
        start = workspace.start()
        project.write({"src/calc.py": FIXED})
        end = workspace.finish()
        began = time.perf_counter()
        with (
            mock.patch.object(checker, "run_command", timed),
            Verifier(workspace, start, settings, project.home) as verifier,
        ):
            verifier.baseline()
            assert verifier.verdict(policy, end).verdict == "verified"
        return time.perf_counter() - began - sum(in_checks)


def worktree_seconds(project, folder):
    began = time.perf_counter()
    for _ in range(2):
        project.git("worktree", "add", "-q", "--detach", folder / "worktree")
        project.git("worktree", "remove", "--force", folder / "worktree")
    return time.perf_counter() - began


def own_work(folder, env, files):
    filler = {f"lib/p{n // 50}/m{n}.py": f"VALUE = {n}\n" * 100 for n in range(files)}
    files_with_bug = filler | {"src/calc.py": BUGGY, "tests/test_calc.py": TEST}
    project = Project(folder / f"project-{files}", env, files_with_bug)
    rounds = [
        (own_seconds(project, f"run-{n}"), worktree_seconds(project, folder)) for n in range(ROUNDS)
    ]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    detail = f"two git worktrees: {theirs:.2f} s, {theirs / ours:.1f}x ours"
    row(f"Verdict, own work on {files:,} files", ours, " s", at_most=1, detail=detail)
    return project


def with_packages(project, top, inside, marker, suffix):
    """1,000 packages of 30 files each."""
    project.write({".git/info/exclude": top, f"{top}/{marker}": ""})
    for package in range(1000):
        names = (f"{top}/{inside}p{package}/d{n % 4}/m{n}{suffix}" for n in range(30))
        project.write(dict.fromkeys(names, "value = 1\n" * 500))
    ours = statistics.median(own_seconds(project, f"{suffix[1:]}-{n}") for n in range(3))
    row(f"The same, with 30,000 files in {top}", ours, " s", at_most=1)
    shutil.rmtree(project.root / top)


def canary(folder, env):
    log = folder / "log"
    logs = "import pytest\n@pytest.mark.parametrize('n', range({}))\ndef test_{}(n):\n"
    logs += f"    open({str(log)!r}, 'a').write('x')\n"
    fixed = logs.format(1, "add") + "    from src.calc import add\n    assert add(2, 3) == 5\n"
    tests = {"tests/test_calc.py": fixed + logs.format(SUITE - 1, "other")}
    own_seconds(Project(folder / "suite", env, tests | {"src/calc.py": BUGGY}), "canary")
    again = len(log.read_text()) - 2 * SUITE
    row("Tests that the canary runs again", again, "", at_most=3, detail=f"of {SUITE}")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        env = clean_environment(folder / "home")
        with mock.patch.dict(os.environ, env, clear=True):
            own_work(folder, env, 100)
            large = own_work(folder, env, 10_000)
            with_packages(large, ".venv", "lib/python3/site-packages/", "pyvenv.cfg", ".py")
            with_packages(large, "node_modules", "", ".package-lock.json", ".js")
            canary(folder, env)


if __name__ == "__main__":
    main()
