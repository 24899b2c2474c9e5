"""Turn a host's hooks into the session's events, and rulings into their replies."""

import json
import re

from handrail.core.calls import Call, Result, Step
from handrail.core.errors import UsageError
from handrail.core.rulings import SILENCE, Ruling
from handrail.hooks.wiring import Wiring
from handrail.hosts.hookformat import Hook, HookFormat, Moment
from handrail.supervisor.session import MAIN, Duty, Session

# Any hook proves that hooks are on. These duties must be claimed then, because the gateway would
# act before their own hook came. A hook for results comes first, so it speaks for itself.
_CLAIMED_AT_ONCE: dict[Moment, Duty] = {"prompt": "opening", "call": "calls", "stop": "finishing"}
_BLOCKED_WITHIN = 400


class HookDoor:
    """Answers one run's hooks, on the gateway's event loop."""

    def __init__(self, session: Session, wiring: Wiring) -> None:
        self._session, self._host, self._routes = session, wiring.known, wiring.routes
        moments = self._host.hooks.events.values() if self._host.hooks else ()
        self._duties = {duty for moment, duty in _CLAIMED_AT_ONCE.items() if moment in moments}
        self._has_results = "results" in moments
        self._failed: dict[str, bool] = {}
        self._blocked: list[str] = []
        self._arrived = False
        if session.settings.budget is not None and not (wiring.upstreams or "route" in moments):
            raise UsageError(
                f"{self._host.title} is set up for a provider that the gateway cannot meter, so "
                "--budget would not hold. Drop the budget, or use the provider's own cap."
            )
        if self._host.blocked:
            session.on_step = self._watch

    async def answer(self, body: bytes) -> bytes:
        """The reply to one hook. On a fault, a call is refused and advice is skipped."""
        form, hook = self._host.hooks, None
        if form is None:
            return b"{}"
        try:
            hook = form.read(body)
            return await self._answer(form, hook)
        except Exception as error:
            fault = f"Handrail could not judge this step ({type(error).__name__}: {error})."
            self._session.notice("HOOK_FAILED", fault)
            advice = hook and hook.moment not in ("call", "route")
            return b"{}" if advice else form.deny(f"{fault} The call was not run.")

    def close(self) -> None:
        """Tell the person what the host did that they would not guess from the verdict."""
        host, journal = self._host, self._session.journal
        if self._blocked:
            journal.notice(
                "HOST_BLOCKED",
                f"{host.title}'s own permissions blocked {len(self._blocked)} of the agent's "
                f"calls, first: {self._blocked[0]}. To permit them, use {host.permit}.",
            )
        if host.hooks and self._session.model_calls and not self._arrived:
            journal.notice(
                "NO_HOOKS",
                f"No hook came from {host.title}, so the gateway judged its tool calls. If you "
                f"did not turn hooks off, run `handrail doctor {host.name}`.",
            )

    async def _answer(self, form: HookFormat, hook: Hook) -> bytes:
        self._arrived = True
        self._session.hooked |= self._duties
        if hook.moment == "route":
            url = self._routes.via("provider", hook.payload["base"], hook.payload["version"])
            return json.dumps({"url": url}).encode()
        ruling = await self._rule(hook, hook.agent or MAIN)
        self._session.handed_over(ruling)
        return form.reply(hook, ruling)

    async def _rule(self, hook: Hook, conversation: str) -> Ruling:
        session = self._session
        match hook.moment:
            case "prompt" if hook.spoken:
                if "results" in session.hooked:
                    session.user_spoke(conversation)
                return session.opening()
            case "call":
                return await self._propose(hook, conversation)
            case "failure":
                self._failed[hook.call.id] = True
            case "results":
                session.hooked.add("results")
                batch = [(call, self._outcome(call, result)) for call, result in hook.batch]
                return await session.aobserve(batch, conversation)
            case "stop" if hook.finished:
                return await session.afinishing(conversation)
        return SILENCE

    async def _propose(self, hook: Hook, conversation: str) -> Ruling:
        session, call = self._session, hook.call
        if session.settings.budget is not None and not session.model_calls:
            session.notice(
                "UNMETERED",
                f"{self._host.title} calls its model past the gateway, so --budget is not holding.",
            )
        ruling = await session.apropose(call, conversation, hook.cwd)
        if self._has_results:
            self._failed[call.id] = not ruling.allowed
        return ruling

    def _outcome(self, call: Call, result: Result) -> Result:
        """A call that was never proposed did not pass the host's own validation."""
        failed = self._failed.pop(call.id, True) or self._was_blocked(result)
        return Result(result.text, failed)

    def _was_blocked(self, result: Result) -> bool:
        return bool(re.match(self._host.blocked, result.text[:_BLOCKED_WITHIN]))

    def _watch(self, step: Step) -> None:
        if step.action.may_write and self._was_blocked(step.result):
            self._blocked.append(f"{step.call.name} {step.action.subject[:80]}".strip())
