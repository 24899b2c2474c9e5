"""The files that a patch changes, and how: `apply_patch` envelopes and unified diffs."""

import posixpath
import re
from collections.abc import Sequence

from handrail.core.calls import Hunk, TextChange, Write

ENVELOPE = "*** Begin Patch"

_SECTION = re.compile(r"^[ \t]{0,8}\*\*\* (Add|Update|Delete) File: *(.*)\n?", re.MULTILINE)
_RANGE = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")


def joined(cwd: str, path: str) -> str:
    """`path` as seen from `cwd`. Links and `..` are left for the disk to resolve."""
    return path if path == "~" or path.startswith("~/") else posixpath.join(cwd, path)


def patch_writes(text: str, cwd: str, strip: int | None = None) -> list[Write]:
    """The writes of either kind of patch. `strip` is `-p`; None removes only `a/` and `b/`."""
    text = text.replace("\r\n", "\n")
    if text.lstrip().startswith("*** ") or f"\n{ENVELOPE}" in text:
        parts = _SECTION.split(text.partition("\n*** End Patch")[0])[1:]
        sections = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
        return [write for section in sections for write in _section(*section, cwd)]
    return _unified(text.split("\n"), cwd, strip)


def _section(verb: str, name: str, body: str, cwd: str) -> list[Write]:
    if not name.strip():
        return []
    path = joined(cwd, name.strip())
    lines = body.removesuffix("\n").split("\n") if body else []
    if verb == "Delete":
        return [Write(path=path, kind="delete")]
    if verb == "Add":
        text = "".join(f"{line[1:]}\n" for line in lines if line.startswith("+"))
        return [Write(path=path, change=TextChange(text=text))]
    if lines and lines[0].startswith("*** Move to:"):
        moved = joined(cwd, lines[0].partition(":")[2].strip())
        return [Write(path=path, kind="delete"), Write(path=moved)]
    parts = re.split(r"^@@(.*)\n", "@@\n" + "\n".join(lines) + "\n", flags=re.MULTILINE)[1:]
    hunks = [
        _hunk(part.split("\n")[:-1], after=after.strip())
        for after, part in zip(parts[::2], parts[1::2], strict=True)
        if part.strip()
    ]
    return [Write(path=path, change=TextChange(hunks=tuple(hunks)))]


def _hunk(lines: Sequence[str], *, after: str = "", line: int | None = None) -> Hunk:
    return Hunk(
        old=tuple(text[1:] for text in lines if text[:1] in " -"),
        new=tuple(text[1:] for text in lines if text[:1] in " +"),
        line=line,
        after="" if after.endswith("@@") else after,
        at_end="*** End of File" in lines,
    )


def _unified(lines: list[str], cwd: str, strip: int | None) -> list[Write]:
    writes = []
    at = 0
    while at < len(lines):
        line, following = lines[at], "".join(lines[at + 1 : at + 2])
        at += 1
        if line.startswith("rename from ") and following.startswith("rename to "):
            writes.append(Write(path=joined(cwd, _name(line[12:], 0)), kind="delete"))
            writes.append(Write(path=joined(cwd, _name(following[10:], 0))))
        elif line.startswith("--- ") and following.startswith("+++ "):
            hunks, at = _hunks(lines, at + 1)
            writes += _file(_name(line[4:], strip), _name(following[4:], strip), hunks, cwd)
    return writes


def _file(old: str, new: str, hunks: list[Hunk], cwd: str) -> list[Write]:
    if not new:
        return [Write(path=joined(cwd, old), kind="delete")] if old else []
    path = old if old and new.startswith(f"{old}.") else new  # `diff f f.new` patches f
    change = TextChange(text=None if old else "", hunks=tuple(hunks))
    return [Write(path=joined(cwd, path), change=change)]


def _hunks(lines: list[str], at: int) -> tuple[list[Hunk], int]:
    """Counting lines keeps a removed `-- comment` from being read as the next file's header."""
    hunks = []
    while at < len(lines) and (header := _RANGE.match(lines[at])):
        old, new = (int(count or 1) for count in header.groups()[1:])
        before = int(header[1]) - bool(old)
        start = at = at + 1
        while at < len(lines) and (mark := lines[at][:1]) in " +-\\":
            if old <= 0 and new <= 0 and mark != "\\":
                break
            old -= mark in " -"
            new -= mark in " +"
            at += 1
        hunks.append(_hunk(lines[start:at], line=before))
    return hunks, at


def _name(field: str, strip: int | None) -> str:
    """Empty for the side of a diff on which the file does not exist."""
    name = field.partition("\t")[0].strip()
    if name.startswith('"'):
        raw = name.strip('"').encode(errors="replace")
        name = re.sub(rb"\\([0-3][0-7]{2}|.)", _unescaped, raw).decode(errors="replace")
    if name == "/dev/null":
        return ""
    if strip is None:
        return name[2:] if name.startswith(("a/", "b/")) else name
    return name.split("/", strip)[-1]


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else escape[1]
