"""Gemini CLI's chat: a message is written again, under its id, each time that it changes."""

from typing import Any

from handrail.audit.recording import Recorder
from handrail.core.calls import Call
from handrail.core.usage import Usage
from handrail.wire.dialects import GEMINI
from handrail.wire.jsontext import Json
from handrail.wire.parts import Message, parse_arguments


class GeminiCli(Recorder):
    format = "gemini-cli"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._seen: set[str] = set()

    @staticmethod
    def claims(record: Json) -> bool:
        return "projectHash" in record

    def take(self, record: Json) -> None:
        self.recording.id = record.get("sessionId") or self.recording.id
        for message in record.get("$set", record).get("messages") or (record,):
            if message.get("type") == "gemini":
                self._reply(message)
            elif message.get("type") == "user" and self._first(message["id"]):
                self.heard(_message("user", message["content"]), message.get("timestamp"))

    def _reply(self, message: Json) -> None:
        key, entries = message["id"], message.get("toolCalls") or ()
        text = _message("model", message.get("content")).text if self._first(key) else ""
        calls = [
            Call(entry["id"], entry["name"], parse_arguments(entry.get("args")))
            for entry in entries
            if self._first(f"{key} {entry['id']}")
        ]
        turn = self.replied(text, calls, key)
        turn.model = message.get("model") or turn.model
        if tokens := message.get("tokens"):
            cached = tokens.get("cached", 0)
            turn.usage = Usage(
                input=max(tokens["input"] + tokens.get("tool", 0) - cached, 0),
                cache_read=cached,
                output=tokens["output"] + tokens.get("thoughts", 0),
            )
        for entry in entries:
            if entry.get("result"):
                answer = _message("user", entry["result"])
                self.heard(Message("user", results=answer.results), entry.get("timestamp"))

    def _first(self, key: str) -> bool:
        first = key not in self._seen
        self._seen.add(key)
        return first


def _message(role: str, content: Any) -> Message:
    parts = content if isinstance(content, list) else [content or ""]
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return GEMINI.message({"role": role, "parts": parts})
