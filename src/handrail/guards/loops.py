"""A loop is the same attempt with the same outcome."""

import re

from msgspec import Struct

from handrail.core.events import Finished
from handrail.core.policy import Policy
from handrail.core.rulings import SILENCE, Ruling
from handrail.guards.escalation import escalate

_NOISE = re.compile(r"\d+:\d\d:\d\d\S*|\d+(?:\.\d+)? ?m?s\b|(?i:pid)\W{0,3}\d+|step \d+\)")


class History(Struct, frozen=True):
    """The latest steps of one conversation, and the edits that they tried."""

    attempts: tuple[int, ...] = ()
    edits: tuple[str, ...] = ()


def finished(policy: Policy, history: History, event: Finished) -> tuple[History, Ruling]:
    """Judge one reply's calls and their results, as one step."""
    limits, last = policy.loops, event.steps[-1]
    key = hash(tuple((s.action.fingerprint, _NOISE.sub("", s.result.text)) for s in event.steps))
    edits = {s.action.fingerprint for s in event.steps if s.action.writes} - set(history.edits)
    attempts = (*(() if edits else history.attempts), key)[-limits.window :]
    history = History(attempts, (*history.edits, *edits)[-limits.window :])
    count = attempts.count(key)
    if count < limits.repeats:
        return history, SILENCE
    return history, escalate(
        policy,
        strike=count - limits.repeats + 1,
        step=last.index,
        rule="repeat",
        evidence=f"The same `{last.call.name}` call gave the same result {count} times.",
        advice="Try a different approach.",
    )
