"""What a file tool writes, whichever way its host spells the arguments.

Arguments arrive with their names folded: `file_path`, `filePath` and `FilePath` are `filepath`.
"""

from collections.abc import Collection, Mapping
from typing import Any

from handrail.actions.patches import joined, patch_writes
from handrail.core.calls import Hunk, TextChange, Write

PATH = (
    *("filepath", "path", "absolutepath", "notebookpath", "targetfile", "filename", "file"),
    *("relativepath", "relativeworkspacepath"),
)
_CONTENT = ("content", "contents", "filetext", "filecontent", "filecontents", "newcontent")
TEXT = (*_CONTENT, "text", "data", "code", "body", "source", "sourcecode", "newcode")
PATCH = ("patchtext", "patch", "diff", "input", "command")
_OLD = ("oldstring", "oldstr", "oldtext", "old", "search", "find")
_NEW = ("newstring", "newstr", "newtext", "inserttext", "new", "replace", "replacement")
_SOURCE = ("source", "sourcepath", "src", "from", "frompath", "oldpath", *PATH)
_DESTINATION = (
    "destination",
    "destinationpath",
    "dest",
    "dst",
    "to",
    "topath",
    "newpath",
    "target",
)

_DELETES = frozenset({"delete", "remove", "rm", "unlink", "erase", "del", "trash"})
_MOVES = frozenset({"move", "rename", "mv", "relocate"})
_COPIES = frozenset({"copy", "cp"})
_REPLACES_ALL = frozenset({"write", "create", "save", "overwrite", "rewrite", "put"})
_EDITS = frozenset(
    {"edit", "multiedit", "editor", "replace", "insert", "append", "patch", "update"}
)
_ALTERS = frozenset({"modify", "apply", "touch", "truncate", "prepend", "substitute"})
WRITE_VERBS = _DELETES | _MOVES | _COPIES | _REPLACES_ALL | _EDITS | _ALTERS


def folded(arguments: Mapping[Any, Any]) -> dict[str, Any]:
    """The arguments under names without case or separators."""
    return {str(k).replace("_", "").replace("-", "").lower(): v for k, v in arguments.items()}


def first_text(arguments: Mapping[str, Any], names: Collection[str]) -> str | None:
    """The first of these arguments that is a string."""
    for name in names:
        if isinstance(value := arguments.get(name), str):
            return value
    return None


def spells_an_edit(arguments: Mapping[str, Any]) -> bool:
    """Whether the arguments alone show that the file is written."""
    if first_text(arguments, (*_CONTENT, *_NEW[:4])) is not None:
        return True
    return None not in (first_text(arguments, _OLD), first_text(arguments, _NEW))


def holds_a_file(arguments: Mapping[str, Any]) -> bool:
    """Whether there is text that ends as a file does. A search term or a remark does not."""
    return (first_text(arguments, TEXT) or "").endswith("\n")


def file_writes(verbs: Collection[str], arguments: Mapping[str, Any], cwd: str) -> list[Write]:
    """The writes of a tool whose name holds these words."""
    if arguments.get("dryrun") is True:
        return []
    if not (_MOVES | _COPIES).isdisjoint(verbs):
        return _transfer(arguments, cwd, moves=not _MOVES.isdisjoint(verbs))
    path = first_text(arguments, PATH)
    if not path:
        return _several(verbs, arguments, cwd)
    if not _DELETES.isdisjoint(verbs):
        return [Write(path=joined(cwd, path), kind="delete", recursive=True)]
    return [Write(path=joined(cwd, path), change=_change(verbs, arguments))]


def _several(verbs: Collection[str], arguments: Mapping[str, Any], cwd: str) -> list[Write]:
    if patch := first_text(arguments, PATCH):
        return patch_writes(patch, cwd)
    lists = (arguments.get(name) for name in ("files", "paths", "filepaths", "edits", "changes"))
    items = [item for listed in lists if isinstance(listed, list) for item in listed]
    entries = (folded(item) if isinstance(item, dict) else {"path": item} for item in items)
    named = (entry for entry in entries if first_text(entry, PATH))
    return [write for entry in named for write in file_writes(verbs, entry, cwd)]


def _transfer(arguments: Mapping[str, Any], cwd: str, *, moves: bool) -> list[Write]:
    source, destination = first_text(arguments, _SOURCE), first_text(arguments, _DESTINATION)
    if not (source and destination):
        return []
    source, destination = joined(cwd, source), joined(cwd, destination)
    kind: Any = "entry" if moves else "content"
    arrival = Write(path=destination, kind=kind, recursive=True, sources=(source,))
    return [Write(path=source, kind="delete", recursive=True), arrival] if moves else [arrival]


def _change(verbs: Collection[str], arguments: Mapping[str, Any]) -> TextChange | None:
    edits = arguments.get("edits")
    listed = edits if isinstance(edits, list) else []
    entries = [folded(e) for e in listed if isinstance(e, dict)] or [dict(arguments)]
    pairs = [
        (old, first_text(entry, _NEW) or "")
        for entry in entries
        if (old := first_text(entry, _OLD)) is not None
    ]
    if pairs and not pairs[0][0]:  # replacing nothing creates the file
        return TextChange(text=pairs[0][1], replacements=tuple(pairs[1:]))
    if pairs:
        every = any(e.get("replaceall") or e.get("allowmultiple") for e in entries)
        return TextChange(replacements=tuple(pairs), every=every)
    text = first_text(arguments, (*TEXT, *_NEW))
    if text is None:
        patch = first_text(arguments, PATCH[:3]) or ""
        found = patch_writes(f"--- f\n+++ f\n{patch}" if patch.startswith("@@") else patch, "")
        return found[0].change if found else None
    if type(line := arguments.get("insertline")) is int:
        lines = tuple(text.removesuffix("\n").split("\n"))
        return TextChange(hunks=(Hunk(old=(), new=lines, line=line),))
    append = arguments.get("append") is True or arguments.get("mode") in ("a", "append")
    return TextChange(text=text, append=append or "append" in verbs)
