"""Before a request goes out: tell the session what is new in it, and add what the session says."""

import asyncio
import re
from collections.abc import Callable, Sequence

from handrail.core.calls import Call, Result
from handrail.core.events import Prompt
from handrail.core.rulings import SILENCE, Ruling
from handrail.gateway.conversations import Conversation
from handrail.gateway.history import History
from handrail.supervisor.session import MAIN, Session
from handrail.wire.request import Request

_MOST_NEW_ITEMS = 200
_ON_ITS_WAY_SECONDS = 0.005
_MOST_TOLD = 3
_ERRAND_BYTES = 8000
_TITLE = re.compile(
    rb"(?i)\b(?:(?:an?|short|brief|concise|word) title\b|title (?:for|gen|this)|name this task)"
)


class Meanwhile:
    """Work whose outcome changes no request. It is done while the model thinks, or at `finish`."""

    def __init__(self) -> None:
        self._pending: tuple[Callable[[], object], asyncio.TimerHandle] | None = None

    def do(self, work: Callable[[], object]) -> None:
        """Do this once the request is on its way."""
        loop = asyncio.get_running_loop()
        self._pending = work, loop.call_later(_ON_ITS_WAY_SECONDS, self.finish)

    def finish(self) -> None:
        """Do it now, unless it is done."""
        if self._pending:
            (work, timer), self._pending = self._pending, None
            timer.cancel()
            work()


class Baseline:
    """The failing check, for the agent's first request.

    One without tools may be the agent at work, or an errand before it. So the first few
    conversations all hear of it, and the one with tools still does if it comes.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._ruling = SILENCE
        self._told: list[Conversation] = []
        self._over = not session.policy.root

    def for_(self, conversation: Conversation, request: Request) -> Ruling:
        """What this request is to say of it."""
        if self._over or conversation in self._told:
            return SILENCE
        session = self._session
        self._over = conversation.name == MAIN
        if not (self._over or self._may_be_the_agent(request)):
            return SILENCE
        self._told.append(conversation)
        if "opening" not in session.hooked:
            self._ruling += session.opening()
        return self._ruling

    def _may_be_the_agent(self, request: Request) -> bool:
        if request.has_tools or len(self._told) >= _MOST_TOLD:
            return False
        small = self._session.model_calls == 1 and len(request.body) < _ERRAND_BYTES
        return not (small and _TITLE.search(request.body))


async def brief(
    session: Session,
    conversation: Conversation,
    history: History,
    baseline: Baseline,
    meanwhile: Meanwhile,
) -> Ruling:
    """Rule on a request. Each result is observed once, however often the host sends it."""
    request, name = history.request, conversation.name
    end = len(request.keys)
    tail = [request.message(i) for i in range(request.turn_before(end).stop, end)]
    prompt = Prompt(
        messages=end,
        text="\n".join(m.text for m in tail if m.role == "user" and m.text),
        results=sum(len(m.results) for m in tail),
    )
    if conversation.side:
        return session.prompted(prompt, name)
    seen, conversation.seen = conversation.seen, request.key_before(end)
    fresh = seen != conversation.seen
    ruling = SILENCE
    if "results" not in session.hooked:
        batch = _new_results(request, conversation) if fresh else []
        if batch and not session.project and session.policy.on_loop in ("off", "warn"):
            meanwhile.do(lambda: session.observe(batch, name))
        elif batch or (session.project and not request.has_tools):
            ruling = await session.aobserve(batch, name)
        elif fresh and prompt.text:
            session.user_spoke(name)
    ruling += session.prompted(prompt, name)
    if not ruling.allowed:
        return ruling
    if history.open_ended:
        ruling = baseline.for_(conversation, request) + ruling
    # An earlier run may have begun with the same words, and its note is not for this one.
    if ruling.message or (fresh and session.project):
        history.set_note(ruling.message and session.journal.clean(ruling.message))
    return ruling


def _new_results(request: Request, conversation: Conversation) -> Sequence[tuple[Call, Result]]:
    """Those since the last observed. Of a history that we have not followed, only the newest."""
    recent = request.keys[-_MOST_NEW_ITEMS:]
    start = request.turn_before(len(request.keys)).stop
    if conversation.observed and conversation.observed in recent:
        start = len(request.keys) - len(recent) + recent.index(conversation.observed) + 1
    batch = []
    for index, _, found, result in request.results(start):
        conversation.observed = request.keys[index]
        if call := found or conversation.calls.get(result.id):
            batch.append((call, Result(result.text, result.failed)))
    return batch
