"""Anthropic Messages."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from handrail.core.calls import Call
from handrail.core.usage import Usage
from handrail.wire import jsontext
from handrail.wire.dialect import Dialect
from handrail.wire.jsontext import Json, dumps
from handrail.wire.parts import (
    Answer,
    Changes,
    Message,
    Reply,
    Role,
    parse_arguments,
    result_of,
    text_of,
)
from handrail.wire.stream import Stream, frame

_ROLES: dict[str, Role] = {"assistant": "model", "user": "user"}
_THINKING = ("thinking", "redacted_thinking")
_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}
_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 403: "permission_error"}


class MessagesStream(Stream):
    call_marks = (b'"tool_use"', b'"input_json_delta"')

    def __init__(self, before: Self | None = None) -> None:
        super().__init__(before)
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._shown: dict[int, int] = {}
        """The index under which the client knows each block."""
        self._first: int = before._first + len(before._shown) if before else 0

    def take(self, event: Json) -> bool:
        kind = event["type"]
        if kind == "content_block_delta":
            delta = event["delta"]
            if field := _DELTAS.get(delta["type"]):
                self._pieces.setdefault((event["index"], field), []).append(delta[field] or "")
        elif kind == "content_block_start":
            self._blocks[event["index"]] = event["content_block"]
            if self.held or event["content_block"]["type"] == "tool_use":
                return True
            self._show(event["index"])
        elif kind == "message_start":
            self._message = dict(event["message"])
        elif kind == "message_delta":
            counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
            self._message |= event["delta"] | {"usage": (self._message.get("usage") or {}) | counts}
        if kind in ("message_delta", "message_stop"):
            self.complete = self.complete or kind == "message_stop" or bool(event["delta"])
            return True
        return False

    def whole(self) -> Json:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, field), pieces in self._pieces.items():
            block, text = blocks[index], "".join(pieces)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + text
            elif text:
                block["input"] = parse_arguments(text)
        return self._message | {"content": list(blocks.values())}

    def continued(self, event: Json) -> bytes:
        if event["type"] == "message_start":
            return b""
        return frame(event | {"index": self._show(event["index"])} if "index" in event else event)

    def amended(self, changes: Changes, text: str, last: bool) -> bytes:
        calls = [index for index, block in self._blocks.items() if block["type"] == "tool_use"]
        changed = {calls[position]: call for position, call in changes.items()}
        events: list[Json] = []
        for event in self.held:
            index = event.get("index")
            if index is None:
                continue
            if index not in changed:
                events.append(event)
            elif (call := changed[index]) and event["type"] == "content_block_start":
                block = event["content_block"] | {"name": call.name, "input": {}}
                arguments = dumps(call.arguments).decode()
                events += _block(index, block, "input_json_delta", arguments)
        if text:
            events += _block(-1, {"type": "text", "text": ""}, "text_delta", text)
        if last:
            reason = _stop_reason(self._message, any(changed.get(i, True) for i in calls), changes)
            for event in self.held:
                if event["type"] == "message_delta":
                    events.append(event | {"delta": event["delta"] | {"stop_reason": reason}})
            events.append({"type": "message_stop"})
        return b"".join(map(self.continued, events))

    def keep_alive(self) -> bytes:
        return frame({"type": "ping"})

    def error(self, body: Json) -> bytes:
        return frame(body | {"type": "error"})

    def _show(self, index: int) -> int:
        return self._shown.setdefault(index, self._first + len(self._shown))


class Anthropic(Dialect):
    name = "anthropic"
    history = "messages"
    stream = MessagesStream
    output_limits = (("max_tokens",),)

    def message(self, item: Json) -> Message:
        role, content = _ROLES.get(item["role"], "system"), item.get("content")
        if not isinstance(content, list):
            return Message(role, text_of(content))
        calls, results, thinking = [], [], False
        for number, block in enumerate(content):
            kind = block["type"]
            if kind == "tool_use":
                calls.append(Call(block["id"], block["name"], parse_arguments(block.get("input"))))
            elif kind == "tool_result":
                body, path = block.get("content"), ("content", number, "content")
                results.append(result_of(block["tool_use_id"], body, path, block.get("is_error")))
            elif kind in _THINKING:
                thinking = True
        return Message(role, text_of(content), tuple(calls), tuple(results), thinking)

    def schemas(self, tools: list[Json]) -> Iterator[tuple[str, Any]]:
        return ((tool["name"], tool.get("input_schema")) for tool in tools if "name" in tool)

    def reply(self, whole: Json) -> Reply:
        message, reason = self.message(whole | {"role": "assistant"}), whole.get("stop_reason")
        return Reply(
            model=whole.get("model") or "",
            text=message.text,
            calls=message.calls,
            usage=_usage(whole["usage"]) if whole.get("usage") else None,
            cut_off=reason in ("max_tokens", "model_context_window_exceeded"),
            at_rest=reason == "end_turn" and not message.calls,
        )

    def amend(self, whole: Json, changes: Changes, text: str = "") -> Json:
        content, position = [], -1
        for block in whole["content"]:
            position += block["type"] == "tool_use"
            if block["type"] != "tool_use" or position not in changes:
                content.append(block)
            elif call := changes[position]:
                content.append(block | {"name": call.name, "input": call.arguments})
        if text:
            content.append({"type": "text", "text": text})
        calling = any(block["type"] == "tool_use" for block in content)
        return whole | {"content": content, "stop_reason": _stop_reason(whole, calling, changes)}

    def replay(self, whole: Json) -> list[Json]:
        content = [b for b in whole["content"] if b["type"] != "text" or b["text"].strip()]
        return [{"role": "assistant", "content": content}] if content else []

    def answers(self, answers: Sequence[Answer]) -> list[Json]:
        return [{"role": "user", "content": [_error_result(answer) for answer in answers]}]

    def error(self, status: int, code: str, message: str) -> Json:
        kind = "request_too_large" if status == 413 else _ERRORS.get(status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def without_thinking(self, item: Json) -> Json | None:
        if not isinstance(item["content"], list):
            return item
        content = [block for block in item["content"] if block["type"] not in _THINKING]
        return item | {"content": content} if content else None

    def with_answers(self, item: bytes, answers: Sequence[Answer]) -> bytes:
        return _with_blocks(item, [_error_result(answer) for answer in answers], 0)

    def with_note(self, item: bytes, note: str) -> bytes:
        return _with_blocks(item, [{"type": "text", "text": note}], None)


def _with_blocks(item: bytes, blocks: list[Json], position: int | None) -> bytes:
    """Hosts flip between a string and one text block. Both must give the same prompt."""
    start, end = jsontext.find(item, ["content"])
    content = item[start:end]
    if not content.startswith(b"["):
        content = b'[{"type":"text","text":%b}]' % content
    return item[:start] + jsontext.insert(content, [*map(dumps, blocks)], position) + item[end:]


def _error_result(answer: Answer) -> Json:
    return {
        "type": "tool_result",
        "tool_use_id": answer.id,
        "content": answer.text,
        "is_error": True,
    }


def _block(index: int, block: Json, kind: str, piece: str) -> list[Json]:
    delta = {"type": kind, _DELTAS[kind]: piece}
    return [
        {"type": "content_block_start", "index": index, "content_block": block},
        {"type": "content_block_delta", "index": index, "delta": delta},
        {"type": "content_block_stop", "index": index},
    ]


def _stop_reason(message: Json, calling: bool, changes: Changes) -> Any:
    if not changes:
        return message.get("stop_reason")
    return "tool_use" if calling else "end_turn"


def _usage(usage: Json) -> Usage:
    """The totals leave out a compaction's tokens, which only `iterations` has."""
    parts = [usage, *(i for i in usage.get("iterations") or () if i.get("type") == "compaction")]

    def total(field: str) -> int:
        return sum(int(part.get(field) or 0) for part in parts)

    hour = int((usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0)
    return Usage(
        input=total("input_tokens"),
        cache_read=total("cache_read_input_tokens"),
        cache_write=max(total("cache_creation_input_tokens") - hour, 0),
        cache_write_1h=hour,
        output=total("output_tokens"),
        web_searches=int((usage.get("server_tool_use") or {}).get("web_search_requests") or 0),
        service_tier="fast" if usage.get("speed") == "fast" else usage.get("service_tier") or "",
    )
