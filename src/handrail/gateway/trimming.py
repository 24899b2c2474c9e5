"""`--trim` at the gateway: follow each conversation, and store each plan before it takes effect."""

import re
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass

from handrail.config.places import state_folder
from handrail.core.errors import HandrailError
from handrail.core.usage import Rates
from handrail.gateway.conversations import Conversation
from handrail.gateway.edits import Trim
from handrail.gateway.history import History
from handrail.gateway.outlet import Refusal
from handrail.gateway.relay import Heard
from handrail.gateway.upstream import origin
from handrail.store.originals import GATEWAY_PATH, Originals
from handrail.supervisor.session import Session
from handrail.supervisor.trimming import record_saving, terms_for
from handrail.trim.bill import Saving
from handrail.trim.follower import CLEARING, CLEARING_BETA, Follower, clearing_edit
from handrail.wire import jsontext
from handrail.wire.jsontext import Json, dumps
from handrail.wire.stream import UNREADABLE

_MOST_FOLLOWED_BYTES = 16 << 20
_BYTES_A_FOLLOWER = 4000
_ABOUT_CLEARING = re.compile(rb"context.management|clear_tool_uses")
_RESULT = re.compile(rb'"tool_use_id"\s*:\s*"')


@dataclass
class Trimmed:
    """What trimming did to one request."""

    model: str
    url: str
    saving: Saving
    cleared: int
    last_cleared: str
    """The id of the newest result that the provider is to clear."""
    beta: str = ""
    """What we added to the host's `anthropic-beta` header."""


class Trimming:
    """Without `--trim` it plans nothing, but still repeats what an earlier gateway planned."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._terms = terms_for(session)
        self._followers: dict[Conversation, tuple[Follower, int]] = {}
        self._bytes = 0
        self._cannot_clear: set[str] = set()

    def trim(
        self, conversation: Conversation, history: History, model: str, url: str
    ) -> Trimmed | None:
        """Edit `history`. Save its edits before sending it."""
        try:
            return self._trim(conversation, history, model, url)
        except UNREADABLE as error:
            self._forget(conversation)
            message = (
                f"A request could not be trimmed, and was sent in full ({type(error).__name__})."
            )
            self._session.notice("TRIM_FAILED", message)
            return None

    def _trim(
        self, conversation: Conversation, history: History, model: str, url: str
    ) -> Trimmed | None:
        request, by_key = history.request, history.edits.by_key
        wanted = self._session.settings.trim and not conversation.side
        if not (wanted or any(standing.trim for standing in by_key.values())):
            return None
        follower = self._follower(conversation, len(request.body))
        follower.read(request, lambda key: by_key[key].trim if key in by_key else "")
        may_clear = origin(url) not in self._cannot_clear
        rates = self._rates(model, url)
        if wanted and (plan := follower.plan(request, rates, may_clear=may_clear)):
            history.edits.add(Trim(request.key_before(len(request.keys)), plan))
            if note := follower.trimmer.note:
                history.set_note(f"{history.note}\n\n{note}".strip())
        history.shortened = follower.items
        hosts_own = CLEARING.encode() in request.text("context_management")
        cleared = follower.trimmer.cleared if may_clear and not hosts_own else 0
        last = follower.places[cleared - 1].id if cleared else ""
        return Trimmed(model, url, follower.saving(request, clearing=bool(cleared)), cleared, last)

    def ask_to_clear(
        self,
        trimmed: Trimmed | None,
        history: History,
        more: Sequence[Json],
        headers: MutableMapping[str, str],
    ) -> None:
        """Add Anthropic's context edit. The count takes in the calls that the host never saw."""
        if not (trimmed and trimmed.cleared):
            return
        body = history.body(more)
        kept = len(_RESULT.findall(body, body.rfind(dumps(trimmed.last_cleared))))
        edit = dumps(clearing_edit(trimmed.cleared, kept))
        history.fields["context_management"] = _with_edit(
            history.request.text("context_management"), edit
        )
        betas = ",".join(v for name, v in headers.items() if name.lower() == "anthropic-beta")
        if CLEARING_BETA not in betas:
            trimmed.beta = f",{CLEARING_BETA}" if betas else CLEARING_BETA
            headers["anthropic-beta"] = betas + trimmed.beta

    def answered(self, trimmed: Trimmed | None, status: int) -> None:
        """Journal the saving, once, if the provider took the request."""
        if trimmed and 200 <= status < 300:
            record_saving(self._session, trimmed.saving, self._rates(trimmed.model, trimmed.url))
            trimmed.saving = Saving()

    def clearing_refused(
        self,
        trimmed: Trimmed | None,
        history: History,
        heard: Heard,
        headers: MutableMapping[str, str],
    ) -> bool:
        """Some providers only imitate Anthropic. If so, our edit is taken back for another try."""
        if not (trimmed and trimmed.cleared and heard.status in (400, 422)):
            return False
        if not _ABOUT_CLEARING.search(heard.body):
            return False
        headers["anthropic-beta"] = headers["anthropic-beta"].removesuffix(trimmed.beta)
        if not headers["anthropic-beta"]:
            del headers["anthropic-beta"]
        self._cannot_clear.add(origin(trimmed.url))
        trimmed.cleared, trimmed.saving = 0, Saving()
        del history.fields["context_management"]
        self._session.notice(
            "TRIM_CANNOT_CLEAR",
            "The provider does not clear old results, and the model's thinking is bound to them. "
            "So --trim shortens only repeats.",
        )
        return True

    def _follower(self, conversation: Conversation, size: int) -> Follower:
        """One that was let go of is made again from the stored plans."""
        follower = self._forget(conversation) or Follower(self._terms)
        while self._followers and self._bytes + size > _MOST_FOLLOWED_BYTES:
            self._forget(next(iter(self._followers)))
        if not conversation.side:
            self._followers[conversation] = follower, size + _BYTES_A_FOLLOWER
            self._bytes += size + _BYTES_A_FOLLOWER
        return follower

    def _forget(self, conversation: Conversation) -> Follower | None:
        if conversation not in self._followers:
            return None
        follower, size = self._followers.pop(conversation)
        self._bytes -= size
        return follower

    def _rates(self, model: str, url: str) -> Rates | None:
        """No request waits for the price table."""
        prices = self._session.spend.prices
        return prices.rates(model, url.partition("?")[0]) if prices.ready(model) else None


def recalled(path: str) -> bytes:
    """The original that `handrail recall` asks for. Call it once the caller is let in."""
    try:
        return Originals(state_folder()).read(path.rpartition(GATEWAY_PATH)[2])
    except HandrailError:
        raise Refusal(404, "NOT_FOUND", "Handrail keeps no such result.") from None


def _with_edit(management: bytes, edit: bytes) -> bytes:
    """The host's own edits come first, as Anthropic requires of the one that clears thinking."""
    start, end = jsontext.members(management).get("edits", (0, 0)) if b"{" in management else (0, 0)
    if not management.startswith(b"[", start):
        return b'{"edits":[%b]}' % edit
    return management[:start] + jsontext.insert(management[start:end], [edit]) + management[end:]
