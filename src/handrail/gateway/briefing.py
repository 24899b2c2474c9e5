"""Before a request goes out: tell the session what is new in it, and add what the session says."""

from collections.abc import Sequence

from handrail.core.calls import Call, Result
from handrail.core.events import Prompt
from handrail.core.rulings import SILENCE, Ruling
from handrail.gateway.conversations import Conversation
from handrail.gateway.history import History
from handrail.supervisor.session import MAIN, Session
from handrail.wire.request import Request

_MOST_NEW_ITEMS = 200


async def brief(session: Session, conversation: Conversation, history: History) -> Ruling:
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
        batch = _new_results(request, conversation, seen) if fresh else []
        if batch or (session.project and not request.has_tools):
            ruling = await session.aobserve(batch, name)
        elif fresh and prompt.text:
            session.user_spoke(name)
    ruling += session.prompted(prompt, name)
    if not ruling.allowed:
        return ruling
    # A first request without tools may yet be a host asking for a title.
    at_work = name == MAIN or (not request.has_tools and session.model_calls > 1)
    if at_work and history.open_ended and "opening" not in session.hooked:
        ruling = session.opening() + ruling
    # An earlier run may have begun with the same words, and its note is not for this one.
    if ruling.message or (fresh and session.project):
        history.set_note(session.journal.clean(ruling.message))
    return ruling


def _new_results(
    request: Request, conversation: Conversation, seen: str
) -> Sequence[tuple[Call, Result]]:
    """Those since the last request. Of a history that we have not followed, only the newest."""
    recent = request.keys[-_MOST_NEW_ITEMS:]
    start = request.turn_before(len(request.keys)).stop
    if seen and seen in recent:
        start = len(request.keys) - len(recent) + recent.index(seen) + 1
    return [
        (call, Result(result.text, result.failed))
        for _, _, found, result in request.results(start)
        if (call := found or conversation.calls.get(result.id))
    ]
