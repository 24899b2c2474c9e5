"""`{id, messages}` in OpenAI's chat form, one run a record."""

from handrail.audit.recording import Recorder
from handrail.wire.dialects import ANTHROPIC, CHAT
from handrail.wire.jsontext import Json
from handrail.wire.parts import Message

_ROLES = ("system", "developer", "user", "assistant", "tool")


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
        if not isinstance(record["messages"], list):
            raise TypeError("`messages` is not a list")
        for item in record["messages"]:
            self.heard(chat_message(item))


def chat_message(item: Json) -> Message:
    """Read one message. An unknown role is an error: taken for the user's, it would hide calls."""
    role = item["role"].strip().lower()
    if role not in _ROLES:
        raise ValueError(f"a message has the unknown role {role[:40]!r}")
    return (ANTHROPIC if _has_tool_blocks(item) else CHAT).message(item | {"role": role})


def _has_tool_blocks(item: Json) -> bool:
    """Messages in Anthropic's form look the same until they use a tool."""
    content = item.get("content")
    return isinstance(content, list) and any(
        block.get("type") in ("tool_use", "tool_result") for block in content
    )
