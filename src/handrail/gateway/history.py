"""A request as the provider must see it: the host's own bytes, with every stored edit spliced in.

Providers cache by prefix, and recent Claude models bind their thinking to it. So whatever was once
added, shortened or kept from the host goes into each later request in exactly the same way.
"""

from collections.abc import Iterator, Mapping, Sequence

from handrail.core.calls import Call
from handrail.gateway.edits import Amendments, Detour, Edits, Note
from handrail.wire import jsontext
from handrail.wire.jsontext import Json, Splice, dumps, loads
from handrail.wire.parts import Answer, Reply
from handrail.wire.request import Request

_ENDING = 64


class History:
    """Edits one request. Call `edits.save()` before sending `body()`."""

    def __init__(self, request: Request, edits: Edits) -> None:
        self.request = request
        self.edits = edits
        self.fields: dict[str, bytes] = {}
        """Top-level fields to set, as JSON text. For this request only."""
        self.shortened: Mapping[int, bytes] = {}
        """Items to send in place of the host's. For this request only."""
        self._end = request.key_before(len(request.keys))
        last = request.keyed_before(len(request.keys))
        self.open_ended = last is not None and request.roles[last] == "user"
        """The user's side spoke last, so there is an item to take a note."""

    @property
    def note(self) -> str:
        """The text that is added to the newest item."""
        standing = self.edits.by_key.get(self._end)
        return standing.note if standing else ""

    def set_note(self, text: str) -> None:
        """Add text to the newest item, in this request and all that follow it."""
        if self.open_ended and text != self.note:
            self.edits.add(Note(self._end, text))

    def detour(
        self, shown: Reply, items: Sequence[Json], answers: Sequence[Answer], thinking: bool
    ) -> Detour | None:
        """The edit, if one is needed, that puts `items` in place of the reply that was `shown`."""
        calls = self._marks(shown.calls)
        standing = self.edits.by_key.get(self._end)
        if not items and not (standing and calls in standing.detours):
            return None
        ending = "" if shown.calls else _squeezed(shown.text)[-_ENDING:]
        texts = tuple(dumps(item).decode() for item in items)
        return Detour(self._end, calls, ending, texts, tuple(answers), thinking)

    def body(self, more: Sequence[Json] = ()) -> bytes:
        """The bytes to send, with `more` items at the end. The host's own if nothing changes."""
        request = self.request
        splices = self._edited_items() if self.edits.by_key or self.shortened else []
        start, end = request.fields[request.dialect.history]
        added = b"".join(b"," + dumps(item) for item in more)
        if (splices or more) and request.body.startswith(b'"', start):
            splices = [
                (start, end, b"[%b%b]" % (splices[0][2] if splices else request.item(0), added))
            ]
        elif more and request.spans:
            splices.append((end - 1, end - 1, added))
        close = request.body.rindex(b"}")
        for name, value in self.fields.items():
            new = (close, close, b",%b:%b" % (dumps(name), value))
            splices.append((*request.fields[name], value) if name in request.fields else new)
        return jsontext.splice(request.body, splices)

    def _edited_items(self) -> list[Splice]:
        request, by_key = self.request, self.edits.by_key
        items = dict(self.shortened)
        turns: list[Splice] = []
        owed: list[tuple[int, Sequence[Answer]]] = []
        for index in [index for index, key in enumerate(request.keys) if key in by_key]:
            standing = by_key[request.keys[index]]
            if standing.note:
                items[index] = self._noted(index, items.get(index), standing.note)
            for turn, detour in self._detours_after(index, standing):
                turns.append(self._in_place_of(turn, detour))
                owed.append((turn.stop, detour.answers))
        if (continued := by_key.get(request.previous)) and continued.link:
            self.fields["previous_response_id"] = dumps(continued.link.last)
            owed.append((0, continued.link.answers))
        for start, answers in owed:
            if answers and "user" in request.roles[start:]:
                index = request.roles.index("user", start)
                item = items.get(index) or request.item(index)
                items[index] = request.dialect.with_answers(item, answers)
        return [(*request.spans[index], item) for index, item in items.items()] + turns

    def _noted(self, index: int, item: bytes | None, note: str) -> bytes:
        request = self.request
        kept = request.edited.get(index)
        if kept is None or kept[0] != (item, note):
            noted = request.dialect.with_note(item or request.item(index), note)
            kept = request.edited[index] = ((item, note), noted)
        return kept[1]

    def _detours_after(self, index: int, standing: Amendments) -> Iterator[tuple[range, Detour]]:
        if not standing.detours:
            return
        turn = self.request.turn_after(index + 1)
        if turn and self.request.keyed_before(turn.start) == index:
            messages = [self.request.message(one) for one in turn]
            calls = self._marks([call for message in messages for call in message.calls])
            detour = standing.detours.get(calls)
            text = "".join(message.text for message in messages)
            if detour and detour.items and _squeezed(text).endswith(detour.ending):
                yield turn, detour

    def _in_place_of(self, turn: range, detour: Detour) -> Splice:
        request = self.request
        items = [item.encode() for item in detour.items]
        if detour.thinking and not any(request.thinking[turn.start : turn.stop]):
            bare = (request.dialect.without_thinking(loads(item)) for item in items)
            items = [dumps(item) for item in bare if item]
        return request.spans[turn.start][0], request.spans[turn[-1]][1], b",".join(items)

    def _marks(self, calls: Sequence[Call]) -> str:
        by_id = self.request.dialect.keeps_ids
        return " ".join(call.id if by_id else call.name for call in calls)


def thread_of(request: Request) -> str:
    """Names what a conversation begins with. The same in its first request and its last."""
    return request.previous or request.key_before(request.turn_after(0).start)


def _squeezed(text: str) -> str:
    return "".join(text[-20 * _ENDING :].split())
