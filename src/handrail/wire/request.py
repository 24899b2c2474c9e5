"""Read a request, doing only the work that the conversation's last request has not done."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from handrail.core.calls import Call
from handrail.wire import jsontext
from handrail.wire.dialect import Dialect
from handrail.wire.jsontext import Span, dumps, loads
from handrail.wire.parts import Message, Role, ToolResult

_KEPT_FOR_READS = 256
_MOST_KEPT_BYTES = 20 << 20
_BYTES_AN_ITEM = 250
_PROBE_BYTES = 128


class Request:
    """A request's bytes, and where each item of its history lies in them.

    `keys[i]` names the history up to item `i`. It leaves out what hosts change as they go
    (cache markers, system messages, reasoning, the bodies of results), and is empty for an item
    that has nothing else. Raises one of `stream.UNREADABLE`.
    """

    def __init__(self, dialect: Dialect, body: bytes, earlier: "Request | None" = None) -> None:
        self.dialect = dialect
        self.body = body
        self.shared = shared = earlier.shared_with(body) if earlier else 0
        """How many items are byte for byte those of an earlier request."""
        self.spans: list[Span] = earlier.spans[:shared] if earlier else []
        self.keys: list[str] = earlier.keys[:shared] if earlier else []
        self.roles: list[Role] = earlier.roles[:shared] if earlier else []
        self.thinking: list[bool] = earlier.thinking[:shared] if earlier else []
        self.edited: dict[int, tuple[object, bytes]] = {}
        """Whoever edits an item may keep the outcome here, for as long as the item stays."""
        self._declaring: list[int] = []
        if earlier:
            self.edited = {i: kept for i, kept in earlier.edited.items() if i < shared}
            self._declaring = [i for i in earlier._declaring if i < shared]
        self._messages: dict[int, Message] = {}
        opening = earlier.fields[dialect.history][0] if earlier else 0
        self.fields: dict[str, Span] = self._outline(opening)
        self.previous: str = self.field("previous_response_id") or ""
        """The reply that this request continues, where the provider keeps the history."""
        self._read_new_items()

    def field(self, name: str, *inner: str) -> Any:
        """A field's value, or None."""
        if name not in self.fields:
            return None
        value = loads(self.text(name))
        for step in inner:
            value = value and value.get(step)
        return value

    def text(self, name: str) -> bytes:
        """A field as it was written; empty if there is none."""
        return self.body[slice(*self.fields.get(name, (0, 0)))]

    def item(self, index: int) -> bytes:
        """An item as it was written. A history that is one string reads as one message."""
        text = self.body[slice(*self.spans[index])]
        return b'{"role":"user","content":%b}' % text if text.startswith(b'"') else text

    def message(self, index: int) -> Message:
        """What an item says."""
        if index not in self._messages:
            self._messages[index] = self.dialect.message(loads(self.item(index)))
        return self._messages[index]

    def turn_before(self, end: int) -> range:
        """The items of the model's last turn before `end`; empty, at 0, if it has not spoken."""
        while end and self.roles[end - 1] != "model":
            end -= 1
        start = end
        while start and self.roles[start - 1] == "model":
            start -= 1
        return range(start, end)

    def turn_after(self, start: int) -> range:
        """The items of the model's first turn from `start`; empty, at the end, if there is none."""
        while start < len(self.roles) and self.roles[start] != "model":
            start += 1
        end = start
        while end < len(self.roles) and self.roles[end] == "model":
            end += 1
        return range(start, end)

    def keyed_before(self, end: int) -> int | None:
        """The last item before `end` that has a key."""
        while end and not self.keys[end - 1]:
            end -= 1
        return end - 1 if end else None

    def key_before(self, end: int) -> str:
        """The name of the history before `end`."""
        index = self.keyed_before(end)
        return self.previous if index is None else self.keys[index]

    def results(self, start: int = 0) -> Iterator[tuple[int, int, Call | None, ToolResult]]:
        """Each result from item `start` on: its item, its place there, and its call if present."""
        waiting: list[Call] = []
        new_turn = start and self.roles[start - 1 : start + 1] == ["user", "model"]
        for index in range(start if new_turn else self.turn_before(start).start, len(self.spans)):
            message = self.message(index)
            if message.role == "model" and index and self.roles[index - 1] == "user":
                waiting = []
            waiting += message.calls
            for number, result in enumerate(message.results):
                call = next((call for call in waiting if _answers(result, call)), None)
                if call:
                    waiting.remove(call)
                if index >= start:
                    yield index, number, call, result

    def tools(self) -> bytes:
        """The declared tools as a JSON array of arrays, or empty. Some come as items."""
        lists = [self.text("tools")]
        lists += [dumps(loads(self.item(index))["tools"]) for index in self._declaring]
        declared = [text for text in lists if len(text) > 4]
        return b"[%b]" % b",".join(declared) if declared else b""

    @property
    def has_tools(self) -> bool:
        """Whether any tool is declared."""
        start, end = self.fields.get("tools", (0, 0))
        return end - start > len("null") or bool(self._declaring)

    def shared_with(self, body: bytes) -> int:
        """How many items, from the first, `body` has byte for byte in the same place."""
        view, at, low, high = memoryview(self.body), 0, 0, len(self.spans)
        middle = max(high - 2, 1)
        while low < high:
            end = self.spans[middle - 1][1]
            if body.startswith(view[at:end], at):
                low, at = middle, end
            else:
                high = middle - 1
            middle = (low + high + 1) // 2
        return low

    def _outline(self, opening: int) -> dict[str, Span]:
        """Find the fields and the new items, in a copy that has `0` for the shared items."""
        cut = self.spans[-1][1] - opening - len("[0") if self.shared else 0
        short = self.body
        if self.shared:
            short = b"".join((short[:opening], b"[0", memoryview(short)[self.spans[-1][1] :]))
        fields = jsontext.members(short)
        start, end = fields.setdefault(self.dialect.history, (0, 0))
        if short.startswith(b"[", start):
            found = jsontext.items(short[start:end])[1 if self.shared else 0 :]
            self.spans += [(start + cut + first, start + cut + last) for first, last in found]
        elif short.startswith(b'"', start) and self.dialect.history == "input":
            self.spans.append((start, end))
        elif self.dialect.history != "input":
            raise ValueError(f"`{self.dialect.history}` is not an array")
        return {
            name: (first + cut * (first > start), last + cut * (last > start))
            for name, (first, last) in fields.items()
        }

    def _read_new_items(self) -> None:
        key = self.key_before(self.shared)
        for index in range(self.shared, len(self.spans)):
            item = loads(self.item(index))
            message = self._messages[index] = self.dialect.message(item)
            if item.get("type") in ("additional_tools", "tool_search_output") and item.get("tools"):
                self._declaring.append(index)
            keyed = message.role == "user" or (
                message.role == "model" and bool(message.text or message.calls)
            )
            if keyed:
                key = _next_key(key, message)
            self.keys.append(key if keyed else "")
            self.roles.append(message.role)
            self.thinking.append(message.thinking)

    def forget_messages(self) -> None:
        """Free the decoded items."""
        self._messages = {}


