"""A run's report, folded from its journal, and the exit status that follows from it."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from handrail.core import records as r
from handrail.core.checkpoints import Change
from handrail.core.rulings import Intervention
from handrail.core.verdict import CheckRun, Evidence, Verdict

R = TypeVar("R", bound=r.Entry)


class Savings(Struct, frozen=True):
    """What trimming saved, net of cache writes."""

    tokens: int
    usd: float | None


class Report(Struct, frozen=True, kw_only=True):
    """The object behind `--report`, `show --json` and `verify --json`."""

    version: int = 1
    run: str
    verdict: Verdict
    ended: r.Ended | None
    """None while the run is live."""
    reason: str
    interventions: tuple[Intervention, ...]
    changed_files: tuple[str, ...]
    cost_usd: float | None
    cost_is_api_equivalent: bool
    budget_usd: float | None
    job: str
    project: str
    host: str
    command: str
    check: str | None
    scope: tuple[str, ...]
    unlocked: tuple[str, ...]
    allowed: tuple[str, ...]
    started_at: float
    seconds: float
    steps: int
    model_calls: int
    repairs: int
    trimmed: Savings | None
    checkpoints: tuple[str, ...]
    changes: tuple[Change, ...]
    baseline: CheckRun | None
    evidence: Evidence
    notices: dict[str, str]
    agent_exit_status: int | None
    stuck: tuple[str, ...]
    """The signs that a run which went badly was stuck."""
    fixed: tuple[r.FindingOutcome, ...] = ()
    gave_up: tuple[r.FindingOutcome, ...] = ()
    left: tuple[r.FindingOutcome, ...] = ()

    @property
    def exit_status(self) -> int:
        """The first match wins."""
        statuses = (
            (self.verdict in ("tampered", "out_of_scope"), 3),
            (self.verdict == "verified", 0),
            (self.ended == "interrupted", 130),
            (self.ended == "halted", 4),
            (self.ended == "gave_up", 5),
            (self.verdict == "inconclusive", 6),
            (self.verdict == "failed" or bool(self.agent_exit_status), 1),
        )
        return next((status for applies, status in statuses if applies), 0)


def build_report(run: str, journal: Sequence[r.Record], *, live: bool = False) -> Report:
    """Fold a journal. One with no ending belongs to a live run, or to one that was killed."""

    def all_of(kind: type[R]) -> list[R]:
        return [record for record in journal if isinstance(record, kind)]

    start = all_of(r.RunStarted)[0]
    end = next(iter(all_of(r.RunEnded)), None) or _no_ending(journal[-1].at, live)
    delivered = {record.number for record in all_of(r.Delivered)}
    model_calls, tool_calls = all_of(r.ModelCall), all_of(r.ToolCall)
    # A finding that was given up may yet go with the fix of another.
    resolved = {record.finding.id: record for record in all_of(r.Resolved)}.values()
    notices = {record.code: record.message for record in all_of(r.Noticed)}
    may_be_stuck = not (live or start.job == "verify" or "AGENT_FAILED" in notices)
    return Report(
        run=run,
        verdict=end.evidence.verdict,
        ended=None if live else end.ended,
        reason=end.reason,
        interventions=tuple(
            replace(record.intervention, delivered=record.number in delivered)
            for record in all_of(r.Intervened)
        ),
        changed_files=tuple(change.path for change in end.changes),
        cost_usd=_total([call.cost_usd for call in model_calls]),
        cost_is_api_equivalent=any(call.subscription for call in model_calls),
        budget_usd=start.budget_usd,
        job=start.job,
        project=start.project,
        host=start.host,
        command=start.command,
        check=start.check,
        scope=start.scope,
        unlocked=start.unlocked,
        allowed=tuple(record.glob for record in all_of(r.Allowed)),
        started_at=start.at,
        seconds=round(end.at - start.at, 3),
        steps=len(tool_calls),
        model_calls=len(model_calls),
        repairs=len(all_of(r.Repaired)),
        trimmed=_savings(all_of(r.Trimmed)),
        checkpoints=tuple(record.id for record in all_of(r.Checkpointed)),
        changes=end.changes,
        baseline=next((record.check for record in all_of(r.Baseline)), end.evidence.baseline),
        evidence=end.evidence,
        notices=notices,
        agent_exit_status=end.agent_exit_status,
        stuck=_signs_of_being_stuck(end, tool_calls) if may_be_stuck else (),
        fixed=tuple(record.finding for record in resolved if record.fixed),
        gave_up=tuple(record.finding for record in resolved if not record.fixed),
        left=tuple(finding for record in all_of(r.Untried) for finding in record.findings),
    )


def _no_ending(at: float, live: bool) -> r.RunEnded:
    reason = "The run is still going." if live else "Handrail was killed before the verdict."
    evidence = Evidence(verdict="inconclusive", explanation=reason)
    return r.RunEnded(at=at, ended="interrupted", reason=reason, evidence=evidence)


def _total(amounts: Sequence[float | None]) -> float | None:
    """The sum, which is unknown if nothing was seen or any part is unknown."""
    known = [amount for amount in amounts if amount is not None]
    return round(sum(known), 9) if known and len(known) == len(amounts) else None


def _savings(trims: Sequence[r.Trimmed]) -> Savings | None:
    if not trims:
        return None
    tokens = round(sum(trim.tokens_saved for trim in trims))
    return Savings(tokens, _total([trim.saved_usd for trim in trims]))


def _signs_of_being_stuck(end: r.RunEnded, calls: Sequence[r.ToolCall]) -> tuple[str, ...]:
    went_badly = end.evidence.verdict == "failed" or end.ended == "halted" or end.agent_exit_status
    if not went_badly or end.evidence.verdict == "verified" or end.ended == "interrupted":
        return ()
    signs = []
    if end.agent_exit_status:
        signs.append(f"the agent exited with status {end.agent_exit_status}")
    errors = Counter((call.tool, call.subject) for call in calls[-20:] if call.failed)
    signs += [
        f"`{subject or tool}` failed {count} times"
        for (tool, subject), count in errors.most_common(1)
        if count >= 3
    ]
    if not end.changes and (calls or end.ended != "halted"):
        signs.append("nothing changed")
    return tuple(signs)
