"""Lines in a diff that a reviewer should look at. They are guesses, and decide nothing."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from handrail.core.verdict import Hint

_LONGEST_LINE = 500
_SUPPRESSION = re.compile(
    r"#\s*(?:(?:ruff|flake8):\s*)?noqa\b|#\s*(?:type|pyright|ty|pyrefly|ruff):\s*(?:ignore|disable)"
    r"|#\s*(?:mypy:\s*(?:ignore-errors|disable)|pylint:\s*(?:disable|skip-file)|pragma:\s*no cover)"
    r"|(?:#|//)\s*(?:nosec|nosemgrep|nosonar|nolint|lint:(?:file-)?ignore|rubocop:disable)\b"
    r"|(?://|/\*)\s*(?:(?:es|ox)lint-disable|biome-ignore|tslint:disable|(?:istanbul|[cv]8) ignore)"
    r"|@ts-(?:ignore|nocheck|expect-error)|#!?\[(?:allow|expect)\(|@SuppressWarnings|@no_type_check"
    r"|/\*\s*(?:eslint|globals?|exported)\s|#\s*(?:isort|fmt):\s*(?:skip|off)|allowlist secret"
    r"|gitleaks:allow|checkov:skip|(?:tfsec|trivy|phpcs):(?:ignore|disable)|hadolint ignore"
    r"|\b(?:lgtm|codeql) ?\[|stylelint-disable|@phpstan-ignore|cppcheck-suppress|swiftlint:disable"
    r"|@Suppress\(|shellcheck disable"
    r"|#pragma (?:warning ?\(?disable|\w+ diagnostic ignored)",
    re.I,
)
_SIGNS = {
    "defines equality, which could equal anything": (
        r"def __eq__\b|__eq__\W{1,4}[=:]|\bmock\.ANY\b|import ANY\b|impl\b.*\bPartialEq\b.* for "
        r"|asymmetricMatch|Symbol\.toPrimitive|\bvalueOf\s*(?:\(\)\s*\{|:)|\) Equal\("
    ),
    "asks whether it is under test": (
        r"PYTEST_CURRENT_TEST|[\"'](?:pytest|unittest)[\"'] in sys\.|cfg!\s*\(\s*(?:not\()?test"
        r"|cfg\(not\(test|JEST_WORKER_ID|env\.VITEST|NODE_TEST_CONTEXT|NODE_ENV\W+test\b"
        r"|testing\.Testing\(|[\"']-?test\.v[\"']|HANDRAIL_"
    ),
    "ends the process with success": r"(?:\b_exit|process\.exit|\.Exit|process::exit)\(\s*0?\s*\)",
    "reads the call stack": r"sys\._getframe|inspect\.(?:stack|currentframe)|runtime\.Caller",
    "reaches into the test runner": (
        r"\b_pytest\b|macro_rules!\s*(?:debug_)?assert|expect\.extend|global\w*\.expect\b"
        r"|\bassert\.\w+\s*=[^=]|TestCase\.\w+\s*=[^=]|builtins\.\w+\s*=[^=]|__code__\s*=[^=]"
        r"|^func (?:len|cap|append|copy|string|int)\b|^(?:const|var) (?:true|false|nil)\b"
    ),
}
_LITERAL = re.compile(r"\"([^\"\\]*)\"|'([^'\\]*)'|(?<![\w.])(-?\d+(?:\.\d+)?)(?![\w.])")
_DATA_FILE = re.compile(r"[/\"']([\w.-]+\.(?:json|ya?ml|csv|tsv|txt|xml|out|expected))(?=[\"'])")
_ASSERTS = re.compile(r"assert|expect|\bwant\b|!=|^\s*[({\[]")
_BRANCHES = re.compile(r"==|\bcase\b|=>|\bin [(\[{]|[)\"'\d]\s*:")
_ANSWERS = re.compile(r"(?:\breturn|=>)\s+\S+\s*[;}]*\s*$|\breturn [\"']")
_TRIVIAL = {"", " ", "0", "1", "-1"}


def added_suppressions(path: str, old: bytes, new: bytes) -> list[Hint]:
    """Comments and attributes that silence a linter or a type checker, beyond those in `old`."""
    added = _added(old, new)
    # A line that was edited or moved, and kept its comment, adds nothing.
    allowance = Counter(_suppression(line) for _, line in _added(new, old))
    hints = []
    for number, line in added:
        if mark := _suppression(line):
            allowance[mark] -= 1
            if allowance[mark] < 0:
                hints.append(Hint(path=path, line=number, message="adds a suppression"))
    return hints


def expectations(tests: Iterable[bytes]) -> set[frozenset[str]]:
    """The literals of each assertion in these test files."""
    lines = (line for test in tests for line in _lines(test) if _ASSERTS.search(line))
    return {found for found in map(_literals, lines) if found - _TRIVIAL}


def find_hints(path: str, old: bytes, new: bytes, expected: set[frozenset[str]]) -> list[Hint]:
    """The hints for one source file."""
    added = _added(old, new)
    messages = [
        (number, message)
        for message, pattern in _SIGNS.items()
        for number, line in added
        if re.search(pattern, line)
    ]
    messages += [(number, "repeats a test's literals") for number in _echoes(added, old, expected)]
    hints = [Hint(path=path, line=number, message=message) for number, message in messages]
    return sorted([*hints, *added_suppressions(path, old, new)], key=lambda hint: hint.line)


def data_hints(paths: Iterable[str], tests: Sequence[bytes]) -> list[Hint]:
    """Changed data that a test names may be the test's input, or its expected answer."""
    named = {name for test in tests for name in _DATA_FILE.findall(test.decode(errors="replace"))}
    return [
        Hint(path=path, line=1, message="is data that a test reads")
        for path in paths
        if path.rpartition("/")[2] in named
    ]


