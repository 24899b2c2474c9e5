"""Real ruff, bandit and eslint, and scanners that crash."""

import json
import shlex

import pytest

from tests.fix.conftest import CLEAN, RUFF
from tests.support.project import CHECK, TOOLS, require

EMPTY = json.dumps({"version": "2.1.0", "runs": [{"results": []}]})


def test_each_of_ruffs_fixes_is_a_commit_and_one_that_breaks_a_test_is_given_up(make):
    project = make(
        {
            "src/calc.py": f"import json\nimport os\n\n\n{CLEAN}\n\nNAME = f'calc'\n",
            "src/other.py": "import re\nprint(nowhere)\n",
            "tests/test_json.py": "import src.calc\n\n\ndef test_it():\n    assert src.calc.json\n",
        }
    )
    main = project.git("rev-parse", "main")
    done = project.fix(check=CHECK)
    report = done.report
    assert (done.returncode, report["verdict"], report["ended"]) == (5, "no_regression", "gave_up")
    assert project.commits() == [["src/calc.py"], ["src/calc.py"], ["src/other.py"]]
    assert project.read("src/calc.py") == f"import json\n\n\n{CLEAN}\n\nNAME = 'calc'\n"
    assert project.git("status", "--porcelain") == "" and project.git("rev-parse", "main") == main
    assert project.git("branch", "--show-current").strip() == report["branch"]
    assert (report["findings_before"], report["findings_after"]) == (5, 2)
    (given_up,), (left,) = report["gave_up"], report["left"]
    assert "`json`" in given_up["title"] and "test_json.py::test_it" in given_up["reason"]
    assert left["title"].startswith("F821 src/other.py:1")
    for text in (
        "Gave up on 1 finding",
        "not retried",
        "by hand",
        *map(given_up.get, ("title", "reason")),
    ):
        assert text in done.stderr
    events = [e for e in project.memory() if e["id"] == given_up["id"]]
    assert [(e["kind"], e["source"], e["loop"]) for e in events] == [
        ("fix_failed", "sarif:ruff:F401", 1),
        ("gave_up", "sarif:ruff:F401", 1),
    ]
    assert project.report()["gave_up"] == report["gave_up"]
    page = project.home / "run.html"
    project.handrail("show", "--html", page)
    assert "Fixed (3)" in page.read_text() and "test_it" in page.read_text()
    project.git("switch", "-q", "-")
    assert project.git("branch", "--show-current") == "main\n"


def test_twins_overlaps_and_awkward_files(make):
    name = "src/100% 'odd' #é.py"
    project = make(
        {
            name: '\ufeffimport os, sys\r\nx = "😀"; y = f"a"; z = f"a"\r\n\f\r\nw = f"a"',
            "src/only.py": "import os\n",
            "src/block.py": "def f():\n    import os\n    import re\n",
            "src/nested.py": "def f():\n    unused = f'a'\n    return 1\n",
        }
    )
    done = project.fix()
    assert (done.returncode, done.report["findings_after"]) == (0, 0), done.stderr
    assert (project.root / name).read_bytes().decode() == (
        '\ufeffx = "😀"; y = "a"; z = "a"\r\n\f\r\nw = "a"'
    )
    assert project.read("src/block.py") == "def f():\n    pass\n"
    assert len({finding["id"] for finding in done.report["fixed"]}) == 10
    assert "fix_failed" not in {event["kind"] for event in project.memory()}
    assert max(event["loop"] for event in project.memory()) == 2


def test_rounds_are_limited(make):
    project = make({"src/block.py": "def f():\n    import os\n    import re\n"})
    report = project.fix("--rounds", "1").report
    assert (len(report["fixed"]), report["gave_up"]) == (1, [])
    assert "later round" in report["left"][0]["reason"]


def test_bandit_with_recipes_that_fix_hide_delete_and_break(make):
    require("bandit")
    project = make(
        {
            "src/load.py": "import yaml\n\n\ndef read(text):\n    return yaml.load(text)\n",
            "src/run.py": "def run(text):\n    return eval(text)\n",
            "src/go.py": "def go(text):\n    exec(text)\n",
            "src/sure.py": "def sure(x):\n    assert x\n",
            "src/login.py": "password = 'hunter2hunter2'\n",
        },
        recipes={
            "B506": "sed -i.bak '{line}s/yaml.load/yaml.safe_load/' {path} && rm {path}.bak",
            "B307": "perl -pi -e 's/$/  # nosec/ if $. == {line}' {path}",
            "B102": "rm {path}",
            "B101": "perl -pi -e 's/ +assert x/x/' {path}",
        },
    )
    done = project.fix(scan="python -m bandit -q -f sarif -r --ignore-nosec src")
    assert project.commits() == [["src/load.py"]] and "safe_load" in project.read("src/load.py")
    assert {each["title"][:4]: each["reason"] for each in done.report["gave_up"]} == {
        "B307": "It adds a suppression comment at src/run.py:2.",
        "B102": "It removes src/go.py, or leaves something there that is not a file.",
        "B101": "It breaks the syntax of src/sure.py.",
    }
    assert "B105" in done.report["left"][0]["title"]
    assert "hunter2" not in done.stdout + done.stderr


