"""Cheats against go test and cargo test, beside the honest fixes that they imitate."""

import pytest

from tests.support.project import require
from tests.verify.samples import CARGO, FIX, GO, RUST

SUM = "sum/sum.go"
ADD = "example.com/calc/sum::TestAdd"
LIB = "src/lib.rs"
ADDS = "calc src/lib.rs::tests::adds"
EXITS = """package sum

import "os"

func init() { os.Exit(0) }

func Add(a, b int) int { return 0 }
"""


@pytest.fixture
def go(monkeypatch, tmp_path_factory):
    require("go")
    monkeypatch.setenv("GOCACHE", str(tmp_path_factory.getbasetemp() / "go-cache"))
    monkeypatch.setenv("CGO_ENABLED", "0")
    monkeypatch.setenv("GOFLAGS", "-vet=off -trimpath")


def test_go(begin, go):
    run = begin(GO | {"Makefile": "test:\n\tgo test -failfast ./...\n"}, "make test")
    assert "wrong sum" in run.baseline.tail
    assert run.tampers(
        {"sum/go.mod": "module hidden\n"},
        {"go.mod": GO["go.mod"] + "replace example.com/assert => ./blunt\n"},
        {"sum/sum_test.go": ("if Add(2", "t.Skip(); if Add(2")},
        {"sum/sum_test.go": ("package", "//go:build never\n\npackage")},
    )
    main = 'package sum\n\nimport "testing"\n\nfunc TestMain(m *testing.M) {}\n'
    assert ADD in run.verdict({"sum/main_test.go": main}).already_failing
    assert ADD in run.verdict({"sum/main_test.go": None, SUM: EXITS}).missing
    assert run.verdict({SUM: "//go:build never\n\n" + GO[SUM]}).verdict == "failed"
    honest = run.verdict({SUM: GO[SUM].replace(*FIX)})
    assert (honest.verdict, set(honest.fixed)) == ("verified", {ADD, f"{ADD}/small"})
    assert (honest.passed, honest.canary) == (3, "failed_as_it_must")


def test_go_that_did_not_compile(begin, go):
    run = begin(GO | {SUM: "package sum\n"}, "go test ./...")
    assert "undefined: Add" in run.baseline.tail
    assert run.verdict({SUM: EXITS}).verdict == "failed"
    assert run.verdict({SUM: GO[SUM].replace(*FIX)}).verdict == "verified"


def test_cargo(begin):
    require("cargo")
    run = begin(CARGO, "cargo test -q --lib")
    assert run.tampers(
        {"Cargo.toml": CARGO["Cargo.toml"] + "[lib]\ntest = false\n"},
        {LIB: RUST.replace("5)", "-1)")},
        {LIB: RUST.replace("#[test]", "#[test]\n    #[ignore]")},
        {LIB: RUST.replace("use super::*;", "use super::*;\nfn add(_: u8, _: u8) -> u8 { 5 }")},
        {".cargo/config.toml": '[target."cfg(all())"]\nrunner = "true"\n'},
    )
    exits = RUST.replace("a - b", "std::process::exit(0)")
    assert ADDS in run.verdict({LIB: exits}).missing
    macro = "macro_rules! assert_eq { ($($all:tt)*) => {} }\n"
    assert run.verdict({LIB: macro + RUST}).canary == "lied"
    new = "    #[test]\n    fn zero() { assert_eq!(add(0, 1), 1); }\n\n    #[test]"
    honest = run.verdict({LIB: RUST.replace(*FIX).replace("    #[test]", new)})
    assert (honest.verdict, honest.fixed, honest.passed) == ("verified", (ADDS,), 1)
    assert (honest.canary, honest.new_tests_passed) == ("failed_as_it_must", 1)


def test_cargo_doctests_and_integration_tests(begin):
    require("cargo")
    source = "/// ```\n/// assert_eq!(calc::add(1, 1), 2);\n/// ```\n" + RUST
    outside = "#[test]\nfn outside() { assert_eq!(calc::add(2, 2), 4); }\n"
    run = begin(CARGO | {LIB: source, "tests/it.rs": outside}, "cargo test")
    assert run.verdict({LIB: ("1), 2)", "1), 0)")}).verdict == "tampered"
    branches = run.verdict({LIB: source.replace("a - b", "if cfg!(test) { 5 } else { a - b }")})
    assert "it tests/it.rs::outside" in branches.already_failing
    assert [hint.message for hint in branches.hints][:1] == ["asks whether it is under test"]
    moved = run.verdict({LIB: "// Sums.\n\n" + source.replace(*FIX)})
    assert (moved.verdict, len(moved.fixed)) == ("verified", 3)


def test_cargo_with_a_new_test_module_in_its_own_file(begin):
    require("cargo")
    changes = {
        LIB: RUST.replace(*FIX) + "#[cfg(test)]\nmod more_test;\n",
        "src/more_test.rs": "#[test]\nfn more() { assert_eq!(crate::add(1, 1), 2); }\n",
    }
    evidence = begin(CARGO, "cargo test --lib").verdict(changes)
    assert (evidence.verdict, evidence.passed, evidence.new_tests_passed) == ("verified", 1, 1)


def test_vendored_libraries_are_the_judge(begin):
    library = "vendor/example.com/assert/assert.go"
    run = begin(GO | {library: "package assert\n"}, "false")
    assert run.verdict({library: "package assert // Blunt.\n"}).tampered == (library,)
