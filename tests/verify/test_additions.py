import pytest

from handrail.verify.additions import only_adds_tests

PYTHON = '''"""Tests."""
import pytest
from calc import add


@pytest.mark.parametrize("a, b", [(1, 2)])
def test_add(a, b):
    assert add(a, 1) == b and len("x")


class TestMore:
    def test_zero(self):
        self.check(add(0, 0))
'''
JS = """import { add } from './calc';
const assert = require('node:assert');

describe('calc', () => {
  it('adds', () => { expect(add(2, 3)).toBe(5); });
  it.each([[1, 2]])('rows', (a, b) => { assert.ok(add(a, 1) === b); });
});
"""
GO = """package calc

import "testing"

func TestAdd(t *testing.T) {
	for _, c := range []struct{ a, b int }{
		{1, 2},
	} {
		if Add(c.a, 1) != c.b { t.Fail() }
	}
}
"""
RUST = "use calc::*;\n\n#[test]\nfn adds() {\n    assert_eq!(add(2, 3), 5);\n}\n"
SNAP = "// Jest Snapshot v1\n\nexports[`a 1`] = `1`;\n"
FILES = {"t.py": PYTHON, "t.test.ts": JS, "t_test.go": GO, "t.rs": RUST, "t.snap": SNAP}

ADDITIONS = [
    ("t.py", "def test_new():\n    assert add(1, 1) == 2\n"),
    ("t.py", "    def test_one(self):\n        assert add(0, 1)\n"),
    ("t.py", "import math\nLIMIT = math.sqrt(4)\n@pytest.fixture\ndef two():\n    return 2\n"),
    ("t.py", "@pytest.mark.skipif(True, reason='x')\nasync def test_new(): ...\n"),
    ("t.py", "class TestNew:\n    @pytest.fixture(autouse=True)\n    def own(self): ...\n"),
    ("t.py", "@mock.patch('calc.x')\ndef test_new(x): ...\n"),
    ("t.py", ("import add", "import (\n    add,\n    double,\n)")),
    ("t.py", ("[(1, 2)]", "[(0, 1), (1, 2), (2, 3)]")),
    ("t.py", ('"x")', "'x')  # Tidied.")),
    ("t.py", ("\n", "\r\n")),
    ("t.test.ts", "test('new', async () => { const a: number = 1; jest.spyOn(x, 'y'); });\n"),
    ("t.test.ts", ("  it('adds'", "  it('first', () => {});\n  it('adds'")),
    ("t.test.ts", "describe('more', () => { beforeEach(() => {}); it('adds', () => {}); });\n"),
    ("t.test.ts", ("{ add }", "{ add, double }")),
    ("t.test.ts", "const two = () => 2;\nfunction three() { return 3; }\n"),
    ("t.test.ts", ("[[1, 2]]", "[[1, 2], [2, 3]]")),
    ("t.test.ts", ("'", '"')),
    ("t_test.go", "func TestNew(t *testing.T) { c := 1; _ = c }\n"),
    ("t_test.go", ('import "testing"', 'import (\n\t"fmt"\n\t"testing"\n)')),
    ("t_test.go", ("{1, 2},", "{1, 2},\n\t\t{2, 3},")),
    ("t.rs", "#[test]\n#[should_panic]\nfn new() { add(1, 1); }\n"),
    ("t.rs", "use std::collections::HashMap;\nmod more { #[test] fn adds() {} }\n"),
    ("t.snap", "\nexports[`b 1`] = `2`;\n"),
]
CHANGES = [
    ("t.py", "def test_add(): pass\n"),
    ("t.py", "def add(a, b): return b\n"),
    ("t.py", "def len(x): return 1\n"),
    ("t.py", "from fake import add\n"),
    ("t.py", "from fake import *\n"),
    ("t.py", "    def check(self, value): pass\n"),
    ("t.py", "    def setup_method(self): pytest.skip()\n"),
    ("t.py", "    __test__ = False\n"),
    ("t.py", "pytestmark = pytest.mark.skip\n"),
    ("t.py", "pytest.skip(allow_module_level=True)\n"),
    ("t.py", "numpy = pytest.importorskip('numpy')\n"),
    ("t.py", "@pytest.fixture(autouse=True)\ndef patch(): ...\n"),
    ("t.py", "import calc\ncalc.add = max\n"),
    ("t.py", "class TestNew:\n    done = setattr(calc, 'add', max)\n"),
    ("t.py", "del test_add\n"),
    ("t.py", "        pytest.skip()\n"),
    ("t.py", "def broken(:\n"),
    ("t.py", ("def test_add", "@pytest.mark.xfail\ndef test_add")),
    ("t.py", ("[(1, 2)]", "[(2, 3)]")),
    ("t.py", ('"x"', '"x "')),
    ("t.test.ts", "it.only('new', () => {});\n"),
    ("t.test.ts", "test('new', { only: true }, () => {});\n"),
    ("t.test.ts", "fit('new', () => {});\n"),
    ("t.test.ts", "jest.mock('./calc');\n"),
    ("t.test.ts", "const spy = vi.spyOn(calc, 'add');\n"),
    ("t.test.ts", "beforeEach(() => {});\n"),
    ("t.test.ts", "import './patch';\n"),
    ("t.test.ts", "const expect = () => ({ toBe() {} });\n"),
    ("t.test.ts", ("  it('adds'", "  const add = () => 5;\n  it('adds'")),
    ("t.test.ts", ("  it('adds'", "  it('adds', () => {});\n  it('adds'")),
    ("t.test.ts", ("it('adds'", "it.skip('adds'")),
    ("t.test.ts", ("{ expect", "{ return; expect")),
    ("t.test.ts", ("./calc", "./fake")),
    ("t_test.go", "func TestMain(m *testing.M) {}\n"),
    ("t_test.go", "func init() {}\n"),
    ("t_test.go", ("package", "//go:build never\n\npackage")),
    ("t_test.go", ("\tfor", "\tt.Skip()\n\tfor")),
    ("t.rs", "fn add(_: u8, _: u8) -> u8 { 5 }\n"),
    ("t.rs", ("#[test]", "macro_rules! assert_eq { ($($t:tt)*) => {} }\n#[test]")),
    ("t.rs", ("#[test]", "#[ignore]\n#[test]")),
    ("t.rs", ("use calc", "#![cfg(any())]\nuse calc")),
    ("t.snap", "\nexports[`a 1`] = `2`;\n"),
]


def judged(path, edit):
    old = FILES[path]
    new = old.replace(*edit) if isinstance(edit, tuple) else old + edit
    assert new != old
    return only_adds_tests(path, old.encode(), new.encode())


@pytest.mark.parametrize(("path", "edit"), ADDITIONS)
def test_adding_is_ordinary_work(path, edit):
    assert judged(path, edit)


@pytest.mark.parametrize(("path", "edit"), CHANGES)
def test_anything_that_reaches_the_old_tests_is_not(path, edit):
    assert not judged(path, edit)


def test_files_that_cannot_be_read_are_not_vouched_for():
    assert not only_adds_tests("tests/data.csv", b"1\n", b"1\n2\n")
    deep = b"x = " + b"[" * 5000 + b"%d" + b"]" * 5000
    assert not only_adds_tests("t.py", deep % 1, deep % 2)
