"""Read the SDKs' own objects, or the plain values that stand for them, without importing an SDK."""

import contextlib
import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from handrail.actions.repair import Toolset
from handrail.core.calls import Call
from handrail.core.errors import UsageError
from handrail.core.usage import Usage
from handrail.wire.dialect import Dialect
from handrail.wire.dialects import ANTHROPIC, CHAT, RESPONSES
from handrail.wire.jsontext import dumps
from handrail.wire.parts import Reply, parse_arguments
from handrail.wire.stream import UNREADABLE

Tools = Iterable[Any] | Mapping[str, Any]
"""A request's `tools`, in OpenAI's or Anthropic's form; or a JSON schema for each name."""

_COUNTS = (("input_tokens", "prompt_tokens"), ("output_tokens", "completion_tokens"))
_REPLIES: dict[str, Dialect] = {"choices": CHAT, "output": RESPONSES, "content": ANTHROPIC}


def as_plain(value: object) -> Any:
    """Dictionaries, lists and scalars."""
    return msgspec.to_builtins(value, enc_hook=_fields, str_keys=True)


def as_text(output: object) -> str:
    """What a tool returned, as a model will read it."""
    if isinstance(output, bytes):
        return output.decode(errors="replace")
    plain = "" if output is None else output if isinstance(output, str) else as_plain(output)
    return plain if isinstance(plain, str) else dumps(plain).decode()


def read_call(call: object, arguments: object = None) -> tuple[Call, str]:
    """A tool call, and its arguments as the model wrote them. One with no id gets one."""
    name, id = call, None
    if not isinstance(call, str):
        inner = _first(call, "function", "custom") or call
        name, id = _first(inner, "name", "tool_name"), _first(call, "call_id", "tool_call_id", "id")
        arguments = _first(inner, "arguments", "input", "args")
    if not isinstance(name, str):
        raise UsageError(
            f"This {type(call).__name__} is not a tool call. "
            "Pass the SDK's tool call, or a tool's name and its arguments."
        )
    if not isinstance(arguments, str):
        arguments = dumps({} if arguments is None else as_plain(arguments)).decode()
    return Call(str(id or secrets.token_hex(8)), name, parse_arguments(arguments)), arguments


def read_tools(tools: Tools) -> Toolset:
    """The schemas that calls are held against."""
    if isinstance(tools, Mapping):
        return Toolset(as_plain(dict(tools)))
    return Toolset(dict(_schemas(tools)))


def read_reply(response: object) -> Reply:
    """An OpenAI or Anthropic reply. Of anything else, only the token counts, if it has them."""
    whole = response if isinstance(response, dict) else _fields(response)
    reply = None
    for key, dialect in _REPLIES.items():
        if isinstance(whole, dict) and isinstance(whole.get(key), list):
            with contextlib.suppress(*UNREADABLE):
                reply = reply or dialect.reply(as_plain(whole))
    reply = reply or Reply(text=str(response), calls=(), usage=None, cut_off=False, at_rest=False)
    counts = _first(response, "usage", "usage_metadata")
    tokens = [_first(counts, *names) for names in _COUNTS]
    if reply.usage or not all(isinstance(count, int) and count >= 0 for count in tokens):
        return reply
    return msgspec.structs.replace(reply, usage=Usage(input=tokens[0], output=tokens[1]))


def _schemas(tools: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for tool in tools:
        inner = _first(tool, "function", "custom") or tool
        if not (name := _first(inner, "name", "type")):
            raise UsageError(f"`tools` holds a {type(tool).__name__} that is no tool definition.")
        yield from _schemas(_first(inner, "tools") or ())
        yield name, as_plain(_first(inner, "parameters", "input_schema"))


def _first(holder: Any, *names: str) -> Any:
    mapping = isinstance(holder, Mapping)
    for name in names:
        if (value := holder.get(name) if mapping else getattr(holder, name, None)) is not None:
            return value
    return None


def _fields(value: Any) -> Any:
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return dict(value) if isinstance(value, Mapping) else str(value)
