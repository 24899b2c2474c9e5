"""Read a reply's server-sent events: text passes at once, tool calls and the ending are held."""

from abc import ABC, abstractmethod
from typing import Self

from handrail.wire.jsontext import Json, dumps, loads
from handrail.wire.parts import Changes

UNREADABLE = (ValueError, TypeError, LookupError, AttributeError)
"""What reading JSON of the wrong shape raises."""
DONE = b"data: [DONE]\n\n"


def frame(event: Json) -> bytes:
    """One event on the wire. The dialects that give events a type also name them by it."""
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return name + b"data: " + dumps(event) + b"\n\n"


class Stream(ABC):
    """One streamed reply. When the model is asked again, the next one continues `before`."""

    call_marks: tuple[bytes, ...]
    """An event with one of these in it may carry a tool call."""

    def __init__(self, before: Self | None = None) -> None:
        self.before = before
        self.complete = False
        """The provider said that the reply is over."""
        self.failed = False
        """The provider sent an error, which has been passed on."""
        self.shown_id: str = before.shown_id if before else ""
        """The id by which a later request may name this reply, in a dialect where it can."""
        self.held: list[Json] = []
        self._held_bytes: list[bytes] = []
        self._partial = bytearray()
        self._lines: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> bytes:
        """Take bytes, split anywhere, and give what the client may have now."""
        head, newline, rest = chunk.rpartition(b"\n")
        if not newline:
            self._partial += chunk
            return b""
        text, self._partial = b"".join((self._partial, head, newline)), bytearray(rest)
        passed = []
        for line in text.splitlines(keepends=True):
            self._lines.append(line)
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif line.isspace():
                passed.append(self._event(b"".join(self._lines), b"".join(self._data)))
                self._lines, self._data = [], []
        return b"".join(passed)

    def close(self) -> bytes:
        """Take a last event that lacks its blank line. One that was cut short is dropped."""
        if self._partial.startswith(b"data:") and not _is_whole(bytes(self._partial[5:])):
            return b""
        return (
            self.feed(b"\n\n" if self._partial else b"\n") if self._partial or self._lines else b""
        )

    def release(self, changes: Changes, text: str = "", *, last: bool = True) -> bytes:
        """What was held, with its calls changed and `text` added. Only the `last` reply ends."""
        if last and not (changes or text or self.before):
            return b"".join(self._held_bytes)
        return self.amended(changes, text, last)

    def _event(self, raw: bytes, data: bytes) -> bytes:
        if data.strip() == b"[DONE]":
            if self.failed:
                return raw
            self.complete = True
            self._held_bytes.append(raw)
            return b""
        try:
            event = loads(data)
            if event.get("error") or event.get("type") in ("error", "response.failed"):
                self.failed = True
                self.take(event)
                return raw
            hold = self.take(event)
        except UNREADABLE:
            if any(mark in data for mark in self.call_marks):
                raise ValueError("an event with a tool call in it cannot be read") from None
            return raw
        if hold is None:
            return b""
        if hold or self.held:
            self.held.append(event)
            self._held_bytes.append(raw)
            return b""
        return self.continued(event) if self.before else raw

    @abstractmethod
    def take(self, event: Json) -> bool | None:
        """Note an event. True holds it and all that follow; None hides it from the client."""

    @abstractmethod
    def whole(self) -> Json:
        """The reply so far, as it would have come unstreamed."""

    @abstractmethod
    def continued(self, event: Json) -> bytes:
        """An event made to read as part of the reply that the client is already getting."""

    @abstractmethod
    def amended(self, changes: Changes, text: str, last: bool) -> bytes:
        """`release`, where the original bytes will not do."""

    @abstractmethod
    def keep_alive(self) -> bytes:
        """An event that changes nothing. A comment will not do: it breaks Gemini CLI."""

    @abstractmethod
    def error(self, body: Json) -> bytes:
        """An error body, as an event."""


def _is_whole(data: bytes) -> bool:
    try:
        return data.strip() == b"[DONE]" or bool(loads(data))
    except ValueError:
        return False
