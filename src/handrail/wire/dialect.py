"""The few reads and edits that each provider's format must offer. Nothing is translated."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from handrail.wire import jsontext
from handrail.wire.jsontext import Json, dumps
from handrail.wire.parts import Answer, Changes, Message, Reply
from handrail.wire.stream import Stream


class Dialect(ABC):
    """A `whole` is an unstreamed reply's JSON. An `item` is one entry of a request's history."""

    name: str
    history: str
    """The request's field that holds the items."""
    stream: type[Stream]
    text_part: str = "text"
    """The type of a content part that holds the user's text."""
    envelope: str = ""
    """The field that holds the whole request, where it comes wrapped."""
    output_limits: tuple[tuple[str, ...], ...]
    """Where a request may limit the reply's tokens."""
    keeps_ids = True
    """Hosts send a call back under the id that the model gave it."""

    @abstractmethod
    def message(self, item: Json) -> Message:
        """Read one item."""

    @abstractmethod
    def schemas(self, tools: list[Json]) -> Iterator[tuple[str, Any]]:
        """Each declared tool's name, and its arguments' JSON schema if it has one."""

    @abstractmethod
    def reply(self, whole: Json) -> Reply:
        """Read a reply."""

    @abstractmethod
    def amend(self, whole: Json, changes: Changes, text: str = "") -> Json:
        """A reply with calls changed or left out, and with text added."""

    @abstractmethod
    def replay(self, whole: Json) -> list[Json]:
        """A reply as items of a later request."""

    @abstractmethod
    def answers(self, answers: Sequence[Answer]) -> list[Json]:
        """The items that give these error results."""

    @abstractmethod
    def error(self, status: int, code: str, message: str) -> Json:
        """An error in the provider's own shape."""

    def call_kinds(self, whole: Json) -> list[str]:
        """Each call's `Answer.kind`."""
        return [""] * len(self.reply(whole).calls)

    def said(self, text: str, *, by_model: bool = False) -> Json:
        """An item of plain text."""
        return {"role": "assistant" if by_model else "user", "content": text}

    def without_thinking(self, item: Json) -> Json | None:
        """An item as a host sends it once it has dropped the model's reasoning."""
        return item

    def result_body(self, text: str) -> bytes:
        """What stands at a result's path when its text is replaced."""
        return dumps(text)

    def with_answers(self, item: bytes, answers: Sequence[Answer]) -> bytes:
        """The first of the host's results, joined by those for calls that it never saw."""
        return b",".join((*map(dumps, self.answers(answers)), item))

    def with_note(self, item: bytes, note: str) -> bytes:
        """An item of the user's side with text added at its end."""
        return self._extended(item, "content", note)

    def _extended(self, item: bytes, field: str, note: str) -> bytes:
        start, end = jsontext.members(item).get(field, (0, 0))
        content = item[start:end]
        if content.startswith(b'"'):
            content = content[:-1] + dumps(f"\n\n{note}")[1:]
        elif content.startswith(b"["):
            content = jsontext.insert(content, [dumps({"type": self.text_part, "text": note})])
        else:
            return item + b"," + dumps(self.said(note))
        return item[:start] + content + item[end:]
