"""Save one file's bytes, within limits on size and on the disk's free space."""

import errno
import os
import shutil
import stat
import time

from handrail.workspace.borrow import stamp_of
from handrail.workspace.objects import Objects, object_id
from handrail.workspace.trees import LINK, Entry

LARGEST_FILE = 50 << 20
MOST_BYTES = 1 << 30
_SPARE_BYTES = 256 << 20
_SMALL_FILE = 1 << 20
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EISDIR, errno.EINVAL, errno.ENXIO)


def size_limit(sizes: list[int], objects: Objects) -> int:
    """The largest file to save of these, so that the rest fit in a checkpoint and on the disk."""
    if sum(sizes) <= _SMALL_FILE:
        return LARGEST_FILE
    room = min(MOST_BYTES, (shutil.disk_usage(objects.folder).free - _SPARE_BYTES) // 2)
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
    data: bytes | None
    try:
        status = os.lstat(path)
        stamp = settled(status)
        if stat.S_ISLNK(status.st_mode):
            mode, data = LINK, os.fsencode(os.readlink(path))
        elif stat.S_ISREG(status.st_mode):
            mode, data = status.st_mode, _read(path, status.st_size, limit)
        else:
            return None
    except OSError as error:
        if error.errno in _GONE:
            return None
        raise
    if data is None:
        mark = b"%d %d %d" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return Entry(mode, object_id(b"blob", mark), False, private), stamp_of(status)
    if previous and previous.saved and previous.oid == object_id(b"blob", data):
        return Entry(mode, previous.oid, True, private), stamp
    return Entry(mode, objects.put(b"blob", data, private=private), True, private), stamp


def _read(path: str, size: int, limit: int) -> bytes | None:
    """Never follows a link or waits on a pipe that has just taken the file's place."""
    if size > limit:
        return None
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except PermissionError:
        return None
    try:
        parts = []
        while size >= 0 and (part := os.read(descriptor, size + 1)):
            parts.append(part)
            size -= len(part)
        return b"".join(parts)
    finally:
        os.close(descriptor)