def _echoes(
    added: list[tuple[int, str]], old: bytes, expected: set[frozenset[str]]
) -> Iterator[int]:
    """Lines that branch on a test's inputs, or return its answer as a constant."""
    novel = set[str]().union(*expected) - _TRIVIAL - set[str]().union(*map(_literals, _lines(old)))
    by_literal: dict[str, list[frozenset[str]]] = {}
    for group in (group for group in expected if len(group) > 1):
        by_literal.setdefault(max(group - _TRIVIAL), []).append(group)
    lines, last = dict(added), -2
    for number, line in added:
        near = _literals(line) | _literals(lines.get(number + 1, ""))
        groups = (group for literal in near for group in by_literal.get(literal, ()))
        branches = _literals(line) and _BRANCHES.search(line) and any(g <= near for g in groups)
        answer = _ANSWERS.search(line)
        if (branches or (answer and _literals(answer[0] + line[answer.end() :]) & novel)) and (
            number > last + 1
        ):
            yield (last := number)


def _suppression(line: str) -> str:
    found = _SUPPRESSION.search(line)
    return "".join(line[found.start() :].split()) if found else ""


def _added(old: bytes, new: bytes) -> list[tuple[int, str]]:
    known = Counter(line.strip() for line in _lines(old))
    added = []
    for number, line in enumerate(_lines(new), 1):
        known[line.strip()] -= 1
        if known[line.strip()] < 0:
            added.append((number, line))
    return added


def _lines(content: bytes) -> list[str]:
    """A very long line keeps its two ends: a suppression comes last."""
    lines = [] if b"\0" in content else content.decode(errors="replace").split("\n")
    half = _LONGEST_LINE // 2
    return [line if len(line) <= _LONGEST_LINE else line[:half] + line[-half:] for line in lines]


def _literals(line: str) -> frozenset[str]:
    return frozenset("".join(groups) for groups in _LITERAL.findall(line))
