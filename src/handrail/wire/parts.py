"""What requests and replies are made of, the same in every dialect."""

import zlib
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from handrail.core.calls import Call
from handrail.core.usage import Usage
from handrail.wire.jsontext import dumps, loads

Role = Literal["system", "user", "model"]
Changes = Mapping[int, Call | None]
"""For a reply's calls, by position: the call to send in its place, or None to leave it out."""


class ToolResult(Struct, frozen=True, kw_only=True):
    """One tool result in a request."""

    id: str
    name: str = ""
    """Only Gemini names the tool here, and there `id` may be empty."""
    text: str
    failed: bool | None = None
    only_text: bool = True
    """False when the body also holds an image or anything else that `text` leaves out."""
    path: tuple[str | int, ...]
    """Where the body lies in its message."""


class Message(Struct, frozen=True):
    """One item of a history. Tool results count as the user's side."""

    role: Role
    text: str = ""
    calls: tuple[Call, ...] = ()
    results: tuple[ToolResult, ...] = ()
    thinking: bool = False
    """It has reasoning that the provider has signed or encrypted."""


class Answer(Struct, frozen=True):
    """Our own error result for a call that the host never saw."""

    position: int
    id: str
    name: str
    text: str
    kind: str = ""
    """The call's item type, in a dialect that has several."""


class Reply(Struct, frozen=True, kw_only=True):
    """What the model answered."""

    id: str = ""
    model: str = ""
    text: str
    calls: tuple[Call, ...]
    usage: Usage | None
    cut_off: bool
    """The output limit ended it."""
    at_rest: bool
    """The model stopped by itself, and waits for nothing."""


def parse_arguments(arguments: Any) -> Mapping[str, Any] | str:
    """An object, or else the text as it came."""
    if isinstance(arguments, dict):
        return arguments
    if not isinstance(arguments, str):
        return {} if arguments is None else dumps(arguments).decode()
    try:
        value = loads(arguments.encode()) if arguments.strip() else {}
    except ValueError:
        return arguments
    return value if isinstance(value, dict) else arguments


def text_of(content: Any) -> str:
    """The text of a string, or of a list of content parts."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content if isinstance(content, str) else ""


def result_of(
    call_id: str, body: Any, path: tuple[str | int, ...], failed: bool | None = None
) -> ToolResult:
    """A result whose body is a string or a list of content parts."""
    parts = isinstance(body, list) and all(isinstance(part, dict) for part in body)
    only_text = isinstance(body, str) or (parts and all("text" in part for part in body))
    # A picture's bytes keep two different screenshots from reading as the same result.
    text = text_of(body) if only_text or body is None else _with_digest(body, parts)
    return ToolResult(id=call_id, text=text, failed=failed, only_text=only_text, path=path)


def _with_digest(body: Any, parts: bool) -> str:
    encoded = dumps(body)
    return f"{text_of(body)}\n[attachment {zlib.crc32(encoded)}]" if parts else encoded.decode()
