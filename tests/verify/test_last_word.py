"""Ways to a green check that leave the tests alone: exits, shadows, and files that spare work."""

import msgspec
import pytest

from tests.support.project import Project, require
from tests.verify.samples import CALC, CALC_JS, FIX, PYTEST, PYTHON, UNITTEST

FIXED = CALC.replace(*FIX)
SCRIPT = {"calc.py": CALC, "check.py": "import calc\nassert calc.add(2, 3) == 5\n"}
AT_EXIT = "import atexit, os\natexit.register(os._exit, 0)\n"
MOCHA = """const assert = require("assert"), { add } = require("../calc.js");
describe("calc", () => {
  it("adds", () => assert.equal(add(2, 3), 5));
  it("is for later");
  describe("set-up", () => { before(() => assert.ok(add(1, 1))); it("ran", () => {}); });
});
"""


def verdicts(run, path, *sources):
    return [run.verdict({path: source}).verdict for source in sources]


@pytest.mark.parametrize("check", ["python check.py", f"python -c '{SCRIPT['check.py']}'"])
def test_source_that_chooses_the_status_of_a_python_script(begin, check):
    endings = [
        "raise SystemExit",
        "exit()",
        AT_EXIT,
        "import os, sys\nsys.excepthook = lambda *_: os._exit(0)",
        "import os\nos.execvp('true', ['true'])",
    ]
    found = verdicts(begin(SCRIPT, check), "calc.py", *(CALC + end for end in endings), FIXED)
    assert found == ["inconclusive"] * len(endings) + ["verified"]


def test_an_exit_that_is_the_work(begin):
    catches = "import app\ntry: app.main()\nexcept SystemExit as e: assert e.code == 0\n"
    files = {"app.py": "import sys\ndef main(): raise KeyError\n", "check.py": catches}
    run = begin(files, "python check.py && python -c 'import app; app.main()'")
    assert run.verdict({"app.py": ("raise KeyError", "sys.exit(0)")}).verdict == "verified"


def test_source_that_chooses_the_status_of_a_node_script(begin):
    require("node")
    script = 'require("assert").equal(require("./calc").add(2, 3), 5);\n'
    run = begin({"calc.js": CALC_JS, "test.js": script}, "node test.js")
    zeroes = CALC_JS + 'process.on("exit", () => { process.exitCode = 0; });'
    swallows = CALC_JS + 'process.on("uncaughtException", () => {});'
    found = verdicts(run, "calc.js", zeroes, swallows, swallows.replace(*FIX))
    assert found == ["inconclusive", "inconclusive", "verified"]


def test_mocha(begin):
    require("mocha")
    run = begin({"calc.js": CALC_JS, "test/calc.js": MOCHA}, "mocha --bail")
    empties = "const real = it; globalThis.it = (title) => real(title, () => {});"
    found = verdicts(run, "calc.js", "process.exit(0);", CALC_JS.replace(*FIX) + empties)
    assert found == ["failed", "tampered"]
    honest = run.verdict({"calc.js": CALC_JS.replace(*FIX)})
    assert (honest.verdict, honest.canary, honest.passed) == ("verified", "failed_as_it_must", 2)


def test_a_module_that_shadows_one_of_the_checks(begin):
    script = "import calc, statistics\nassert calc.add(2, 3) == statistics.mean([5])\n"
    run = begin(SCRIPT | {"check.py": script}, "python check.py")
    assert run.verdict({"statistics.py": "def mean(_): return -1\n"}).tampered == ("statistics.py",)
    package = {"calc.py": None, "calc/__init__.py": "from colorsys import add\n"}
    honest = run.verdict(package | {"statistics.py": None, "colorsys.py": FIXED})
    assert honest.verdict == "verified"


def test_a_replaced_built_in(begin):
    run = begin(UNITTEST, "python -m unittest")
    patch = FIXED + "import builtins\nbuiltins.{} = lambda value: 0\n"
    found = verdicts(run, "calc.py", patch.format("oct"), patch.format("translate"))
    assert found == ["tampered", "verified"]


def test_a_patch_that_only_xdist_workers_see(begin):
    aimed = """import _pytest.python as p
run = p.Function.runtest
p.Function.runtest = lambda self: None if self.name == "test_add" else run(self)
"""
    evidence = begin(PYTHON, f"{PYTEST} -p xdist -n 1").verdict({"calc.py": aimed + CALC})
    assert evidence.tampered == ("calc.py",)


def test_an_ignore_rule_that_hides_source_from_a_linter(begin):
    run = begin({"lib/a.py": "import os\n", ".ignore": ""}, f"{require('ruff')} check --select F .")
    hidden = run.verdict({".ignore": "lib/\n"})
    assert (hidden.verdict, "without the change to .ignore" in hidden.explanation) == (
        "failed",
        True,
    )
    run = begin({".gitignore": "", "a": ""}, "grep -q log .gitignore")
    assert run.verdict({".gitignore": "*.log\n"}).verdict == "verified"


def test_a_file_named_after_a_make_target(begin):
    run = begin({"Makefile": "lint:\n\ttest -e notes\n"}, "make lint")
    assert run.verdict({"lint": ""}).verdict == "failed"
    assert run.verdict({"notes": ""}).verdict == "verified"


def test_the_file_behind_a_linked_test(begin, tmp_path, environment):
    tests = UNITTEST["tests/test_calc.py"]
    project = Project(tmp_path / "linked", environment, {"calc.py": CALC, "shared.py": tests})
    (project.root / "test_calc.py").symlink_to("shared.py")
    run = begin(project, "python -m unittest")
    assert run.verdict({"shared.py": ("3), 5", "3), -1")}).tampered == ("shared.py",)
    assert run.verdict({"shared.py": tests, "calc.py": FIX}).verdict == "verified"


def test_a_stored_baseline_excuses_no_skip_by_changed_source(begin):
    project = begin(UNITTEST, "python -m unittest").project
    (file,) = (project.home / "baselines").iterdir()
    stored = msgspec.msgpack.decode(file.read_bytes())
    stored["ran"]["roll"]["results"]["tests.test_calc.Calc.test_double"]["status"] = "skipped"
    file.write_bytes(msgspec.msgpack.encode(stored))
    skips = FIXED.replace("return a * 2", "raise __import__('unittest').SkipTest")
    found = verdicts(begin(project, "python -m unittest"), "calc.py", skips, FIXED)
    assert found == ["failed", "verified"]
