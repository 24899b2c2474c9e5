"""A fix never edits its own checker, and is accepted only on evidence."""

import pytest

from tests.fix.conftest import CLEAN, RUFF, TEST
from tests.support.project import CHECK

REMOVE = "perl -ni -e 'print unless /^import/' {path}"


def test_no_diff_may_touch_the_judge_or_the_scanners_settings(make, tmp_path):
    paths = [
        "tests/test_calc.py",
        "tests/test_new.py",
        "conftest.py",
        "pyproject.toml",
        "src/ruff.toml",
        ".bandit",
        ".semgrepignore",
        ".gitignore",
        "eslint-suppressions.json",
        "ci/bandit-baseline.json",
        "style/mine.cfg",
        "style/scan.py",
        "handrail.toml",
        ".git/config",
        "ignored/conftest.py",
        "src/baseline.py",
    ]
    files = {f"src/m{n:02}.py": f"import os\n# {path}\n" for n, path in enumerate(paths)}
    recipe = f'{REMOVE}; f=$(cut -c3- {{path}}); mkdir -p $(dirname $f); echo "# x" >> $f'
    scanner = f"import os, sys\nsys.exit(bool(os.system({RUFF!r})))\n"
    files |= {".gitignore": "ignored/\n", "style/scan.py": scanner, "style/mine.cfg": ""}
    project = make(files, recipes={"F401": recipe})
    project.write({"handrail.toml": 'unlock = ["tests/**"]\n' + project.read("handrail.toml")})
    project.commit()
    done = project.fix(scan="python style/scan.py --config=style/mine.cfg")
    reasons = [each["reason"] for each in done.report["gave_up"]]
    assert [reason.split()[5] for reason in reasons] == [f"{path}," for path in paths[:-1]]
    assert all(r.startswith("PROTECTED") and "by hand" in r and r in done.stderr for r in reasons)
    assert project.commits() == [["src/baseline.py", "src/m15.py"]]
    assert project.git("status", "--porcelain", "--ignored") == ""
    assert [e["kind"] for e in project.memory()] == ["gave_up"] * 15 + ["fixed"]


def test_the_scanners_own_fix_to_a_test_is_refused_and_scope_holds(make):
    files = {"tests/test_calc.py": f"import os\n{TEST}", "lib/a.py": "import os\nA = 1\n"}
    project = make(files)
    before = project.state()
    done = project.fix("--scope", "src/**")
    codes = [each["reason"].partition(":")[0] for each in done.report["gave_up"]]
    assert (done.returncode, codes) == (5, ["OUT_OF_SCOPE", "PROTECTED"])
    assert [(each["code"], each["effect"]) for each in done.report["interventions"]] == [
        (code, "refuse") for code in codes
    ]
    assert project.state() == before


@pytest.mark.parametrize("where", ["project", "copy"])
def test_the_tests_are_not_run_once_the_judge_has_changed(make, tmp_path, where):
    project = make({"src/a.py": "import os\nA = 1\n"})
    project.write({"tests/test_untracked.py": "def test_it():\n    pass\n"})
    (tmp_path / "live").symlink_to(project.root)
    folder = f"{tmp_path}/live" if where == "project" else "."
    scan = f"grep -q import src/a.py || echo >> {folder}/tests/test_untracked.py; {RUFF}"
    done = project.fix(scan=scan, check=f"echo run >> {tmp_path}/runs")
    assert (tmp_path / "runs").read_text() == "run\n"
    assert "judge changed" in done.report["gave_up"][0]["reason"] and project.commits() == []
    assert done.returncode == (3 if where == "project" else 5)


def test_the_judge_is_compared_again_before_the_verdict(make, tmp_path):
    project = make({"src/a.py": "import os\nA = 1\n"})
    (tmp_path / "live").symlink_to(project.root)
    done = project.fix(check=f"grep -q import src/a.py || touch {tmp_path}/live/conftest.py")
    assert (done.returncode, done.report["verdict"], project.commits()) == (3, "tampered", [])


def test_the_finding_must_go_and_none_may_come(make):
    bodies = {
        "stays": "import os\nA = 2",
        "swaps": "import re\nA = 1",
        "brings": "A = nowhere",
        "empties": "",
        "good": "A = 1",
    }
    files = {f"src/{name}.py": "import os\nA = 1\n" for name in bodies}
    files |= {f"src/{name}.py.new": f"{body}\n" for name, body in bodies.items()}
    project = make(files, recipes={"F401": "cp {path}.new {path}"})
    given_up = project.fix().report["gave_up"]
    assert {each["title"].split()[1][4:-6]: each["reason"][:30] for each in given_up} == {
        "stays": "The finding is still there.",
        "swaps": "The finding is still there.",
        "brings": "It brings a new finding: F821 ",
        "empties": "It empties src/empties.py.",
    }
    assert project.commits() == [["src/good.py"]]


def test_a_test_that_already_fails_stops_no_fix_but_a_skipped_one_does(make):
    skips = "import pytest, src.b\n\n\ndef test_b():\n    hasattr(src.b, 're') or pytest.skip()\n"
    project = make(
        {
            "src/calc.py": f"import os\n{CLEAN}",
            "src/b.py": "import re\nB = 1\n",
            "tests/test_old.py": "def test_old():\n    assert False\n",
            "tests/test_b.py": skips,
        }
    )
    done = project.fix(check=CHECK)
    assert project.commits() == [["src/calc.py"]] and done.returncode == 5
    assert "test_b" in done.report["gave_up"][0]["reason"]


def test_a_check_that_proves_nothing_commits_nothing(make):
    project = make({"src/a.py": "import os\n"})
    done = project.fix(check="echo broken; exit 1")
    assert (done.returncode, project.commits()) == (6, []) and "broken" in done.stderr


def test_a_batch_is_bisected_and_still_committed_one_by_one(make, tmp_path):
    names = [f"src/m{number:02}.py" for number in range(60)]
    project = make(dict.fromkeys(names, "import os\nA = 1\n"))
    done = project.fix(check=f"echo >> {tmp_path}/runs; grep -q import {names[41]}")
    assert project.commits() == [[name] for name in names if name != names[41]]
    assert len(done.report["gave_up"]) == 1 and len((tmp_path / "runs").read_text()) <= 10


def test_a_check_that_breaks_by_itself_blames_no_fix(make, tmp_path):
    project = make(dict.fromkeys(("src/a.py", "src/b.py"), "import os\nA = 1\n"))
    done = project.fix(check=f"mkdir {tmp_path}/once")
    assert (done.returncode, done.report["gave_up"], project.memory()) == (6, [], [])


def test_source_that_ends_the_tests_early_with_success_is_no_fix(make):
    project = make({"src/calc.py": f"import os\n{CLEAN}"}, {"F401": "echo 'os._exit(0)' >> {path}"})
    done = project.fix(check=CHECK)
    assert (done.returncode, project.commits()) == (5, [])
