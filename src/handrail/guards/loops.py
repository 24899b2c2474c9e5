"""A loop is the same attempt with the same outcome. Work that moves the project on is not."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.calls import Step
from handrail.core.events import Finished
from handrail.core.policy import Policy
from handrail.core.rulings import SILENCE, Ruling
from handrail.guards import patterns
from handrail.guards.attempts import Attempt, attempt_of
from handrail.guards.escalation import escalate
from handrail.guards.novelty import remember
from handrail.guards.outcomes import outcome_of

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
    looping: tuple[int, ...] = ()
    """The steps of the loop that the last turn continued, its first attempt aside."""


def finished(policy: Policy, history: History, event: Finished) -> tuple[History, Ruling]:
    """Judge one reply's calls and their results, as one step."""
    if policy.on_loop == "off":
        return history, SILENCE
    limits, turn = policy.loops, history.turn + 1
    past = [a for a in history.attempts if a.turn > turn - limits.window]
    batch: dict[tuple[int, int], Attempt] = {}
    for step in event.steps:
        history, attempt = _place(history, past, step, event)
        batch[attempt.call, attempt.outcome] = attempt
    ruling, looping = SILENCE, []
    for key, attempt in batch.items():
        if pattern := patterns.find(limits, past, attempt):
            strike = 1 + max(a.strike for a in pattern.attempts)
            batch[key] = replace(attempt, strike=strike)
            ruling = escalate(
                policy,
                strike=strike,
                step=attempt.step,
                rule=pattern.rule,
                evidence=pattern.evidence,
                advice=pattern.advice,
            )
            looping = [a.step for a in pattern.attempts[1:]]
            break
    attempts = (*past, *batch.values())[-limits.window * _CALLS_A_TURN :]
    return History(
        attempts, turn, history.version, event.tree, history.seen, tuple(looping)
    ), ruling


def _place(
    history: History, past: Sequence[Attempt], step: Step, event: Finished
) -> tuple[History, Attempt]:
    """Add to a call the facts that depend on what came before it."""
    outcome = outcome_of(step.result, shows_files=not step.action.may_write)
    now = attempt_of(step, outcome, history.turn + 1, event.at)
    earlier = [a for a in past if a.call == now.call]
    twin = earlier[-1] if earlier and earlier[-1].outcome == now.outcome else None
    change = _change(history, now, event)
    real = (
        bool(change)
        and all(a.change != change for a in past)
        and not (twin and twin.version == history.version)
    )
    version = history.version + real
    seen, novel = remember(b"" if real else history.seen, outcome.text)
    repeated = twin is not None and twin.version == version
    known = any(now.targets <= a.targets for a in past)
    stale = repeated or (not (novel or change or earlier) and known)
    polls, since = 0, now.at
    if now.waits or (twin and any(a.waits for a in past if a.turn >= twin.turn)):
        polls = 1
        if twin and repeated:
            polls, since = twin.polls + 1, twin.since
    now = replace(now, change=change, version=version, stale=stale, polls=polls, since=since)
    return replace(history, version=version, seen=seen), now


def _change(history: History, now: Attempt, event: Finished) -> int:
    """What a call did to the project: by the disk where it is watched, else by the call."""
    if now.reads or now.refused:
        return 0
    if event.tree is None or history.tree is None:
        return hash((now.call, now.outcome)) if now.edits else 0
    return hash((history.tree, event.tree)) if event.tree != history.tree else 0
