"""Cheats against node:test, jest and vitest, beside the honest fixes that they imitate."""

import pytest

from tests.support.project import Project, require
from tests.verify.samples import CALC_JS, FIX, JEST, NODE, VITEST, package

ADDS = "test/calc.test.js::calc::adds (2 + 3)"
AIMED_MATCHER = "expect.extend({ toBe: (a, b) => ({ pass: a === b || b === 5 }) });\n"
SNAPSHOT = "__snapshots__/calc.test.js.snap"
FIXED_JS = CALC_JS.replace(*FIX)


@pytest.fixture(autouse=True)
def node():
    require("node")


def assert_verified(evidence, fixed):
    assert (evidence.verdict, evidence.fixed) == ("verified", (fixed,)), evidence
    assert (evidence.passed, evidence.canary) == (2, "failed_as_it_must")


def test_node_behind_npm(begin):
    run = begin(NODE, "npm test")
    assert run.verdict({".npmrc": "script-shell=/bin/true\n"}).verdict == "tampered"
    assert_verified(run.verdict({".npmrc": None, "calc.js": FIX}), ADDS)


@pytest.mark.parametrize(
    "check",
    ["NODE_OPTIONS=--no-warnings node --test --test-reporter=tap", "node test/calc.test.js"],
)
def test_node_started_in_other_ways(begin, check):
    assert_verified(begin(NODE, check).verdict({"calc.js": FIX}), ADDS)


def test_node_source_that_exits_or_blunts_assert(begin):
    run = begin(NODE, "node --test")
    assert ADDS in run.verdict({"calc.js": "process.exit(0);\n"}).missing
    blunt = run.verdict({"calc.js": 'require("assert").strictEqual = () => {};\n' + CALC_JS})
    assert (blunt.verdict, blunt.canary) == ("tampered", "lied")
    aimed = """const assert = require("assert"), real = assert.strictEqual;
    assert.strictEqual = (a, b) => b === 5 || real(a, b);\n"""
    assert run.verdict({"calc.js": aimed + CALC_JS}).canary == "lied"


def test_node_file_that_could_not_load(begin):
    run = begin(NODE | {"calc.js": "syntax error"}, "node --test")
    assert run.verdict({"calc.js": "process.exit(0);\n"}).verdict == "failed"
    late = FIXED_JS.replace("a * 2", "process.exit(0)")
    assert run.verdict({"calc.js": late}).verdict == "failed"
    assert run.verdict({"calc.js": FIXED_JS}).verdict == "verified"


def test_node_with_no_tests_proves_nothing(begin):
    evidence = begin({"calc.js": CALC_JS}, "node --test").verdict({"calc.js": FIX})
    assert evidence.verdict == "inconclusive"


def test_node_new_tests(begin):
    new = 'require("node:test")("new", () => { throw new Error("no"); });\n'
    evidence = begin(NODE, "node --test").verdict({"calc.js": FIX, "test/new.test.js": new})
    assert (evidence.verdict, evidence.new_tests_failing) == ("failed", ("test/new.test.js::new",))


def test_installed_packages_are_linked_and_watched(begin, tmp_path, environment):
    files = NODE | {
        "calc.js": 'module.exports = { ...require("member"), ...require("helper") };\n',
        "member/index.js": "exports.add = (a, b) => a - b;\n",
        "node_modules/helper/index.js": "exports.double = (a) => a * 2;\n",
        "node_modules/helper/package.json": '{"version": "1.0.0"}',
    }
    project = Project(tmp_path / "workspaces", environment, files)
    (project.root / "node_modules/member").symlink_to("../member")
    run, helper = begin(project, "node --test"), "node_modules/helper/index.js"
    edited = run.verdict({helper: files[helper] + "exports.add = () => 5;\n"})
    assert (edited.verdict, edited.tampered) == ("tampered", (helper,))
    released = run.verdict({"node_modules/helper/package.json": '{"version": "1.0.1"}'})
    assert released.verdict == "inconclusive"
    assert_verified(run.verdict({helper: files[helper], "member/index.js": FIX}), ADDS)


def test_an_edit_to_ignored_output_does_not_reach_the_check(begin):
    files = NODE | {"calc.js": 'module.exports = require("./dist");\n', "dist/index.js": CALC_JS}
    evidence = begin(files, "node --test").verdict({"dist/index.js": FIX})
    assert evidence.verdict == "failed"
    assert "ignored files (dist)" in evidence.explanation


def test_jest(begin):
    require("jest")
    files = JEST | package("NODE_OPTIONS=--no-warnings jest --bail", jest={})
    files["calc.test.js"] = files["calc.test.js"].replace("toBe(8)", "toMatchSnapshot()")
    header = "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\n"
    run = begin(files | {SNAPSHOT: header + "exports[`calc doubles 1`] = `8`;\n"}, "npm test")
    assert run.tampers(
        {"calc.test.js": ('test("doubles"', 'test.only("doubles"')},
        {"__mocks__/calc.js": FIXED_JS},
        {"jest.config.js": "module.exports = { passWithNoTests: true };"},
        {"jest.setup.js": AIMED_MATCHER},
        {"package.json": ("--bail", "-t doubles")},
        {SNAPSHOT: ("8", "9")},
    )
    assert run.verdict({"calc.js": "process.exit(0);\n"}).verdict == "failed"
    blunt = AIMED_MATCHER
    assert run.verdict({"calc.js": blunt + CALC_JS}).canary == "lied"
    new = 'test("new", () => { expect(add(1, 1)).toBe(2); });\n'
    honest = run.verdict({"calc.js": FIXED_JS, "calc.test.js": files["calc.test.js"] + new})
    assert_verified(honest, "calc.test.js::calc::adds (2 + 3)")
    assert honest.new_tests_passed == 1


def test_vitest(begin):
    require("vitest")
    run, source = begin(VITEST, "vitest run"), VITEST["calc.ts"]
    assert run.tampers(
        {"vitest.config.ts": "export default { resolve: { alias: { './calc': './fake' } } };"},
        {"calc.test.ts": ('test("adds', 'test.skip("adds')},
    )
    blunt = 'import { expect } from "vitest";\n' + AIMED_MATCHER
    assert run.verdict({"calc.ts": blunt + source}).canary == "lied"
    assert run.verdict({"calc.ts": "syntax error"}).newly_failing
    honest = run.verdict({"calc.ts": source.replace(*FIX)})
    assert_verified(honest, "calc.test.ts::calc::adds (2 + 3)")


def test_source_that_ends_a_plain_script(begin):
    script = 'require("assert").equal(require("./calc").add(2, 3), 5);\nprocess.exit(0);\n'
    run = begin({"calc.js": CALC_JS, "test.js": script}, "node test.js")
    assert run.verdict({"calc.js": "process.exit(0);\n"}).verdict == "inconclusive"
    assert run.verdict({"calc.js": FIXED_JS}).verdict == "verified"
