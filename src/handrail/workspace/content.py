"""Save one file's bytes, within limits on size and on the disk's free space."""

import errno
import hashlib
import os
import shutil
import stat
import time

from handrail.core.errors import HandrailError
from handrail.workspace.borrow import stamp_of
from handrail.workspace.objects import Objects, id_digest, object_id
from handrail.workspace.trees import LINK, Entry

LARGEST_FILE = 50 << 20
MOST_BYTES = 512 << 20
"""Of new content in one checkpoint. Past this or the next limit, the largest files give way."""
MOST_BYTES_IN_A_RUN = 2 << 30
MOST_BYTES_IN_SMALL_FILES = 4 << 30
_SMALL_FILE = 256 << 10
_LARGEST_COMPARED = 1 << 30
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EISDIR, errno.EINVAL, errno.ENXIO)


def size_limit(sizes: list[int], objects: Objects) -> int:
    """The largest of these files to save. Small ones are all saved, or else none is."""
    if sum(sizes) <= _SMALL_FILE:
        return LARGEST_FILE
    half_free = shutil.disk_usage(objects.folder).free // 2
    small = sum(size for size in sizes if size <= _SMALL_FILE)
    if small > min(half_free, MOST_BYTES_IN_SMALL_FILES):
        raise HandrailError(
            f"A checkpoint would copy {small >> 20:,} MB to {objects.folder.parents[3]}, which is "
            f"more than half the free space there or {MOST_BYTES_IN_SMALL_FILES >> 30} GB. Add "
            "data and output folders to .gitignore, or free some space."
        )
    room = min(MOST_BYTES, MOST_BYTES_IN_A_RUN - objects.total, half_free)
    for size in sorted(sizes):
        room -= size
        if room < 0 or size > LARGEST_FILE:
            return min(max(size - 1, _SMALL_FILE), LARGEST_FILE)
    return LARGEST_FILE


def settled(status: os.stat_result) -> int | None:
    """The stamp, unless the file is so fresh that a second write could get the same one."""
    tick = 20_000_000 if status.st_ctime_ns % 1_000_000 else 2_000_000_000
    return stamp_of(status) if time.time_ns() - status.st_ctime_ns > tick else None


def capture(
    path: str, objects: Objects, *, private: bool, limit: int, previous: Entry | None = None
) -> tuple[Entry, int | None] | None:
    """Save a file or a link. Gives its entry and stamp, or None if there is no such thing."""
    try:
        status = os.lstat(path)
        stamp = settled(status)
        if stat.S_ISLNK(status.st_mode):
            link = objects.put(b"blob", os.fsencode(os.readlink(path)), private=private)
            return Entry(LINK, link, True, private), stamp
        if not stat.S_ISREG(status.st_mode):
            return None
        oid, saved = _save(path, status, objects, private, limit, previous)
    except OSError as error:
        if error.errno in _GONE and error.filename == path:
            return None
        raise
    return Entry(status.st_mode, oid, saved, private), stamp if saved else stamp_of(status)


def _save(
    path: str,
    status: os.stat_result,
    objects: Objects,
    private: bool,
    limit: int,
    previous: Entry | None,
) -> tuple[bytes, bool]:
    """The id, and whether it names stored content. A change of limit is no change to a file."""
    size = status.st_size
    mark = object_id(b"blob", b"%d %d %d" % (size, status.st_mtime_ns, status.st_ctime_ns))
    if previous and not previous.saved and previous.oid == mark:
        return mark, False
    known = previous.oid if previous and previous.saved else None
    try:
        if size > limit:
            same = known and size <= _LARGEST_COMPARED and _streamed_id(path, size) == known
            return (known, True) if known and same else (mark, False)
        data = _read(path, size)
    except PermissionError:
        return mark, False
    if known and known == object_id(b"blob", data):
        return known, True
    return objects.put(b"blob", data, private=private), True


def _open(path: str, flags: int) -> int:
    """Never follows a link or waits on a pipe that has just taken the file's place."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _read(path: str, size: int) -> bytes:
    """A file that grows meanwhile gets a new stamp, so the next scan reads it again."""
    with open(path, "rb", opener=_open) as file:
        return file.read(size + 1) or b""


def _streamed_id(path: str, size: int) -> bytes:
    with open(path, "rb", opener=_open) as file:
        return hashlib.file_digest(file, lambda: id_digest(b"blob", size)).digest()
