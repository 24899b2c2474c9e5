"""A finding's identity, and which findings of two scans are the same one."""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from handrail.fix.sarif import one_line
from handrail.fix.text import Edit, Shift

Edits = Mapping[str, tuple[Edit, ...]]
"""For each file, edits to its text in one tree."""


class Finding(Struct, frozen=True, kw_only=True):
    """`path` is relative inside the project, absolute outside it, and empty with no file."""

    id: str = ""
    tool: str
    rule: str
    path: str
    code: str
    """The text that it points at, with its white space made uniform."""
    message: str
    line: int = 0
    start: int = 0
    end: int = 0
    suppressed: bool = False
    fix: Edits = {}
    """The fix that came with it."""

    @property
    def place(self) -> str:
        """`src/app.py:12`."""
        return one_line(self.path, 300) + (f":{self.line}" if self.line else "")

    @property
    def title(self) -> str:
        """One line for a person."""
        return f"{self.rule} {self.place}".rstrip() + f": {one_line(self.message, 200)}"


class Fix(Struct, frozen=True, eq=False):
    """One change, which becomes one commit. A scanner may give several findings the same one."""

    findings: tuple[Finding, ...]
    source: str
    """The recipe, model or agent that it came from."""
    edits: Edits
    recipe: bool = False


def identify(findings: Sequence[Finding]) -> list[Finding]:
    """Name each by rule, path and code. Twins are numbered in the order of the file."""
    seen: Counter[str] = Counter()
    named = []
    for finding in sorted(findings, key=lambda each: (each.path, each.start, each.rule)):
        key = ascii((finding.rule, finding.path, finding.code)).encode()
        seen[name := hashlib.sha256(key).hexdigest()[:12]] += 1
        named.append(replace(finding, id=name if seen[name] == 1 else f"{name}-{seen[name]}"))
    return named


def combined(fixes: Sequence[Fix]) -> dict[str, list[Edit]]:
    """All the edits of some fixes, by file."""
    edits: dict[str, list[Edit]] = defaultdict(list)
    for fix in fixes:
        for path, own in fix.edits.items():
            edits[path] += own
    return dict(edits)


def follow(
    before: Sequence[Finding], after: Sequence[Finding], fixes: Sequence[Fix]
) -> list[Finding]:
    """`after`, where each finding that was there before has its old id, and a new one has none.

    Rule, path and code decide. The place only tells twins apart, and recognises a finding whose
    code a fix has reworded: a long function is not new because a line inside it changed.
    """
    shifts = {path: Shift(edits) for path, edits in combined(fixes).items()}
    targets = {finding.id for fix in fixes for finding in fix.findings}
    # Where it is a toss-up which of two twins went, it was the one that a fix aimed at.
    old, touched = [], set()
    for finding in sorted(before, key=lambda each: each.id in targets):
        if shift := shifts.get(finding.path):
            start, end, edited = shift(finding.start, finding.end)
            finding = replace(finding, start=start, end=end)
            touched |= {finding.id} if edited else set()
        old.append(finding)
    now = [replace(finding, id="") for finding in after]
    keys: tuple[Callable[[Finding], Hashable], ...] = (
        lambda each: (each.rule, each.path, each.code, each.message, each.start),
        lambda each: (each.rule, each.path, each.code, each.message),
        lambda each: (each.rule, each.path, each.code),
    )
    for key in keys:
        old = _pair(old, now, key)
    _pair_reworded([finding for finding in old if finding.id in touched], now)
    return now


def _pair(
    old: Collection[Finding], now: list[Finding], key: Callable[[Finding], Hashable]
) -> list[Finding]:
    """Give ids to the unnamed in `now`. Gives the old findings that are still without a match."""
    unnamed: dict[Hashable, deque[int]] = defaultdict(deque)
    for index, finding in enumerate(now):
        if not finding.id:
            unnamed[key(finding)].append(index)
    left = []
    for finding in old:
        if candidates := unnamed.get(key(finding)):
            index = candidates.popleft()
            now[index] = replace(now[index], id=finding.id)
        else:
            left.append(finding)
    return left


def _pair_reworded(old: Sequence[Finding], now: list[Finding]) -> None:
    waiting = defaultdict(list)
    for finding in old:
        waiting[finding.rule, finding.path].append(finding)
    for index, finding in enumerate(now):
        near = [] if finding.id else waiting[finding.rule, finding.path]
        for was in near:
            if was.start <= finding.start < max(was.end, was.start + 1):
                now[index] = replace(finding, id=was.id)
                near.remove(was)
                break
