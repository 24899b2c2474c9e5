"""Qwen Code's chat: one message of the Gemini dialect a line."""

from handrail.audit.recording import Recorder
from handrail.wire.dialects import GEMINI
from handrail.wire.jsontext import Json


class Qwen(Recorder):
    format = "qwen-code"

    @staticmethod
    def claims(record: Json) -> bool:
        message = record.get("message")
        return "sessionId" in record and isinstance(message, dict) and "parts" in message

    def take(self, record: Json) -> None:
        kind, recording = record.get("type"), self.recording
        if not recording.turns:
            recording.id = record.get("sessionId") or recording.id
            recording.root = record.get("cwd") or recording.root
        if kind == "assistant":
            candidates = [{"content": record["message"]}]
            reply = GEMINI.reply(record | {"candidates": candidates})
            turn = self.replied(reply.text, reply.calls)
            turn.model, turn.usage = record.get("model") or "", reply.usage
        elif kind in ("user", "tool_result"):
            by_person = record.get("provenance", "real_user") == "real_user"
            self.heard(
                GEMINI.message(record["message"]), record.get("timestamp"), by_person=by_person
            )
