"""Claude Code's session log: one line for each content block, each with the reply's usage."""

from handrail.audit.recording import Recorder
from handrail.wire.dialects import ANTHROPIC
from handrail.wire.jsontext import Json


class ClaudeCode(Recorder):
    format = "claude-code"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._lines: set[str] = set()
        self._aside = False

    @staticmethod
    def claims(record: Json) -> bool:
        message = record.get("message")
        spoken = record.get("type") in ("user", "assistant")
        return spoken and isinstance(message, dict) and "content" in message

    def take(self, record: Json) -> None:
        if record.get("type") not in ("user", "assistant") or self._seen(record.get("uuid")):
            return
        recording, message = self.recording, record["message"]
        aside = bool(record.get("isSidechain"))
        if recording.turns and aside != self._aside:
            return  # older versions write a subagent's lines into its parent's log
        if not recording.turns:
            self._aside = aside
            recording.root = record.get("cwd") or recording.root
            if session := record.get("sessionId"):
                agent = record.get("agentId")
                recording.id = f"{session}/{agent}" if agent else session
        if record["type"] == "user":
            by_person = not (record.get("isMeta") or record.get("isCompactSummary"))
            said = ANTHROPIC.message(message | {"role": "user"})
            self.heard(said, record.get("timestamp"), by_person=by_person)
        elif message.get("model") != "<synthetic>":
            reply = ANTHROPIC.reply(message)
            turn = self.replied(reply.text, reply.calls, message.get("id"))
            turn.model, turn.usage = reply.model, reply.usage or turn.usage

    def _seen(self, line: str | None) -> bool:
        """A resumed session may write its earlier lines again."""
        seen = line in self._lines
        if line:
            self._lines.add(line)
        return seen
