"""Work out what a file would hold after a call, without running the call."""

from collections.abc import Sequence

from handrail.core.calls import Hunk, TextChange


def apply_change(text: str, change: TextChange) -> str | None:
    """The text after `change`, or None if what it replaces is not there."""
    if change.text is not None:
        text = text + change.text if change.append else change.text
    for old, new in change.replacements:
        if old not in text and "\r\n" in text:  # hosts match LF edits against CRLF files
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if not old or old not in text:
            return None
        text = text.replace(old, new, -1 if change.every else 1)
    return _patched(text, change.hunks) if change.hunks else text


def _patched(text: str, hunks: Sequence[Hunk]) -> str | None:
    ending = "\r\n" if "\r\n" in text else "\n"
    lines = text.removesuffix(ending).split(ending) if text else []
    bare = [line.strip() for line in lines]
    result: list[str] = []
    done = 0
    for hunk in hunks:
        at = _position(bare, hunk, done)
        if at is None:
            return None
        result += [*lines[done:at], *hunk.new]
        done = at + len(hunk.old)
    return "".join(line + ending for line in [*result, *lines[done:]])


def _position(bare: list[str], hunk: Hunk, start: int) -> int | None:
    """Where the hunk says that it goes if it fits there, else the next place where it fits."""
    old = [line.strip() for line in hunk.old]
    last = len(bare) - len(old)
    stated = last if hunk.at_end or (hunk.line is None and not old) else hunk.line
    if stated is not None and start <= stated <= last and bare[stated : stated + len(old)] == old:
        return stated
    try:
        at = bare.index(hunk.after.strip(), start) if hunk.after else start
        while old:
            at = bare.index(old[0], at)
            if bare[at : at + len(old)] == old:
                return at
            at += 1
    except ValueError:
        pass
    return None
