"""Learn from inotify which names to look at, so that a step does not cost a scan of everything.

The kernel queues an event before the system call that caused it returns. So once the queue is
empty, every write that has finished is known, and no sentinel file or delay is needed.
"""

import ctypes
import os
import select
import struct
import sys
import threading

# From inotify(7): modify, attrib, close_write, moved_from, moved_to, create, delete.
_EVENTS = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200
_ONLY_REAL_FOLDERS = 0x01000000 | 0x02000000
_UNMOUNTED_OR_OVERFLOWED = 0x2000 | 0x4000
_HEADER = struct.Struct("iIII")
# From statfs(2): ext, xfs, btrfs, tmpfs, overlay, zfs, f2fs, bcachefs. Other file systems may be
# written from another machine, or from the host of a container, without an event.
_LOCAL = {
    0xEF53,
    0x58465342,
    0x9123683E,
    0x01021994,
    0x794C7630,
    0x2FC12FC1,
    0xF2F52010,
    0xCA451A4E,
}
_MOST_NAMES = 50_000


class Watcher:
    """Safe to call from any thread. Where it cannot be trusted, `take` always says so."""

    def __init__(self, *, enabled: bool = True) -> None:
        self._descriptor = -1
        self._lock = threading.Lock()
        self._names: set[tuple[int, bytes]] = set()
        self._lost = False
        self._devices: set[int] = set()
        if enabled and sys.platform == "linux":
            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    @property
    def active(self) -> bool:
        """Whether events are still being followed."""
        return self._descriptor >= 0

    def add(self, path: str, device: int) -> int:
        """Watch a folder before listing it. Gives the number that its events carry."""
        if not self.active:
            return -1
        raw, number = os.fsencode(path), -1
        if device in self._devices or self._is_local(raw):
            self._devices.add(device)
            number = self._libc.inotify_add_watch(
                self._descriptor, raw, _EVENTS | _ONLY_REAL_FOLDERS
            )
        if number < 0 and os.path.isdir(path):
            self.close()
        return number

    def remove(self, number: int) -> None:
        """Stop watching a folder."""
        if self.active:
            self._libc.inotify_rm_watch(self._descriptor, number)

    def take(self) -> set[tuple[int, bytes]] | None:
        """The folders and names with events since the last call. None if some may be missing."""
        with self._lock:
            self._drain()
            names, lost = self._names, self._lost
            self._names, self._lost = set(), False
        return None if lost or not self.active else names

    def wait(self, seconds: float, wake: int) -> None:
        """Return after an event, after `seconds`, or when `wake` is readable. Empties the queue."""
        poller = select.poll()
        for descriptor in {wake, self._descriptor} - {-1}:
            poller.register(descriptor, select.POLLIN)
        poller.poll(seconds * 1000)
        with self._lock:
            self._drain()

    def close(self) -> None:
        """Give the watches back. The kernel takes many milliseconds over it, so nobody waits."""
        with self._lock:
            descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            threading.Thread(target=os.close, args=(descriptor,), daemon=True).start()

    def _drain(self) -> None:
        while self.active and not self._lost:
            try:
                self._note(os.read(self._descriptor, 1 << 16))
            except BlockingIOError:
                return
        self._discard()

    def _discard(self) -> None:
        """A full scan is due, so the events before it say nothing more."""
        self._names.clear()
        try:
            for _ in range(64 if self.active else 0):
                os.read(self._descriptor, 1 << 16)
        except BlockingIOError:
            return

    def _note(self, events: bytes) -> None:
        offset = 0
        while offset < len(events):
            number, mask, _, length = _HEADER.unpack_from(events, offset)
            offset += _HEADER.size + length
            if length:
                self._names.add((number, events[offset - length : offset].rstrip(b"\0")))
            if mask & _UNMOUNTED_OR_OVERFLOWED or len(self._names) > _MOST_NAMES:
                self._lost = True

    def _is_local(self, path: bytes) -> bool:
        result = (ctypes.c_ulong * 32)()
        return self._libc.statfs(path, result) == 0 and result[0] & 0xFFFFFFFF in _LOCAL
