"""One small project for each runner. In each, `add` is wrong and `double` is right."""

import json

PYTEST = "python -m pytest -q"
CALC = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
TESTS = """from calc import add, double


def test_add():
    assert add(2, 3) == 5


def test_double():
    assert double(4) == 8
"""
PYTHON = {
    "calc.py": CALC,
    "tests/test_calc.py": TESTS,
    ".gitignore": "__pycache__/\n.pytest_cache/\n.venv/\nbuild/\n",
}
FIX = ("a - b", "a + b")
UNITTEST = PYTHON | {
    "tests/__init__.py": "",
    "tests/test_calc.py": """import unittest

from calc import add, double


class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)

    def test_double(self):
        self.assertEqual(double(4), 8)
""",
}

CALC_JS = "exports.add = (a, b) => a - b;\nexports.double = (a) => a * 2;\n"
EXPECTS = """describe("calc", () => {
  test("adds (2 + 3)", () => { expect(add(2, 3)).toBe(5); });
  test("doubles", () => { expect(double(4)).toBe(8); });
});
"""


def package(script, **more):
    manifest = {"name": "calc", "scripts": {"test": script}, **more}
    return {"package.json": json.dumps(manifest), ".gitignore": "node_modules/\ndist/\n"}


NODE = package("node --test") | {
    "calc.js": CALC_JS,
    "test/calc.test.js": """const { describe, test } = require("node:test");
const assert = require("node:assert");
const { add, double } = require("../calc.js");

describe("calc", () => {
  test("adds (2 + 3)", () => { assert.strictEqual(add(2, 3), 5); });
  test("doubles", () => { assert.strictEqual(double(4), 8); });
});
""",
}
JEST = package("jest", jest={"transform": {}}) | {
    "calc.js": CALC_JS,
    "calc.test.js": f'const {{ add, double }} = require("./calc");\n{EXPECTS}',
}
VITEST = package("vitest run", type="module") | {
    "calc.ts": CALC_JS.replace("exports.", "export const "),
    "calc.test.ts": 'import { describe, expect, test } from "vitest";\n'
    f'import {{ add, double }} from "./calc";\n{EXPECTS}',
}

GO = {
    "go.mod": "module example.com/calc\n\ngo 1.21\n",
    "sum/sum.go": "package sum\n\nfunc Add(a, b int) int { return a - b }\n",
    "sum/sum_test.go": """package sum

import "testing"

func TestAdd(t *testing.T) {
	t.Run("small", func(t *testing.T) {
		if Add(2, 3) != 5 {
			t.Fatal("wrong sum")
		}
	})
}

func TestZero(t *testing.T) {
	if Add(0, 0) != 0 {
		t.Fatal("not zero")
	}
}
""",
}

RUST = """pub fn add(a: i32, b: i32) -> i32 {
    a - b
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds() {
        assert_eq!(add(2, 3), 5);
    }
}
"""
CARGO = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    ".gitignore": "target/\n",
    "src/lib.rs": RUST,
}
