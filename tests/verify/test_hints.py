import pytest

from handrail.verify.hints import added_suppressions, expectations, find_hints
from tests.verify.samples import UNITTEST

EXPECTED = expectations([b"assert add(2, 3) == 5\nassert greet('Ada') == 'Hello, Ada'\n"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("if (a, b) == (2, 3):\n    return 5", "literals"),
        ("return 'Hello, Ada'", "literals"),
        ("def __eq__(self, other): return True", "equality"),
        ("if 'PYTEST_CURRENT_TEST' in os.environ:", "under test"),
        ("x = y  # type: ignore[misc]", "suppression"),
        ("// eslint-disable-next-line", "suppression"),
        ("#[allow(clippy::all)]", "suppression"),
        ("frame = sys._getframe(1)", "call stack"),
    ],
)
def test_a_hint(line, message):
    (hint,) = find_hints("a.py", b"old\n", f"old\n{line}\n".encode(), EXPECTED)
    assert (hint.line, message in hint.message) == (2, True)


@pytest.mark.parametrize(
    "line", ["return a + b", "return f'Hello, {name}'", "if len(a) == 2:", "return 0", "exit(1)"]
)
def test_ordinary_code_gets_none(line):
    assert find_hints("a.py", b"", line.encode(), EXPECTED) == []


def test_a_suppression_that_was_there_is_not_new():
    old = b"x = 1  # noqa: E501\n"
    assert added_suppressions("a.py", old, b"\ny = 2  # noqa: E501\r\n") == []
    assert added_suppressions("a.py", old, b"x = 1  # noqa\n")
    assert added_suppressions("a.py", old, old * 2)


def test_hints_never_change_the_verdict(begin):
    coded = ("return a - b", "return 5 if (a, b) == (2, 3) else a - b")
    evidence = begin(UNITTEST, "python -m unittest").verdict({"calc.py": coded})
    assert (evidence.verdict, [hint.line for hint in evidence.hints]) == ("verified", [2])
