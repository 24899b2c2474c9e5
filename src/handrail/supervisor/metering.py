"""One model call that a library user makes: count it, reserve for it, and charge for it."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from handrail.core import records
from handrail.core.errors import HandrailError
from handrail.core.events import Prompt
from handrail.core.loops import LoopReading
from handrail.core.rulings import Ruling
from handrail.supervisor.session import Session
from handrail.supervisor.shapes import as_plain
from handrail.supervisor.spend import Reservation
from handrail.wire.dialect import Dialect
from handrail.wire.dialects import ANTHROPIC, CHAT, RESPONSES
from handrail.wire.jsontext import dumps
from handrail.wire.parts import Reply
from handrail.wire.stream import UNREADABLE

_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_NO_REPLY = 499
# Known by name, so that no SDK or HTTP library is imported.
_NEVER_CONNECTED = ("ConnectError", "ConnectTimeout", "ConnectionRefusedError", "gaierror")


def unmetered(session: Session) -> str:
    """What to say if there is a limit on model calls, and none has been seen. Else nothing."""
    settings = session.settings
    if session.model_calls or (settings.budget is None and settings.max_calls is None):
        return ""
    return (
        f"`{'max_calls' if settings.budget is None else 'budget'}` is set, and cannot hold while "
        "Handrail sees no model call. Make them with `ask`, as in "
        "guard.ask(client.messages.create, model=...)."
    )


def history_key(request: Mapping[str, Any]) -> str:
    """Which of a request's keywords holds the conversation."""
    return "input" if "input" in request else "messages"


def newest_prompt(request: Mapping[str, Any]) -> Prompt:
    """What the user's side said since the model last spoke."""
    history = request.get(history_key(request))
    if not isinstance(history, list):
        return Prompt(messages=1, text=str(history or request))
    texts: list[str] = []
    for item in map(as_plain, reversed(history)):
        try:
            message = _dialect(request, item).message(item)
        except UNREADABLE:
            return Prompt(messages=len(history), text=str(item))
        if message.results:
            return Prompt(messages=len(history), text="", results=len(message.results))
        if message.role != "user":
            break
        texts.insert(0, message.text)
    return Prompt(messages=len(history), text="\n".join(texts))


def _dialect(request: Mapping[str, Any], item: Any) -> Dialect:
    if "input" in request:
        return RESPONSES
    return ANTHROPIC if item["role"] == "user" else CHAT


class Meter:
    """Await `reserve`, make the call, then await `settle` however the call ended."""

    def __init__(
        self,
        session: Session,
        conversation: str,
        create: Callable[..., object],
        request: Mapping[str, Any],
        loop: LoopReading | None,
    ) -> None:
        self._session, self._conversation, self._request = session, conversation, request
        self._loop = loop or LoopReading()
        self._body = dumps(as_plain(dict(request)))
        # The same model has another price at a reseller. An SDK's method knows where it sends.
        client = getattr(getattr(create, "__self__", None), "_client", None)
        self._upstream = str(getattr(client, "base_url", ""))
        self._reservation: Reservation | None = None
        self._started = time.monotonic()

    async def reserve(self) -> None:
        """Wait for room in the budget. Raises if there will be none."""
        session, request = self._session, self._request
        limits = (request.get(name) for name in _OUTPUT_LIMITS)
        got = await session.spend.reserve(
            request["model"],
            request_bytes=len(self._body),
            max_output=next((limit for limit in limits if isinstance(limit, int)), None),
            upstream=self._upstream,
            hidden_input=bool(request.get("previous_response_id")),
            step=session.steps,
        )
        if isinstance(got, Ruling):
            if got.halted:
                raise session.halt_for(got, self._conversation)
            raise HandrailError(got.interventions[0].message)
        self._reservation = got

    async def settle(self, outcome: Reply | BaseException) -> None:
        """A call that raised is estimated, unless it is known that no model ran."""
        session, reply = self._session, outcome if isinstance(outcome, Reply) else None
        if self._reservation is None:
            return
        status = 200 if reply else getattr(outcome, "status_code", None) or _NO_REPLY
        charge = await session.spend.settle(
            self._reservation,
            reply.usage if reply else None,
            billed=isinstance(outcome, Reply) or _may_have_run(outcome),
            complete=reply is not None,
            reply_bytes=len(f"{reply.text}{reply.calls}") if reply else 0,
            model=str(reply.model) if reply else "",
        )
        if reply:
            session.journal.sent(self._body)
        session.journal.add(
            records.ModelCall(
                at=time.time(),
                step=session.steps,
                conversation=self._conversation,
                model=self._request["model"][:200],
                status=status,
                seconds=round(time.monotonic() - self._started, 4),
                usage=charge.usage,
                cost_usd=charge.cost_usd,
                loop=self._loop,
            )
        )


def _may_have_run(error: BaseException) -> bool:
    """False for an error status, a connection never made, and arguments that do not fit."""
    if isinstance(status := getattr(error, "status_code", None), int):
        return status < 300
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    misused = isinstance(error, TypeError) and "argument" in str(error)
    return not (misused or any(type(one).__name__ in _NEVER_CONNECTED for one in causes))
