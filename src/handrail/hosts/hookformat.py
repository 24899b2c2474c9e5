"""Read a hook's payload and write its reply. The hosts share one shape, with small differences."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct

from handrail.core.calls import Call, Result
from handrail.core.rulings import Ruling

Moment = Literal["start", "prompt", "call", "failure", "results", "stop", "route"]


class Hook(Struct, frozen=True, kw_only=True):
    """One payload. `moment` is None for an event that we did not ask for."""

    event: str
    moment: Moment | None
    agent: str | None
    """Set within a subagent."""
    cwd: str | None
    payload: dict[str, Any]

    @property
    def call(self) -> Call:
        """The tool call that the event is about."""
        return _call(self.payload)

    @property
    def spoken(self) -> bool:
        """Whether a prompt is a person's. Hosts also send empty ones, and news of tasks."""
        prompt = self.payload.get("prompt")
        return bool(prompt and not prompt.startswith("<task-notification>"))

    @property
    def finished(self) -> bool:
        """Whether a stop ends the work, and is not a wait for a subagent."""
        tasks = self.payload.get("background_tasks") or ()
        busy = any(task.get("agent_type") and task.get("status") == "running" for task in tasks)
        return not (self.agent or busy)

    @property
    def batch(self) -> list[tuple[Call, Result]]:
        """One reply's calls, with their results."""
        entries = self.payload["tool_calls"]
        return [(_call(entry), Result(_text(entry.get("tool_response")))) for entry in entries]


@dataclass(frozen=True, kw_only=True)
class HookFormat:
    """A host's hooks. Only events that it fires without fail are listed."""

    transport: Literal["HTTP", "command", "plugin"]
    events: Mapping[str, Moment]
    plain_deny: bool = False
    """A refusal is `{"decision": "deny"}`."""

    def read(self, body: bytes) -> Hook:
        """The standard parser, because JavaScript hosts send lone surrogates."""
        payload = json.loads(body)
        event = payload["hook_event_name"]
        return Hook(
            event=event,
            moment=self.events.get(event),
            agent=payload.get("agent_id"),
            cwd=payload.get("cwd"),
            payload=payload,
        )

    def reply(self, hook: Hook, ruling: Ruling) -> bytes:
        """Never `allow`, which would skip the user's own permission check."""
        message = ruling.message
        if not message or (hook.moment == "stop" and ruling.halted):
            return b"{}"
        if hook.moment == "call" and not ruling.allowed:
            return self.deny(message)
        if hook.moment == "stop":
            return json.dumps({"decision": "block", "reason": message}).encode()
        return _specific(hook.event, additionalContext=message)

    def deny(self, reason: str) -> bytes:
        """Stop one call. `continue: false` will not do: some hosts run the call first."""
        if self.plain_deny:
            return json.dumps({"decision": "deny", "reason": reason}).encode()
        return _specific("PreToolUse", permissionDecision="deny", permissionDecisionReason=reason)


def _specific(event: str, **fields: str) -> bytes:
    return json.dumps({"hookSpecificOutput": {"hookEventName": event, **fields}}).encode()


def _call(entry: dict[str, Any]) -> Call:
    """Where a host has two ids, `tool_call_id` is the one that the gateway sees."""
    arguments = entry.get("tool_input")
    return Call(
        entry.get("tool_call_id") or entry.get("tool_use_id") or "",
        entry["tool_name"],
        arguments if isinstance(arguments, dict | str) else json.dumps(arguments),
    )


def _text(response: object) -> str:
    if isinstance(response, list):
        return "\n".join(map(_text, response))
    if isinstance(response, dict) and response.get("type") == "text":
        return _text(response.get("text"))
    return response if isinstance(response, str) else json.dumps(response)
