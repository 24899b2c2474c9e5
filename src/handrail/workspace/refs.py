"""A commit of the user's repository, as it would lie on this disk.

Git stores content after line-end conversion and filters, and keeps one permission bit. So the
result starts from the work tree, and only what git holds to be different is taken from the commit.
"""

import os
from pathlib import Path

from handrail.core.errors import UsageError
from handrail.workspace.git import answer, user_git
from handrail.workspace.history import History
from handrail.workspace.trees import LINK, Entry, join, nearest_usual, parents

_SUBMODULE = 0o160000


def tree_of_ref(history: History, now: Entry, ref: str) -> tuple[Entry, str]:
    """The commit's tree, comparable with `now`, and the commit's id."""
    root = Path(history.root)
    commit = answer(
        root, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}"
    )
    if not commit:
        raise UsageError(f"{ref!r} is not a commit in the repository at {root}. Fetch it first.")
    present = {path: entry for path, _, entry in history.trees.compare(None, now) if entry}
    wanted: dict[str, Entry] = {}
    repositories = [("", commit)]
    while repositories:
        repositories += _add_files(history, *repositories.pop(), present, wanted)
    edits: dict[str, Entry | None] = {p: e for p, e in wanted.items() if e != present.get(p)}
    needed = {folder for path in wanted for folder in parents(path)}
    for path, entry in present.items():
        if entry.private and not entry.is_folder:
            needed.update((path, *parents(path)))
    for path, entry in present.items():
        if path not in wanted and path not in needed and not entry.private:
            edits[path] = None
    return history.trees.edit(now, edits), commit


def _add_files(
    history: History, folder: str, commit: str, present: dict[str, Entry], wanted: dict[str, Entry]
) -> list[tuple[str, str]]:
    """Add one repository's files to `wanted`. Gives its submodules that are checked out."""
    root = Path(history.root, folder)
    listing = user_git(root, "ls-tree", "-r", "-z", commit, check=not folder).stdout
    submodules, stored = [], {}
    for line in os.fsdecode(listing).split("\0")[:-1]:
        details, name = line.split("\t", 1)
        octal, _, oid = details.split()
        if int(octal, 8) != _SUBMODULE:
            stored[name] = nearest_usual(int(octal, 8)), oid
        elif (root / name / ".git").exists():
            submodules.append((join(folder, name), oid))
    here = {name: entry for name in stored if (entry := present.get(join(folder, name)))}
    same = {name for name, entry in here.items() if entry.oid.hex() == stored[name][1]}
    unsure = [n for n, e in here.items() if n not in same and not (e.is_folder or e.is_link)]
    same.update(
        n for n, oid in zip(unsure, _cleaned(root, unsure), strict=True) if oid == stored[n][1]
    )
    for name in _not_checked_out(root) & stored.keys() - here.keys():
        del stored[name]
    different = [name for name in stored if name not in same]
    contents = _contents(history, root, [stored[name][1] for name in different])
    oids = dict(zip(different, contents, strict=True))
    modes_count = answer(root, "config", "--type=bool", "core.fileMode") != "false"
    for name, (mode, _) in stored.items():
        entry = here.get(name)
        if entry and not entry.is_folder and (entry.mode == LINK) == (mode == LINK):
            mode = mode if modes_count and nearest_usual(entry.mode) != mode else entry.mode
        if entry and name in same:
            wanted[join(folder, name)] = Entry(mode, entry.oid, entry.saved, entry.private)
        else:
            wanted[join(folder, name)] = Entry(mode, oids[name])
    return submodules


def _cleaned(root: Path, names: list[str]) -> list[str]:
    """The id that git would give each file."""
    found: list[str] = []
    for start in range(0, len(names), 200):
        done = user_git(root, "hash-object", "--", *names[start : start + 200])
        found += done.stdout.decode().split()
    return found


def _not_checked_out(root: Path) -> set[str]:
    """What a sparse checkout leaves off the disk."""
    if answer(root, "config", "--type=bool", "core.sparseCheckout") != "true":
        return set()
    lines = (answer(root, "ls-files", "-t", "-z") or "").split("\0")
    return {line[2:] for line in lines if line.startswith("S ")}


def _contents(history: History, root: Path, oids: list[str]) -> list[bytes]:
    """Copy blobs into the shadow repository, a few at a time to bound the memory."""
    copied = []
    for start in range(0, len(oids), 500):
        asked = "\n".join(oids[start : start + 500]).encode()
        output, offset = user_git(root, "cat-file", "--batch", input=asked).stdout, 0
        while offset < len(output):
            body = output.index(b"\n", offset) + 1
            size = output[offset:body].split()[-1]
            if not size.isdigit():
                raise UsageError(f"The repository at {root} lacks some of that commit. Fetch it.")
            copied.append(history.objects.put(b"blob", output[body : body + int(size)]))
            offset = body + int(size) + 1
    return copied
