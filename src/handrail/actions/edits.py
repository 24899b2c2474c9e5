"""Work out what a file would hold after a call, without running the call."""

from handrail.core.calls import TextChange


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
    return text
