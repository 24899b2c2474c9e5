"""Trimming for a live session: keep the originals, journal the savings, and trim message lists."""

import json
import time
from collections.abc import Sequence
from typing import Any

from handrail.config.places import state_folder
from handrail.core import records
from handrail.core.usage import Rates
from handrail.guards.budget import USUAL_TOKEN_BYTES
from handrail.store.originals import Originals
from handrail.supervisor.session import Session
from handrail.trim.bill import Saving
from handrail.trim.follower import CLEARING_BETA, Follower, clearing_edit
from handrail.trim.policy import Terms
from handrail.wire import jsontext
from handrail.wire.dialects import ANTHROPIC, CHAT
from handrail.wire.jsontext import Json, Path
from handrail.wire.request import Request


def terms_for(session: Session) -> Terms:
    """A result that holds a credential is never written down, so it is always sent in full."""
    originals = Originals(state_folder())

    def save(name: str, text: str) -> bool:
        if session.journal.clean(text) != text:
            return False
        try:
            originals.save(name, text)
        except OSError as error:
            message = f"Results cannot be kept for `handrail recall`, so are sent in full: {error}"
            session.notice("TRIM_CANNOT_SAVE", message)
            return False
        return True

    return Terms(session.settings.trim_keep, save, session.journal.clean)


def record_saving(session: Session, saving: Saving, rates: Rates | None) -> None:
    """Journal what trimming did to one request."""
    if saving.removed:
        tokens, usd = saving.priced(rates)
        session.journal.add(
            records.Trimmed(
                at=time.time(),
                step=session.steps,
                tokens_removed=saving.removed // USUAL_TOKEN_BYTES,
                tokens_saved=round(tokens, 1),
                saved_usd=usd,
            )
        )


class MessageTrimmer:
    """Trims one conversation's messages, in OpenAI chat or Anthropic form."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._follower = Follower(terms_for(session))
        self._plans: dict[str, str] = {}
        self._notes: dict[str, str] = {}
        self._last: Request | None = None

    def trim(
        self,
        messages: Sequence[Any],
        model: str = "",
        *,
        force: bool = False,
        may_clear: bool = False,
    ) -> list[Any]:
        """A copy to send. Pass the untrimmed history each time; it is never modified.

        `force` masks old results even if that does not pay. With `may_clear`, the caller
        undertakes to send `clearing()` too.
        """
        body = json.dumps({"model": model, "messages": list(messages)}, default=_plain).encode()
        dialect = ANTHROPIC if b'"tool_use_id":' in body else CHAT
        earlier = self._last if self._last and self._last.dialect is dialect else None
        request = self._last = Request(dialect, body, earlier)
        follower, newest = self._follower, request.key_before(len(request.keys))
        rates = self._session.spend.prices.rates(model) if model else None
        follower.read(request, lambda key: self._plans.get(key, ""))
        if plan := follower.plan(request, rates, may_clear=may_clear, force=force):
            self._plans[newest] = plan
            if follower.trimmer.note:
                self._notes[newest] = follower.trimmer.note
        record_saving(self._session, follower.saving(request), rates)
        return self._copy(messages, request)

    def clearing(self) -> Json:
        """Arguments for Anthropic's `messages.create` that go with the last copy. Often empty."""
        if cleared := self._follower.trimmer.cleared:
            edit = clearing_edit(cleared, len(self._follower.places) - cleared)
            return {
                "extra_headers": {"anthropic-beta": CLEARING_BETA},
                "extra_body": {"context_management": {"edits": [edit]}},
            }
        return {}

    def _copy(self, messages: Sequence[Any], request: Request) -> list[Any]:
        copy = list(messages)
        follower = self._follower
        for result, place in zip(follower.trimmer.results.all, follower.places, strict=True):
            if result.shown is not None:
                item = follower.items[place.index]
                body = json.loads(item[slice(*jsontext.find(item, place.path))])
                copy[place.index] = _with(copy[place.index], place.path, body)
        for index, key in enumerate(request.keys):
            if key in self._notes:
                item = follower.items.get(index) or request.item(index)
                copy[index] = json.loads(request.dialect.with_note(item, self._notes[key]))
        return copy


def _plain(value: Any) -> Any:
    """An SDK's object as data. Anything else is opaque here, and is handed back as it came."""
    return value.model_dump(exclude_none=True) if hasattr(value, "model_dump") else repr(value)


def _with(value: Any, path: Path, body: Any) -> Any:
    """A copy with `body` at `path`, which shares all else with the original."""
    if not path:
        return body
    step, inner = path[0], path[1:]
    if isinstance(step, int):
        return [*value[:step], _with(value[step], inner, body), *value[step + 1 :]]
    fields = value if isinstance(value, dict) else _plain(value)
    return {**fields, step: _with(fields[step], inner, body)}
