"""Codex's rollout: items of the Responses dialect, with token counts between them."""

from handrail.audit.recording import Recorder
from handrail.wire.dialects import RESPONSES
from handrail.wire.jsontext import Json
from handrail.wire.openai import read_usage

_KINDS = ("session_meta", "turn_context", "response_item", "event_msg")


class Codex(Recorder):
    format = "codex"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._reply = 1
        self._total: object = None

    @staticmethod
    def claims(record: Json) -> bool:
        return record.get("type") in _KINDS and "payload" in record

    def take(self, record: Json) -> None:
        kind, recording = record.get("type"), self.recording
        if kind not in _KINDS:
            return
        payload = record["payload"]
        if kind == "session_meta" and not recording.root:
            recording.id, recording.root = payload.get("id") or recording.id, payload.get("cwd", "")
        elif kind == "turn_context":
            recording.model = payload.get("model") or recording.model
        elif kind == "response_item":
            self._item(payload, record.get("timestamp"))
        elif payload.get("type") == "token_count" and payload.get("info"):
            self._count(payload["info"])

    def _item(self, item: Json, at: object) -> None:
        message = RESPONSES.message(item)
        if message.role == "model":
            turn = self.replied(message.text, message.calls, str(self._reply))
            turn.model = self.recording.model
        else:
            # Codex puts its own context into user messages, in tags or under a heading.
            by_codex = message.text.startswith(("<", "# AGENTS.md"))
            self.heard(message, at, by_person=not by_codex)
            self._reply += message.role == "user"

    def _count(self, info: Json) -> None:
        """A count is repeated when only the rate limits have changed."""
        total, last = info.get("total_token_usage"), info["last_token_usage"]
        if self.recording.turns and (total is None or total != self._total):
            details = {
                "cached_tokens": last.get("cached_input_tokens"),
                "cache_write_tokens": last.get("cache_write_input_tokens"),
            }
            usage = {"usage": last | {"input_tokens_details": details}}
            self.recording.turns[-1].usage = read_usage(usage, "input_tokens", "output_tokens")
            self._reply += 1
        self._total = total
