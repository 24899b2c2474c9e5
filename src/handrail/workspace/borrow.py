"""Spare the first checkpoint from reading files whose exact bytes are already stored.

They are stored in the user's repository, or by the run before this one. Their packs are shared
through hard links, so they outlive `git gc` and `rm -rf .git`, and nothing is ever written to them.
Whatever cannot be linked or proved equal is read from the disk as usual.
"""

import contextlib
import os
import struct
import sys
from collections.abc import Mapping
from pathlib import Path

import msgspec

from handrail.workspace.git import answer, user_git
from handrail.workspace.objects import Objects, link_pack, write_durably

Hints = dict[str, tuple[int, bytes]]
"""For each path: the stamp of a file, and the id of a stored blob that holds that file's bytes."""

_CACHE = "stat-cache"
_Cached = dict[str, list[tuple[bytes, int, bytes]]]
_ENTRY = struct.Struct(">4I4xI12xI20sH")
_EXTENDED, _CONFLICTED = 0x4000, 0x3000
_FILTERED = (":(exclude,attr:!filter !working-tree-encoding)", ".")


def stamp_of(status: os.stat_result) -> int:
    """A number that changes whenever a file does. Git keeps only 32 bits of an inode."""
    return hash(
        (status.st_ino & 0xFFFFFFFF, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    )


def tracked_files(folder: Path) -> list[str]:
    """The paths in a repository's index."""
    return (answer(folder, "ls-files", "-z") or "").split("\0")[:-1]


def _staged(index: bytes, prefix: bytes, written: int) -> tuple[Hints, dict[str, int]]:
    """Hints for the files below `prefix`, and their sizes, from an index: see gitformat-index(5).

    Git's own listing of these fields costs more than the walk of the project. A misread entry
    only costs a read, since no file has its stamp. A change in the tick that wrote the index rules
    a file out.
    """
    hints: Hints = {}
    sizes: dict[str, int] = {}
    with contextlib.suppress(struct.error, ValueError, IndexError):
        signature, version, count = struct.unpack_from(">4sII", index)
        if signature != b"DIRC" or version not in (2, 3, 4):
            return hints, sizes
        at, raw, unpack, encoding = 12, b"", _ENTRY.unpack_from, sys.getfilesystemencoding()
        for _ in range(count):
            changed, changed_ns, modified, modified_ns, inode, size, oid, flags = unpack(index, at)
            name = at + (64 if flags & _EXTENDED else 62)
            if version == 4:
                raw, at = _shortened_name(index, name, raw)
            else:
                raw = index[name : (end := index.index(0, name))]
                at += (end - at + 8) & ~7
            ctime = changed * 10**9 + changed_ns
            if ctime < written and not flags & _CONFLICTED and raw.startswith(prefix):
                path = raw[len(prefix) :].decode(encoding, "surrogateescape")
                hints[path] = hash((inode, size, modified * 10**9 + modified_ns, ctime)), oid
                sizes[path] = size
    return hints, sizes


def _shortened_name(index: bytes, at: int, last: bytes) -> tuple[bytes, int]:
    """A name that starts with how much of the last one to drop, and where the next entry is."""
    drop = index[at] & 127
    while index[at] & 128:
        at += 1
        drop = (drop + 1) << 7 | index[at] & 127
    end = index.index(0, at + 1)
    return last[: len(last) - drop] + index[at + 1 : end], end + 1


class Repository:
    """The git repository that a project is in."""

    def __init__(self, root: Path, lines: list[str]) -> None:
        self.root = root
        self.tracked = tracked_files(root)
        self.top, self.prefix, self._hash = Path(lines[0]), lines[1], lines[2]
        self._objects, self._index, self.exclude = (root / line for line in lines[3:])

    @classmethod
    def around(cls, root: Path) -> "Repository | None":
        """None without one. A repository that tracks nothing in `root` only counts from its top."""
        paths = ("--git-path", "objects", "--git-path", "index", "--git-path", "info/exclude")
        facts = ("--show-toplevel", "--show-prefix", "--show-object-format")
        found = answer(root, "rev-parse", *facts, *paths) or ""
        if found.count("\n") != 5:
            return None
        repository = cls(root, found.split("\n"))
        return repository if repository.tracked or not repository.prefix else None

    def user_excludes(self) -> Path:
        """The user's own ignore file."""
        chosen = answer(self.root, "config", "--path", "core.excludesFile")
        settings = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        return self.root / (chosen or Path(settings, "git/ignore"))

    def lend(self, objects: Path) -> Hints:
        """Link the index's blobs into `objects`, and give hints for those that equal their files.

        The index names a file's content after filters. Line ends and `ident` alter its size, and
        any other filter rules the file out.
        """
        if not self.tracked or self._hash != "sha1":
            return {}
        with open(self._index, "rb") as file:
            written = os.fstat(file.fileno()).st_mtime_ns
            hints, sizes = _staged(file.read(), os.fsencode(self.prefix), written)
        oids = [oid.hex() for _, oid in hints.values()]
        self._link(objects, oids)
        ask = ("--git-dir=.", "cat-file", "--buffer", "--batch-check=%(objectsize)")
        stored = user_git(objects.parent, *ask, input="\n".join(oids).encode(), check=False).stdout
        filtered = answer(self.root, "ls-files", "-z", "--", *_FILTERED)
        if filtered is None or stored.count(b"\n") != len(hints):
            return {}
        pairs = zip(sizes.items(), stored.splitlines(), strict=True)
        altered = [path for (path, size), found in pairs if b"%d" % size != found]
        for path in (*altered, *filtered.split("\0")):
            hints.pop(path, None)
        return hints

    def _link(self, objects: Path, wanted: list[str]) -> None:
        for index in (self._objects / "pack").glob("pack-*.idx"):
            link_pack(index, objects)
        with contextlib.suppress(OSError):
            groups = [name for name in os.listdir(self._objects) if len(name) == 2]
            oids = set(wanted if groups else ())
            for group in groups:
                source, target = f"{self._objects}/{group}", f"{objects}/{group}"
                names = [name for name in os.listdir(source) if group + name in oids]
                if names:
                    os.makedirs(target, 0o700, exist_ok=True)
                for name in names:
                    with contextlib.suppress(FileExistsError):
                        os.link(f"{source}/{name}", f"{target}/{name}")


class StatCache:
    """Hints for the files that earlier runs had to read. A cache: it may be lost at any time."""

    def __init__(self, source: Path | None, objects: Objects) -> None:
        """Take over from the shadow repository `source`."""
        self._objects = objects
        self._packs: _Cached = {}
        with contextlib.suppress(OSError, msgspec.DecodeError):
            if source:
                cached = msgspec.msgpack.decode((source / _CACHE).read_bytes(), type=_Cached)
                self._packs = {
                    name: files
                    for name, files in cached.items()
                    if link_pack(source / "objects/pack" / name, objects.folder)
                }

    def hints(self) -> Hints:
        """What the linked packs hold."""
        return {
            os.fsdecode(path): (stamp, oid)
            for files in self._packs.values()
            for path, stamp, oid in files
        }

    def save(self, used: Mapping[str, tuple[int | None, bytes]]) -> None:
        """Keep the hints that a flushed first scan used or made, and let go of idle packs."""
        homes = {oid: name for name, files in self._packs.items() for _, _, oid in files}
        homes |= {oid: name for name, oids in self._objects.packed.items() for oid in oids}
        kept: _Cached = {homes[oid]: [] for _, oid in used.values() if oid in homes}
        for path, (stamp, oid) in used.items():
            if stamp is not None and oid in homes:
                kept[homes[oid]].append((os.fsencode(path), stamp, oid))
        folder = self._objects.folder
        for name in self._packs.keys() - kept.keys() - self._objects.packed.keys():
            for suffix in (".idx", ".pack"):
                (folder / "pack" / f"{name}{suffix}").unlink()
        if kept:
            write_durably({folder.parent / _CACHE: msgspec.msgpack.encode(kept)}, folder)
