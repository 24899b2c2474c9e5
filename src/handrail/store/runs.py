"""A run at a glance, kept up to date as records arrive, so that a listing reads no journal."""

import os
from collections.abc import Sequence

from msgspec import Struct

from handrail.core import records as r
from handrail.core.loops import LoopReading

LEASE_SECONDS = 10.0
"""A run on another machine counts as killed when it has not been heard from for this long."""
QUIET_STEPS = 5
"""A loop has passed after this many steps without it."""


class Run(Struct, kw_only=True):
    """A stored format, and the object behind `status --json`."""

    id: str
    job: str
    project: str
    machine: str
    host: str = ""
    command: str = ""
    started_at: float
    updated_at: float
    live: bool = False
    killed: bool = False
    """Handrail stopped before it could give a verdict."""
    ended: str | None = None
    verdict: str | None = None
    reason: str = ""
    budget_usd: float | None = None
    budget_name: str | None = None
    budget_period: str | None = None
    """None where the cap is the run's own."""
    budget_spent_usd: float | None = None
    """Everyone's spend under a shared cap. `status` fills it in from the ledger."""
    cost_usd: float | None = None
    """Unknown if there was no model call, or any call's cost is unknown."""
    last_cost_usd: float | None = None
    cost_is_api_equivalent: bool = False
    steps: int = 0
    model_calls: int = 0
    interventions: int = 0
    loop: LoopReading | None = None
    """The latest model call's reading."""
    looping: bool = False
    warning: str = ""
    """The loop guard's latest message, until the run has gone on quietly."""
    warned_at: int = 0
    """Steps and model calls together, when the loop was last seen."""


def summarise(run_id: str, journal: Sequence[r.Record]) -> Run:
    """A run of this machine, from its first records."""
    start = next(record for record in journal if isinstance(record, r.RunStarted))
    run = Run(
        id=run_id,
        job=start.job,
        project=start.project,
        machine=os.uname().nodename,
        host=start.host,
        command=start.command,
        started_at=start.at,
        updated_at=start.at,
        budget_usd=start.budget_usd,
        budget_name=start.budget_name,
        budget_period=start.budget_period,
    )
    for record in journal:
        advance(run, record)
    return run


def advance(run: Run, record: r.Record) -> None:
    """Take one more record into account."""
    run.updated_at = max(run.updated_at, record.at)
    if isinstance(record, r.ModelCall):
        so_far = run.cost_usd if run.model_calls else 0
        cost = run.last_cost_usd = record.cost_usd
        run.cost_usd = None if so_far is None or cost is None else round(so_far + cost, 12)
        run.cost_is_api_equivalent |= record.subscription
        run.model_calls += 1
        run.loop = record.loop
    elif isinstance(record, r.ToolCall):
        run.steps += 1
    elif isinstance(record, r.Intervened):
        run.interventions += 1
        if record.intervention.guard == "loop":
            run.warning, run.warned_at = record.intervention.finding, run.steps + run.model_calls
    elif isinstance(record, r.RunEnded):
        run.ended, run.verdict, run.reason = record.ended, record.evidence.verdict, record.reason
    reads_looping = bool(run.loop and run.loop.looping)
    if reads_looping:
        run.warned_at = run.steps + run.model_calls
    elif run.steps + run.model_calls - run.warned_at > 2 * QUIET_STEPS:
        run.warning = ""
    run.looping = reads_looping or bool(run.warning)


def with_liveness(run: Run, running: bool) -> Run:
    """Say what became of a run, given whether its process is still there."""
    run.live = running and run.ended is None
    if not running and run.ended is None:
        run.killed, run.ended, run.verdict = True, "interrupted", "inconclusive"
        run.reason = "Handrail was killed before the verdict."
    return run
