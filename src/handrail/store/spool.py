"""A live run's newest records, in a file of its own until the database has them.

Writing to a database on the request path would make each call wait for a lock or a network.
A queue in memory would lose records to `kill -9`. One `write` to a file does neither, and
whoever opens the store next on this machine copies what a killed run left.

The run keeps the file locked, which the kernel undoes however the process ends. So the lock
also says, exactly and at once, whether the run is alive.
"""

import contextlib
import fcntl
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from handrail.store.database import private

_MOST_KEPT = 20_000
Numbered = list[tuple[int, bytes]]


class Spool:
    """The writing end. Safe to call from any thread. Without a disk it works from memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._lines: list[bytes] = []
        self._first = self._copied = 0
        self._file: int | None = None
        with contextlib.suppress(OSError):
            # Locked before it has its name, or a reader could take the run for dead.
            hidden = path.with_name(f".{path.name}")
            self._file = private(str(hidden), os.O_CREAT | os.O_WRONLY | os.O_APPEND)
            fcntl.flock(self._file, fcntl.LOCK_EX)
            hidden.rename(path)

    def add(self, line: bytes) -> None:
        """Take the next record."""
        with self._lock:
            self._write(b"%d %b\n" % (self._first + len(self._lines), line))
            self._lines.append(line)

    def waiting(self) -> Numbered:
        """What the database does not have yet."""
        with self._lock:
            return list(enumerate(self._lines[self._copied - self._first :], self._copied))

    def whole(self) -> list[bytes] | None:
        """Every record of the run, unless there were too many to keep."""
        with self._lock:
            return None if self._first else list(self._lines)

    def copied(self, count: int) -> None:
        """The database has the first `count` records."""
        with self._lock:
            self._copied = max(self._copied, count)
            if len(self._lines) > _MOST_KEPT:
                del self._lines[: self._copied - self._first]
                self._first = self._copied
            if self._file is not None and self._copied == self._first + len(self._lines):
                with contextlib.suppress(OSError):
                    os.ftruncate(self._file, 0)

    def close(self, *, remove: bool) -> None:
        """Let go. A file that is left is copied by the next command."""
        with self._lock, contextlib.suppress(OSError):
            file, self._file = self._file, None
            if file is not None:
                if remove:
                    self._path.unlink(missing_ok=True)
                os.close(file)

    def _write(self, data: bytes) -> None:
        if self._file is not None:
            try:
                os.write(self._file, data)
            except OSError:
                return  # The record is still in memory, and the copy reports a full disk.


def others(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each spool in the folder, and whether its run is alive."""
    for path in folder.glob("[!.]*"):
        with contextlib.suppress(FileNotFoundError):
            with path.open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    alive = False
                except BlockingIOError:
                    alive = True
            yield path, alive


def following(lines: Numbered, count: int) -> list[bytes]:
    """The records that come after the first `count`, as far as there is no gap."""
    fresh: list[bytes] = []
    for number, line in lines:
        if number == count + len(fresh):
            fresh.append(line)
    return fresh


def read(path: Path) -> Numbered:
    """The whole lines of a spool. A full disk or a kill may have cut one short."""
    try:
        lines = path.read_bytes().split(b"\n")[:-1]
    except FileNotFoundError:
        return []
    parts = (line.partition(b" ") for line in lines)
    return [(int(number), line) for number, _, line in parts if number.isdigit()]
