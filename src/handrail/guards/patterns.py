"""The shapes that a loop of tool calls takes. Each rule looks back from the newest attempt."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from msgspec import Struct
from rapidfuzz.distance import Indel

from handrail.core.loops import LoopLimits
from handrail.guards.attempts import Attempt

_LONGEST_CYCLE = 6
_SLOW_POLL = 60.0


class Pattern(Struct, frozen=True):
    """A loop, with the attempts that show it, oldest first."""

    rule: str
    attempts: Sequence[Attempt]
    evidence: str
    advice: str


def find(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """The loop that `now` continues, if any. `past` holds earlier turns only."""
    if now.polls:
        return _polling(limits, past, now)
    for rule in (_revert, _repeat, _same_failure, _same_edit, _re_read):
        if pattern := rule(limits, past, now):
            return pattern
    return None


def _repeat(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """The same call with the same result, and no real edit between."""
    same = [a for a in past if a.call == now.call and a.outcome == now.outcome]
    same = [*(a for a in same if a.version == now.version or (now.error and _carries(now))), now]
    if len(same) < limits.repeats:
        return None
    first = same[-limits.repeats].turn
    between = [a for a in past if a.turn > first and a.call != now.call]
    progress = not all(a.stale for a in between if a.turn > same[-2].turn)
    if progress and not now.error and (now.reads or now.quiet) and len(same) < 2 * limits.repeats:
        return None
    lap = [a for a in between if a.turn > same[-2].turn]
    if lap and not progress and len(lap) < _LONGEST_CYCLE:
        calls = ", ".join(f"`{a.label}`" for a in (now, *lap))
        return Pattern(
            "cycle",
            [*same[:-1], *between, now],
            f"The calls {calls} keep coming round with the same results: {_times(same)}.",
            "Another round will show nothing new. Decide from what you have, or change approach.",
        )
    what = f"failed the same way ({_quote(now)})" if now.error else "gave the same result"
    return Pattern(
        "repeat",
        same,
        f"`{now.label}` {what} {_times(same)}.",
        "Repeating it will not change the result. Use what it said, or change approach.",
    )


def _carries(now: Attempt) -> bool:
    return False


def _same_failure(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """Reworded calls that end in one error, with no real edit between."""
    if not now.error:
        return None
    alike = [a for a in past if a.error == now.error and _retries(limits, a, now)]
    same = [*{a.turn: a for a in alike}.values(), now]
    if len(same) < limits.repeats:
        return None
    return Pattern(
        "same-failure",
        same,
        f"Variations of `{now.label}` ended in the same failure ({_quote(now)}) {_times(same)}.",
        "Small variations are not working. Find the cause of the error before you try again.",
    )


def _retries(limits: LoopLimits, before: Attempt, now: Attempt) -> bool:
    if now.refused:
        return True
    if before.version != now.version or (now.targets and now.targets.isdisjoint(before.targets)):
        return False
    return Indel.normalized_similarity(before.wording, now.wording) >= limits.rewording


def _revert(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """Two changes that take turns: each is made again after the other."""
    if not now.change:
        return None
    changes = [*(a for a in past if a.change), now]
    count = 2
    while count < len(changes) and changes[-count - 1].change == changes[-count + 1].change:
        count += 1
    swings = changes[-count:]
    if count <= limits.repeats or swings[-2].change == now.change:
        return None
    return Pattern(
        "revert",
        swings,
        f"The same change was made and taken back again (`{now.label}`, {_steps(swings)}).",
        "Neither version works. Find out why before you edit again.",
    )


def _same_edit(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """One edit sent again and again. Its results may differ, because the file grows."""
    if not now.edits:
        return None
    same = _streak(past, now, lambda a: a.call == now.call)
    if len(same) < limits.repeats:
        return None
    return Pattern(
        "repeat",
        same,
        f"The same edit, `{now.label}`, was made {_times(same)}.",
        "Read the file: it may now hold the text several times.",
    )


def _re_read(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """Calls that differ, yet only show what was shown before."""
    if not now.stale:
        return None
    stale = _streak(past, now, lambda a: a.stale and not a.polls)
    turns = len({a.turn for a in stale})
    if turns < 2 * limits.repeats or turns % limits.repeats:
        return None
    return Pattern(
        "re-read",
        stale,
        f"The last {len(stale)} calls, up to `{now.label}`, showed only what you had already seen.",
        "Act on what you have read, or look somewhere else.",
    )


def _polling(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """Waiting has an allowance: so many polls, or if they are slow, so much time."""
    if now.polls <= limits.polls:
        return None
    waited = now.at - now.since if now.at is not None and now.since is not None else 0.0
    if _SLOW_POLL * (now.polls - 1) <= waited < 60 * limits.wait_minutes:
        return None
    return Pattern(
        "polling",
        [*(a for a in past if a.polls), now],
        f"`{now.label}` has reported no change {now.polls} times.",
        "Check that what you are waiting for is still alive, or wait for it in one long call.",
    )


def _streak(
    past: Sequence[Attempt], now: Attempt, holds: Callable[[Attempt], bool]
) -> list[Attempt]:
    return [*reversed(list(takewhile(holds, reversed(past)))), now]


def _times(attempts: Sequence[Attempt]) -> str:
    return f"{len(attempts)} times ({_steps(attempts)})"


def _steps(attempts: Sequence[Attempt]) -> str:
    return "steps " + ", ".join(str(a.step) for a in attempts[-6:])


def _quote(attempt: Attempt) -> str:
    return '"' + attempt.error.rpartition("\n")[2][:120] + '"'
