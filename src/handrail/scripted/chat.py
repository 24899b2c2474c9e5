"""Replies in the OpenAI chat completions dialect."""

from collections.abc import Iterator

from handrail.scripted.replies import Json, Reply, Request, ToolCall, Usage


def error(reply: Reply) -> Json:
    kind = "invalid_request_error" if reply.status < 500 else "server_error"
    return {"error": {"message": reply.text, "type": kind, "param": None, "code": None}}


def whole(reply: Reply, request: Request, number: int) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [_call(call, call.text) for call in reply.calls]
    return {
        **_head(reply, number, "chat.completion"),
        "choices": [{"index": 0, "message": message, "finish_reason": _finish(reply)}],
        **({"usage": _usage(reply.usage)} if reply.usage else {}),
    }


def stream(reply: Reply, request: Request, number: int) -> Iterator[Json | str]:
    head = _head(reply, number, "chat.completion.chunk")
    for delta in _deltas(reply):
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": _finish(reply)}]}
    # As at OpenAI, a stream has usage only on request.
    if reply.usage and (request.body.get("stream_options") or {}).get("include_usage"):
        yield {**head, "choices": [], "usage": _usage(reply.usage)}
    yield "[DONE]"


def _deltas(reply: Reply) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    yield from ({"reasoning_content": piece} for piece in reply.pieces(reply.thinking))
    yield from ({"content": piece} for piece in reply.pieces(reply.text))
    for index, call in enumerate(reply.calls):
        yield {"tool_calls": [{"index": index, **_call(call, "")}]}
        for piece in reply.pieces(call.text):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _head(reply: Reply, number: int, kind: str) -> Json:
    return {"id": f"chatcmpl-{number}", "object": kind, "created": 1, "model": reply.model}


def _call(call: ToolCall, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _finish(reply: Reply) -> str:
    return reply.ending(text="stop", calls="tool_calls", length="length")


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
    }