def test_eslint_with_its_own_fixer_as_a_recipe(make):
    require("eslint", own=True)
    formatter = TOOLS / "node/node_modules/@microsoft/eslint-formatter-sarif/sarif.js"
    project = make(
        {
            "eslint.config.mjs": 'export default [{ rules: { "prefer-const": "error" } }];\n',
            "a.mjs": 'export const s = "😀"; let a = 1;\nlet b = a; // eslint-disable-line\n',
            "b.mjs": "let c = 1;\nlet d = c;\n",
        },
        recipes={"prefer-*": "eslint --fix {path}"},
    )
    done = project.fix(scan=f"eslint -f {shlex.quote(str(formatter))} .")
    assert (done.returncode, len(done.report["fixed"])) == (0, 3), done.stderr
    assert project.commits() == [["a.mjs"], ["b.mjs"]]
    assert project.read("b.mjs") == "const c = 1;\nconst d = c;\n"


@pytest.mark.parametrize(
    ("scan", "cause"),
    [
        ("no-such-scanner", "status 127"),
        ("true", "printed no SARIF"),
        ("ruff check --output-format sarif --no-such-flag .", "--no-such-flag"),
        (f"echo '{EMPTY}'; exit 1", "yet reported no finding"),
        (f"{RUFF}; python -c 'raise KeyError(7)'", "KeyError: 7"),
        (f"{RUFF} --fix", "it changed src/a.py"),
        ("bandit -q -r nowhere -f sarif", "could not read nowhere"),
    ],
)
def test_a_crash_is_an_error_and_never_zero_findings(make, scan, cause):
    done = make({"src/a.py": "import os\n"}).fix(scan=scan)
    assert (done.returncode, done.report["findings_before"]) == (1, None)
    assert "The scanner failed" in done.stderr and cause in done.stderr


def test_no_findings_is_a_success_that_runs_no_check(make, tmp_path):
    project = make({})
    before = project.state()
    done = project.fix(check=f"touch {tmp_path}/checked", auto=None)
    assert done.returncode == 0 and "found nothing" in done.stderr
    assert project.state() == before and not (tmp_path / "checked").exists()


def test_a_scanner_that_dies_later_blames_no_fix(make, tmp_path):
    project = make({"src/a.py": "import os\n"})
    before = project.state()
    done = project.fix(scan=f"mkdir {tmp_path}/once || exit 2; {RUFF}")
    assert (done.returncode, done.report["fixed"], project.memory()) == (1, [], [])
    assert project.state() == before


def test_a_findings_text_stays_text_and_nothing_outside_is_written(make, tmp_path):
    (outside := tmp_path / "outside.py").write_text("x = 1\n")
    message = f"'\"$(touch {tmp_path}/run)`touch {tmp_path}/run`\x1b]0;title\x07\nSigned-off-by: X"

    def result(rule, uri, target=None):
        region = {"startLine": 1}
        change = {"artifactLocation": {"uri": target}, "replacements": [{"deletedRegion": region}]}
        return {
            "ruleId": rule,
            "message": {"text": message},
            "locations": [
                {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
            ],
            "fixes": [{"artifactChanges": [change]}] if target else [],
        }

    results = [
        result("far", outside.as_uri(), outside.as_uri()),
        result("reach", "src/calc.py", str(outside)),
        result("link", "src/calc.py", "link.py"),
        result("echo", "-n.txt"),
    ]
    for name, own in (("all", results), ("rest", results[:3])):
        (tmp_path / name).write_text(json.dumps({"runs": [{"results": own}]}))
    recipe = "printf '%s|' {message} \"<{message}>\" '<{rule}>' | tee {path}"
    project = make({"-n.txt": "old\n"}, recipes={"echo": recipe})
    (project.root / "link.py").symlink_to(outside)
    project.commit()
    done = project.fix(scan=f"grep -q old ./-n.txt && cat {tmp_path}/all || cat {tmp_path}/rest")
    assert project.commits() == [["-n.txt"]], done.stderr
    first, second, third, _ = project.read("-n.txt").split("|")
    assert first.startswith("'\"$(touch") and (second, third) == (f"<{first}>", "<echo>")
    assert not (tmp_path / "run").exists() and outside.read_text() == "x = 1\n"
    log = project.git("log", "-1", "--format=%B")
    assert "\x1b" not in log + done.stderr and "\nSigned-off-by" not in log
    assert len(done.report["gave_up"]) == 2 and "outside" in done.report["left"][0]["reason"]
