"""One run's side of a cap: what it has spent and holds, in memory and in a shared ledger."""

import contextlib
import threading

from msgspec import Struct

from handrail.guards import budget as guard
from handrail.store.database import StoreError
from handrail.store.ledger import Ledger, Share

_RETRY_SECONDS = 1.0


class Hold(Struct, eq=False):
    """One call's claim on a budget."""

    budget: str
    worst: float
    owed: float
    released: bool = False


class Account:
    """Safe to call from any thread. With no ledger, the cap is the run's own and nothing waits."""

    def __init__(self, cap: float, ledger: Ledger | None, run_id: str) -> None:
        self.cap = cap
        self._ledger = ledger
        self._run_id = run_id
        self._lock = threading.Lock()
        self._writing = threading.Lock()
        self._spent: dict[str, float] = {}
        self._others: dict[str, float] = {}
        self._holds: set[Hold] = set()
        self._unsaved: set[str] = set()
        self._retry: threading.Timer | None = None
        self._closed = False

    def spent(self, budget: str) -> float:
        """Everyone's spend, as last seen."""
        return self._spent.get(budget, 0) + self._others.get(budget, 0)

    def take(self, hold: Hold) -> bool:
        """Reserve, if there is room. After a StoreError the caller must release the hold."""
        if self._ledger is None:
            return self._admit(hold, Share())
        with self._writing:
            self._save()
            with self._ledger.turn(hold.budget, self._run_id) as others:
                self._others[hold.budget] = others.spent
                admitted = self._admit(hold, others)
                if admitted:
                    self._ledger.write(hold.budget, self._run_id, self._share(hold.budget))
        return admitted

    def release(self, hold: Hold, cost: float) -> None:
        """Replace a hold with what the call cost. Never waits; `save` tells the others."""
        with self._lock:
            hold.released = True
            if hold in self._holds:
                self._holds.remove(hold)
                self._spent[hold.budget] = self._spent.get(hold.budget, 0) + cost
                self._unsaved.add(hold.budget)

    def save(self) -> None:
        """Write what was released to the ledger. If that fails, keep trying in the background."""
        with self._writing:
            try:
                self._save()
            except StoreError:
                if self._retry is None and not self._closed:
                    self._retry = threading.Timer(_RETRY_SECONDS, self._save_again)
                    self._retry.daemon = True
                    self._retry.start()

    def close(self) -> None:
        """Leave the ledger with our spend and no hold."""
        if self._ledger is None or self._closed or not self._writing.acquire(timeout=5):
            return
        self._closed = True
        with contextlib.suppress(StoreError):
            for budget in {*self._spent, *(hold.budget for hold in self._holds)}:
                self._ledger.fold(budget, self._run_id, self._share(budget))
        self._writing.release()

    def _admit(self, hold: Hold, others: Share) -> bool:
        with self._lock:
            spent = self._spent.get(hold.budget, 0) + others.spent
            held = sum(h.worst for h in self._holds if h.budget == hold.budget) + others.held
            admitted = not hold.released and guard.admits(self.cap, spent, held, hold.worst)
            if admitted:
                self._holds.add(hold)
        return admitted

    def _share(self, budget: str) -> Share:
        with self._lock:
            holds = [hold for hold in self._holds if hold.budget == budget]
            spent = self._spent.get(budget, 0.0)
        return Share(spent, sum(hold.worst for hold in holds), sum(hold.owed for hold in holds))

    def _save(self) -> None:
        while self._ledger and self._unsaved and not self._closed:
            budget = self._unsaved.pop()
            try:
                self._ledger.write(budget, self._run_id, self._share(budget))
            except StoreError:
                self._unsaved.add(budget)
                raise

    def _save_again(self) -> None:
        self._retry = None
        self.save()
