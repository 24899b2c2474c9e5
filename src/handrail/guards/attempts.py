"""One finished tool call, reduced to the few facts that the loop rules remember."""

import re

from msgspec import Struct

from handrail.core.calls import Step
from handrail.core.events import Finished
from handrail.guards.outcomes import Outcome

_WORDING = 256
_SHORT = 1000
_PATH = re.compile(r"/|\.[a-z]\w{0,4}$")
_SCRIPT = re.compile(r"""\n| -[ce] ["']""")
_WORD = re.compile(r"[\w./-]+")
_WAITS = re.compile(r"(?<![a-z])(?:sleep|wait|poll)(?![a-z./])")
_UNFINISHED = re.compile(
    r"\b(?:(?<!\d )pending|queued|in.progress|still running|not (?:yet|ready|finished)"
    r"|no new output|waiting|(?:status|state|is|process|script)\W{1,4}running)\b|^running\W*$"
)


class Attempt(Struct, frozen=True, kw_only=True):
    """Calls that ran in parallel share a `turn`."""

    turn: int
    step: int
    label: str
    """The call, for a message. It is journalled, so it holds no file's text."""
    call: int
    wording: str
    """The call's two ends, to tell a rewording from another call."""
    targets: frozenset[str]
    """The words of the call that look like paths."""
    verbatim: int
    """Identifies the result as the host gave it."""
    outcome: int
    error: str
    quote: str
    refused: bool
    reads: bool
    """The call is known to change nothing."""
    runs: bool
    """The call is a shell command that may change something."""
    edits: bool
    """The call names a file to write, or is an edit tool's, and did not fail to."""
    types_text: bool
    """The call is an edit tool's, or appends: made twice, it may put its text in twice."""
    replaces: int
    """Identifies the passage that an edit tool overwrites; 0 for any other call."""
    leaves: int
    """What a later edit of the same passage `replaces`; 0 for a single line."""
    opaque: bool
    """An unknown tool or an inline script that succeeded: only the disk can say if it edited."""
    sleeps: bool
    """The call passes time."""
    waits: bool
    """The call sleeps, or its result says that something is not finished."""
    quiet: bool
    """The result is so short that different work may well give the same one."""
    at: float | None
    change: int = 0
    """Identifies what the call did to the project; 0 if nothing."""
    on_disk: bool = False
    """The change was seen on the disk, not inferred from the call."""
    version: int = 0
    """Counts the real edits so far."""
    polls: int = 0
    """For a poll, how many in a row have had its result."""
    since: float | None = None
    """When the first of `polls` equal polls finished."""
    stale: bool = False
    """The call brought nothing new."""
    news: bool = False
    """Its result has lines that were not seen since the last real edit."""
    strike: int = 0
    """Which alarm of its loop the call raised, if it raised one."""


def attempt_of(step: Step, outcome: Outcome, turn: int, event: Finished) -> Attempt:
    """The facts that need no history."""
    action, wording = step.action, _wording(step)
    subject = action.subject[: 2 * _WORDING].strip().partition("\n")[0]
    # `sed -i ... && pytest` has edited, whatever the tests say.
    done = not (outcome.refused if action.kind == "shell" else outcome.error)
    may_wait = action.kind != "edit" and not outcome.refused
    sleeps = may_wait and _sleeps(step, wording)
    waits = sleeps or (may_wait and _unfinished(outcome.text))
    unknown = action.kind == "other" or bool(_SCRIPT.search(wording))
    appends = any(write.change and write.change.append for write in action.writes)
    replaces, leaves = _passage(step, wording) if done and action.kind == "edit" else (0, 0)
    missed = action.kind == "read" and bool(outcome.error)  # `Makefile` looks like no path.
    return Attempt(
        turn=turn,
        step=step.index,
        label=subject if action.kind == "shell" and subject else f"{step.call.name} {subject}",
        call=hash(action.fingerprint),
        wording=" ".join(wording.split()),
        targets=_targets(subject or wording) or frozenset([subject] if missed else ()),
        verbatim=hash(step.result.text),
        outcome=outcome.key,
        error=outcome.error,
        quote="" if step.index in event.private and not outcome.refused else outcome.quote,
        refused=outcome.refused,
        reads=not action.may_write,
        runs=action.kind == "shell" and action.may_write,
        edits=done and (bool(action.writes) or action.kind == "edit"),
        types_text=done and (appends or action.kind == "edit"),
        replaces=replaces,
        leaves=leaves,
        opaque=unknown and action.may_write and not (outcome.error or action.writes or waits),
        sleeps=sleeps,
        waits=waits,
        quiet=len(outcome.text) < _SHORT,
        at=event.at,
    )


def _passage(step: Step, wording: str) -> tuple[int, int]:
    """An edit names its place by the old text, by the whole file, or by a first line's number."""
    old = new = wording.partition(":")[0]
    text = wording
    for write in step.action.writes[:1]:
        if write.change and write.change.replacements:
            old, new = write.change.replacements[0]
            text = new
        elif write.change and write.change.text and not write.change.append:
            old, new, text = write.path, write.path, write.change.text
        else:
            return 0, 0
    return hash(old), hash(new) if "\n" in text.strip() else 0


def _targets(text: str) -> frozenset[str]:
    return frozenset(word.removeprefix("./") for word in _WORD.findall(text) if _PATH.search(word))


def _wording(step: Step) -> str:
    arguments = step.call.arguments
    if isinstance(arguments, str):
        text = arguments
    elif step.action.kind == "shell" and (
        command := arguments.get("command", arguments.get("cmd"))
    ):
        text = " ".join(map(str, command)) if isinstance(command, list) else str(command)
    else:
        text = "\n".join(str(arguments[name]) for name in sorted(arguments))
    return text if len(text) <= 2 * _WORDING else text[:_WORDING] + text[-_WORDING:]


def _sleeps(step: Step, wording: str) -> bool:
    arguments = step.call.arguments
    empty_command = step.action.kind == "shell" and not step.action.subject.strip()
    if empty_command or (not isinstance(arguments, str) and arguments.get("command") == ""):
        return True
    return bool(_WAITS.search(f"{step.call.name} {wording}".lower()))


def _unfinished(text: str) -> bool:
    return bool(_UNFINISHED.search(text.lower() if len(text) < _SHORT else text[:200].lower()))
