"""SWE-agent's trajectory. Each action is a line of its shell, whichever way the model wrote it."""

from handrail.audit.recording import Recorder
from handrail.core.calls import Call, Result
from handrail.wire.dialects import CHAT
from handrail.wire.jsontext import Json
from handrail.wire.parts import parse_arguments


class SweAgent(Recorder):
    format = "swe-agent"
    whole = True

    @staticmethod
    def claims(record: Json) -> bool:
        return "trajectory" in record and ("environment" in record or "history" in record)

    def take(self, record: Json) -> None:
        recording = self.recording
        stats = (record.get("info") or {}).get("model_stats") or {}
        recording.cost_usd = stats.get("instance_cost") or None
        config = parse_arguments(record.get("replay_config"))
        if not isinstance(config, str):
            recording.model = config.get("agent", {}).get("model", {}).get("name") or ""
        for item in record.get("history") or ():
            if item["role"] == "assistant" and not item.get("is_demo"):
                break
            if not item.get("is_demo"):
                self.heard(CHAT.message(item))
        for step in record["trajectory"]:
            state = parse_arguments(step.get("state"))
            if not (recording.root or isinstance(state, str)):
                recording.root = state.get("working_dir") or ""
            command = step["action"].strip()
            calls = [Call("", "bash", {"command": command})] if command else []
            self.replied(step.get("thought") or "", calls)
            if calls:
                self.returned("", Result(step.get("observation") or ""))
