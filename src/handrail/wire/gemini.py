"""Gemini's generateContent, plain and as a Google login wraps it."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from handrail.core.calls import Call
from handrail.core.usage import Usage
from handrail.wire import jsontext
from handrail.wire.dialect import Dialect
from handrail.wire.jsontext import Json, dumps
from handrail.wire.parts import Answer, Changes, Message, Reply, ToolResult, parse_arguments
from handrail.wire.stream import Stream, frame

_STATUSES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED"}
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


class GeminiStream(Stream):
    call_marks = (b'"functionCall"',)

    def __init__(self, before: Self | None = None) -> None:
        super().__init__(before)
        self._events: list[Json] = []
        self._wrapped: bool = before._wrapped if before else False

    def take(self, event: Json) -> bool:
        self._wrapped = "response" in event
        calling = any("functionCall" in part for part in _parts(event))
        self._events.append(event)
        if _candidate(event).get("finishReason") or _inner(event).get("promptFeedback", {}).get(
            "blockReason"
        ):
            self.complete = True
        return calling or self.complete

    def whole(self) -> Json:
        return merged(self._events)

    def continued(self, event: Json) -> bytes:
        return frame(event)

    def amended(self, changes: Changes, text: str, last: bool) -> bytes:
        event = Gemini().amend(merged(self.held), changes, text)
        if not last:
            _candidate(event).pop("finishReason", None)
        return frame(event)

    def keep_alive(self) -> bytes:
        event = {"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}}]}
        return frame({"response": event} if self._wrapped else event)

    def error(self, body: Json) -> bytes:
        """Gemini CLI loses an error inside a stream, so it is said as text."""
        part = {"text": f"\n\n{(body.get('error') or {}).get('message', '')}"}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        event = {"candidates": [candidate]}
        return frame({"response": event} if self._wrapped else event)


class Gemini(Dialect):
    name = "gemini"
    history = "contents"
    stream = GeminiStream
    output_limits = (("generationConfig", "maxOutputTokens"),)
    keeps_ids = False

    def message(self, item: Json) -> Message:
        texts, calls, results = [], [], []
        for number, part in enumerate(item.get("parts") or ()):
            if call := part.get("functionCall") or part.get("function_call"):
                calls.append(
                    Call(call.get("id", ""), call["name"], parse_arguments(call.get("args")))
                )
            elif "text" in part and not part.get("thought"):
                texts.append(part["text"])
            for field in part.keys() & ("functionResponse", "function_response"):
                results.append(_result(part[field], ("parts", number, field, "response")))
        by_model = item.get("role") == "model"
        text = ("" if by_model else "\n").join(texts)
        return Message("model" if by_model else "user", text, tuple(calls), tuple(results))

    def schemas(self, tools: list[Json]) -> Iterator[tuple[str, Any]]:
        for tool in tools:
            for one in tool.get("functionDeclarations") or tool.get("function_declarations") or ():
                plain = one.get("parametersJsonSchema") or one.get("parameters_json_schema")
                yield one["name"], plain or _json_schema(one.get("parameters"))

    def reply(self, whole: Json) -> Reply:
        message = self.message({"role": "model", "parts": _parts(whole)})
        inner, reason = _inner(whole), _candidate(whole).get("finishReason")
        return Reply(
            model=inner.get("modelVersion") or "",
            text=message.text,
            calls=message.calls,
            usage=_usage(inner.get("usageMetadata") or {}),
            cut_off=reason == "MAX_TOKENS",
            at_rest=reason == "STOP" and not message.calls,
        )

    def amend(self, whole: Json, changes: Changes, text: str = "") -> Json:
        """Parallel calls have one signature, on the first. It moves to the first that is left."""
        parts, position = [], -1
        signature: Json = {}
        for part in _parts(whole):
            if "functionCall" not in part:
                parts.append(part)
                continue
            position += 1
            if call := changes.get(position):
                named = part["functionCall"] | {"name": call.name, "args": call.arguments}
                part = part | {"functionCall": named}
            if call or position not in changes:
                parts.append(signature | part)
                signature = {}
            elif "thoughtSignature" in part:
                signature = {"thoughtSignature": part["thoughtSignature"]}
        parts += [{"text": text}] if text or not parts else []
        ending = {"finishReason": "STOP"} if changes else {}
        return _rebuilt(whole, _candidate(whole) | ending, parts)

    def replay(self, whole: Json) -> list[Json]:
        parts = [p for p in _parts(whole) if "thoughtSignature" in p or not p.get("thought")]
        parts = [part for part in parts if part != {"text": ""}]
        return [{"role": "model", "parts": parts}] if parts else []

    def answers(self, answers: Sequence[Answer]) -> list[Json]:
        return [{"role": "user", "parts": [_error_part(answer) for answer in answers]}]

    def error(self, status: int, code: str, message: str) -> Json:
        word = _STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "UNAVAILABLE")
        return {"error": {"code": status, "message": message, "status": word}}

    def said(self, text: str, *, by_model: bool = False) -> Json:
        return {"role": "model" if by_model else "user", "parts": [{"text": text}]}

    def result_body(self, text: str) -> bytes:
        return dumps({"output": text})

    def with_answers(self, item: bytes, answers: Sequence[Answer]) -> bytes:
        for answer in answers:
            item = _with_part(item, _error_part(answer), answer.position)
        return item

    def with_note(self, item: bytes, note: str) -> bytes:
        return _with_part(item, {"text": note}, None)


class CodeAssist(Gemini):
    """What Gemini CLI speaks under a Google login."""

    envelope = "request"


def merged(events: Sequence[Json]) -> Json:
    """The pieces of a streamed reply as one."""
    inner: Json = {}
    candidate: Json = {}
    for event in events:
        inner |= _inner(event)
        candidate |= _candidate(event)
    whole = events[-1] | {"response": inner} if events and "response" in events[-1] else inner
    return _rebuilt(whole, candidate, [part for event in events for part in _parts(event)])


def _inner(event: Json) -> Json:
    inner: Json = event.get("response", event)
    return inner


def _candidate(event: Json) -> Json:
    return next(iter(_inner(event).get("candidates") or ()), {})


def _parts(event: Json) -> list[Json]:
    return (_candidate(event).get("content") or {}).get("parts") or []


def _rebuilt(event: Json, candidate: Json, parts: list[Json]) -> Json:
    content = {"role": "model", "parts": parts}
    inner = _inner(event) | {"candidates": [candidate | {"content": content}]}
    return event | {"response": inner} if "response" in event else inner


def _with_part(item: bytes, part: Json, position: int | None) -> bytes:
    start, end = jsontext.find(item, ["parts"])
    return item[:start] + jsontext.insert(item[start:end], [dumps(part)], position) + item[end:]


def _error_part(answer: Answer) -> Json:
    known = {"id": answer.id} if answer.id else {}
    return {"functionResponse": known | {"name": answer.name, "response": {"error": answer.text}}}


def _result(answer: Json, path: tuple[str | int, ...]) -> ToolResult:
    body = answer.get("response") or {}
    only = next(iter(body.values())) if isinstance(body, dict) and len(body) == 1 else None
    failed = True if "error" in body else None
    return ToolResult(
        id=answer.get("id", ""),
        name=answer["name"],
        text=only if isinstance(only, str) else dumps(body).decode(),
        failed=failed,
        only_text=bool(body) and not failed and not answer.get("parts"),
        path=path,
    )


def _usage(counts: Json) -> Usage | None:
    if "promptTokenCount" not in counts:
        return None
    cached = int(counts.get("cachedContentTokenCount", 0))
    prompt = int(counts["promptTokenCount"] + counts.get("toolUsePromptTokenCount", 0))
    output = int(counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0))
    return Usage(input=max(prompt - cached, 0), cache_read=cached, output=output)


def _json_schema(schema: Any) -> Any:
    """Gemini's own schemas have upper-case types, `nullable`, and counts and enums as strings."""
    if not isinstance(schema, dict):
        return schema
    plain: Json = {k: int(v) if k in _COUNTS else v for k, v in schema.items() if v is not None}
    if isinstance(kind := plain.pop("type", None), str) and kind.lower() != "type_unspecified":
        plain["type"] = [kind.lower(), "null"] if plain.get("nullable") else kind.lower()
    if plain.get("type") != "string":
        plain.pop("enum", None)
    if "properties" in plain:
        plain["properties"] = {k: _json_schema(v) for k, v in plain["properties"].items()}
    if "items" in plain:
        plain["items"] = _json_schema(plain["items"])
    if "anyOf" in plain:
        plain["anyOf"] = [*map(_json_schema, plain["anyOf"])]
    return plain
