"""OpenAI Responses."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from handrail.core.calls import Call
from handrail.wire.jsontext import Json, dumps
from handrail.wire.openai import ROLES, OpenAI, read_usage
from handrail.wire.parts import Answer, Changes, Message, Reply, parse_arguments, result_of, text_of
from handrail.wire.stream import Stream, frame

# The calls that a host runs, and the field in which each has its arguments.
_CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "local_shell_call": "action",
    "shell_call": "action",
    "apply_patch_call": "operation",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_PATCH_VERBS = {"create_file": "Add", "update_file": "Update", "delete_file": "Delete"}


class ResponsesStream(Stream):
    call_marks = (b'_call"', b"_call_")

    def __init__(self, before: Self | None = None) -> None:
        super().__init__(before)
        self._response: Json = {}
        self._items: dict[int, Json] = {}
        self._texts: list[str] = []
        self._shown: dict[int, int] = {}
        self._earlier: list[Json] = before._output() if before else []
        """The items that the client got from earlier replies."""
        self._sequence: int = before._sequence if before else -1

    def take(self, event: Json) -> bool:
        kind = event["type"]
        if kind.endswith(".delta"):
            self._texts.append(str(event.get("delta", "")))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            index = event.setdefault("output_index", self._index_of(event["item"]))
            self._items[index] = event["item"]
            self._texts = []
            if self.held or event["item"]["type"] in _CALLS:
                return True
            self._show(index)
        elif "response" in event:
            self._response = event["response"]
            self.shown_id = self.shown_id or self._response.get("id") or ""
        if kind in _ENDINGS:
            self.complete = True
            # Some servers give the items only here, and Codex's own gives them only before.
            self._items = dict(enumerate(self._response.get("output") or ())) | self._items
            return True
        if not (self.held or self.before):
            self._sequence = event.get("sequence_number", self._sequence)
        return False

    def whole(self) -> Json:
        output = [item for _, item in sorted(self._items.items())]
        unfinished = [] if self.complete else [_said("".join(self._texts))]
        return self._response | {"output": output + unfinished}

    def continued(self, event: Json) -> bytes:
        if "response" in event and event["type"] not in _ENDINGS:
            return b""
        if "response" in event:
            event = event | {"response": event["response"] | {"id": self.shown_id}}
        if "output_index" in event:
            event = event | {"output_index": self._show(event["output_index"])}
        self._sequence += 1
        return frame(event | {"sequence_number": self._sequence})

    def amended(self, changes: Changes, text: str, last: bool) -> bytes:
        calls = [index for index, item in sorted(self._items.items()) if item["type"] in _CALLS]
        changed = {calls[position]: call for position, call in changes.items()}
        by_index: dict[int, list[Json]] = {index: [] for index in sorted(self._items)}
        for event in self.held:
            if event["type"] not in _ENDINGS:
                by_index.get(self._owner(event), []).append(event)
        for index, call in changed.items():
            if call:
                self._items[index] = _changed(self._items[index], call)
            by_index[index] = _call_events(index, self._items[index]) if call else []
        if text:
            self._items[-1] = _said(text)
            by_index[-1] = _text_events(-1, self._items[-1])
        sent: list[bytes] = []
        for index, events in by_index.items():
            if changed.get(index, True):
                self._show(index)
            sent += map(self.continued, events)
        if last:
            response = _settled(self._response, changes) | {"output": self._output()}
            kind = "incomplete" if response.get("status") == "incomplete" else "completed"
            sent.append(self.continued({"type": f"response.{kind}", "response": response}))
        return b"".join(sent)

    def keep_alive(self) -> bytes:
        response: Json = self._response | {"status": "in_progress", "output": [], "usage": None}
        event = {"type": "response.in_progress", "sequence_number": self._sequence}
        return frame(event | {"response": response | {"id": self.shown_id}})

    def error(self, body: Json) -> bytes:
        """Codex gives up on `invalid_prompt`, and asks again on other codes."""
        error = body.get("error") or {}
        code = "invalid_prompt" if error.get("type") == "invalid_request_error" else "server_error"
        failure = {"code": code, "message": error.get("message", "")}
        response = self._response | {"status": "failed", "output": [], "error": failure}
        return self.continued({"type": "response.failed", "response": response})

    def _show(self, index: int) -> int:
        return self._shown.setdefault(index, len(self._earlier) + len(self._shown))

    def _output(self) -> list[Json]:
        return self._earlier + [self._items[index] for index in self._shown if index in self._items]

    def _index_of(self, item: Json) -> int:
        """For servers that number no events."""
        last = len(self._items) - 1
        same = all(
            self._items.get(last, {}).get(k) == item.get(k) for k in ("id", "call_id", "type")
        )
        return last if same else last + 1

    def _owner(self, event: Json) -> int:
        if "output_index" in event:
            return int(event["output_index"])
        return next(
            (i for i, item in self._items.items() if item.get("id") == event.get("item_id")), -2
        )


class Responses(OpenAI):
    name = "responses"
    history = "input"
    stream = ResponsesStream
    text_part = "input_text"
    output_limits = (("max_output_tokens",),)

    def message(self, item: Json) -> Message:
        kind = item.get("type") or "message"
        if kind == "message":
            return Message(ROLES.get(item.get("role", ""), "user"), text_of(item.get("content")))
        if kind in _CALLS:
            return Message("model", calls=(_call(item),))
        if kind.removesuffix("_output") in _CALLS:
            failed = True if item.get("status") == "failed" else None
            call_id = item.get("call_id") or item.get("id") or ""
            body = item.get("output")
            if kind == "shell_call_output":  # Its parts have no `text`, and are no pictures.
                body = {"output": body}
            return Message("user", results=(result_of(call_id, body, ("output",), failed),))
        by_model = kind == "reasoning" or kind.endswith("_call")
        return Message("model" if by_model else "system", thinking=kind == "reasoning")

    def schemas(self, tools: list[Json]) -> Iterator[tuple[str, Any]]:
        for tool in tools:
            if tool.get("type") == "namespace":
                yield from self.schemas(tool["tools"])
            else:
                yield tool.get("name") or tool["type"], tool.get("parameters")

    def reply(self, whole: Json) -> Reply:
        messages = [self.message(item) for item in whole["output"]]
        calls = tuple(call for message in messages for call in message.calls)
        last = whole["output"][-1] if whole["output"] else {}
        spoke_last = last.get("type") == "message" and last.get("phase") != "commentary"
        return Reply(
            id=whole.get("id") or "",
            model=whole.get("model") or "",
            text="".join(message.text for message in messages),
            calls=calls,
            usage=read_usage(whole, "input_tokens", "output_tokens"),
            cut_off=whole.get("status") == "incomplete",
            at_rest=whole.get("status") in ("completed", None) and spoke_last and not calls,
        )

    def amend(self, whole: Json, changes: Changes, text: str = "") -> Json:
        output, position = [], -1
        for item in whole["output"]:
            position += item["type"] in _CALLS
            if item["type"] not in _CALLS or position not in changes:
                output.append(item)
            elif call := changes[position]:
                output.append(_changed(item, call))
        return _settled(whole, changes) | {"output": output + ([_said(text)] if text else [])}

    def replay(self, whole: Json) -> list[Json]:
        """With `store: false` the provider knows a reasoning item only by its encrypted content."""
        if whole.get("store") is not False:
            return list(whole["output"])
        return [
            item if item["type"] == "reasoning" else {k: v for k, v in item.items() if k != "id"}
            for item in whole["output"]
            if item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content")
        ]

    def call_kinds(self, whole: Json) -> list[str]:
        return [item["type"] for item in whole["output"] if item["type"] in _CALLS]

    def answers(self, answers: Sequence[Answer]) -> list[Json]:
        return [_error_output(answer) for answer in answers]

    def said(self, text: str, *, by_model: bool = False) -> Json:
        role, part = ("assistant", "output_text") if by_model else ("user", "input_text")
        return {"type": "message", "role": role, "content": [{"type": part, "text": text}]}

    def without_thinking(self, item: Json) -> Json | None:
        if item["type"] == "reasoning":
            return None
        return {field: value for field, value in item.items() if field != "id"}

    def with_note(self, item: bytes, note: str) -> bytes:
        if b'"shell_call_output"' in item:
            return item + b"," + dumps(self.said(note))
        return self._extended(item, "output" if b'"call_id"' in item else "content", note)


def _call(item: Json) -> Call:
    """The built-in tools read as the function tools that do the same job."""
    kind, call_id = item["type"], item.get("call_id") or item.get("id") or ""
    value = item.get(_CALLS[kind])
    if kind == "function_call":
        return Call(call_id, item["name"], parse_arguments(value))
    if kind == "custom_tool_call":
        return Call(call_id, item["name"], value or "")
    value = value or {}
    if kind == "apply_patch_call":
        header = (
            f"*** {_PATCH_VERBS.get(value.get('type', ''), 'Update')} File: {value.get('path')}"
        )
        patch = f"*** Begin Patch\n{header}\n{value.get('diff', '').rstrip()}\n*** End Patch\n"
        return Call(call_id, "apply_patch", patch)
    command = value.get("command") or "\n".join(value.get("commands") or ())
    folder = {"workdir": value["working_directory"]} if value.get("working_directory") else {}
    return Call(call_id, kind.removesuffix("_call"), {"command": command, **folder})


def _changed(item: Json, call: Call) -> Json:
    if item["type"] == "function_call":
        arguments = dumps(call.arguments).decode()
        return item | {"name": call.name, "arguments": arguments, "status": "completed"}
    return item | {"name": call.name} if "name" in item else item


def _settled(response: Json, changes: Changes) -> Json:
    return response | {"status": "completed", "incomplete_details": None} if changes else response


def _error_output(answer: Answer) -> Json:
    item: Json = {"type": f"{answer.kind}_output", "call_id": answer.id, "output": answer.text}
    if answer.kind == "apply_patch_call":
        item["status"] = "failed"
    elif answer.kind == "shell_call":
        outcome = {"type": "exit", "exit_code": 1}
        item["output"] = [{"stdout": "", "stderr": answer.text, "outcome": outcome}]
    return item


def _said(text: str) -> Json:
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "msg_handrail", "role": "assistant", "status": "completed"}
    return item | {"content": [part]}


def _call_events(index: int, item: Json) -> list[Json]:
    field = _CALLS[item["type"]]
    text, kind = item[field], f"response.{item['type']}_{field}"
    inner = [{"type": f"{kind}.delta", "delta": text}, {"type": f"{kind}.done", field: text}]
    return _item_events(index, item, {field: ""}, inner)


def _text_events(index: int, item: Json) -> list[Json]:
    part = item["content"][0]
    inner: list[Json] = [
        {"type": "response.content_part.added", "part": part | {"text": ""}},
        {"type": "response.output_text.delta", "delta": part["text"], "logprobs": []},
        {"type": "response.output_text.done", "text": part["text"], "logprobs": []},
        {"type": "response.content_part.done", "part": part},
    ]
    return _item_events(index, item, {"content": []}, [e | {"content_index": 0} for e in inner])


def _item_events(index: int, item: Json, empty: Json, inner: list[Json]) -> list[Json]:
    events: list[Json] = [
        {"type": "response.output_item.added", "item": item | empty | {"status": "in_progress"}},
        *(event | {"item_id": item.get("id")} for event in inner),
        {"type": "response.output_item.done", "item": item},
    ]
    return [event | {"output_index": index} for event in events]
