"""Pay for one call to the provider: reserve before it, settle and journal after."""

import time
from collections.abc import Mapping
from typing import Any

from handrail.core import records
from handrail.core.loops import LoopReading
from handrail.core.rulings import Ruling
from handrail.core.usage import Usage
from handrail.gateway.http.errors import Broken, Silent
from handrail.gateway.review import refusal_for
from handrail.supervisor.session import Session
from handrail.supervisor.spend import Reservation

CLIENT_LEFT = 499


class Meter:
    """Once `reserve` has returned, `settle` must follow however the call ends."""

    _reservation: Reservation

    def __init__(
        self, session: Session, url: str, headers: Mapping[str, str], conversation: str
    ) -> None:
        self.status = CLIENT_LEFT
        self.billed = True
        self._session = session
        self._url = url.partition("?")[0]
        self._conversation = conversation
        self._started = time.monotonic()
        self._subscription = (
            "oauth-" in headers.get("anthropic-beta", "")
            or "chatgpt-account-id" in headers
            or "/v1internal:" in self._url
        )

    async def reserve(self, model: str, size: int, **terms: Any) -> None:
        """Wait for room in the budget, or raise Refusal. `terms` are those of `Spend.reserve`."""
        session = self._session
        reservation = await session.spend.reserve(
            model, request_bytes=size, upstream=self._url, step=session.steps, **terms
        )
        if isinstance(reservation, Ruling):
            if reservation.halted:
                session.enact(reservation, self._conversation)
            raise refusal_for(session, reservation)
        self._reservation = reservation

    def answered(self, status: int) -> None:
        """A provider does not bill what it refuses."""
        self.status, self.billed = status, 200 <= status < 300

    def failed(self, error: Broken) -> None:
        """No answer came. Only a provider that was still at work bills for that."""
        self.status, self.billed = 502, isinstance(error, Silent)

    async def settle(
        self, usage: Usage | None, loop: LoopReading | None = None, **outcome: Any
    ) -> None:
        """Charge and journal the call. `outcome` is as `Spend.settle` takes it."""
        session = self._session
        charge = await session.spend.settle(self._reservation, usage, billed=self.billed, **outcome)
        session.journal.add(
            records.ModelCall(
                at=time.time(),
                step=session.steps,
                conversation=self._conversation,
                model=self._reservation.model[:200],
                status=self.status,
                seconds=round(time.monotonic() - self._started, 4),
                usage=charge.usage,
                cost_usd=charge.cost_usd,
                loop=loop or LoopReading(),
                subscription=self._subscription,
            )
        )
