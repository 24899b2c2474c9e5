"""Loops in which the calls vary and the failure does not."""

from collections.abc import Sequence

from rapidfuzz.distance import Indel

from handrail.core.loops import LoopLimits
from handrail.guards.attempts import Attempt
from handrail.guards.patterns import Pattern, follows_work, just_told, named, quoted, streak, times


def same_failure(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """Reworded calls that end in one error, with no real edit between."""
    if not now.error or follows_work(past, now):
        return None
    edits = (a for a in (*past, now) if a.edits or a.opaque or (a.change and not a.error))
    edited = max((a.turn for a in edits), default=0)
    alike = [a for a in past if a.error == now.error and _retries(limits, a, now, edited)]
    same = [*{a.turn: a for a in alike}.values(), now]
    if len(same) < limits.repeats:
        # The details may vary, if the failures come in a row and open with the same complaint.
        same = streak(
            past,
            now,
            lambda a: _opening(a) == _opening(now) and a.turn >= edited and _same_target(a, now),
        )
        if len({a.turn for a in same}) <= limits.repeats or just_told(limits, past):
            return None
    return Pattern(
        "same-failure",
        same,
        f"Variations of {named(now)} ended in the same failure{quoted(now)} {times(same)}.",
        "Small variations are not working. Find the cause of the error before you try again.",
    )


def _retries(limits: LoopLimits, before: Attempt, now: Attempt, edited: int) -> bool:
    if now.refused:
        return True
    if before.call == now.call:
        return before.version == now.version
    if before.turn < edited or not _same_target(before, now):
        return False
    return Indel.normalized_similarity(before.wording, now.wording) >= limits.rewording


def _same_target(before: Attempt, now: Attempt) -> bool:
    return not now.targets or now.targets <= before.targets or before.targets <= now.targets


def _opening(attempt: Attempt) -> str:
    return attempt.error.partition("\n")[0]


def timeouts(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """A run that is cut off tests nothing, so edits between do not excuse it. Said only once."""
    if "timed out" not in now.error:
        return None
    same = streak([a for a in past if a.call == now.call], now, lambda a: a.outcome == now.outcome)
    if len(same) < limits.repeats or any(a.strike for a in same):
        return None
    return Pattern(
        "same-failure",
        same,
        f"{named(now)} timed out with nothing new to show {times(same)}.",
        "Run a much smaller case, or find out where the time goes.",
    )
