"""Put a streamed reply together from its bytes, as local servers really send them."""

import secrets
from collections.abc import Iterable
from typing import Literal

from handrail.core.calls import Call
from handrail.core.errors import HandrailError
from handrail.wire.dialects import ANTHROPIC, CHAT
from handrail.wire.jsontext import Json, loads
from handrail.wire.parts import Reply
from handrail.wire.stream import UNREADABLE


class BrokenReply(HandrailError):
    """The reply ended early, cannot be read, or is an error. `body` is the provider's own."""

    def __init__(self, message: str, body: object = None) -> None:
        super().__init__(message)
        self.body = body


class ReplyReader:
    """One reply to a streamed chat completions or Messages request.

    The SDKs' readers need more than many servers give: a `finish_reason`, an index and an id for
    each call, and a stream at all.
    """

    def __init__(self, provider: Literal["openai", "anthropic"]) -> None:
        self._dialect = CHAT if provider == "openai" else ANTHROPIC
        self._stream = self._dialect.stream()
        self._opening = b""
        self._body: list[bytes] = []

    def feed(self, chunk: bytes) -> str:
        """Take the next bytes, split anywhere. Gives the text to show. Raises BrokenReply."""
        self._opening = self._opening or chunk.lstrip()[:1]
        if self._opening == b"{":
            self._body.append(chunk)
            return ""
        try:
            return _text(_events(self._stream.feed(chunk)))
        except UNREADABLE as error:
            raise BrokenReply("the reply cannot be read") from error

    def finish(self) -> tuple[str, Reply, list[Json]]:
        """The text not yet shown, the reply, and the messages that stand for it in a history."""
        try:
            if self._body:
                whole = _checked(loads(b"".join(self._body)))
                rest = self._dialect.reply(whole).text
            else:
                rest = _text([*_events(self._stream.close()), *self._stream.held])
                if not self._stream.complete:
                    raise BrokenReply("the reply ended early")
                whole = self._stream.whole()
            _name_calls(whole)
            reply = self._dialect.reply(whole)
            return rest, reply, self._dialect.replay(self._replayable(whole, reply))
        except UNREADABLE as error:
            raise BrokenReply("the reply cannot be read") from error

    def _replayable(self, whole: Json, reply: Reply) -> Json:
        """Arguments that are not an object's JSON would fail every later request."""
        mended = {
            position: Call(call.id, call.name, {}) if isinstance(call.arguments, str) else call
            for position, call in enumerate(reply.calls)
            if self._body or isinstance(call.arguments, str)
        }
        return self._dialect.amend(whole, mended)


def _events(passed: bytes) -> list[Json]:
    lines = (line[5:].strip() for line in passed.splitlines() if line.startswith(b"data:"))
    return [_checked(loads(line)) for line in lines if line[:1] == b"{" and line[-1:] == b"}"]


def _checked(event: Json) -> Json:
    if event.get("error") or "error" in (event.get("type"), event.get("object")):
        raise BrokenReply("the provider sent an error", event)
    return event


def _text(events: Iterable[Json]) -> str:
    deltas = ((event.get("choices") or [event])[0].get("delta") or {} for event in events)
    texts = (delta.get("text") or delta.get("content") for delta in deltas)
    return "".join(text for text in texts if isinstance(text, str))


def _name_calls(whole: Json) -> None:
    """A result answers its call by id, so each call needs one of its own."""
    if "choices" in whole:
        entries = whole["choices"][0]["message"].get("tool_calls") or ()
    else:
        entries = [block for block in whole["content"] if block["type"] == "tool_use"]
    taken = {""}
    for entry in entries:
        if not isinstance(entry.get("id"), str) or entry["id"] in taken:
            entry["id"] = f"call_{secrets.token_hex(8)}"
        entry.setdefault("type", "function")
        taken.add(entry["id"])
