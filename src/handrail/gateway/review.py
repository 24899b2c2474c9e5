"""Before a reply goes back: repair its calls, have them judged, say what the model must hear."""

import functools
from dataclasses import dataclass, field
from typing import Any

from msgspec.json import encode

from handrail.actions.repair import Repaired, Toolset, Unrepairable
from handrail.core.calls import Call, Result
from handrail.core.rulings import SILENCE, Ruling
from handrail.gateway.conversations import Conversation
from handrail.gateway.outlet import Refusal
from handrail.guards import replies
from handrail.supervisor.session import MAIN, Session
from handrail.wire.dialect import Dialect
from handrail.wire.jsontext import loads
from handrail.wire.parts import Reply, parse_arguments
from handrail.wire.request import Request
from handrail.wire.stream import UNREADABLE

MOST_ASKED_AGAIN = 3


@dataclass(slots=True)
class Findings:
    """What became of one reply. Positions are those of its calls."""

    repaired: dict[int, Call] = field(default_factory=dict)
    refused: dict[int, str] = field(default_factory=dict)
    """What the model is told in place of each call's result."""
    note: str = ""
    """What the model is told after a reply without calls."""


class Review:
    """Reviews each reply to one of the host's requests."""

    def __init__(self, session: Session, conversation: Conversation, request: Request) -> None:
        self._session = session
        self._conversation = conversation
        self._request = request
        self._asked_again = 0

    @property
    def may_ask_again(self) -> bool:
        """Whether the last reply's findings may still be put to the model."""
        return self._asked_again <= MOST_ASKED_AGAIN

    async def __call__(self, reply: Reply) -> Findings:
        """Once this returns, every call that is not refused has its checkpoint."""
        self._asked_again += 1
        if not self._conversation.side:
            self._session.replied(reply.text, len(reply.calls), self._conversation.name)
        # Gemini's tools may be declared in cached content, where we cannot see them.
        if not (self._request.has_tools or reply.calls) or several_choices(self._request):
            return Findings()
        if replies.hands_in(reply.calls) and (told := self._told(await self._finishing())):
            return Findings(refused={0: told})
        if reply.calls:
            return await self._calls(reply)
        ruling = await self._ending(reply) if reply.at_rest else SILENCE
        return Findings(note=self._told(ruling))

    async def _calls(self, reply: Reply) -> Findings:
        session, name = self._session, self._conversation.name
        findings, refused = Findings(), []
        for position, original in enumerate(reply.calls):
            call, ruling = self._repair(
                original, reply.cut_off and position == len(reply.calls) - 1
            )
            if call is not original:
                findings.repaired[position] = call
            if ruling.allowed and session.project and "calls" not in session.hooked:
                ruling = await session.apropose(call, name)
            if not ruling.allowed:
                findings.refused[position] = self._told(ruling)
                refused.append((call, Result(ruling.interventions[-1].message, failed=True)))
        if refused and (told := self._told(await session.aobserve(refused, name))):
            findings.refused[max(findings.refused)] += f"\n\n{told}"
        return findings

    def _repair(self, call: Call, cut_off: bool) -> tuple[Call, Ruling]:
        """A tool that is not declared may be one that the host loads late, so the host decides."""
        text = (
            call.arguments if isinstance(call.arguments, str) else encode(call.arguments).decode()
        )
        outcome = self._tools()[0].repair(call.name, text, cut_off=cut_off)
        if isinstance(outcome, Repaired):
            self._session.repaired(outcome.name, outcome.repairs)
            return Call(call.id, outcome.name, parse_arguments(outcome.arguments)), SILENCE
        if not isinstance(outcome, Unrepairable) or outcome.code == "UNKNOWN_TOOL":
            return call, SILENCE
        if outcome.code == "INVALID_ARGUMENTS" and not self.may_ask_again:
            return call, SILENCE
        broken = replies.broken_call(self._session.steps, outcome.code, outcome.error)
        return call, self._session.enact(broken, self._conversation.name)

    async def _ending(self, reply: Reply) -> Ruling:
        session, name = self._session, self._conversation.name
        if self._asked_again == 1 and ("<" in reply.text or "[" in reply.text):
            nudge = replies.call_as_text(session.steps, reply.text, self._tools()[1])
            if nudge.interventions:
                return session.enact(nudge, name)
        return SILENCE if self._summarising() else await self._finishing()

    def _summarising(self) -> bool:
        """A host that compacts its history may ask for the summary with its tools declared."""
        request = self._request
        last = request.keyed_before(len(request.keys))
        if not (self._session.may_send_back and last and request.turn_before(last)):
            return False
        return replies.asks_for_summary(request.message(last).text)

    async def _finishing(self) -> Ruling:
        ours = self._conversation.name == MAIN and "finishing" not in self._session.hooked
        return await self._session.afinishing() if ours and self.may_ask_again else SILENCE

    def _tools(self) -> tuple[Toolset, frozenset[str]]:
        return _toolset(self._request.dialect, self._request.tools())

    def _told(self, ruling: Ruling) -> str:
        if ruling.halted:
            raise refusal_for(self._session, ruling)
        return ruling.message and self._session.journal.clean(ruling.message)


def refusal_for(session: Session, ruling: Ruling) -> Refusal:
    """403 is the one status at which every host stops."""
    stop = next(i for i in ruling.interventions if i.effect in ("refuse", "halt"))
    return Refusal(403, stop.code, session.journal.clean(Ruling((stop,)).message))


def several_choices(request: Request) -> int:
    """How many replies the request asks for, if that is more than one; else 0."""
    count = request.field("n") or request.field("generationConfig", "candidateCount") or 1
    return min(int(count), 1000) if count > 1 else 0


@functools.lru_cache(maxsize=32)
def _toolset(dialect: Dialect, declared: bytes) -> tuple[Toolset, frozenset[str]]:
    """Two namespaces may use one name, and then neither schema is certain."""
    schemas: dict[str, Any] = {}
    try:
        for tools in loads(declared):
            for name, schema in dialect.schemas(tools):
                schemas[name] = schema if schemas.get(name, schema) == schema else None
    except UNREADABLE:
        schemas = {}
    return Toolset(schemas), frozenset(schemas)
