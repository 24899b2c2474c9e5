"""mini-swe-agent's trajectory. Its first version writes commands in fences, not as tool calls."""

import re

from handrail.audit.readers.chat import chat_message
from handrail.audit.recording import Recorder
from handrail.core.calls import Call, Result
from handrail.wire.dialects import RESPONSES
from handrail.wire.jsontext import Json
from handrail.wire.openai import read_usage
from handrail.wire.parts import Message

_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[ \t\r]*\n(.*?)\n```", re.DOTALL)


class Mini(Recorder):
    format = "mini-swe-agent"
    whole = True

    @staticmethod
    def claims(record: Json) -> bool:
        return str(record.get("trajectory_format")).startswith("mini-swe-agent")

    def take(self, record: Json) -> None:
        recording, info = self.recording, record.get("info") or {}
        recording.id = record.get("instance_id") or recording.id
        recording.cost_usd = (info.get("model_stats") or {}).get("instance_cost") or None
        if isinstance(config := info.get("config"), dict):
            recording.root = config.get("environment", {}).get("cwd") or ""
            recording.model = config.get("model", {}).get("model_name") or ""
        fenced = False
        for item in record["messages"]:
            extra = item.get("extra") or {}
            if item.get("object") == "response":
                reply = RESPONSES.reply(item)
                self.replied(reply.text, reply.calls).usage = reply.usage
            elif item.get("role") != "exit":
                message = RESPONSES.message(item) if "call_id" in item else chat_message(item)
                if message.role == "model":
                    fenced = self._reply(message, extra.get("response"))
                elif fenced:
                    self.returned("", Result(message.text), extra.get("timestamp"))
                    fenced = False
                else:
                    self.heard(message, extra.get("timestamp"), by_person=not recording.turns)

    def _reply(self, message: Message, response: object) -> bool:
        """Whether the reply holds one fenced command, which the next message answers."""
        commands = [] if message.calls else _FENCE.findall(message.text)
        fenced = len(commands) == 1
        if fenced:
            call = Call("", "bash", {"command": commands[0].strip()})
            turn = self.replied(_FENCE.sub("", message.text), [call])
        else:
            turn = self.replied(message.text, message.calls)
        if isinstance(response, dict):
            turn.model = response.get("model") or ""
            turn.usage = read_usage(response, "prompt_tokens", "completion_tokens")
        return fenced
