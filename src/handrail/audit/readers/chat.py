"""`{id, messages}` in OpenAI's chat form, one run a record."""

from handrail.audit.recording import Recorder
from handrail.wire.dialects import ANTHROPIC, CHAT
from handrail.wire.jsontext import Json


class Chat(Recorder):
    format = "chat"
    whole = True

    @staticmethod
    def claims(record: Json) -> bool:
        return "messages" in record

    def take(self, record: Json) -> None:
        if record.get("id") is not None:
            self.recording.id = str(record["id"])
        self.recording.model = record.get("model") or ""
        for item in record["messages"]:
            self.heard((ANTHROPIC if _has_tool_blocks(item) else CHAT).message(item))


def _has_tool_blocks(item: Json) -> bool:
    """Messages in Anthropic's form look the same until they use a tool."""
    content = item.get("content")
    return isinstance(content, list) and any(
        block.get("type") in ("tool_use", "tool_result") for block in content
    )
