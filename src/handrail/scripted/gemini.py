"""Replies in the Gemini dialect."""

from collections.abc import Iterable, Iterator

from handrail.scripted.replies import Json, Reply, Request

_ERRORS = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
}


def error(reply: Reply) -> Json:
    status = _ERRORS.get(reply.status, "INTERNAL")
    return {"error": {"code": reply.status, "message": reply.text, "status": status}}


def whole(reply: Reply, request: Request, number: int) -> Json:
    parts = _parts(reply, filter(None, [reply.thinking]), filter(None, [reply.text]))
    return _response(reply, number, parts, last=True)


def stream(reply: Reply, request: Request, number: int) -> Iterator[Json]:
    parts = _parts(reply, reply.pieces(reply.thinking), reply.pieces(reply.text))
    for count, part in enumerate(parts, 1):
        yield _response(reply, number, [part], last=count == len(parts))


def _parts(reply: Reply, thinking: Iterable[str], text: Iterable[str]) -> list[Json]:
    calls: list[Json] = [
        {"functionCall": {"id": call.id, "name": call.name, "args": call.value}}
        for call in reply.calls
    ]
    if calls:
        calls[0]["thoughtSignature"] = "c2NyaXB0ZWQ="
    thoughts: list[Json] = [{"text": piece, "thought": True} for piece in thinking]
    return [*thoughts, *({"text": piece} for piece in text), *calls] or [{"text": ""}]


def _response(reply: Reply, number: int, parts: list[Json], *, last: bool) -> Json:
    candidate: Json = {"index": 0, "content": {"role": "model", "parts": parts}}
    response: Json = {"candidates": [candidate], "modelVersion": reply.model}
    if last:
        candidate["finishReason"] = reply.ending(text="STOP", calls="STOP", length="MAX_TOKENS")
    if last and reply.usage:
        response["usageMetadata"] = {
            "promptTokenCount": reply.usage.prompt,
            "cachedContentTokenCount": reply.usage.cache_read,
            "candidatesTokenCount": reply.usage.output,
            "totalTokenCount": reply.usage.prompt + reply.usage.output,
        }
    return {**response, "responseId": f"response-{number}"}
