"""What a script says, and what the server hears."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Json = dict[str, Any]
Dialect = Literal["anthropic", "chat", "responses", "gemini"]

_ENDINGS: dict[str, Dialect] = {
    "/messages": "anthropic",
    "/chat/completions": "chat",
    "/responses": "responses",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
}


@dataclass(frozen=True)
class ToolCall:
    """A string of `arguments` is sent as it is, so it may be malformed or cut off."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str = ""
    """By default, unique within the server."""
    custom: bool = False
    """An OpenAI Responses custom tool, whose input is free text."""

    @property
    def text(self) -> str:
        """The arguments as they are streamed."""
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)

    @property
    def value(self) -> Any:
        """The arguments where a dialect holds them as a value."""
        try:
            return json.loads(self.text)
        except ValueError:
            return self.text


@dataclass(frozen=True)
class Usage:
    """Token counts that do not overlap. Each dialect adds them up in its own way."""

    input: int = 100
    output: int = 20
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0

    @property
    def prompt(self) -> int:
        """All input, cached or not."""
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h


@dataclass(frozen=True)
class Reply:
    """One answer. With a `status` other than 200 it is an error whose message is `text`."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    thinking: str = ""
    usage: Usage | None = Usage()
    stop: str = ""
    """`length`, or any dialect's own word. By default the one that fits."""
    model: str = ""
    """By default the one that was asked for."""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    """Sent in place of everything above but `status` and `headers`."""
    delay: float = 0
    """Seconds before the first byte."""
    chunk: int = 24
    """Characters in each streamed piece."""
    before_event: Callable[[bytes], object] | None = None
    """Called before each stream event is sent. It may block; `False` drops the connection."""

    def pieces(self, text: str) -> Iterator[str]:
        """`text` as it is streamed."""
        return (text[at : at + self.chunk] for at in range(0, len(text), self.chunk))

    def ending(self, *, text: str, calls: str, length: str) -> str:
        """The stop reason, given a dialect's words."""
        return {"": calls if self.calls else text, "length": length}.get(self.stop, self.stop)


def call(name: str, arguments: Mapping[str, Any] | str = "{}", **options: Any) -> Reply:
    """A reply with one tool call. `options` are the reply's."""
    return Reply(calls=[ToolCall(name, arguments)], **options)


@dataclass
class Request:
    """One request as it arrived. Header names are in lower case."""

    method: str
    path: str
    headers: dict[str, str]
    raw: bytes
    side: bool = False
    """It was answered without using up the script."""

    @cached_property
    def body(self) -> Json:
        """The parsed body; empty if it is not a JSON object."""
        try:
            parsed = json.loads(self.raw)
        except ValueError:
            return {}
        return parsed if isinstance(parsed, dict) else {}

    @property
    def route(self) -> str:
        """The path without its query."""
        return self.path.partition("?")[0]

    @property
    def dialect(self) -> Dialect | None:
        """None unless this is a model call."""
        found = (name for ending, name in _ENDINGS.items() if self.route.endswith(ending))
        return next(found, None) if self.method == "POST" else None

    @property
    def model(self) -> str:
        """The model that was asked for."""
        return str(self.body.get("model") or self.route.rpartition("/")[2].partition(":")[0])

    @property
    def streamed(self) -> bool:
        """Whether the answer is to be a stream."""
        return bool(self.body.get("stream")) or self.route.endswith(":streamGenerateContent")

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        items = self.body.get("input")
        added = [i for i in items if "tools" in i] if isinstance(items, list) else []
        return [name for holder in (self.body, *added) for name in _names(holder.get("tools"))]

    @property
    def text(self) -> str:
        """Every string in the conversation, system prompt included, one a line."""
        parts = ("system", "systemInstruction", "instructions", "messages", "input", "contents")
        return "\n".join(_strings([self.body.get(part) for part in parts]))


def _names(tools: list[Json] | None) -> Iterator[str]:
    for tool in tools or ():
        groups = ("functionDeclarations", "function_declarations", "tools")
        if inner := next(filter(None, map(tool.get, groups)), None):
            yield from _names(inner)
        elif name := tool.get("function", tool).get("name"):
            yield name


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
