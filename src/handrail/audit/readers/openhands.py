"""OpenHands' events: actions, and observations that name their cause."""

from handrail.audit.recording import Recorder
from handrail.core.calls import Call, Result
from handrail.wire.dialects import CHAT
from handrail.wire.jsontext import Json
from handrail.wire.parts import parse_arguments, text_of

_NOT_TOOLS = ("change_agent_state", "null", "recall", "system", "condensation")


class OpenHands(Recorder):
    format = "openhands"

    @staticmethod
    def claims(record: Json) -> bool:
        return "source" in record and any(
            key in record for key in ("action", "observation", "kind")
        )

    def take(self, record: Json) -> None:
        action = record.get("action")
        if "kind" in record:
            self._sdk_event(record)
        elif action == "message" and record["source"] == "user":
            self.said(record["args"]["content"])
        elif action == "message":
            self.replied(record["args"]["content"], ())
        elif action and record["source"] == "agent" and action not in _NOT_TOOLS:
            self._action(record)
        elif record.get("observation") not in (None, "null") and record.get("cause") is not None:
            extras = record.get("extras") or {}
            status = (extras.get("metadata") or extras).get("exit_code") or 0
            failed = record["observation"] == "error" or status > 0 or None
            self.returned(
                str(record["cause"]), Result(record["content"], failed), record.get("timestamp")
            )

    def _action(self, record: Json) -> None:
        """The model's own call, where the event keeps its reply."""
        arguments, metadata = dict(record["args"]), record.get("tool_call_metadata") or {}
        thought = arguments.pop("thought", "") or ""
        call = Call(str(record["id"]), record["action"], arguments)
        if response := metadata.get("model_response"):
            reply = CHAT.reply(response)
            for made in reply.calls:
                if made.id == metadata["tool_call_id"]:
                    call = Call(call.id, made.name, made.arguments)
            turn = self.replied(thought, [call], response.get("id"))
            turn.model, turn.usage = reply.model, reply.usage
        else:
            self.replied(thought, [call])

    def _sdk_event(self, event: Json) -> None:
        """From version 1 on, an event names its `kind`."""
        kind, at = event["kind"], event.get("timestamp")
        if kind == "MessageEvent":
            self.heard(CHAT.message(event["llm_message"] | {"tool_calls": None}))
        elif kind == "ActionEvent":
            made = event["tool_call"].get("function", event["tool_call"])
            call = Call(
                event["tool_call_id"], event["tool_name"], parse_arguments(made["arguments"])
            )
            self.replied(text_of(event.get("thought")), [call], event.get("llm_response_id"))
        elif kind == "ObservationEvent":
            seen = event["observation"]
            failed = seen.get("is_error") or (seen.get("exit_code") or 0) > 0 or None
            self.returned(event["tool_call_id"], Result(text_of(seen.get("content")), failed), at)
        elif kind in ("AgentErrorEvent", "UserRejectObservation"):
            why = event.get("error") or event.get("rejection_reason") or ""
            self.returned(event["tool_call_id"], Result(why, True), at)


class OpenHandsEvaluation(OpenHands):
    """A line of an evaluation's `output.jsonl`. Older ones hold events in pairs."""

    whole = True

    @staticmethod
    def claims(record: Json) -> bool:
        return "instance_id" in record and "history" in record and "trajectory" not in record

    def take(self, record: Json) -> None:
        self.recording.id = record["instance_id"]
        self.recording.cost_usd = (record.get("metrics") or {}).get("accumulated_cost") or None
        for entry in record["history"] or ():
            for event in entry if isinstance(entry, list) else (entry,):
                super().take(event)
