"""A unified line diff that a model can read, and that rebuilds its text exactly.

Tools number the lines that they show, so one inserted line changes every line after it. Lines
are therefore matched without their numbers, and a hunk's header says how far the numbers moved.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

MOST_LINES = 10_000
"""Matching takes time and memory with the square of this."""
_NUMBER = re.compile(r" {0,8}([0-9]{1,7})(?=[:\t→| ]|\r?$)")
_NUMBERS = re.compile(r"\n {0,8}[0-9]{1,7}(?=[:\t→| \r\n]|$)")
_HEADER = re.compile(r"@@ -(\d+),(\d+) \+\d+,\d+ @@(?: later line numbers ([-+]\d+))?")
_JOINED = 2
"""Changes with this few lines between them share a hunk."""
_MOST_REMOVED = 3


class Change(NamedTuple):
    """Old lines that give way to new ones. It holds no text, so it may be stored anywhere."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int
    shift: int
    """What is added to the line numbers from here to the next change."""


def is_escaped(text: str) -> bool:
    """Some hosts wrap output in JSON, where it is one long line."""
    return text.count("\\n") > 2 * text.count("\n")


def unfolded(text: str, escaped: bool) -> str:
    """With a line break after each escaped one. No two texts give the same."""
    return text.replace("\\n", "\\n\n") if escaped else text


def bare_lines(text: str) -> list[str]:
    """The lines, without their numbers if the text is a numbered listing."""
    lines = text.split("\n")
    middle = [_NUMBER.match(line) for line in lines[len(lines) // 2 :][:3]]
    numbers = [int(found[1]) for found in middle if found]
    if numbers and numbers == list(range(numbers[0], numbers[0] + 3)):
        return _NUMBERS.sub("\n", f"\n{text}").split("\n")[1:]
    return lines


def between(base: str, text: str, escaped: bool = False) -> tuple[tuple[Change, ...], str] | None:
    """The changes and their diff, if that is seen to rebuild `text`."""
    if base == text:
        return (), ""
    base, text = unfolded(base, escaped), unfolded(text, escaped)
    if max(base.count("\n"), text.count("\n")) > MOST_LINES:
        return None
    changes = _changes(base, text)
    lines = render(base, text, changes)
    return (changes, lines) if rebuild(base, lines) == text else None


def _changes(base: str, text: str) -> tuple[Change, ...]:
    old, new = base.split("\n"), text.split("\n")
    changes = []
    old_at = new_at = shift = 0
    for old_start, new_start, size, moved in _kept(old, new, bare_lines(base), bare_lines(text)):
        if (old_start, new_start, moved) != (old_at, new_at, shift):
            changes.append(Change(old_at, old_start, new_at, new_start, moved))
        old_at, new_at, shift = old_start + size, new_start + size, moved
    if (old_at, new_at) != (len(old), len(new)):
        changes.append(Change(old_at, len(old), new_at, len(new), 0))
    return tuple(changes)


def render(base: str, text: str, changes: Sequence[Change]) -> str:
    """The diff. A model has seen what this gives for stored changes, so it must never vary."""
    old, new = base.split("\n"), text.split("\n")
    hunks: list[list[Change]] = []
    for change in changes:
        if hunks and change.old_start - hunks[-1][-1].old_end <= _JOINED:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    return "\n".join(line for hunk in hunks for line in _hunk(old, new, hunk))


def rebuild(base: str, diff: str) -> str:
    """Apply a diff, going only by what a reader of it sees."""
    old = base.split("\n")
    new: list[str] = []
    at = shift = 0
    for line in diff.split("\n"):
        if line.startswith(("+", " ")):
            new.append(line[1:])
        elif header := _HEADER.fullmatch(line):
            count = int(header[2])
            start = int(header[1]) - bool(count)
            new += _renumbered(old[at:start], shift)
            at, shift = start + count, int(header[3] or 0)
    return "\n".join(new + _renumbered(old[at:], shift))


def _kept(
    old: list[str], new: list[str], bare_old: list[str], bare_new: list[str]
) -> Iterator[tuple[int, int, int, int]]:
    """Runs of lines that stay: the start on each side, the length, and how far numbers moved."""
    for block in Indel.editops(bare_old, bare_new).as_matching_blocks()[:-1]:
        before, after = old[block.a : block.a + block.size], new[block.b : block.b + block.size]
        if before == after:
            yield block.a, block.b, block.size, 0
            continue
        shift = 0
        for offset, (was, now) in enumerate(zip(before, after, strict=True)):
            if (first := _NUMBER.match(was)) and (second := _NUMBER.match(now)):
                shift = int(second[1]) - int(first[1])
            if _renumbered([was], shift) == [now]:
                yield block.a + offset, block.b + offset, 1, shift


def _renumbered(lines: list[str], shift: int) -> list[str]:
    def moved(line: str) -> str:
        if not (found := _NUMBER.match(line)):
            return line
        width = found.end() if line.startswith(" ") else 0
        return str(int(found[1]) + shift).rjust(width) + line[found.end() :]

    return list(map(moved, lines)) if shift else lines


def _hunk(old: list[str], new: list[str], changes: list[Change]) -> Iterator[str]:
    first, last = changes[0], changes[-1]
    context = 1 if first.old_start else 0
    at = first.new_start - context
    was, now = _span(first.old_start - context, last.old_end), _span(at, last.new_end)
    yield f"@@ -{was} +{now} @@" + (f" later line numbers {last.shift:+}" if last.shift else "")
    for change in changes:
        yield from (f" {line}" for line in new[at : change.new_start])
        removed = old[change.old_start : change.old_end]
        if len(removed) > _MOST_REMOVED:
            removed = [removed[0], f"[{len(removed) - 2} more lines]", removed[-1]]
        yield from (f"-{line}" for line in removed)
        yield from (f"+{line}" for line in new[change.new_start : change.new_end])
        at = change.new_end


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
