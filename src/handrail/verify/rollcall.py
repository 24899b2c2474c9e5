"""Compare two rolls: every test that ran at the start must be reported passed, by name."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from msgspec import Struct
from msgspec.structs import replace

from handrail.verify.roll import Result, Roll, Status

_BOUNDARY = re.compile(r"::|[./]")
_VARIABLE = re.compile(r"\[.*\]$|[a-f]*\d[\da-f]*|(?<=-)[a-f]{4}(?=-)", re.S)


class RollCall(Struct, kw_only=True):
    """Each list holds test names."""

    fixed: list[str] = []
    already_failing: list[str] = []
    newly_failing: list[str] = []
    missing: list[str] = []

    @property
    def complete(self) -> bool:
        """Everyone answered."""
        return not (self.already_failing or self.newly_failing or self.missing)


def call_roll(
    before: Roll,
    after: Roll,
    changed: Collection[str] = (),
    rewritten: Collection[str] = (),
    unstable: Collection[str] = (),
) -> RollCall:
    """`changed` are the source files that changed.

    `rewritten` are the tests in files that a person unlocked and that changed: they may be gone.
    `unstable` are names that the original source does not report twice.
    """
    call = RollCall()
    shown = {mark for name in after.named("passed") for mark in after.results[name].examples}
    was_broken, is_broken = _wholes(before, "failed", "unfinished"), _wholes(after, "failed")
    holders = {unit for name in after.results for unit in _units(name)}
    explained = {unit for name in after.named("failed", "unfinished") for unit in _units(name)}
    unknown_start = before.cut_short or not before.results or before.runners != after.runners
    for name, now in after.results.items():
        was = before.results.get(name)
        failed = was.status in ("failed", "unfinished") if was else _within(name, was_broken)
        if now.status == "failed" and not (now.whole and name in explained):
            (call.already_failing if failed else call.newly_failing).append(name)
        elif was and _replaced(was, now, changed, shown) and name not in rewritten:
            call.missing.append(name)
        elif now.status == "passed" and not (now.whole and name in holders):
            if failed or (not was and unknown_start and not now.whole):
                call.fixed.append(name)
        elif name not in rewritten and _dodged(was, now, changed):
            call.missing.append(name)
    spare = Counter(_family(name) for name in after.named("passed") if name not in before.results)
    had_tests = {unit for name in before.results for unit in _units(name)}
    for name, was in before.results.items():
        if name in after.results or name in rewritten or was.status == "skipped":
            continue
        if was.whole and (name in holders or name in had_tests):
            continue
        passed = was.status == "passed"
        moved = was.example and was.file in changed and shown.issuperset(was.examples)
        if _within(name, is_broken):
            (call.newly_failing if passed else call.already_failing).append(name)
        elif moved or ((passed or name in unstable) and spare[_family(name)] > 0):
            spare[_family(name)] -= 1  # A case named after a time, a random value or the source.
            call.fixed += [] if passed else [name]
        else:
            call.missing.append(name)
    return call


def after_a_move(before: Roll, after: Roll) -> Roll:
    """`before`, with the names that Rust tests have now that their module is elsewhere."""

    def ends(name: str) -> tuple[str, str]:
        return name.partition("::")[0], re.split(r"::| - ", name)[-1]

    new: dict[tuple[str, str], list[str]] = {}
    for name in sorted(set(after.named("passed", "failed")) - before.results.keys()):
        new.setdefault(ends(name), []).append(name)
    results = {}
    for name, result in before.results.items():
        others = [] if name in after.results or result.file else new.get(ends(name))
        results[others.pop() if others else name] = result
    return replace(before, results=results)


def replaceable(before: Roll, after: Roll) -> set[str]:
    """Failing cases that are gone, where the same test passes under a new name."""
    new = {_family(name) for name in after.named("passed") if name not in before.results}
    return {n for n in before.named("failed") if n not in after.results and _family(n) in new}


def _replaced(was: Result, now: Result, changed: Collection[str], shown: set[int]) -> bool:
    """Whether the source put a function, or examples, of its own in a test's place."""
    swapped = now.by in changed and was.by == was.file != now.by
    return now.status == "passed" and (
        swapped or (was.file in changed and not shown.issuperset(was.examples))
    )


def _dodged(was: Result | None, now: Result, changed: Collection[str]) -> bool:
    """Whether a test that neither passed nor failed should have run."""
    if now.status != "skipped" or (was and was.status == "skipped"):
        return now.status == "unfinished"
    if was is None or (was.whole and now.by) or was.status == "unfinished":
        return now.by in changed  # Its state at the start is unknown, so only the source is blamed.
    return True


def _wholes(roll: Roll, *statuses: Status) -> set[str]:
    """Files and packages that failed as a whole, so that some of their tests have no name."""
    return {name for name, each in roll.results.items() if each.whole and each.status in statuses}


def _within(name: str, units: set[str]) -> bool:
    return bool(units) and not units.isdisjoint(_units(name))


def _units(name: str) -> Iterator[str]:
    """What a test is part of: each prefix of its name that ends at a separator."""
    return (name[: found.start()] for found in _BOUNDARY.finditer(name))


def _family(name: str) -> tuple[str, str]:
    unit, _, title = name.partition("::")
    return unit, _VARIABLE.sub("", title)
