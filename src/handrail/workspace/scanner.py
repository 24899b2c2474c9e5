"""Keep a picture of the project in memory, and bring it up to date with the disk.

A full scan compares every file's stamp. A quick one looks only at the names that the watcher
reports. Neither writes to the project. After a failure the next scan is a full one.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from handrail.core.errors import UsageError
from handrail.workspace.borrow import Hints, stamp_of
from handrail.workspace.content import capture, size_limit
from handrail.workspace.coverage import MARKERS, Cover, Coverage, without_routine
from handrail.workspace.objects import Objects
from handrail.workspace.trees import LINK, PLAIN_FOLDER, Entry, Listing, Trees, join
from handrail.workspace.watcher import Watcher

MOST_FILES = 500_000
# Below this a full scan is too quick to be worth avoiding.
ALWAYS_SCANNED = 200
_KIND = 0o170000
_KEPT = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
_UNLISTABLE = (
    errno.EACCES,
    errno.EPERM,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
)


class Folder:
    """One folder as it was last seen."""

    def __init__(self, path: str, parent: "Folder | None", inode: int) -> None:
        self.path, self.parent, self.inode = path, parent, inode
        self.mode, self.readable, self.watch = PLAIN_FOLDER, True, -1
        self.entries: Listing = {}
        self.stamps: dict[str, int | None] = {}
        self.children: dict[str, Folder] = {}
        self.left_out: dict[str, int] = {}

    def walk(self) -> Iterator["Folder"]:
        """This folder and all below it."""
        stack = [self]
        while stack:
            yield (folder := stack.pop())
            stack += folder.children.values()


class Scanner:
    """Not thread-safe."""

    def __init__(
        self, root: str, coverage: Coverage, objects: Objects, trees: Trees, watcher: Watcher
    ) -> None:
        self.top = Folder("", None, 0)
        self.linked: dict[str, int] = {}
        """The inode of each file with a second name, through which it can change unannounced."""
        self.read: dict[str, tuple[int | None, bytes]] = {}
        """The public files that the last scan saved, or took on a hint from after the first."""
        self._root = root
        self._coverage, self._objects, self._trees = coverage, objects, trees
        self._watcher = watcher
        self._watched: dict[int, Folder] = {}
        self._entry = Entry(PLAIN_FOLDER, b"")
        self._trusted = self._large = False
        self._count = 0
        self._dirty = {self.top}
        self._folders: list[Folder] = []
        self._files: list[tuple[Folder, str, str, int, int, int, bool]] = []
        self._config = b""

    def scan(
        self,
        *,
        full: bool = False,
        also: Iterable[str] = (),
        hints: Callable[[], Sequence[Hints]] = tuple,
    ) -> Entry:
        """The project now. The paths in `also` are read whatever their stamps say."""
        events, trusted, self._trusted = self._watcher.take(), self._trusted, False
        self._folders, self._files = [], []
        touched = {(self._watched.get(n), os.fsdecode(name)) for n, name in events or ()}
        touched |= set(map(self._place, also))
        for folder, name in touched:
            if folder and name in folder.stamps:
                folder.stamps[name] = None
        quick = events is not None and trusted and not full and self._large
        if not (quick and self._scan_names(touched)):
            self._scan_all()
        self._save_files(hints())
        self._save_folders()
        self._trusted = True
        return self._entry

    def _place(self, path: str) -> tuple[Folder, str]:
        """The deepest known folder on a path, and the next name."""
        folder, names = self.top, path.split("/")
        for name in names[:-1]:
            if name not in folder.children:
                return folder, name
            folder = folder.children[name]
        return folder, names[-1]

    def _root_inode(self) -> int:
        """0 once the whole project has been removed, which is a change like any other."""
        return os.stat(self._root).st_ino if os.path.lexists(self._root) else 0

    def _scan_all(self) -> None:
        self.top.inode = self._root_inode()
        self._folders, self._files, self._count, self.linked = [self.top], [], 0, {}
        self._list_folders()
        self._large = self._count > ALWAYS_SCANNED

    def _scan_names(self, touched: set[tuple[Folder | None, str]]) -> bool:
        """False if only a full scan will do: a file has gained a name, or the project has moved."""
        if self._root_inode() != self.top.inode:
            return False
        self._count = 0
        linked = set(self.linked.values())
        places = {(folder, name) for folder, name in touched if folder}
        places |= set(map(self._place, self.linked))
        if any(name in MARKERS for _, name in places):
            return False
        covered: set[Folder] = set()
        for folder, name in sorted(places, key=lambda place: len(place[0].path)):
            if folder not in covered and self._watched.get(folder.watch) is folder:
                if status := _status(f"{self._root}/{join(folder.path, name)}"):
                    self._look(folder, {name: status})
                else:
                    self._forget(folder, name)
                covered.update(self._list_folders())
        return linked.issuperset(self.linked.values())

    def _list_folders(self) -> list[Folder]:
        listed = []
        while self._folders:
            listed.append(folder := self._folders.pop())
            found = self._list(folder)
            if not self._coverage.enter(folder.path, found) and folder.parent:
                name = folder.path.rpartition("/")[2]
                self._forget(folder.parent, name)
                folder.parent.left_out[name] = folder.inode
                continue
            for name in (folder.entries.keys() | folder.children.keys()) - found.keys():
                self._forget(folder, name)
            folder.left_out = {}
            self._look(folder, found)
        return listed

    def _list(self, folder: Folder) -> dict[str, os.stat_result]:
        path, found, readable = f"{self._root}/{folder.path}".removesuffix("/"), {}, True
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                folder.watch = self._watcher.add(path, os.fstat(descriptor).st_dev)
                self._watched[folder.watch] = folder
                found = _statuses(descriptor, self._root)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in (_UNLISTABLE if folder.parent else (errno.ENOENT,)):
                raise
            readable = not folder.parent
        if readable != folder.readable:
            folder.readable = readable
            self._dirty.add(folder)
        return found

    def _look(self, folder: Folder, found: Mapping[str, os.stat_result]) -> None:
        """Compare names with the disk, and queue whatever must be read. This is the hot loop."""
        self._count += len(found)
        prefix, tracked = join(folder.path, ""), self._coverage.tracked
        stamps, children, queue = folder.stamps, folder.children, self._files.append
        for name, status in found.items():
            path, mode = prefix + name, status.st_mode
            kind = mode & _KIND
            cover: Cover = "public"
            if kind != stat.S_IFREG or path not in tracked:
                cover = self._coverage.cover(path, kind == stat.S_IFDIR) if kind in _KEPT else None
            if cover is None:
                self._forget(folder, name)
                folder.left_out[name] = status.st_ino
                self._count -= 1
            elif kind == stat.S_IFDIR:
                self._queue_folder(folder, name, path, status)
            else:
                if name in children:
                    self._forget(folder, name)
                if status.st_nlink > 1:
                    self.linked[path] = status.st_ino
                if stamps.get(name) != (stamp := stamp_of(status)):
                    queue((folder, name, path, stamp, mode, status.st_size, cover == "private"))
        if self._count > MOST_FILES:
            raise too_many_files(self._root)

    def _queue_folder(self, folder: Folder, name: str, path: str, status: os.stat_result) -> None:
        child = folder.children.get(name)
        if child is None or child.inode != status.st_ino:
            self._forget(folder, name)
            child = folder.children[name] = Folder(path, folder, status.st_ino)
            self._dirty.add(child)
        if child.mode != status.st_mode:
            child.mode = status.st_mode
            self._dirty.add(child)
        self._folders.append(child)

    def _forget(self, folder: Folder, name: str) -> None:
        folder.stamps.pop(name, None)
        folder.left_out.pop(name, None)
        self.linked.pop(join(folder.path, name), None)
        if folder.entries.pop(name, None):
            self._dirty.add(folder)
        if child := folder.children.pop(name, None):
            for gone in child.walk():
                self._dirty.discard(gone)
                if self._watched.get(gone.watch) is gone:
                    del self._watched[gone.watch]
                    self._watcher.remove(gone.watch)

    def _save_files(self, hints: Sequence[Hints]) -> None:
        unread, self.read = self._files, {}
        for number, known in enumerate(hints):
            files, unread = unread, []
            for file in files:
                folder, name, path, stamp, mode, _, private = file
                hint = known.get(path)
                if hint is None or hint[0] != stamp or private:
                    unread.append(file)
                    continue
                folder.entries[name] = Entry(mode if stat.S_ISREG(mode) else LINK, hint[1])
                folder.stamps[name] = stamp
                if number:
                    self.read[path] = hint
        limit = size_limit([file[5] for file in unread], self._objects)
        for folder, name, path, _, _, _, private in unread:
            self._save_file(folder, name, path, private, limit)
        self._files = []

    def _save_file(self, folder: Folder, name: str, path: str, private: bool, limit: int) -> None:
        previous = folder.entries.get(name)
        place = f"{self._root}/{path}"
        saved = capture(place, self._objects, private=private, limit=limit, previous=previous)
        if saved is None:
            self._forget(folder, name)
            return
        entry, stamp = saved
        if entry.saved and not private:
            self.read[path] = stamp, entry.oid
        if entry != previous and not (path == ".git/config" and self._routine(entry, previous)):
            self._dirty.add(folder)
            folder.entries[name] = entry
        folder.stamps[name] = stamp

    def _routine(self, entry: Entry, previous: Entry | None) -> bool:
        """Whether git's configuration changed only as it does in ordinary use."""
        content = self._objects.get(entry.oid) if entry.saved else entry.oid
        before, self._config = self._config, without_routine(content)
        return previous is not None and before == self._config

    def _save_folders(self) -> None:
        for folder in list(self._dirty):
            while folder.parent and folder.parent not in self._dirty:
                self._dirty.add(folder := folder.parent)
        for folder in sorted(self._dirty, key=lambda folder: len(folder.path), reverse=True):
            entry = Entry(folder.mode, self._trees.write(folder.entries), folder.readable)
            if folder.parent is None:
                self._entry = entry
            elif folder.path == ".git":
                folder.parent.entries[".git"] = Entry(folder.mode, entry.oid, entry.saved, True)
            else:
                folder.parent.entries[folder.path.rpartition("/")[2]] = entry
        self._dirty.clear()


def too_many_files(root: str) -> UsageError:
    """The refusal of a project past the limit."""
    return UsageError(
        f"{root} holds more than {MOST_FILES:,} files and folders that are not ignored. Add data "
        "and output folders to .gitignore, or put a handrail.toml in the part to work on."
    )


def _statuses(descriptor: int, root: str) -> dict[str, os.stat_result]:
    names, found = os.listdir(descriptor), {}
    if len(names) > MOST_FILES:
        raise too_many_files(root)
    for name in names:
        try:
            found[name] = os.lstat(name, dir_fd=descriptor)
        except FileNotFoundError:
            continue
    return found


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError as error:
        if error.errno in _UNLISTABLE:
            return None
        raise
