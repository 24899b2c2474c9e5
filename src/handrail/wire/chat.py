"""OpenAI chat completions, which most other providers and local servers also speak."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from handrail.core.calls import Call
from handrail.wire.jsontext import Json, dumps
from handrail.wire.openai import ROLES, OpenAI, read_usage
from handrail.wire.parts import Answer, Changes, Message, Reply, parse_arguments, result_of, text_of
from handrail.wire.stream import DONE, Stream, frame

_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_REPLAYED = ("content", "refusal", "tool_calls", "extra_content", *_REASONING)


class ChatStream(Stream):
    call_marks = (b'"tool_calls"',)

    def __init__(self, before: Self | None = None) -> None:
        super().__init__(before)
        self.hide_usage = False
        """We asked for the usage chunk and the client did not: its empty `choices` may crash it."""
        self._head: Json = dict(before._head) if before else {}
        self._last: Json = {}
        self._reason: str | None = None
        self._pieces: dict[str, list[Any]] = {}
        self._calls: list[Json] = []
        self._open: dict[object, Json] = {}

    def take(self, event: Json) -> bool | None:
        if not self._head.get("id"):
            self._head = {k: event[k] for k in ("id", "object", "created", "model") if k in event}
        choices = event.get("choices")
        if event.get("usage"):
            self._last = event
            if not choices:
                return None if self.hide_usage else True
        if not choices or choices[0].get("index"):
            return False
        delta = choices[0].get("delta") or {}
        for field, value in delta.items():
            if value and field == "tool_calls":
                for piece in value:
                    self._take_call(piece)
            elif value and field in _REPLAYED:
                self._pieces.setdefault(field, []).append(value)
        if reason := choices[0].get("finish_reason"):
            self._reason, self.complete = reason, True
        return bool(reason or self._calls)

    def _take_call(self, piece: Json) -> None:
        """Some servers give every call index 0, or none, so a new id also starts a call."""
        call = self._open.get(piece.get("index"))
        if call is None or (piece.get("id") and call["id"] and piece["id"] != call["id"]):
            call = self._open[piece.get("index")] = {"id": "", "name": "", "pieces": [], "rest": {}}
            self._calls.append(call)
        inner = piece.get("function") or piece.get("custom") or {}
        call["id"] = call["id"] or piece.get("id") or ""
        if inner.get("name") and inner["name"] != call["name"]:
            call["name"] += inner["name"]
        text = inner.get("arguments") or inner.get("input") or ""
        call["pieces"].append(text if isinstance(text, str) else dumps(text).decode())
        own = ("index", "id", "function", "custom")
        call["rest"] |= {k: v for k, v in piece.items() if v and k not in own}

    def whole(self) -> Json:
        message: Json = {"role": "assistant", "content": None}
        for field, pieces in self._pieces.items():
            if isinstance(pieces[0], list):
                message[field] = [item for piece in pieces for item in piece]
            else:
                message[field] = "".join(pieces) if isinstance(pieces[0], str) else pieces[-1]
        if self._calls:
            message["tool_calls"] = [_assembled(call) for call in self._calls]
        choice = {"index": 0, "message": message, "finish_reason": self._reason}
        return self._head | self._last | {"choices": [choice]}

    def continued(self, event: Json) -> bytes:
        """Clients join every string in the deltas, so the role may be given only once."""
        for choice in event.get("choices") or ():
            (choice.get("delta") or {}).pop("role", None)
        return frame(event | self._head)

    def amended(self, changes: Changes, text: str, last: bool) -> bytes:
        deltas = [
            {k: v for k, v in (choice.get("delta") or {}).items() if v and k != "tool_calls"}
            for event in self.held
            for choice in event.get("choices") or ()
        ]
        choice = Chat().amend(self.whole(), changes)["choices"][0]
        calls = choice["message"].get("tool_calls") or ()
        deltas += [{"content": text}] if text else []
        deltas += [{"tool_calls": [call | {"index": n}]} for n, call in enumerate(calls)]
        chunks = [self._chunk(delta) for delta in deltas if delta]
        if last:
            chunks.append(self._chunk({}, choice["finish_reason"] or "stop"))
            if self._last and not self.hide_usage:
                chunks.append(self._last | {"choices": []})
        encode = self.continued if self.before else frame
        return b"".join(map(encode, chunks)) + (DONE if last else b"")

    def keep_alive(self) -> bytes:
        return frame(self._chunk({}))

    def error(self, body: Json) -> bytes:
        return frame({"error": body.get("error", body)})

    def _chunk(self, delta: Json, reason: str | None = None) -> Json:
        return self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


class Chat(OpenAI):
    name = "chat"
    history = "messages"
    stream = ChatStream
    output_limits = (("max_completion_tokens",), ("max_tokens",))

    def message(self, item: Json) -> Message:
        role, content = item["role"], item.get("content")
        if role == "tool":
            result = result_of(str(item.get("tool_call_id") or ""), content, ("content",))
            return Message("user", results=(result,))
        calls = tuple(map(_call, item.get("tool_calls") or ()))
        return Message(ROLES.get(role, "user"), text_of(content), calls)

    def schemas(self, tools: list[Json]) -> Iterator[tuple[str, Any]]:
        for tool in tools:
            if inner := tool.get("function") or tool.get("custom"):
                yield inner["name"], inner.get("parameters")

    def reply(self, whole: Json) -> Reply:
        choice = whole["choices"][0]
        message = self.message(choice["message"] | {"role": "assistant"})
        return Reply(
            model=whole.get("model") or "",
            text=message.text,
            calls=message.calls,
            usage=read_usage(whole, "prompt_tokens", "completion_tokens"),
            cut_off=choice.get("finish_reason") == "length",
            at_rest=choice.get("finish_reason") == "stop" and not message.calls,
        )

    def amend(self, whole: Json, changes: Changes, text: str = "") -> Json:
        choice = dict(whole["choices"][0])
        message = choice["message"] = dict(choice["message"])
        calls = []
        for position, entry in enumerate(message.pop("tool_calls", None) or ()):
            if position not in changes:
                calls.append(entry)
            elif call := changes[position]:
                calls.append(_changed(entry, call))
        if calls:
            message["tool_calls"] = calls
        if text:
            message["content"] = text_of(message.get("content")) + text
        if changes:
            choice["finish_reason"] = "tool_calls" if calls else "stop"
        return whole | {"choices": [choice]}

    def replay(self, whole: Json) -> list[Json]:
        message = whole["choices"][0]["message"]
        kept = {field: message[field] for field in _REPLAYED if message.get(field)}
        return [{"role": "assistant", "content": None if "tool_calls" in kept else ""} | kept]

    def answers(self, answers: Sequence[Answer]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": a.id, "content": a.text} for a in answers]


def _call(entry: Json) -> Call:
    call_id = str(entry.get("id") or "")  # Some servers number their calls.
    if custom := entry.get("custom"):
        return Call(call_id, custom["name"], custom.get("input") or "")
    function = entry["function"]
    return Call(call_id, function["name"], parse_arguments(function.get("arguments")))


def _changed(entry: Json, call: Call) -> Json:
    if entry.get("custom"):
        return entry | {"custom": entry["custom"] | {"name": call.name}}
    return entry | {"function": {"name": call.name, "arguments": dumps(call.arguments).decode()}}


def _assembled(call: Json) -> Json:
    kind = call["rest"].get("type", "function")
    field = "input" if kind == "custom" else "arguments"
    inner = {"name": call["name"], field: "".join(call["pieces"])}
    return {**call["rest"], "id": call["id"], "type": kind, kind: inner}
