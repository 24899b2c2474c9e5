"""Loops in which nothing new is seen: repeats, cycles, re-reading and endless polling."""

from collections.abc import Sequence

from handrail.core.loops import LoopLimits
from handrail.guards.attempts import Attempt
from handrail.guards.patterns import Pattern, follows_work, just_told, named, quoted, streak, times

SLOW_POLL = 60.0
"""Seconds between equal calls that make them polls, with an allowance of time."""
_LONGEST_CYCLE = 6


def repeat(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """The same call with the same result, and no real edit between."""
    if not now.stale or follows_work(past, now):
        return None
    lately = [a for a in past if a.version == now.version]
    if not (now.error or now.runs or now.edits):
        # Looking again, or pressing a key again, amid other progress is work.
        lately = streak(lately, now, lambda a: a.stale or a.call == now.call)[:-1]
    same = [*(a for a in lately if a.call == now.call and a.outcome == now.outcome), now]
    if len(same) < limits.repeats:
        return None
    between = [a for a in lately if a.turn > same[-limits.repeats].turn and a.call != now.call]
    lap = [a for a in between if a.turn > same[-2].turn]
    if 0 < len(lap) < _LONGEST_CYCLE and all(a.stale for a in lap):
        calls = ", ".join(named(a) for a in (now, *lap))
        return Pattern(
            "cycle",
            sorted((*same, *between), key=lambda a: a.turn),
            f"The calls {calls} keep coming round with the same results: {times(same)}.",
            "Another round will show nothing new. Decide from what you have, or change approach.",
        )
    what = f"failed the same way{quoted(now)}" if now.error else "gave the same result"
    return Pattern(
        "repeat",
        same,
        f"{named(now)} {what} {times(same)}.",
        "Repeating it will not change the result. Use what it said, or change approach.",
    )


def re_read(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """Calls that differ, yet only show what was shown before."""
    if not now.stale:
        return None
    stale = streak(past, now, lambda a: a.stale and not a.polls)
    turns = len({a.turn for a in stale})
    enough = limits.repeats * (4 if all(a.quiet for a in stale) else 2)
    if turns < enough or just_told(limits, stale):
        return None
    return Pattern(
        "re-read",
        stale,
        f"The last {len(stale)} calls, up to {named(now)}, showed only what you had already seen.",
        "Act on what you have read, or look somewhere else.",
    )


def polling(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """Waiting has an allowance: so many polls, or if they are slow, so much time."""
    if now.polls <= limits.polls or just_told(limits, past):
        return None
    waited = now.at - now.since if now.at is not None and now.since is not None else 0.0
    if SLOW_POLL * (now.polls - 1) <= waited < 60 * limits.wait_minutes:
        return None
    return Pattern(
        "polling",
        [*(a for a in past if a.polls), now],
        f"{named(now)} has reported no change {now.polls} times.",
        "Check that what you are waiting for is still alive, or wait for it in one long call.",
    )
