"""Price every model call, and keep the cap: reserve, forward, settle."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.errors import UsageError
from handrail.core.rulings import Ruling
from handrail.core.settings import Settings
from handrail.core.usage import Rates, Usage
from handrail.guards import budget
from handrail.pricing import Prices
from handrail.store.account import Account, Hold
from handrail.store.database import WAIT_SECONDS, StoreError
from handrail.store.ledger import budget_key
from handrail.supervisor.journal import Journal

T = TypeVar("T")
_POLL_SECONDS = 0.05
# A host takes longer than this to make its first call; a run that ends sooner loads no prices.
_WARM_AFTER_SECONDS = 0.5
_MOST_REMEMBERED = 1000
_NO_ANSWER = "The store does not answer."


class Charge(Struct, frozen=True):
    """What one call used and cost. None is unknown."""

    usage: Usage | None
    cost_usd: float | None


class Reservation(Struct, eq=False):
    """Leave to make one call. Always hand it to `settle`."""

    model: str
    upstream: str
    request_bytes: int
    max_output: int | None = None
    hidden_input: bool = False
    rates: Rates | None = None
    expected: float = 0
    """The most that it should cost, going by the request."""
    hold: Hold | None = None
    charge: Charge | None = None


class _Queue:
    """Calls wait their turn in order. Only the first looks at the budget."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.turn = asyncio.Lock()
        self.settled = asyncio.Event()


