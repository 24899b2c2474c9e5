"""Find the change in a model's reply. Models ignore the form that they are asked for."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from handrail.actions.describe import describe
from handrail.actions.edits import apply_change
from handrail.actions.patches import ENVELOPE, patch_writes
from handrail.core.calls import Call, Hunk, TextChange, Write
from handrail.fix.findings import Finding
from handrail.wire.parts import parse_arguments

_SECTION = re.compile(r"^[ \t]{0,8}\*\*\* (?:Add|Update|Delete) File:", re.M)
_HEADER = r"--- .*\n\+\+\+ .*\n"
_HUNK = re.compile(
    rf"^({_HEADER})|^@@(?: -(\d{{1,9}}))?.*\n((?:(?!{_HEADER})(?:[ +\\-].*)?\n)*)", re.M
)
_NO_RANGE = re.compile(rf"^(?:```(?:diff|patch)\n|{_HEADER})(?=[ +-])(?!{_HEADER})", re.M)
_SEARCH = re.compile(r"^<{5,9} ?SEARCH *\n(.*?)^={5,9} *\n(.*?)^>{5,9} ?REPLACE", re.M | re.S)
_BLOCK = re.compile(
    r'^(`{3,})[^`\n]*\n(.*?)^\1[ \t]*$|^<file path="([^"\n]*)">\n(.*?)</file>', re.M | re.S
)
_LABEL = re.compile(r"^[#*` ]*(?:File: *)?`?([\w./-]+\.\w+)[*`: ]*\n+(?:```.*\n)?\Z", re.M)
_ELISION = re.compile(r"^\W*(?:\.\.\.|…)|\b(?:rest of|unchanged|existing code|same as before)\b")


def proposed(said: str, calls: Sequence[Call], finding: Finding, text: str | None) -> list[Write]:
    """The writes that a reply asks for. `text` is the finding's file, if the model saw it all."""
    said, own = said.replace("\r\n", "\n") + "\n", finding.path
    blocks = list(_blocks(said, own))
    writes = (
        [write for call in calls or _spelled(blocks[0][1]) for write in describe(call, "").writes]
        or _patches(said, own)
        or list(_searches(said, own))
    )
    if not writes and re.search(r"^\W*GIVE UP", said, re.M):
        return []
    if not writes:
        whole = [new for path, new in blocks if _names(path or own, own)]
        whole = [new for new in whole if _is_whole(new, text, finding, fenced=bool(blocks[0][0]))]
        writes = [Write(path=own, change=TextChange(text=new)) for new in whole[-1:]]
    # A block under another file's name is refused like any other change to that file.
    writes += [Write(path=path) for path, _ in blocks if path and not _names(path, own)]
    writes = [replace(each, path=own) if _names(each.path, own) else each for each in writes]
    texts = (each.change.text for each in writes if each.path == own and each.change)
    return writes if all(new is None or _is_whole(new, text, finding) for new in texts) else []


def written(text: str, change: TextChange, line: int) -> str | None:
    """`text` after a change that is meant for a finding at `line`. None if it does not fit."""
    if change.text is not None and "\r\n" in text:
        change = replace(change, text=re.sub(r"\r?\n", "\r\n", change.text))
    if len(change.replacements) == 1 and not change.every:
        old, new = change.replacements[0]
        hunk = Hunk(old=tuple(old.splitlines()), new=tuple(new.splitlines()))
        exact = "\n" in old and text.count(old) == 1  # It may start in the middle of a line.
        by_lines = written(text, TextChange(hunks=(hunk,)), line) if old.strip() else None
        if by_lines is not None and not exact:
            return by_lines
        if text.count(old) > 1:
            return None
    rows = text.replace("\r\n", "\n").split("\n")
    hunks = tuple(_aimed(hunk, rows, line - 1) for hunk in change.hunks)
    return apply_change(text, replace(change, hunks=hunks))


def _spelled(text: str) -> list[Call]:
    """A tool call, or only its arguments, written out as JSON."""
    if isinstance(value := parse_arguments(text), str):
        return []
    arguments = parse_arguments(value.get("arguments", value))
    return [Call("", str(value.get("name", "edit_file")), arguments)]


def _names(path: str, own: str) -> bool:
    return f"/{own}".endswith(f"/{path.removeprefix('./')}")


def _label(said: str, at: int) -> str:
    """The file's name that stands alone above this place."""
    found = _LABEL.search(said, max(at - 500, 0), at)
    return found[1] if found else ""


def _blocks(said: str, own: str) -> Iterator[tuple[str, str]]:
    """Each block of code with its file. A reply with none is one block, with no file."""
    found = list(_BLOCK.finditer(said))
    for block in found:
        yield block[3] or _label(said, block.start()) or own, block[2] or block[4] or ""
    if not found:
        yield "", said.strip("\n") + "\n"


def _patches(said: str, own: str) -> list[Write]:
    if section := _SECTION.search(said):
        return patch_writes(f"{ENVELOPE}\n{said[section.start() :]}", "")
    # The counts in a hunk's header are often wrong, and would cut the hunk short.
    parts = []
    for header, start, body in _HUNK.findall(_NO_RANGE.sub(r"\g<0>@@\n", said)):
        rows = body.rstrip("\n").split("\n")
        old, new = (sum(row[:1] in marks for row in rows) for marks in (" -", " +"))
        if header:
            parts.append(header)
        elif any(row.startswith(("+", "-")) for row in rows):
            parts = parts or [f"--- a/{own}\n+++ b/{own}\n"]
            parts.append("\n".join([f"@@ -{start or int(old > 0)},{old} +1,{new} @@", *rows, ""]))
    return patch_writes("".join(parts), "")


def _searches(said: str, path: str) -> Iterator[Write]:
    for found in _SEARCH.finditer(said):
        path = _label(said, found.start()) or path
        old, new = (side.removesuffix("\n") for side in found.groups())
        yield Write(path=path, change=TextChange(replacements=((old, new),)))


def _is_whole(new: str, old: str | None, finding: Finding, *, fenced: bool = True) -> bool:
    """To take an excerpt for the whole file would delete the rest, which no test need notice."""
    if old is None:
        return False
    before, after = ([row.strip() for row in t.split("\n") if row.strip()] for t in (old, new))
    span = old[finding.start : finding.end].strip().count("\n") + 1
    known = set(before)
    kept, fresh = len(known.intersection(after)), [row for row in after if row not in known]
    return (
        new != old.replace("\r\n", "\n")
        and bool(after)
        and len(before) - len(after) <= span - bool(fresh)
        and 2 * kept >= max(len(known) - span, not fenced)
        and not any(map(_ELISION.search, fresh))
    )


def _aimed(hunk: Hunk, rows: Sequence[str], row: int) -> Hunk:
    """Of the places where a hunk fits, the one with the finding; indented as the file is there."""
    old, bare = [each.strip() for each in hunk.old], [each.strip() for each in rows]
    places = [n for n in range(len(bare)) if old and bare[n : n + len(old)] == old]
    if not places:
        return hunk
    top = bare.index(hunk.after) if hunk.after and hunk.after in bare else 0
    at = min(places, key=lambda n: (not n <= row < n + len(old), n != hunk.line, n < top, n))
    real = dict(zip(hunk.old, rows[at:], strict=False))
    lost = {real[each].removesuffix(each) for each in hunk.old if each.strip()}
    margin = lost.pop() if len(lost) == 1 and not "".join(lost).strip() else ""
    new = tuple(real.get(each, each and margin + each) for each in hunk.new)
    return replace(hunk, line=at, new=new)
