"""What became of a project's earlier fixes. A stored format.

An entry is `HASH JSON`. The hash is SHA-256, in hex, of the previous entry's hash and this JSON.
Add fields and kinds freely; raise `version` only when a field's meaning changes.
"""

import contextlib
import hashlib
import time
from collections import Counter

import msgspec
from msgspec import Struct

from handrail.store.shelf import Log

_VERSION = 1
_FIXES_FOR_TRUST = 3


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

    def __init__(self, log: Log, project: str) -> None:
        self._log, self._name = log, f"fix:{project}"
        self._count, self._last = 0, b""
        self._fixed: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self.broken_at: int | None = None
        """The number, from 1, of the first entry that does not follow from the one before."""
        self._catch_up()

    def add(self, event: Event) -> None:
        """Append an event."""
        body = msgspec.json.encode(msgspec.structs.replace(event, at=round(time.time(), 3)))
        while True:
            entry = _link(self._last, body) + b" " + body
            if self._log.append(self._name, entry, None if self.broken_at else self._count):
                return self._take(entry)
            if not self._catch_up():  # Its length is wrong, so an entry was removed.
                self.broken_at = self._count + 1

    def success_rate(self, source: str) -> float:
        """A half for a recipe with no history, and for all once the chain is broken."""
        fixed, failed = (0, 0) if self.broken_at else (self._fixed[source], self._failed[source])
        return (fixed + 1) / (fixed + failed + 2)

    def trusts(self, source: str) -> bool:
        """Whether `--auto low` may skip approval for this recipe."""
        proven = self._fixed[source] >= _FIXES_FOR_TRUST and not self._failed[source]
        return proven and not self.broken_at

    def _catch_up(self) -> bool:
        entries = self._log.read(self._name, self._count)
        for entry in entries:
            self._take(entry)
        return bool(entries)

    def _take(self, entry: bytes) -> None:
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


def _link(previous: bytes, body: bytes) -> bytes:
    return hashlib.sha256(previous + body).hexdigest().encode()
