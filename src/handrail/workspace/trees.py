"""Folders as git trees. A stored format.

A git tree knows three kinds of file and no permissions for a folder. What it cannot say goes in
one more blob in the same tree, named `EXTRAS`: full modes, and entries whose content git must not
show or does not have.
"""

import os
import re
import stat
import sys
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from handrail.workspace.objects import Objects

EXTRAS = b".handrail-extras"
PLAIN_FILE, PROGRAM, LINK, PLAIN_FOLDER = 0o100644, 0o100755, 0o120777, 0o40755
_USUAL = {PLAIN_FILE: b"100644", PROGRAM: b"100755", LINK: b"120000", PLAIN_FOLDER: b"40000"}
_MODES = {text: mode for mode, text in _USUAL.items()}
_LINE = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)


class Entry(Struct, frozen=True, gc=False, array_like=True):
    """A file, a link or a folder."""

    mode: int
    """As `lstat` gives it."""
    oid: bytes
    saved: bool = True
    """False if it was too large or unreadable. `oid` then only tells one state from another."""
    private: bool = False
    """Saved for `undo` alone: the content is shown nowhere."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


Listing = dict[str, Entry]
Difference = tuple[str, Entry | None, Entry | None]


def join(folder: str, name: str) -> str:
    """A path in the project, whose own path is empty."""
    return f"{folder}/{name}" if folder else name


def parents(path: str) -> Iterator[str]:
    """The folders above a path, nearest first, without the project itself."""
    while path := path.rpartition("/")[0]:
        yield path


def own_part(entry: Entry | None) -> Entry | None:
    """A folder without its content, so that it compares by mode."""
    return Entry(entry.mode, b"", entry.saved) if entry and entry.is_folder else entry


def as_file(entry: Entry | None) -> Entry | None:
    """None for a folder."""
    return None if entry is None or entry.is_folder else entry


def pack_listing(listing: Mapping[str, Entry]) -> bytes:
    """Entries by name, as a blob."""
    return msgspec.msgpack.encode(sorted((os.fsencode(name), e) for name, e in listing.items()))


def unpack_listing(data: bytes) -> Listing:
    """The reverse of `pack_listing`."""
    pairs = msgspec.msgpack.decode(data, type=list[tuple[bytes, Entry]])
    return {os.fsdecode(name): entry for name, entry in pairs}


class Trees:
    """Writes and reads the trees in one object store."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._parsed: dict[bytes, Listing] = {}
        self._parsed_entries = 0

    def write(self, listing: Mapping[str, Entry]) -> bytes:
        """Store one folder, and give its id."""
        lines: dict[bytes, bytes] = {}
        extras: Listing = {}
        encoding = sys.getfilesystemencoding()
        for name, entry in listing.items():
            raw = name.encode(encoding, "surrogateescape")
            mode = _USUAL.get(entry.mode)
            if entry.private or not entry.saved or raw == EXTRAS:
                extras[name] = entry
                continue
            if mode is None:
                extras[name], mode = entry, _USUAL[nearest_usual(entry.mode)]
            lines[raw + b"/" if mode == b"40000" else raw] = b"%s %s\0%s" % (mode, raw, entry.oid)
        if extras:
            oid = self._objects.put_often_read(b"blob", pack_listing(extras))
            lines[EXTRAS] = b"100644 %s\0%s" % (EXTRAS, oid)
        return self._objects.put_often_read(
            b"tree", b"".join(map(lines.__getitem__, sorted(lines)))
        )

    def listing(self, folder: Entry | None) -> Listing:
        """What a folder holds; nothing for anything else. Do not change the result."""
        if folder is None or not folder.is_folder:
            return {}
        if (found := self._parsed.get(folder.oid)) is None:
            found = {
                os.fsdecode(name): Entry(_MODES[mode], oid)
                for mode, name, oid in _LINE.findall(self._objects.get(folder.oid))
            }
            if extras := found.pop(EXTRAS.decode(), None):
                found |= unpack_listing(self._objects.get(extras.oid))
            if self._parsed_entries > 100_000:
                self._parsed, self._parsed_entries = {}, 0
            self._parsed[folder.oid] = found
            self._parsed_entries += len(found) + 1
        return found

    def find(self, top: Entry, path: str) -> Entry | None:
        """The entry at a path."""
        entry: Entry | None = top
        for name in path.split("/") if path else ():
            entry = self.listing(entry).get(name)
        return entry

    def compare(self, old: Entry | None, new: Entry | None) -> Iterator[Difference]:
        """Each path that differs. A folder counts if it came, went or changed its mode."""
        stack = [("", old, new)]
        while stack:
            folder, old, new = stack.pop()
            before, after = self.listing(old), self.listing(new)
            for name in before.keys() | after.keys():
                was, now = before.get(name), after.get(name)
                if was == now:
                    continue
                path = join(folder, name)
                if (was and was.is_folder) or (now and now.is_folder):
                    stack.append((path, was, now))
                    was, now = own_part(was), own_part(now)
                if was != now:
                    yield path, was, now

    def unsaved(self, top: Entry) -> Iterator[str]:
        """The paths whose content is not stored. Reads only the folders and the extras."""
        stack = [("", top.oid)]
        while stack:
            folder, oid = stack.pop()
            data = self._objects.get(oid)
            if EXTRAS not in data and b"40000 " not in data:
                continue
            for name, entry in self.listing(Entry(PLAIN_FOLDER, oid)).items():
                if not entry.saved:
                    yield join(folder, name)
                elif entry.is_folder:
                    stack.append((join(folder, name), entry.oid))

    def edit(self, top: Entry, edits: Mapping[str, Entry | None]) -> Entry:
        """`top` with these paths set or removed. A folder that is set keeps what it holds."""
        folders = {"", *(folder for path in edits for folder in parents(path))}
        folders |= {path for path, entry in edits.items() if entry and entry.is_folder}
        listings = {folder: dict(self.listing(self.find(top, folder))) for folder in folders}
        for path, entry in edits.items():
            folder, _, name = path.rpartition("/")
            if entry:
                listings[folder][name] = entry
            else:
                listings[folder].pop(name, None)
        for path in sorted(folders - {""}, key=len, reverse=True):
            folder, _, name = path.rpartition("/")
            own = listings[folder].get(name)
            if own and own.is_folder:
                listings[folder][name] = Entry(own.mode, self.write(listings[path]), own.saved)
            elif listings[path]:
                listings[folder][name] = Entry(PLAIN_FOLDER, self.write(listings[path]))
        return Entry(top.mode, self.write(listings[""]))


def nearest_usual(mode: int) -> int:
    """The mode as git would keep it."""
    if stat.S_ISREG(mode):
        return PROGRAM if mode & stat.S_IXUSR else PLAIN_FILE
    return PLAIN_FOLDER if stat.S_ISDIR(mode) else LINK