class Reader:
    """Keeps each live conversation's last request, until it falls quiet or room runs out."""

    def __init__(self) -> None:
        self._kept: dict[Request, tuple[int, bytes, int]] = {}
        self._bytes = self._reads = 0

    def read(self, dialect: Dialect, body: bytes) -> Request:
        """Read `body`, starting from the kept request that agrees with it furthest in."""
        best, furthest = None, -1
        for kept, (at, probe, _) in reversed(self._kept.items()):
            if at > furthest and body.startswith(probe, at) and kept.dialect is dialect:
                best, furthest = kept, at
                if kept.turn_after(0).start < len(kept.spans) - 3:
                    break  # Past the opening, which many conversations may share.
        request = Request(dialect, body, best)
        if best and request.shared >= max(len(best.spans) - 2, 1):
            self._drop(best)
        if request.spans and body.startswith(b"[", request.fields[dialect.history][0]):
            # Cache markers move about in the last two items.
            end = request.spans[max(len(request.spans) - 3, 0)][1]
            at = max(end - _PROBE_BYTES, 0)
            self._kept[request] = (at, body[at:end], self._reads)
            self._bytes += _weight(request)
        self._reads += 1
        while self._kept:
            oldest, (_, _, read) = next(iter(self._kept.items()))
            if self._reads - read <= _KEPT_FOR_READS and self._bytes <= _MOST_KEPT_BYTES:
                break
            self._drop(oldest)
        return request

    def _drop(self, request: Request) -> None:
        del self._kept[request]
        self._bytes -= _weight(request)


def _weight(request: Request) -> int:
    return len(request.body) + _BYTES_AN_ITEM * len(request.spans)


def _answers(result: ToolResult, call: Call) -> bool:
    return result.id == call.id if result.id and call.id else result.name in ("", call.name)


def _next_key(key: str, message: Message) -> str:
    parts = [key, message.role, message.text]
    parts += [call.name + (call.id or dumps(call.arguments).decode()) for call in message.calls]
    parts += [result.id or result.name for result in message.results]
    return blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()
