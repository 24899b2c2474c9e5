"""Replies in the OpenAI Responses dialect."""

from collections.abc import Iterator

from handrail.scripted.chat import error
from handrail.scripted.replies import Json, Reply, Request, ToolCall, Usage

__all__ = ["error", "stream", "whole"]

Event = tuple[str, Json]
_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}


def whole(reply: Reply, request: Request, number: int) -> Json:
    output: list[Json] = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        sealed = {"summary": summary, "encrypted_content": "c2NyaXB0ZWQ="}
        output.append({"type": "reasoning", "id": f"rs_{number}", **sealed})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        said = {"role": "assistant", "status": "completed", "content": content}
        output.append({"type": "message", "id": f"msg_{number}", **said})
    status = reply.ending(text="completed", calls="completed", length="incomplete")
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": reply.model,
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
        "output": [*output, *map(_call, reply.calls)],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": reply.usage and _usage(reply.usage),
    }


def stream(reply: Reply, request: Request, number: int) -> Iterator[Json]:
    for sequence, (kind, fields) in enumerate(_events(reply, whole(reply, request, number))):
        yield {"type": f"response.{kind}", "sequence_number": sequence, **fields}


def _events(reply: Reply, response: Json) -> Iterator[Event]:
    begun: Json = {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield "created", {"response": response | begun}
    yield "in_progress", {"response": response | begun}
    for index, item in enumerate(response["output"]):
        blank = {
            "summary": [],
            "content": [],
            "arguments": "",
            "input": "",
            "status": "in_progress",
        }
        empty = {key: blank.get(key, value) for key, value in item.items()}
        yield "output_item.added", {"output_index": index, "item": empty}
        for kind, fields in _filling(reply, item):
            yield kind, {"output_index": index, "item_id": item["id"], **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _filling(reply: Reply, item: Json) -> Iterator[Event]:
    if key := _ARGUMENTS.get(item["type"]):
        yield from _text(reply, f"{item['type']}_{key}", key, item[key], {})
        return
    if item["type"] == "message":
        part, wrapper, kind = item["content"][0], "content_part", "output_text"
        place: Json = {"content_index": 0, "logprobs": []}
    else:
        part, wrapper, kind = item["summary"][0], "reasoning_summary_part", "reasoning_summary_text"
        place = {"summary_index": 0}
    yield f"{wrapper}.added", {**place, "part": {**part, "text": ""}}
    yield from _text(reply, kind, "text", part["text"], place)
    yield f"{wrapper}.done", {**place, "part": part}


def _text(reply: Reply, kind: str, key: str, text: str, place: Json) -> Iterator[Event]:
    for piece in reply.pieces(text):
        yield f"{kind}.delta", {**place, "delta": piece}
    yield f"{kind}.done", {**place, key: text}


def _call(call: ToolCall) -> Json:
    kind, prefix = ("custom_tool_call", "ctc") if call.custom else ("function_call", "fc")
    named = {"id": f"{prefix}_{call.id}", "call_id": call.id, "name": call.name}
    return {"type": kind, **named, "status": "completed", _ARGUMENTS[kind]: call.text}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cache_read},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt + usage.output,
    }
