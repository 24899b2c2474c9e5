"""Spare the first checkpoint from reading files whose exact bytes are already stored.

They are stored in the user's repository, or by the run before this one. Their packs are shared
through hard links, so they outlive `git gc` and `rm -rf .git`, and nothing is ever written to them.
Whatever cannot be linked or proved equal is read from the disk as usual.
"""

import contextlib
import operator
import os
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from handrail.workspace.git import answer, user_git
from handrail.workspace.objects import Objects, link_pack, write_durably

Hints = dict[str, tuple[int, bytes]]
"""For each path: the stamp of a file, and the id of a stored blob that holds that file's bytes."""

_CACHE = "stat-cache"
_Cached = dict[str, list[tuple[bytes, int, bytes]]]
_STAGED = re.compile(
    r"1[02]0\d{3} (\w{40}) 0\t([^\0]*)\0  ctime: (\d+):(\d+)\n  mtime: (\d+):(\d+)\n"
    r"  dev: \d+\tino: (\d+)\n.*\n  size: (\d+)\t"
)
_FILTERED = (":(exclude,attr:!filter !working-tree-encoding)", ".")


def stamp_of(status: os.stat_result) -> int:
    """A number that changes whenever a file does. Git keeps only 32 bits of an inode."""
    return hash(
        (status.st_ino & 0xFFFFFFFF, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    )


def tracked_files(folder: Path) -> list[str]:
    """The paths in a repository's index."""
    return (answer(folder, "ls-files", "-z") or "").split("\0")[:-1]


class Loan(msgspec.Struct, frozen=True):
    """What git said of its index."""

    staged: list[tuple[str, ...]] = []
    sizes: list[str] = []
    """The size of each entry's blob, if the blob is in the shadow repository."""
    filtered: list[str] = []
    written: int = 0

    def hints(self) -> Hints:
        """For the blobs that equal their files.

        The index names a file's content after filters. Line ends and `ident` alter its size, and
        any other filter rules the file out. So does a change in the tick that wrote the index.
        """
        hints = {}
        for entry, stored in zip(self.staged, self.sizes, strict=False):
            oid, path, changed, changed_ns, modified, modified_ns, inode, size = entry
            ctime = int(changed) * 10**9 + int(changed_ns)
            if stored == size and ctime < self.written:
                mtime = int(modified) * 10**9 + int(modified_ns)
                hints[path] = hash((int(inode), int(size), mtime, ctime)), bytes.fromhex(oid)
        for path in self.filtered:
            hints.pop(path, None)
        return hints


class Repository:
    """The git repository that a project is in."""

    def __init__(self, root: Path, lines: list[str]) -> None:
        self.root = root
        self.tracked = tracked_files(root)
        self.top, self.prefix = Path(lines[0]), lines[1]
        self._objects, self._index, self.exclude = (root / line for line in lines[2:])

    @classmethod
    def around(cls, root: Path) -> "Repository | None":
        """None without one. A repository that tracks nothing in `root` only counts from its top."""
        paths = ("--git-path", "objects", "--git-path", "index", "--git-path", "info/exclude")
        found = answer(root, "rev-parse", "--show-toplevel", "--show-prefix", *paths) or ""
        if found.count("\n") != 4:
            return None
        repository = cls(root, found.split("\n"))
        return repository if repository.tracked or not repository.prefix else None

    def user_excludes(self) -> Path:
        """The user's own ignore file."""
        chosen = answer(self.root, "config", "--path", "core.excludesFile")
        settings = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        return self.root / (chosen or Path(settings, "git/ignore"))

    def lend(self, objects: Path) -> Loan:
        """Link the index's blobs into `objects`, and ask git about them. Mostly waiting."""
        if not self.tracked:
            return Loan()
        written = self._index.stat().st_mtime_ns
        staged = _STAGED.findall(answer(self.root, "ls-files", "--stage", "--debug", "-z") or "")
        if not staged:
            return Loan()
        oids = list(map(operator.itemgetter(0), staged))
        self._link(objects, oids)
        ask = ("--git-dir=.", "cat-file", "--buffer", "--batch-check=%(objectsize)")
        sizes = user_git(objects.parent, *ask, input="\n".join(oids).encode(), check=False).stdout
        filtered = answer(self.root, "ls-files", "-z", "--", *_FILTERED)
        if filtered is None:
            return Loan()
        return Loan(staged, sizes.decode().splitlines(), filtered.split("\0"), written)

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
