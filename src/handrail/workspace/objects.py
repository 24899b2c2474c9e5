"""The shadow repository's objects: raw bytes in git's format, with no filter or index between.

Objects are written here, because git and libgit2 cannot batch their syncs and cost more to start
than a whole checkpoint does. libgit2 reads them, and is loaded on the first read that needs it.
"""

import contextlib
import hashlib
import itertools
import os
import struct
import tempfile
import threading
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from handrail.core.errors import HandrailError

if TYPE_CHECKING:
    from pygit2 import Odb

Kind = Literal[b"commit", b"tree", b"blob"]
Batch = dict[bytes, tuple[Kind, bytes]]

_PACK_TYPES = {b"commit": 1, b"tree": 2, b"blob": 3}
_MOST_LOOSE = 32
_MOST_LOOSE_BYTES = 1 << 20
_MOST_HELD_BYTES = 16 << 20
_LARGEST_COMPRESSED = 256 << 10


def id_digest(kind: Kind, size: int) -> "hashlib._Hash":
    """The hash that, fed an object's content, gives its id."""
    return hashlib.sha1(b"%s %d\0" % (kind, size), usedforsecurity=False)


def object_id(kind: Kind, data: bytes) -> bytes:
    """The name that git gives an object."""
    digest = id_digest(kind, len(data))
    digest.update(data)
    return digest.digest()


def sync_path(path: Path | str) -> None:
    """Make a file's content, or a folder's names, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_durably(files: Mapping[Path, bytes], scratch: Path) -> None:
    """Each file appears whole or not at all, in order, and private to the user."""
    temporary: dict[Path, str] = {}
    try:
        for path, data in files.items():
            descriptor, temporary[path] = tempfile.mkstemp(prefix="tmp_", dir=scratch)
            with open(descriptor, "wb") as file:
                file.write(data)
        for name in temporary.values():
            sync_path(name)
        for path in files:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            os.replace(temporary[path], path)
            del temporary[path]
        for folder in {scratch, *(path.parent for path in files)}:
            sync_path(folder)
    finally:
        for name in temporary.values():
            os.unlink(name)


class Objects:
    """An object can be read as soon as it is put. After a failed `flush` it is still held."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.packed: dict[str, list[bytes]] = {}
        """The packs that this process wrote and that hold nothing private, with their objects."""
        self.total = 0
        """The bytes put so far."""
        self._public: Batch = {}
        self._private: Batch = {}
        self._held = 0
        self._recent: dict[bytes, bytes] = {}
        self._recent_bytes = 0
        self._flushing = threading.Lock()
        self._reading = threading.Lock()
        self._database: Odb | None = None

    def put(self, kind: Kind, data: bytes, *, private: bool = False) -> bytes:
        """Add an object, and give its id. Only one thread puts at a time."""
        if self._held > _MOST_HELD_BYTES:
            self.flush()
        oid = object_id(kind, data)
        (self._private if private else self._public)[oid] = kind, data
        self._held += len(data) + 200
        self.total += len(data)
        return oid

    def put_often_read(self, kind: Kind, data: bytes) -> bytes:
        """`put`, for a folder's listing: it also stays in memory for a while."""
        if self._recent_bytes > 2 * _MOST_HELD_BYTES:
            self._recent, self._recent_bytes = {}, 0
        oid = self.put(kind, data)
        self._recent[oid] = data
        self._recent_bytes += len(data) + 200
        return oid

    def get(self, oid: bytes) -> bytes:
        """An object's content."""
        if (data := self._recent.get(oid)) is not None:
            return data
        if held := self._public.get(oid) or self._private.get(oid):
            return held[1]
        import pygit2

        with self._reading:
            try:
                if self._database is None:
                    self._database = pygit2.Odb(str(self.folder))
                return self._database.read(pygit2.Oid(raw=oid))[1]
            except (KeyError, OSError, pygit2.GitError) as error:
                raise HandrailError(
                    f"The checkpoints in {self.folder.parent} are damaged or were pruned: "
                    f"cannot read object {oid.hex()[:12]}."
                ) from error

    def flush(self) -> None:
        """Make durable everything that was put before this call."""
        with self._flushing:
            held, self._held = self._held, 0
            try:
                for pending in (self._public, self._private):
                    if batch := pending.copy():
                        self._write(batch, shared=pending is self._public)
                    for oid in batch:
                        del pending[oid]
            except BaseException:
                self._held += held
                raise

    def _write(self, batch: Batch, *, shared: bool) -> None:
        size = sum(len(data) for _, data in batch.values())
        if len(batch) <= _MOST_LOOSE and size <= _MOST_LOOSE_BYTES:
            loose = {
                self.folder / oid[:1].hex() / oid[1:].hex(): zlib.compress(
                    b"%s %d\0%s" % (kind, len(data), data), _level(kind, data)
                )
                for oid, (kind, data) in batch.items()
            }
            write_durably(loose, self.folder)
            return
        pack, index = _pack(batch)
        path = self.folder / "pack" / f"pack-{pack[-20:].hex()}.pack"
        write_durably({path: pack, path.with_suffix(".idx"): index}, self.folder)
        if shared:
            self.packed[path.stem] = list(batch)


def link_pack(source: Path, folder: Path) -> bool:
    """Share a pack through hard links, which outlive the original. False if that cannot be done."""
    names = [source.with_suffix(".pack"), source.with_suffix(".idx")]
    try:
        for name in names:
            with contextlib.suppress(FileExistsError):
                os.link(name, folder / "pack" / name.name)
    except OSError:
        return False
    return True


def _level(kind: Kind, data: bytes) -> int:
    """Trees are mostly hashes, and large files mostly media: neither repays compression."""
    return 0 if kind == b"tree" or len(data) > _LARGEST_COMPRESSED else 1


def _pack(batch: Batch) -> tuple[bytes, bytes]:
    """A pack and its version 2 index, as gitformat-pack(5) lays them out."""
    oids = sorted(batch)
    parts = [_packed(*batch[oid]) for oid in oids]
    offsets = list(itertools.accumulate(map(len, parts), initial=12))[:-1]
    pack = _sealed(b"".join([b"PACK", struct.pack(">II", 2, len(oids)), *parts]))
    counts = [0] * 256
    for oid in oids:
        counts[oid[0]] += 1
    index = [
        b"\xfftOc",
        struct.pack(">257I", 2, *itertools.accumulate(counts)),
        *oids,
        struct.pack(f">{2 * len(oids)}I", *map(zlib.crc32, parts), *offsets),
        pack[-20:],
    ]
    return pack, _sealed(b"".join(index))


def _packed(kind: Kind, data: bytes) -> bytes:
    header, size = bytearray([_PACK_TYPES[kind] << 4 | len(data) & 15]), len(data) >> 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return bytes(header) + zlib.compress(data, _level(kind, data))


def _sealed(data: bytes) -> bytes:
    return data + hashlib.sha1(data, usedforsecurity=False).digest()
