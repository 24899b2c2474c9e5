"""What a loop rule finds, and the words for its evidence.

A rule takes the limits, the attempts of earlier turns and the newest attempt.
"""

import textwrap
from collections.abc import Callable, Sequence
from itertools import takewhile

from msgspec import Struct

from handrail.core.loops import LoopLimits
from handrail.guards.attempts import Attempt


class Pattern(Struct, frozen=True):
    """A loop, with the attempts that show it, oldest first and the newest call last."""

    rule: str
    attempts: Sequence[Attempt]
    evidence: str
    advice: str


def streak(
    past: Sequence[Attempt], now: Attempt, holds: Callable[[Attempt], bool]
) -> list[Attempt]:
    """`now`, and the unbroken run of attempts before it of which something holds."""
    return [*reversed(list(takewhile(holds, reversed(past)))), now]


def follows_work(past: Sequence[Attempt], now: Attempt) -> bool:
    """Whether another command has succeeded, with news, since this one was last run.

    An install, a migration or a restart leaves no mark on the project, yet a test after it is work.
    """
    since = streak(past, now, lambda a: a.call != now.call)[:-1]
    again = now.runs and not (now.edits or now.refused) and len(since) < len(past)
    return again and any(a.news and a.runs and not (a.error or a.edits or a.opaque) for a in since)


def just_told(limits: LoopLimits, past: Sequence[Attempt]) -> bool:
    """The weaker kinds of evidence leave the agent a few steps after each alarm."""
    return any(a.strike for a in past if a.turn > past[-1].turn - limits.repeats)


def times(attempts: Sequence[Attempt]) -> str:
    return f"{len(attempts)} times ({at_steps(attempts)})"


def at_steps(attempts: Sequence[Attempt]) -> str:
    return "steps " + ", ".join(str(a.step) for a in attempts[-6:])


def named(attempt: Attempt) -> str:
    return f"`{_short(attempt.label)}`"


def quoted(attempt: Attempt) -> str:
    """What follows a mention of the failure."""
    return f' ("{_short(attempt.quote)}")' if attempt.quote else ""


def _short(text: str) -> str:
    """Cut between words, so that a credential stays whole and can be redacted."""
    return textwrap.shorten(
        text, 120, placeholder=" ...", break_on_hyphens=False, break_long_words=False
    )
