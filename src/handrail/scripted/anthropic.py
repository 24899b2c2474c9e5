"""Replies in the Anthropic Messages dialect."""

from collections.abc import Iterator

from handrail.scripted.replies import Json, Reply, Request, Usage

_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_SIGNATURE = "c2NyaXB0ZWQ="


def error(reply: Reply) -> Json:
    kind = _ERRORS.get(reply.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": reply.text}}


def whole(reply: Reply, request: Request, number: int) -> Json:
    content: list[Json] = []
    if reply.thinking:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": _SIGNATURE})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for call in reply.calls:
        content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.value})
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": content,
        "stop_reason": reply.ending(text="end_turn", calls="tool_use", length="max_tokens"),
        "stop_sequence": None,
        **({"usage": _usage(reply.usage)} if reply.usage else {}),
    }


def stream(reply: Reply, request: Request, number: int) -> Iterator[Json]:
    message = whole(reply, request, number)
    opening: Json = {**message, "content": [], "stop_reason": None}
    closing = {"delta": {"stop_reason": message["stop_reason"], "stop_sequence": None}}
    if reply.usage:
        opening["usage"] = {**message["usage"], "output_tokens": 1}
        closing["usage"] = {"output_tokens": reply.usage.output}
    yield {"type": "message_start", "message": opening}
    arguments = (call.text for call in reply.calls)
    for index, block in enumerate(message["content"]):
        kind = block["type"]
        if kind == "tool_use":
            empty: Json = {"input": {}}
            pieces = reply.pieces(next(arguments))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            empty = {kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in reply.pieces(block[kind])]
        if kind == "thinking":
            empty["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": _SIGNATURE})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", **closing}
    yield {"type": "message_stop"}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write + usage.cache_write_1h,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write,
            "ephemeral_1h_input_tokens": usage.cache_write_1h,
        },
    }
