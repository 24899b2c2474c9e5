"""What batching saves `handrail fix`, and what it does to a published package.

    python -m benchmarks.fix [--offline]

Batches: 200 unused imports, found and fixed by real ruff. Three, at seeded places, are imports that
a test relies on. The check is pytest, and counts its own runs: the one at the start and the canary
are included. One at a time would take 200. The imports lie in 200 files, and then all in one.

Package: the source distribution of a release, from PyPI, installed and committed. Ruff scans
its source with many rules, and only the fixes in the SARIF are used. Findings are counted
by running ruff, and tests by running pytest, before and after and apart from Handrail.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import row
from benchmarks.packages import PYTEST, Package, install
from tests.support.project import CHECK, Project, clean_environment

FIXES, BAD = 200, 3
RELEASE = "toolz==1.2.0"
RULES = "B,C4,E,F,FURB,I,PERF,PIE,PLR,RET,RUF,SIM,UP,W"


def fix(project, scan, check):
    started = time.perf_counter()
    done = project.handrail("fix", "--scan", scan, "--check", check, "--auto", "all", "--json")
    return json.loads(done.stdout or sys.exit(done.stderr)), time.perf_counter() - started


def batches(folder, env, files):
    homes = [f"m{number % files}" for number in range(FIXES)]
    sources = {f"src/{home}.py": "" for home in homes}
    for number, home in enumerate(homes):
        sources[f"src/{home}.py"] += f"import json as name{number}\n"
    bad = random.Random(files).sample(range(FIXES), BAD)
    tests = "".join(
        f"def test_{number}():\n    from src.{homes[number]} import name{number}\n"
        for number in bad
    )
    project = Project(folder / f"in-{files}", env, sources | {"tests/test_all.py": tests})
    checks, scans = folder / f"checks-{files}", folder / f"scans-{files}"
    scan = f"echo >> {scans}; ruff check --isolated --select F401 --output-format sarif src"
    report, seconds = fix(project, scan, f"echo >> {checks}; {CHECK}")
    commits = int(project.git("rev-list", "--count", "main..HEAD"))
    assert (commits, len(report["gave_up"])) == (FIXES - BAD, BAD)
    runs = len(checks.read_text())
    row(
        f"Check runs for {FIXES} fixes with {BAD} bad, in {files} file{'s' * (files > 1)}",
        100 * runs / FIXES,
        "% of one at a time",
        at_most=25,
        detail=f"{runs} checks, {len(scans.read_text())} scans, {commits} commits, {seconds:.1f} s",
    )


def package(folder, env):
    check = f"{PYTEST} --doctest-modules toolz"
    install(Package(RELEASE, check, "toolz/__init__.py", "", "", "pytest"), folder / "package")
    project = Project(folder / "package", env)
    scan = f"ruff check --isolated --select {RULES} --exclude tests --output-format sarif toolz"

    def measure():
        def output(command):
            options = {"cwd": project.root, "env": env, "capture_output": True, "text": True}
            return subprocess.run(command, shell=True, **options).stdout

        counts = re.findall(r"\d+ (?:passed|failed|error)", output(check).splitlines()[-1])
        return len(json.loads(output(scan))["runs"][0]["results"]), ", ".join(counts)

    found, tests = measure()
    report, seconds = fix(project, scan, check)
    remaining, tests_after = measure()
    assert tests_after == tests and remaining == report["findings_after"]
    row(
        f"Findings that recipes alone removed from {RELEASE}",
        found - remaining,
        "",
        at_least=1,
        detail=f"{found} before, {remaining} after; {report['commits']} commits, "
        f"{len(report['gave_up'])} given up; tests before and after: {tests}; {seconds:.1f} s",
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        (folder / "home").mkdir()
        env = clean_environment(folder / "home")
        for files in (FIXES, 1):
            batches(folder, env, files)
        if "--offline" not in sys.argv:
            package(folder, env)


if __name__ == "__main__":
    main()