class Spend:
    """`shared` is the standalone gateway: it refuses calls where a run would halt."""

    def __init__(self, settings: Settings, journal: Journal, shared: bool) -> None:
        if settings.budget_name and settings.budget is None:
            raise UsageError("--budget-name names a cap, so it needs --budget too.")
        self.prices = Prices(settings.prices)
        self.spent_usd = 0.0
        self._settings = settings
        self._journal = journal
        self._halts = not shared
        pooled = settings.budget is not None and (shared or settings.budget_name)
        self.period = settings.budget_period if pooled else None
        """When a shared cap starts afresh. None unless there is such a cap."""
        self._account: Account | None = None
        self._worker = ThreadPoolExecutor(1) if pooled and journal.store.remote else None
        self._stuck: Future[Any] | None = None
        self._queue: _Queue | None = None
        self._extra: dict[str, float] = {}
        """For each model that has replied, the most that a reply cost beyond what was foretold."""
        self._told: set[str] = set()
        self._warming: threading.Timer | None = None
        if settings.budget is not None:
            ledger = journal.store.ledger if self.period else None
            self._account = Account(settings.budget, ledger, journal.run_id)
            if not settings.prices:
                self._warm(0 if shared else _WARM_AFTER_SECONDS)

    async def reserve(
        self,
        model: str,
        *,
        request_bytes: int,
        max_output: int | None = None,
        upstream: str = "",
        service_tier: str = "",
        hidden_input: bool = False,
        step: int = 0,
    ) -> Reservation | Ruling:
        """Wait until the call may go ahead, or refuse it.

        The caller enacts a ruling that halts. Any other is already in the journal.
        """
        reservation = Reservation(model, upstream, request_bytes, max_output, hidden_input)
        if self._account is None:
            if not self.prices.ready(model):
                self._warm(0)
            return reservation
        if not self.prices.ready(model):
            await asyncio.to_thread(self.prices.load)
        rates = reservation.rates = self.prices.rates(model, upstream, service_tier)
        if rates is None:
            return self._refuse(budget.unpriced(step, model, halt=self._halts), model[:200])
        reservation.expected = budget.worst_cost(rates, request_bytes, max_output, hidden_input)
        untried = 0 if model in self._extra else budget.untried_cost(rates, max_output)
        owed = rates.cost(Usage(input=request_bytes // budget.USUAL_TOKEN_BYTES))
        reservation.hold = hold = Hold("", max(reservation.expected, untried), owed)
        try:
            return await self._wait_for_room(self._account, hold, reservation, step)
        except (StoreError, asyncio.CancelledError) as error:
            self._account.release(hold, 0)
            if self._worker:
                self._worker.submit(self._account.save)
            if isinstance(error, StoreError):
                return self._refuse(budget.unreachable(step, str(error)), "store")
            raise

    async def settle(
        self,
        reservation: Reservation,
        usage: Usage | None,
        *,
        billed: bool = True,
        complete: bool = True,
        reply_bytes: int = 0,
        model: str = "",
    ) -> Charge:
        """Charge for a call, however it ended. `model` is the name in the reply.

        A call is not `billed` if the provider refused it or was never reached. It is not
        `complete` if it was cut short, and then sizes stand in for the figures that never came.
        """
        if reservation.charge:
            return reservation.charge
        hold, account = reservation.hold, self._account
        if billed and hold is None and not self.prices.ready(reservation.model):
            await asyncio.to_thread(self.prices.load)
        charge = Charge(None, 0.0)
        if billed:
            usage = _best_known(reservation, usage, complete, reply_bytes)
            rates = usage and self._rates(reservation, model, usage.service_tier)
            charge = Charge(usage, rates.cost(usage) if usage and rates else None)
        reservation.charge = charge
        self.spent_usd += charge.cost_usd or 0
        if charge.usage and charge.usage.estimated and charge.cost_usd is not None:
            message = "A reply came without its full usage, so part of the cost is an estimate."
            self._journal.notice("COST_ESTIMATED", message)
        if hold and account:
            if charge.usage and complete:
                self._learn(reservation, charge.usage, charge.cost_usd or 0)
            await self._release(account, hold, charge.cost_usd or 0)
        return charge

    def close(self) -> None:
        """Give back whatever is still held."""
        if self._warming:
            self._warming.cancel()
        if self._account:
            self._account.close()
        if self._worker:
            self._worker.shutdown(wait=False)

    async def _wait_for_room(
        self, account: Account, hold: Hold, reservation: Reservation, step: int
    ) -> Reservation | Ruling:
        if self._queue is None or self._queue.loop is not asyncio.get_running_loop():
            self._queue = _Queue()
        queue, period = self._queue, self.period
        async with queue.turn:
            while True:
                queue.settled.clear()
                hold.budget = budget_key(self._settings.budget_name, period) if period else ""
                if (extra := self._extra.get(reservation.model)) is not None:
                    hold.worst = reservation.expected + extra
                admitted = await self._ask(lambda: account.take(hold))
                self._told.discard("store")
                if admitted:
                    return reservation
                if budget.is_spent(account.cap, spent := account.spent(hold.budget)):
                    ruling = budget.exceeded(step, account.cap, spent, period, halt=self._halts)
                    return self._refuse(ruling, hold.budget)
                # Another process's settlement sets no event here, so look again soon.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(queue.settled.wait(), _POLL_SECONDS)

    def _learn(self, call: Reservation, usage: Usage, cost: float) -> None:
        if call.rates and (call.model in self._extra or len(self._extra) < _MOST_REMEMBERED):
            extra = max(cost - call.expected, 0)
            if not call.hidden_input:
                extra = budget.unforetold(
                    call.rates, call.request_bytes, call.max_output, usage, cost
                )
            self._extra[call.model] = max(extra, self._extra.get(call.model, 0))

    async def _release(self, account: Account, hold: Hold, cost: float) -> None:
        account.release(hold, cost)
        if self._queue and self._queue.loop is asyncio.get_running_loop():
            self._queue.settled.set()
        if (spent := account.spent(hold.budget)) >= budget.NEAR * account.cap:
            self._journal.alerts.send("near_cap", budget.near(account.cap, spent), hold.budget)
        if self._worker and self._stuck and not self._stuck.done():
            self._worker.submit(account.save)
        elif self.period:
            with contextlib.suppress(StoreError):
                await self._ask(account.save)

    async def _ask(self, call: Callable[[], T]) -> T:
        """Use the ledger. A local one is quicker than a thread; a server may not answer."""
        if self._worker is None:
            return call()
        if self._stuck and not self._stuck.done():
            raise StoreError(_NO_ANSWER)
        job = self._worker.submit(call)
        try:
            async with asyncio.timeout(2 * WAIT_SECONDS):
                return await asyncio.shield(asyncio.wrap_future(job))
        except TimeoutError:
            self._stuck = job
            raise StoreError(_NO_ANSWER) from None

    def _rates(self, reservation: Reservation, replied: str, tier: str) -> Rates | None:
        """A router may answer with another model. The user's price for the one asked for wins."""
        asked, upstream = reservation.model, reservation.upstream
        if replied and replied != asked and not self.prices.is_own(asked):
            return self.prices.rates(replied, upstream, tier) or self._rates(reservation, "", tier)
        return self.prices.rates(asked, upstream, tier)

    def _refuse(self, ruling: Ruling, cause: str) -> Ruling:
        """A client may retry for hours, so the journal hears of each cause once."""
        if not ruling.halted and cause not in self._told and len(self._told) < _MOST_REMEMBERED:
            self._told.add(cause)
            refusal = ruling.interventions[0]
            self._journal.intervened(refusal)
            self._journal.delivered(ruling)
            self._journal.alerts.clear("halted", cause)
            self._journal.alerts.send("halted", self._journal.clean(refusal.message), cause)
        return ruling

    def _warm(self, delay: float) -> None:
        if self._warming is None:
            self._warming = threading.Timer(delay, self.prices.load)
            self._warming.daemon = True
            self._warming.start()


def _best_known(
    reservation: Reservation, usage: Usage | None, complete: bool, reply_bytes: int
) -> Usage | None:
    """The provider's figures, filled out from sizes for a dead stream or under a cap."""
    seen = usage or Usage()
    if complete and (seen.context or seen.output):
        return seen
    if complete and reservation.hold is None:
        return None
    return replace(
        seen,
        input=seen.input if seen.context else reservation.request_bytes // budget.USUAL_TOKEN_BYTES,
        output=max(seen.output, -(-reply_bytes // budget.USUAL_TOKEN_BYTES)),
        estimated=True,
    )
