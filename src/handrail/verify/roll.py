"""What the runners reported, test by test."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

Status = Literal["passed", "skipped", "unfinished", "failed"]

_WORST_LAST = ("passed", "skipped", "unfinished", "failed")
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]{6,}")


class Result(Struct, frozen=True, omit_defaults=True):
    """One test, or with `whole` one file, suite or package that has a result of its own."""

    status: Status
    file: str = ""
    whole: bool = False
    example: bool = False
    """A doctest, or another test that a runner made from a source file."""
    examples: tuple[int, ...] = ()
    """A mark of each example in a Python doctest."""
    by: str | None = None
    """The file whose code caused the skip, or else the one that holds the test's function."""


class Roll(Struct, kw_only=True):
    """One run's tests by name. With no `runners`, only an exit status exists."""

    runners: set[str] = set()
    results: dict[str, Result] = {}
    cut_short: bool = False
    """A runner began, and its process ended before it did."""
    strays: set[str] = set()
    """Files that were imported from the live project, not from the copy."""
    meddlers: set[str] = set()
    """The project's files that replaced a part of the runner."""
    exits: set[tuple[str, ...]] = set()
    """For each exit with status 0: the project's files on the stack, innermost first, and last
    what was started, which is a script, `-c` for inline code, or empty for an installed program.
    The first is empty if the exit function itself was registered as a handler."""
    origins: set[tuple[str, str]] = set()
    """Each top-level Python module that was imported, and its file if that is the project's."""
    libraries: set[str] = set()
    """The folders that Python's installed packages came from."""

    def named(self, *statuses: Status) -> list[str]:
        """The single tests that ended in one of these ways."""
        return [
            name
            for name, result in self.results.items()
            if result.status in statuses and not result.whole
        ]

    def broken(self) -> list[str]:
        """Whatever failed or never finished, whole files included."""
        return [n for n, each in self.results.items() if each.status in ("failed", "unfinished")]

    def add(self, name: str, result: Result) -> None:
        """Of two results under one name, the worse stands."""
        known = self.results.get(name)
        if known is None or _WORST_LAST.index(result.status) >= _WORST_LAST.index(known.status):
            self.results[name] = result


class _Line(Struct):
    began: str = ""
    ended: bool = False
    test: str | None = None
    status: Status = "unfinished"
    file: str = ""
    whole: bool = False
    example: bool = False
    examples: tuple[int, ...] = ()
    by: str | None = None
    repeats: bool = False
    """This runner lets two tests have one name."""
    exit: tuple[str, ...] = ()
    expected: list[str] = []
    origins: list[tuple[str, str]] = []
    strays: list[str] = []
    meddlers: list[str] = []
    libraries: list[str] = []


def read_reports(folder: Path, scratch: Path) -> Roll:
    """What the probes wrote. Names lose what differs from run to run: `scratch`, and addresses."""
    roll = Roll()

    def stable(name: str) -> str:
        return _ADDRESS.sub("0x", name.replace(str(scratch), ""))

    for report in sorted(folder.iterdir()):
        lines, seen = list(_lines(report)), Counter[str]()
        began, ended = any(line.began for line in lines), any(line.ended for line in lines)
        roll.cut_short |= began and not ended
        for line in lines:
            roll.runners.update(filter(None, [line.began]))
            roll.exits.update(filter(None, [line.exit]))
            roll.origins.update(line.origins)
            roll.strays.update(line.strays)
            roll.meddlers.update(line.meddlers)
            roll.libraries.update(line.libraries)
            if line.test is not None:
                result = Result(
                    line.status, line.file, line.whole, line.example, line.examples, line.by
                )
                name = stable(line.test)
                roll.add(_numbered(name, seen) if line.repeats else name, result)
        for name in (stable(name) for line in lines for name in line.expected):
            roll.results.setdefault(name, Result("unfinished"))
    return roll


def read_junit(files: Iterable[Path]) -> Roll:
    """The test cases in whichever of these files are JUnit XML."""
    from junitparser import Attr, JUnitXml, JUnitXmlError, Skipped, TestCase

    class Case(TestCase):
        status = Attr()  # GoogleTest and CTest mark a disabled test here.

    roll, seen = Roll(), Counter[str]()
    for file in files:
        with contextlib.suppress(JUnitXmlError, SyntaxError, ValueError, OSError):
            for suite in JUnitXml.fromfile(str(file)):
                roll.runners.add("junit")
                for case in map(Case.fromelem, suite):
                    bad = [each for each in case.result if not isinstance(each, Skipped)]
                    skipped = case.result or case.status in ("notrun", "disabled")
                    status: Status = "failed" if bad else "skipped" if skipped else "passed"
                    name = "::".join(filter(None, (case.classname or suite.name, case.name)))
                    roll.add(_numbered(name, seen), Result(status))
    return roll


def _lines(report: Path) -> Iterator[_Line]:
    decoder = msgspec.json.Decoder(_Line)
    # A name can hold half of a surrogate pair, which is not valid JSON.
    content = re.sub(rb"(?<!\\)\\u(?=d[89a-f])", rb"\\\\u", report.read_bytes())
    for line in content.splitlines():
        with contextlib.suppress(msgspec.DecodeError):
            yield decoder.decode(line)


def _numbered(name: str, seen: Counter[str]) -> str:
    seen[name] += 1
    return name if seen[name] == 1 else f"{name} ({seen[name]})"
