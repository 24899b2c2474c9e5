"""Places in a file's text, and edits that can be combined or left out one by one."""

import bisect
import itertools
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

BOM = "\ufeff"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Region(Struct, frozen=True, rename="camel"):
    """SARIF's region. Lines and columns count from 1, and the end column is excluded."""

    start_line: int = 0
    start_column: int = 1
    end_line: int = 0
    end_column: int = 0
    char_offset: int = -1
    char_length: int = 0
    byte_offset: int = -1
    byte_length: int = 0


class Edit(Struct, frozen=True, order=True):
    """`text` takes the place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def decoded(content: bytes | None) -> str:
    """Any bytes as text, from which `encoded` gives the same bytes back."""
    return (content or b"").decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    """The bytes of a file with this text."""
    return text.encode(errors="surrogateescape")


class Source:
    """A file's text. A byte-order mark is kept, and is no column of the first line."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._first = int(text.startswith(BOM))
        self.lines: list[str] = _LINE.findall(text, self._first)
        self._starts = list(itertools.accumulate(map(len, self.lines), initial=self._first))

    def span(self, region: Region, utf16: bool) -> tuple[int, int] | None:
        """The offsets of a region. None if it names no place in this text."""
        if region.start_line > 0:
            last = region.end_line or region.start_line
            start = self._offset(region.start_line, max(region.start_column, 1), utf16)
            end = self._offset(last, region.end_column, utf16)
        elif region.char_offset >= 0:
            ends = region.char_offset, region.char_offset + region.char_length
            start, end = (self._first + _points(self.text[self._first :], n, utf16) for n in ends)
        elif region.byte_offset >= 0:
            content = encoded(self.text)
            ends = region.byte_offset, region.byte_offset + region.byte_length
            start, end = (len(decoded(content[:n])) for n in ends)
        else:
            return None
        return (start, end) if 0 <= start <= end <= len(self.text) else None

    def line_of(self, offset: int) -> int:
        """The number of the line that holds an offset."""
        return max(bisect.bisect_right(self._starts, offset), 1)

    def start_of(self, line: int) -> int:
        """The offset of a line; the end of the text for one past the last."""
        return self._starts[min(line, len(self._starts)) - 1]

    def with_own_line_ends(self, text: str) -> str:
        """`text`, as it would be typed into this file."""
        return re.sub(r"\r?\n", "\r\n", text) if self._is_crlf else text

    @cached_property
    def _is_crlf(self) -> bool:
        return 0 < self.text.count("\r\n") == self.text.count("\n")

    def _offset(self, line: int, column: int, utf16: bool) -> int:
        """Column 0 is the end of the line. A column past that takes in the line end."""
        if not 0 < line <= len(self.lines):
            return len(self.text) if line == len(self.lines) + 1 else -1
        whole = self.lines[line - 1]
        width = len(whole.rstrip("\r\n"))
        inside = _points(whole, column - 1, utf16) if column > 0 else width
        return self._starts[line - 1] + (inside if inside <= width else len(whole))


def _points(text: str, units: int, utf16: bool) -> int:
    """How many characters the first `units` of a text are."""
    if not utf16 or text.isascii() or units > 2 * len(text):
        return units
    head = text[:units].encode("utf-16-le", "surrogatepass")[: 2 * units]
    return len(head.decode("utf-16-le", "surrogatepass")) + units - len(head) // 2


def edits_between(old: str, new: str) -> tuple[Edit, ...]:
    """The edits, in whole lines, that turn one text into another."""
    from rapidfuzz.distance import Levenshtein

    before, after = _LINE.findall(old), _LINE.findall(new)
    starts = list(itertools.accumulate(map(len, before), initial=0))
    numbers: dict[str, int] = {}
    sides = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (before, after))
    steps = Levenshtein.opcodes(*sides)
    edits = []
    for same, group in itertools.groupby(steps, key=lambda step: step.tag == "equal"):
        if not same:
            run = list(group)
            text = "".join(after[run[0].dest_start : run[-1].dest_end])
            edits.append(Edit(starts[run[0].src_start], starts[run[-1].src_end], text))
    return tuple(edits)


def collide(edits: Iterable[Edit]) -> bool:
    """Whether the result would depend on the order of these edits."""
    pairs = itertools.pairwise(sorted(edits))
    return any(b.start < a.end or a.start == b.start for a, b in pairs)


def fits(edit: Edit, others: Sequence[Edit]) -> bool:
    """Whether an edit collides with none of some sorted ones."""
    at = bisect.bisect(others, edit)
    return not collide([edit, *others[max(at - 1, 0) : at + 1]])


def applied(text: str, edits: Iterable[Edit]) -> str:
    """The text after edits that do not overlap."""
    parts, done = list[str](), 0
    for edit in sorted(edits):
        parts += text[done : edit.start], edit.text
        done = edit.end
    return "".join([*parts, text[done:]])


class Shift:
    """Where a piece of text lies once some edits are made."""

    def __init__(self, edits: Sequence[Edit]) -> None:
        self._edits = sorted(edits)
        growth = (len(edit.text) - (edit.end - edit.start) for edit in self._edits)
        self._grown = list(itertools.accumulate(growth, initial=0))

    def __call__(self, start: int, end: int) -> tuple[int, int, bool]:
        """The new ends, widened over any edit that touches the piece; and whether one does."""
        first = bisect.bisect_right(self._edits, start, key=lambda edit: edit.end)
        last = bisect.bisect_left(self._edits, max(end, start + 1), key=lambda edit: edit.start)
        if touched := first < last:
            start, end = min(start, self._edits[first].start), max(end, self._edits[last - 1].end)
        return start + self._grown[first], end + self._grown[max(first, last)], touched
