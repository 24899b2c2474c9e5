"""Loops of edits that get nowhere."""

from collections.abc import Sequence
from itertools import pairwise

from handrail.core.loops import LoopLimits
from handrail.guards.attempts import Attempt
from handrail.guards.patterns import Pattern, at_steps, named, streak, times


def revert(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """Two changes that take turns: each is made again after the other."""
    if not now.change:
        return None
    changes = list({a.turn: a for a in (*past, now) if a.change}.values())
    count = 2
    while count < len(changes) and changes[-count - 1].change == changes[-count + 1].change:
        count += 1
    swings = changes[-count:]
    if count <= limits.repeats or swings[-2].change == now.change:
        return None
    # Switching a change off and on, to try something new under each, is an experiment.
    tried = {a.call for a in past if a.turn <= swings[-2].turn}
    if count < 2 * limits.repeats and any(a.call not in tried for a in past):
        return None
    return Pattern(
        "revert",
        swings,
        f"The same change was made and taken back again ({named(now)}, {at_steps(swings)}).",
        "Neither version works. Find out why before you edit again.",
    )


def same_edit(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """One edit sent again and again. Its results may differ, because the file grows."""
    if not now.types_text:
        return None
    same = streak(past, now, lambda a: a.call == now.call)
    if len(same) < limits.repeats:
        return None
    return Pattern(
        "repeat",
        same,
        f"The same edit, {named(now)}, was made {times(same)}.",
        "Read the file: it may now hold the text several times.",
    )


def no_effect(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """Commands that should change a file, each followed by a look that shows it as it was."""
    if not now.reads or now.error:
        return None
    looks = [
        (before, a)
        for before, a in pairwise((now, *past, now))
        if (a.call, a.outcome) == (now.call, now.outcome)
    ]
    tries = looks[1 - limits.repeats :]
    if len(looks) < limits.repeats or not all(_aims_at(before, now) for before, _ in tries):
        return None
    return Pattern(
        "no-effect",
        [a for pair in tries for a in pair],
        f"Your commands are not changing what {named(now)} shows: it was the same "
        f"{times([look for _, look in looks])}.",
        "They probably match nothing. Check the exact text, or use another way to edit.",
    )


def _aims_at(command: Attempt, look: Attempt) -> bool:
    """An edit tool says when it misses; a shell command may not."""
    writes = command.opaque or (command.edits and not command.types_text)
    return (
        writes and not command.on_disk and any(target in command.wording for target in look.targets)
    )


def rewrite(limits: LoopLimits, past: Sequence[Attempt], now: Attempt) -> Pattern | None:
    """One passage written over and over, with nothing read or run to learn from."""
    if not now.leaves:
        return None
    drafts = [now]
    for a in reversed(streak(past, now, lambda a: a.edits and not a.runs)[:-1]):
        if a.leaves == drafts[0].replaces and a.turn < drafts[0].turn:
            drafts.insert(0, a)
    if len(drafts) < 2 * limits.repeats or any(a.strike for a in drafts):
        return None
    return Pattern(
        "rewrite",
        drafts,
        f"{named(now)} rewrote one passage {times(drafts)}, and no version was tried.",
        "Run the code, and let the result choose the next edit.",
    )
