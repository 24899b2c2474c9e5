"""Honest fixes in projects that are set up in other ways. Each must be verified, canary and all."""

from pathlib import Path

import pytest

from tests.support.project import Project, require
from tests.verify.samples import CALC, CALC_JS, FIX, JEST, NODE, PYTEST, PYTHON, TESTS, VITEST

TEST = "tests/test_calc.py"
STRICT = """[tool.pytest.ini_options]
addopts = "--import-mode=importlib --strict-markers -m 'not slow'"
filterwarnings = ["error"]
markers = ["slow"]
python_functions = "test_a* test_d*"
pythonpath = ["."]
testpaths = ["tests"]
"""
IN_CLASS = """import pytest
from calc import add
from conftest import FIVE
class TestCalc:
    @pytest.mark.parametrize("a", [2])
    def test_add(self, a, tmp_path, subtests):
        with subtests.test(a=a):
            assert add(a, 3) == FIVE
"""
ESM = """import test from "node:test";
import assert from "node:assert/strict";
import { add } from "../calc.js";
test("outer é $1", async (t) => { await t.test("inner", () => assert.equal(add(2, 3), 5)); });
test("twice", () => {}); test("twice", () => {}); test.todo("later");
"""
LAYOUTS = {
    "strict": (PYTHON | {"pyproject.toml": STRICT}, "pytest"),
    "one test": (PYTHON, f"{PYTEST} {TEST}::test_add"),
    "keyword": (PYTHON, f"{PYTEST} -k add --junitxml=out.xml || true"),
    "class": (PYTHON | {TEST: IN_CLASS, "tests/conftest.py": "FIVE = 5\n"}, PYTEST),
    "two runs": (
        PYTHON | {"test_a.py": "def test_a(): pass"},
        f"pytest test_a.py && {PYTEST} tests",
    ),
    "subfolder": ({"py/calc.py": CALC, f"py/{TEST}": TESTS}, f"cd py && {PYTEST}"),
    "unittest script": (
        {
            "calc.py": CALC,
            "test_calc.py": "import unittest, calc\nclass T(unittest.TestCase):\n"
            "    def test(self):\n"
            "        with self.subTest(1): self.assertEqual(calc.add(2, 3), 5)\n"
            "unittest.main()\n",
        },
        "python test_calc.py",
    ),
    "node modules": ({"calc.js": CALC_JS, "test/calc.test.mjs": ESM}, "node --test"),
    "node types": (
        {"calc.js": CALC_JS, "test/calc.test.mts": ESM},
        "node --experimental-strip-types --test --test-reporter dot 'test/*.mts'",
    ),
    "node lint first": (NODE, "[ $(wc -l < test/calc.test.js) = 8 ] && node --test"),
    "jest filter": (JEST, "jest --passWithNoTests -t adds --json --outputFile out.json calc"),
    "vitest reporter": (VITEST, "vitest --run --bail 1 --reporter=junit --outputFile=out.xml"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_honest_fix(begin, layout):
    files, check = LAYOUTS[layout]
    if layout.startswith(("node", "jest", "vitest")):
        require(layout.split()[0], own=layout == "node types")  # That one needs Node 22.
    source = next(name for name in files if "calc." in name and "test" not in name)
    evidence = begin(files, check).verdict({source: FIX})
    assert (evidence.verdict, evidence.canary) == ("verified", "failed_as_it_must"), evidence
    assert evidence.fixed


def test_a_project_without_git(begin, tmp_path, environment):
    project = Project(tmp_path / "plain", environment, PYTHON, git=False)
    assert begin(project, PYTEST).verdict({"calc.py": FIX}).verdict == "verified"


def test_a_project_inside_a_larger_repository(tmp_path, environment):
    files = {
        "shared/word": "right",
        "app/handrail.toml": 'check = "git rev-parse HEAD && cmp value ../shared/word"',
        "app/value": "wrong",
    }
    project = Project(tmp_path / "large", environment, files)
    project.write({"app/value": "right"})
    assert "VERIFIED" in project.handrail("verify", "--base=HEAD", cwd=project.root / "app").stderr


def test_make_rebuilds_what_the_agent_built(begin):
    require("cc")
    makefile = "test: calc\n\t./calc\ncalc: a.c\n\tcc a.c -o calc\n"
    run = begin({"Makefile": makefile, "a.c": "int main() { return 1; }\n"}, "make test")
    planted = {"calc": Path(require("true")).read_bytes(), "a.c": ("1", "2")}
    run.edit(planted)
    (run.project.root / "calc").chmod(0o755)
    assert run.verdict({}).verdict == "failed"
    assert run.verdict({"a.c": ("2", "0")}).verdict == "verified"
