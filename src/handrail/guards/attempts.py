"""One finished tool call, reduced to the few facts that the loop rules remember."""

import re

from msgspec import Struct

from handrail.core.calls import Step
from handrail.guards.outcomes import Outcome

_WORDING = 256
_PATH = re.compile(r"/|\.[a-z]\w{0,4}$")
_WORD = re.compile(r"[\w./-]+")
_WAITS = re.compile(r"(?<![a-z])(?:sleep|wait|poll)(?![a-z./])")
_UNFINISHED = re.compile(
    r"\b(?:pending|queued|in.progress|still running|not (?:yet|ready|finished)|no new output"
    r"|waiting|(?:status|state|is|process|script)\W{1,4}running)\b|^running\W*$"
)


class Attempt(Struct, frozen=True, kw_only=True):
    """Calls that ran in parallel share a `turn`."""

    turn: int
    step: int
    label: str
    """The call, for a message."""
    call: int
    wording: str
    """The call's two ends, to tell a rewording from another call."""
    targets: frozenset[str]
    """The words of the call that look like paths."""
    outcome: int
    error: str
    refused: bool
    reads: bool
    """The call is known to change nothing."""
    edits: bool
    """The call succeeded, and names a file to write or carries lines of text."""
    waits: bool
    """The call passes time, or its result says that something is not finished."""
    quiet: bool
    """The result is too short to tell one call from another."""
    at: float | None
    change: int = 0
    """Identifies what the call did to the project; 0 if nothing."""
    version: int = 0
    """Counts the real edits before the call."""
    polls: int = 0
    since: float | None = None
    """When the first of `polls` equal polls finished."""
    stale: bool = False
    """The call brought nothing new."""
    strike: int = 0
    """Which alarm of its loop the call raised, if it raised one."""


def attempt_of(step: Step, outcome: Outcome, turn: int, at: float | None) -> Attempt:
    """The facts that need no history."""
    action, wording = step.action, _wording(step)
    opening = wording.partition("\n")[0]
    carries_text = action.kind == "edit" or (action.may_write and "\n" in wording.strip())
    subject = action.subject.strip().partition("\n")[0] or opening
    return Attempt(
        turn=turn,
        step=step.index,
        label=(subject if action.kind == "shell" else f"{step.call.name} {subject}")[:80].strip(),
        call=hash(action.fingerprint),
        wording=" ".join(wording.split()),
        targets=frozenset(filter(_PATH.search, _WORD.findall(f"{subject[:_WORDING]} {opening}"))),
        outcome=outcome.key,
        error=outcome.error,
        refused=outcome.refused,
        reads=not action.may_write,
        edits=not outcome.error and (bool(action.writes) or carries_text),
        waits=action.kind != "edit" and not outcome.refused and _waits(step, wording, outcome),
        quiet=outcome.text.count("\n", 0, 2000) < 4 and len(outcome.text) < 200,
        at=at,
    )


def _wording(step: Step) -> str:
    arguments = step.call.arguments
    if step.action.kind == "shell":
        text = step.action.subject
    elif isinstance(arguments, str):
        text = arguments
    else:
        text = "\n".join(str(arguments[name]) for name in sorted(arguments))
    return text if len(text) <= 2 * _WORDING else text[:_WORDING] + text[-_WORDING:]


def _waits(step: Step, wording: str, outcome: Outcome) -> bool:
    if step.action.kind == "shell" and not wording.strip():
        return True
    if _WAITS.search(f"{step.call.name} {wording}".lower()):
        return True
    return len(outcome.text) < 1000 and bool(_UNFINISHED.search(outcome.text.lower()))
