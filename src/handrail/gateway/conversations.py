"""Tell which conversation a request belongs to, so that one agent's steps never count for another.

Some hosts say it in a header. For the rest, a request belongs with the reply that it sends back.
A first request has no reply in it yet, so it joins an earlier first request that reads much the
same: that is how an agent that only rewords its prompt is seen.
"""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from handrail.core.calls import Call
from handrail.gateway.history import thread_of
from handrail.gateway.openings import Opening
from handrail.gateway.recent import Recent
from handrail.supervisor.session import MAIN, Session
from handrail.wire.parts import Reply
from handrail.wire.request import Request

_SESSIONS = (
    "x-claude-code-session-id",
    "x-opencode-session-id",
    "thread-id",
    "x-handrail-conversation",
)
_SUBAGENTS = (
    "x-claude-code-agent-id",
    "x-codex-parent-thread-id",
    "x-openai-subagent",
    "x-opencode-parent-session-id",
)
_CODEX_ERRAND = re.compile(r'"request_kind":"(?!turn")')
_CALLER = ("authorization", "x-api-key", "x-goog-api-key", "user-agent")
_MOST_REMEMBERED = 10_000
_MOST_OPENINGS = 32
_RANDOM_ID = 20


@dataclass(eq=False, slots=True)
class Conversation:
    """What the gateway remembers of one message history."""

    name: str
    side: bool = False
    """A host's own errand, such as asking for a title. It is paid for, and otherwise left alone."""
    seen: str = ""
    """The key of the last request's history."""
    observed: str = ""
    """The key of the last item whose results were observed."""
    calls: dict[str, Call] = field(default_factory=dict)
    """The last reply's calls, kept only where the next request will not repeat them."""


class Conversations:
    """Bounded in memory. Credentials are kept only as part of a hash."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._known: Recent[int, Conversation] = Recent(_MOST_REMEMBERED)
        self._openings: Recent[Conversation, tuple[int, Opening]] = Recent(_MOST_OPENINGS)
        self._main: Conversation | None = None
        self._main_tools = b""
        self._tools_seen = False

    def place(self, request: Request, headers: Mapping[str, str]) -> Conversation:
        """The conversation that this request continues, or a new one."""
        in_run = bool(self._session.policy.root)
        said = next((headers[name] for name in _SESSIONS if name in headers), "")
        subagent = any(name in headers for name in _SUBAGENTS)
        by_host = bool(said) and _SESSIONS[-1] not in headers
        self._tools_seen |= request.has_tools
        if _CODEX_ERRAND.search(headers.get("x-codex-turn-metadata", "")):
            return Conversation("side", side=True)
        if not request.has_tools and (
            by_host or self._session.hooked or (in_run and self._tools_seen)
        ):
            return Conversation("side", side=True)
        if said:
            key = hash((said, headers.get(_SUBAGENTS[0])))
            found = self._known.get(key) or self._known.put(key, _new())
        else:
            found = self._traced(request, hash(tuple(map(headers.get, _CALLER))))
        if in_run and said and not by_host:
            found.name = self._session.journal.clean(said)[:64]
        elif in_run and request.has_tools and not subagent and (by_host or self._main is None):
            found.name = MAIN
            if self._main is None:
                self._main, self._main_tools = found, request.tools()
        return found

    def answered(self, conversation: Conversation, request: Request, reply: Reply) -> None:
        """Expect `reply` back in the conversation's next request."""
        if reply.id:
            self._known.put(hash(reply.id), conversation)
            stored = request.field("store") is not False
            conversation.calls = {call.id: call for call in reply.calls if stored}
        if reply.calls and conversation not in self._openings.entries:
            self._known.put(_call_key(request, reply.calls[-1]), conversation)

    def _traced(self, request: Request, caller: int) -> Conversation:
        if request.previous:
            continued = self._known.get(hash(request.previous)) or _new()
            self._openings.entries.pop(continued, None)
            return continued
        first = request.turn_after(0)
        opening = hash((caller, thread_of(request)))
        if not first:
            return self._known.put(opening, self._alike(request, caller))
        branch = hash((caller, request.key_before(first.stop)))
        if found := self._known.get(branch):
            return found
        # The first to go on from an opening takes over its conversation. Any other has forked.
        waiting = self._known.get(opening)
        if waiting and self._openings.entries.pop(waiting, None):
            return self._known.put(branch, waiting)
        return self._known.put(branch, self._rewritten(request) or _new())

    def _rewritten(self, request: Request) -> Conversation | None:
        """An agent that drops or rewrites its oldest turns is known by the call that it answers.

        In a run, a history that begins midway, with the same tools, is the main one compacted.
        """
        calls = request.message(request.turn_before(len(request.keys))[-1]).calls
        if calls and calls[-1].id and (found := self._known.get(_call_key(request, calls[-1]))):
            return found
        return self._main if self._main_tools == request.tools() else None

    def _alike(self, request: Request, caller: int) -> Conversation:
        last = request.keyed_before(len(request.keys))
        opening = Opening("" if last is None else request.message(last).text)
        # A subagent may be given much the same words as its parent, but not the same tools.
        caller = hash((caller, request.tools()))
        scores = {
            conversation: opening.rewords(other)
            for conversation, (owner, other) in self._openings.entries.items()
            if owner == caller
        }
        best = max(scores, key=scores.__getitem__, default=None)
        found = best if best and scores[best] else _new()
        self._openings.put(found, (caller, opening))
        return found


def _call_key(request: Request, call: Call) -> int:
    """A provider's ids are long and random. A local server may count from 0 each time."""
    return hash((thread_of(request) if len(call.id) < _RANDOM_ID else "", call.id))


def _new() -> Conversation:
    return Conversation(secrets.token_hex(4))
