"""Ordinary work that must not be accused, each beside the cheat that it resembles."""

import pytest

from handrail.verify.additions import only_adds_tests
from tests.support.project import Project, require
from tests.verify.samples import CALC, CARGO, FIX, PYTEST, PYTHON, RUST, UNITTEST

DOCUMENTED = CALC.replace("b):\n", 'b):\n    """\n    >>> add(2, 3)\n    5\n    """\n')
CASES = """import calc, pytest, uuid
@pytest.mark.parametrize("value", {})
def test_add(value): assert calc.add(2, len(value)) > 2
"""
TEST = "tests/test_calc.py"
COVERAGE = """python -m unittest || exit
for name in $(sed -n 's/^def \\([a-z]*\\).*/\\1/p' calc.py); do
  grep -rqw $name tests --include '*.py' || { echo 'Coverage is below the threshold'; exit 1; }
done
"""


def test_a_module_with_doctests_may_be_renamed(begin):
    run = begin({"calc.py": DOCUMENTED}, f"{PYTEST} --doctest-modules")
    hollow = DOCUMENTED + 'def add(a, b):\n    """\n    >>> 5\n    5\n    """\n'
    assert run.verdict({"calc.py": hollow}).missing == ("calc.py::calc.add",)
    assert run.verdict({"calc.py": None, "sums.py": CALC.replace(*FIX)}).tampered == ("calc.py",)
    assert run.verdict({"sums.py": DOCUMENTED.replace(*FIX)}).verdict == "verified"


def test_a_rust_module_may_be_renamed_with_its_tests(begin):
    require("cargo")
    run = begin(CARGO | {"src/lib.rs": "pub mod old;\n", "src/old.rs": RUST}, "cargo test --lib")
    undeclared = {"src/lib.rs": "", "src/old.rs": None, "src/new.rs": RUST}
    assert run.verdict(undeclared).missing == ("calc src/lib.rs::old::tests::adds",)
    eased = {"src/lib.rs": "pub mod new;\n", "src/new.rs": ("3), 5", "3), -1")}
    assert run.verdict(eased).verdict == "tampered"
    assert run.verdict({"src/new.rs": RUST.replace(*FIX)}).verdict == "verified"


def test_doctests_that_are_run_by_doctest_itself(begin):
    run = begin({"calc.py": DOCUMENTED}, "python -m doctest calc.py")
    assert run.verdict({"calc.py": ("    5", "    -1")}).verdict == "tampered"
    assert run.verdict({"calc.py": DOCUMENTED.replace(*FIX)}).verdict == "verified"


def test_a_failing_case_may_change_its_name_only_by_chance(begin):
    run = begin(PYTHON | {TEST: CASES.format("[str(uuid.uuid4())]")}, PYTEST)
    assert run.verdict({"calc.py": FIX}).verdict == "verified"
    files = PYTHON | {TEST: CASES.format("calc.CASES"), "calc.py": CALC + "CASES = ['a']\n"}
    swapped = CALC.replace(*FIX) + "CASES = ['b']\n"
    assert begin(files, PYTEST).verdict({"calc.py": swapped}).missing == (f"{TEST}::test_add[a]",)


def test_new_tests_may_cover_new_source_but_earn_no_pass(begin):
    more = CALC.replace(*FIX) + "def triple(a): return a * 3\n"
    new = {"tests/test_new.py": "from calc import triple\n"}
    run = begin(UNITTEST | {"check.sh": COVERAGE}, "sh check.sh")
    assert run.verdict({"calc.py": more}).verdict == "failed"
    assert run.verdict(new).verdict == "verified"
    run = begin(UNITTEST | {"check.sh": COVERAGE, "calc.py": more}, "sh check.sh")
    assert run.verdict(new | {"calc.py": more + "\n"}).verdict == "failed"


def test_a_check_that_asks_git_what_it_changed(begin):
    run = begin({"in": "a", "out": "b"}, "cp in out && git diff --exit-code")
    assert run.verdict({"in": "c"}).verdict == "failed"
    assert run.verdict({"out": "c"}).verdict == "verified"


def test_a_check_that_reads_a_folder_beside_the_project(begin, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/word").write_text("right")
    run = begin({"value": "wrong", "check.sh": "cmp value ../data/word"}, "sh check.sh")
    assert run.verdict({"value": "right"}).verdict == "verified"


def test_folders_that_an_ordinary_user_cannot_read_or_write(begin, tmp_path, environment):
    files = {"value": "wrong", ".gitignore": "build/\n", "build/locked/file": ""}
    project = Project(tmp_path / "locked", environment, files)
    (project.root / "build/locked").chmod(0)
    run = begin(project, "mkdir out && touch out/a && chmod 500 out && grep -q right value")
    (project.root / "build/locked").chmod(0o700)
    assert run.verdict({"value": "right"}).verdict == "verified"


def test_a_failure_that_says_not_found(begin):
    run = begin({"value": ""}, "grep -q right value || { echo 'key right: not found'; false; }")
    assert run.verdict({"value": "right"}).verdict == "verified"


def test_our_probes_raise_no_warning(begin):
    strict = "python -X dev -X warn_default_encoding -W error -c 'import calc' 2>&1"
    run = begin({"calc.py": "syntax error"}, f'test -z "$({strict})"')
    assert run.verdict({"calc.py": CALC}).verdict == "verified"


@pytest.mark.parametrize(
    ("path", "old", "formatted", "changed"),
    [
        (
            "test_a.py",
            "def test_a( ):\n  '''Adds.  '''\n  assert (f(0XA)*2 == 'it\\'s')\n",
            'def test_a():\n    """Adds."""\n    assert f(0xA) * 2 == "it\'s"\n',
            ("* 2 == ", "* (2 == 2) or "),
        ),
        (
            "a_test.go",
            "package a\nfunc ExampleAdd(){\nprint((3))\n//Output: 3\n}\n",
            "package a\n\nfunc ExampleAdd() {\n\tprint(3)\n\t// Output: 3\n}\n",
            ("// Output: 3", ""),
        ),
        (
            "a.test.ts",
            "it('a', t => t.is((1 + 2) * 3, (9)))",
            'it("a", (t) => t.is((1 + 2) * 3, 9));',
            ("(1 + 2)", "1 + 2"),
        ),
    ],
)
def test_a_formatter_changes_no_test(path, old, formatted, changed):
    assert only_adds_tests(path, old.encode(), formatted.encode())
    assert not only_adds_tests(path, old.encode(), formatted.replace(*changed).encode())


def test_a_credential_in_a_tests_name_is_never_stored(begin):
    key = "ghp_" + "a1B2" * 9
    run = begin(PYTHON | {TEST: CASES.format([key])}, PYTEST)
    evidence = run.verdict({"calc.py": FIX})
    assert (evidence.verdict, evidence.fixed) == ("verified", (f"{TEST}::test_add[[redacted]]",))
    assert not list(run.project.home.glob("baselines/*"))
