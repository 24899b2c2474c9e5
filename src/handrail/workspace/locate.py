"""Turn a predicted write into the paths that it would really change. Work is bounded."""

import contextlib
import glob
import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from handrail.actions.edits import apply_change
from handrail.core.calls import Write
from handrail.core.judge import canonical
from handrail.workspace.git import answer
from handrail.workspace.objects import object_id
from handrail.workspace.trees import Entry, Trees

MOST_PATHS = 2000
_LONGEST_PATH = 4096
_LARGEST_PREDICTED = 1 << 20
_MOST_IN_IGNORED_FOLDER = 200


def affected(write: Write, root: str, is_ignored: Callable[[str], bool]) -> list[str]:
    """Absolute paths with links resolved. Past the limit, the scan after the call is the guard."""
    found = (
        path
        for place in _expand(write.path, root, write.pattern)
        for path in _written(write, place, root, is_ignored)
    )
    return list(dict.fromkeys(itertools.islice(found, MOST_PATHS)))


def has_other_spelling(path: str, trees: Trees, start: Entry) -> bool:
    """Whether the start held a path that some file system takes to be this one."""
    entries = [start]
    for name in map(canonical, path.split("/")):
        listings = map(trees.listing, entries)
        entries = [
            e for found in listings for other, e in found.items() if canonical(other) == name
        ]
    return bool(entries)


def puts_back(write: Write, place: str, original: Entry) -> bool:
    """Whether a write would give a file its original content again."""
    if write.revision is not None:
        folder, name = os.path.split(place)
        asked = ("rev-parse", "--verify", "--end-of-options", f"{write.revision}:./{name}")
        return os.path.isdir(folder) and answer(folder, *asked) == original.oid.hex()
    if write.change is None or original.is_link:
        return False
    now = b""
    with contextlib.suppress(OSError):
        if os.path.getsize(place) > _LARGEST_PREDICTED or not os.path.isfile(place):
            return False
        now = Path(place).read_bytes()
    if object_id(b"blob", now) == original.oid:
        return False
    text = apply_change(now.decode(errors="surrogateescape"), write.change)
    return text is not None and object_id(b"blob", text.encode(errors="replace")) == original.oid


def _expand(path: str, root: str, pattern: bool) -> list[str]:
    """As in a shell, a pattern that matches nothing stands for itself."""
    if "\0" in path or len(path) > _LONGEST_PATH:
        return []
    # A JavaScript host writes half of a surrogate pair as the replacement character.
    path = os.path.expanduser(re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", path))
    matched = itertools.islice(glob.iglob(path, root_dir=root), MOST_PATHS) if pattern else ()
    return [os.path.join(root, name) for name in sorted(matched) or [path]]


def _written(
    write: Write, place: str, root: str, is_ignored: Callable[[str], bool]
) -> Iterator[str]:
    if write.kind == "delete":
        path = _resolved(place, follow=False)
        if is_real_folder(path) and write.recursive:
            yield from _below(path, is_ignored)
        elif os.path.lexists(path) and not is_real_folder(path):
            yield path
    elif write.sources:
        for source in write.sources:
            literal = os.path.lexists(os.path.join(root, source))
            for origin in _expand(source, root, not literal):
                yield from _copied(write, origin, place, is_ignored)
    else:
        path = _resolved(place, follow=write.kind == "content")
        if write.recursive and is_real_folder(path):
            yield from _below(path, is_ignored)
        elif not is_real_folder(path):
            yield path


def _copied(
    write: Write, origin: str, place: str, is_ignored: Callable[[str], bool]
) -> Iterator[str]:
    """Where one source of `cp` or `mv` lands."""
    if os.path.isdir(place) or (place.endswith("/") and not os.path.isdir(origin)):
        place = os.path.join(place, os.path.basename(origin.rstrip("/")))
    follow = write.kind == "content"
    origin, place = _resolved(origin, follow=False), _resolved(place, follow=follow)
    if not is_real_folder(origin):
        yield place
    elif write.recursive or not follow:
        for path in _below(origin, is_ignored):
            yield _resolved(place + path[len(origin) :], follow=follow)


def _resolved(path: str, *, follow: bool) -> str:
    folder, name = os.path.split(path)
    if follow or name in ("", ".", ".."):
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(folder), name)


def is_real_folder(path: str) -> bool:
    """A folder, and not a link to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def _below(folder: str, is_ignored: Callable[[str], bool]) -> Iterator[str]:
    """The files in a folder. A large ignored folder or a `.git` stands for all that it holds."""
    stack, visits = [folder], itertools.count()
    while stack and next(visits) < MOST_PATHS:
        folder = stack.pop()
        if folder.endswith("/.git"):
            yield folder
        elif is_ignored(folder):
            most = _MOST_IN_IGNORED_FOLDER
            few = list(itertools.islice(_below(folder, lambda _: False), most + 1))
            yield from few if len(few) <= most else [folder]
        else:
            for entry in _entries(folder):
                if entry.is_dir(follow_symlinks=False):
                    stack.append(entry.path)
                else:
                    yield entry.path


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(itertools.islice(entries, MOST_PATHS), key=lambda entry: entry.name)
    except OSError:
        return []
