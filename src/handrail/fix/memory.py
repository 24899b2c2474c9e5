"""What became of a project's earlier fixes. A stored format.

An entry is `HASH JSON`. The hash is SHA-256, in hex, of the previous entry's hash and this JSON.
Add fields and kinds freely; raise `version` only when a field's meaning changes.

A chain cannot show that its end was cut off, so a file outside the store holds `COUNT HASH` of the
last entry that this machine wrote. A reset begins a new log, and is noted in a log of resets.
"""

import contextlib
import hashlib
import os
import time
from collections import Counter
from pathlib import Path

import msgspec
from msgspec import Struct

from handrail.store.shelf import Log

_VERSION = 1
FIXES_FOR_TRUST = 3


class Event(Struct, frozen=True, kw_only=True):
    """`kind` is `fixed`, `fix_failed` or `gave_up`."""

    version: int = _VERSION
    kind: str
    id: str = ""
    reason: str = ""
    source: str = ""
    loop: int = 0
    """The round."""
    checked: bool = False
    """The run had a check."""
    run: str = ""
    at: float = 0


class Memory:
    """Runs that share a store may append at the same time."""

    def __init__(self, log: Log, project: str, ends: Path, *, reset: bool = False) -> None:
        """`ends` is a folder on this machine. After `reset`, no earlier entry counts."""
        if reset:
            log.append(f"fix-resets:{project}", b"%d" % time.time())
        resets = len(log.read(f"fix-resets:{project}"))
        self._log, self._name = log, f"fix{resets or ''}:{project}"
        self._end = ends / hashlib.sha256(os.fsencode(self._name)).hexdigest()[:32]
        self._count, self._last = 0, b""
        self._fixed: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self.broken_at: int | None = None
        """The number, from 1, of the first entry that does not follow from the one before."""
        count, _, digest = (self._end.read_bytes() if self._end.exists() else b"").partition(b" ")
        if digest not in self._catch_up() and count.isdigit():
            self.broken_at = self.broken_at or min(int(count), self._count + 1)
            self._last = digest  # So that the next entry shows the gap to every reader.

    def add(self, event: Event) -> None:
        """Append an event."""
        body = msgspec.json.encode(msgspec.structs.replace(event, at=round(time.time(), 3)))
        while True:
            entry = _link(self._last, body) + b" " + body
            if self._log.append(self._name, entry, None if self.broken_at else self._count):
                self._take(entry)
                return self._mark_end()
            if not self._catch_up():  # Its length is wrong, so an entry was removed.
                self.broken_at = self._count + 1

    def success_rate(self, source: str) -> float:
        """A half for a recipe with no history, and for all once the chain is broken."""
        fixed, failed = (0, 0) if self.broken_at else (self._fixed[source], self._failed[source])
        return (fixed + 1) / (fixed + failed + 2)

    def trusts(self, source: str) -> bool:
        """Whether `--auto low` may skip approval for this recipe."""
        proven = self._fixed[source] >= FIXES_FOR_TRUST and not self._failed[source]
        return proven and not self.broken_at

    def _mark_end(self) -> None:
        self._end.parent.mkdir(parents=True, exist_ok=True)
        draft = self._end.with_suffix(f".{os.getpid()}")
        draft.write_bytes(b"%d %s" % (self._count, self._last))
        draft.replace(self._end)

    def _catch_up(self) -> list[bytes]:
        return [self._take(entry) for entry in self._log.read(self._name, self._count)]

    def _take(self, entry: bytes) -> bytes:
        """Gives the entry's hash."""
        digest, _, body = (entry.encode() if isinstance(entry, str) else entry).partition(b" ")
        self._count += 1
        if digest != _link(self._last, body):
            self.broken_at = self.broken_at or self._count
        self._last = digest
        with contextlib.suppress(ValueError):
            event = msgspec.json.decode(body, type=Event)
            if event.version == _VERSION:
                self._fixed[event.source] += event.kind == "fixed" and event.checked
                self._failed[event.source] += event.kind == "fix_failed"
        return digest


def _link(previous: bytes, body: bytes) -> bytes:
    return hashlib.sha256(previous + body).hexdigest().encode()
