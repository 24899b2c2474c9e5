"""How each file differs between two checkpoints. Private content is never shown."""

import stat
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from handrail.core.checkpoints import Change, Checkpoint
from handrail.workspace.history import History
from handrail.workspace.trees import Entry

_LARGEST_SHOWN = 2 << 20


class FileDiff(Struct, frozen=True, kw_only=True):
    """One changed file."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    patch: str = ""
    """Unified hunks, from the first `@@`. Not redacted."""
    added: int = 0
    removed: int = 0
    note: str = ""
    """Why there is no patch, or what a patch cannot say."""


def file_diffs(
    history: History, old: Checkpoint, new: Checkpoint, select: Callable[[str], bool] | None = None
) -> Iterator[FileDiff]:
    """In order of path. A copy of a private file is as private as the file."""
    changes = [c for c in history.changes(old, new) if select is None or select(c.path)]
    secrets = history.private_ids() if changes else set()
    for change in changes:
        sides = history.entry(old, change.path), history.entry(new, change.path)
        if any(side and (side.private or side.oid in secrets) for side in sides):
            yield FileDiff(path=change.path, kind=change.kind, note="private")
        elif any(side and not side.saved for side in sides):
            yield FileDiff(path=change.path, kind=change.kind, note="not saved")
        else:
            before, after = (history.objects.get(side.oid) if side else b"" for side in sides)
            yield _compared(change, before, after, _mode_note(*sides))


def _compared(change: Change, before: bytes, after: bytes, note: str) -> FileDiff:
    import pygit2

    if before == after:
        return FileDiff(path=change.path, kind=change.kind, note=note)
    if b"\0" in before[:8000] or b"\0" in after[:8000]:
        return FileDiff(path=change.path, kind=change.kind, note="binary")
    if max(len(before), len(after)) > _LARGEST_SHOWN:
        return FileDiff(path=change.path, kind=change.kind, note="too large to show")
    patch = pygit2.Patch.create_from(before, after, flag=pygit2.enums.DiffOption.FORCE_TEXT)
    _, added, removed = patch.line_stats
    hunks = b"".join(patch.data.partition(b"\n@@")[1:])[1:]
    text = hunks.decode(errors="surrogateescape")
    return FileDiff(
        path=change.path, kind=change.kind, patch=text, added=added, removed=removed, note=note
    )


def _mode_note(old: Entry | None, new: Entry | None) -> str:
    if old and new and old.mode != new.mode:
        return f"mode {_mode(old)} -> {_mode(new)}"
    return "link" if any(side and side.is_link for side in (old, new)) else ""


def _mode(entry: Entry) -> str:
    return "link" if entry.is_link else f"{stat.S_IMODE(entry.mode):o}"
