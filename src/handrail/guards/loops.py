"""A loop is the same attempt with the same outcome. Work that moves the project on is not."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.calls import Step
from handrail.core.events import Finished
from handrail.core.loops import LoopLimits
from handrail.core.policy import Policy
from handrail.core.rulings import SILENCE, Ruling
from handrail.guards import churn, repetition, retries
from handrail.guards.attempts import Attempt, attempt_of
from handrail.guards.escalation import escalate
from handrail.guards.framing import Frame, unframed
from handrail.guards.novelty import remember
from handrail.guards.outcomes import outcome_of
from handrail.guards.patterns import Pattern
from handrail.guards.repetition import SLOW_POLL

_RULES = (
    churn.revert,
    repetition.repeat,
    retries.same_failure,
    retries.timeouts,
    churn.no_effect,
    churn.same_edit,
    churn.rewrite,
    repetition.re_read,
)
_CALLS_A_TURN = 10
"""Bounds the history when the calls of a turn are many."""


class History(Struct, frozen=True):
    """The latest attempts of one conversation."""

    attempts: tuple[Attempt, ...] = ()
    turn: int = 0
    version: int = 0
    """Counts real edits: those that change the project in a way not tried lately."""
    tree: str | None = None
    seen: bytes = b""
    """The lines of the results since the last real edit."""
    frame: Frame = Frame()
    looping: tuple[int, ...] = ()
    """The steps of the loop that the last turn continued, its first attempt aside."""


def finished(policy: Policy, history: History, event: Finished) -> tuple[History, Ruling]:
    """Judge one reply's calls and their results, as one step."""
    if policy.on_loop == "off":
        return history, SILENCE
    limits, turn = policy.loops, history.turn + 1
    past = [a for a in history.attempts if a.turn > turn - limits.window]
    if event.tree != history.tree and not any(step.action.may_write for step in event.steps):
        history = replace(history, version=history.version + 1)  # a person or a subagent edited
    batch: dict[tuple[int, int], Attempt] = {}
    for step in event.steps:
        history, attempt = _place(history, past, step, event)
        batch[attempt.call, attempt.outcome] = attempt
    ruling, looping = SILENCE, []
    if found := [p for attempt in batch.values() if (p := _find(limits, past, attempt))]:
        pattern = max(found, key=_strike)
        now, strike = pattern.attempts[-1], _strike(pattern)
        batch[now.call, now.outcome] = replace(now, strike=strike)
        looping = [attempt.step for attempt in pattern.attempts[1:]]
        ruling = escalate(
            policy,
            strike=strike,
            step=now.step,
            rule=pattern.rule,
            evidence=pattern.evidence,
            advice=pattern.advice,
        )
    attempts = (*past, *batch.values())[-limits.window * _CALLS_A_TURN :]
    history = replace(
        history, attempts=attempts, turn=turn, tree=event.tree, looping=tuple(looping)
    )
    return history, ruling


def _find(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """The loop that `now` continues, if any. `past` holds earlier turns only."""
    for rule in (repetition.polling,) if now.polls else _RULES:
        if pattern := rule(limits, past, now):
            return pattern
    return None


def _strike(pattern: Pattern) -> int:
    """Alarms add up within one loop only, so separate small loops never come to a halt."""
    return 1 + max(attempt.strike for attempt in pattern.attempts)


def _place(
    history: History, past: Sequence[Attempt], step: Step, event: Finished
) -> tuple[History, Attempt]:
    """Add to a call the facts that depend on what came before it."""
    frame, text = unframed(history.frame, step)
    outcome = outcome_of(step.action, replace(step.result, text=text))
    now = attempt_of(step, outcome, history.turn + 1, event)
    earlier = [a for a in past if a.call == now.call]
    if copy := next((a for a in earlier if a.verbatim == now.verbatim), None):
        now = replace(now, outcome=copy.outcome)  # whatever was learnt of the host since
    twin = next((a for a in reversed(earlier) if a.outcome == now.outcome), None)
    on_disk = history.tree not in (None, event.tree) and not (now.reads or now.refused)
    # The disk may be unwatched, and its tree leaves out ignored files and those elsewhere.
    inferred = hash((now.call, now.outcome)) if now.edits else 0
    change = hash((history.tree, event.tree)) if on_disk else inferred
    maybe = event.tree is None and now.opaque and not earlier
    real = maybe or (bool(change) and not twin and all(a.change != change for a in past))
    version = history.version + real
    seen, novel = remember(b"" if real else history.seen, outcome.text)
    if earlier:
        stale = twin is not None and twin.version == version
    else:
        only_looks = now.reads or not (now.quiet or now.edits)
        stale = only_looks and not novel and any(now.targets <= a.targets for a in past)
    now = replace(now, change=change, on_disk=on_disk, version=version, stale=stale, news=novel)
    return replace(history, version=version, seen=seen, frame=frame), _as_poll(past, now, twin)


def _as_poll(past: Sequence[Attempt], now: Attempt, twin: Attempt | None) -> Attempt:
    """Count the polls that gave this result with nothing new between them."""
    if now.waits:
        twin = next((a for a in reversed(past) if a.waits and a.outcome == now.outcome), None)
    if twin is None:
        return replace(now, polls=1) if now.waits else now
    between = [a for a in past if a.turn > twin.turn]
    slow = now.at is not None and twin.at is not None and now.at - twin.at >= SLOW_POLL
    # A command that changes the disk each time may be working through a queue.
    patient = not (now.error or now.edits) and ((slow and not between) or now.on_disk)
    if not (now.waits or patient or (not now.edits and any(a.sleeps for a in between))):
        return now
    if twin.version == now.version and all(a.stale for a in between):
        since = twin.at if twin.since is None else twin.since
        return replace(now, polls=max(twin.polls, 1) + 1, since=since, stale=True)
    return replace(now, polls=1)
