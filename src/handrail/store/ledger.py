"""Budgets that several runs share.

Each run has one row in a budget, and writes its own totals there, never a difference. So a
write may be repeated after a failure, and nobody has to clear up after a killed run: a reader
counts the row of a run that has gone as what it spent and owed, and nothing held.
"""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator

from msgspec import Struct

from handrail.store import runs
from handrail.store.database import Database, key

_PERIODS = {"day": "%Y-%m-%d", "month": "%Y-%m", "total": "total"}


def budget_key(name: str | None, period: str) -> str:
    """The ledger's name for a shared budget in the current period, by UTC."""
    return f"{name or 'default'}/{time.strftime(_PERIODS[period], time.gmtime(time.time()))}"


class Share(Struct, frozen=True):
    """Dollars in one budget."""

    spent: float = 0.0
    held: float = 0.0
    """The worst case of the calls in flight."""
    owed: float = 0.0
    """What those calls are charged if their process dies: their input, estimated."""


class Ledger:
    """Safe to call from any thread. `alive` gives the runs known to be alive on this machine."""

    def __init__(self, database: Database, alive: Callable[[], Collection[str]]) -> None:
        self._database = database
        self._alive = alive

    @contextlib.contextmanager
    def turn(self, budget: str, run_id: str) -> Iterator[Share]:
        """The other runs' share. Until the block ends, none of them can reserve."""
        with self._database.transaction(f"budget {budget}"):
            yield self.total(budget, without=run_id)

    def write(self, budget: str, run_id: str, share: Share) -> None:
        """Set a run's share."""
        self._database.query(
            "INSERT INTO handrail_ledger VALUES (?, ?, ?, ?, ?) ON CONFLICT (budget, run) "
            "DO UPDATE SET spent = excluded.spent, held = excluded.held, owed = excluded.owed",
            (key(budget), run_id, share.spent, share.held, share.owed),
        )

    def total(self, budget: str, without: str | None = None) -> Share:
        """What is spent, and what live runs hold."""
        rows = self._database.query(
            "SELECT run, spent, held, owed, closed, CLOCK - seen_at FROM handrail_ledger "
            "LEFT JOIN handrail_runs ON id = run WHERE budget = ?",
            (key(budget),),
        )
        spent = held = 0.0
        for run_id, run_spent, run_held, owed, closed, silence in rows:
            if run_id != without:
                gone = run_held > 0 and self._has_gone(run_id, closed, silence, without is None)
                spent += run_spent + (owed if gone else 0)
                held += 0 if gone else run_held
        return Share(spent, held)

    def fold(self, budget: str, run_id: str, share: Share) -> None:
        """Add an ended run's share to the common row, so that a budget stays quick to sum."""
        query = self._database.query
        with self._database.transaction(f"budget {budget}"):
            query("DELETE FROM handrail_ledger WHERE budget = ? AND run = ?", (key(budget), run_id))
            query(
                "INSERT INTO handrail_ledger VALUES (?, '', ?, 0, 0) ON CONFLICT (budget, run) "
                "DO UPDATE SET spent = handrail_ledger.spent + excluded.spent",
                (key(budget), share.spent + share.owed),
            )

    def _has_gone(self, run_id: str, closed: int | None, silence: float, looking: bool) -> bool:
        if closed != 0:
            return True
        # After an outage everyone has been silent, so give them time to be heard from again.
        listened = time.monotonic() - self._database.connected_at if not looking else silence
        return min(silence, listened) > runs.LEASE_SECONDS and run_id not in self._alive()
