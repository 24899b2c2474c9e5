"""Guess which folder an agent's shell is in, where no hook says.

Some agents start a shell for each command, and others keep one, so that a `cd` lasts. Nothing on
the wire tells them apart, so the disk does: a command is read from the folder where more of the
files that it writes exist.
"""

import os
import re

from handrail.actions.describe import describe
from handrail.core.calls import Action, Call

_ONLY_MOVES = re.compile(r"cd [^;&|\n]+(?:(?:&&|;) *pwd)?")


class ShellFolder:
    """Follows one agent's calls, in order."""

    def __init__(self, start: str) -> None:
        self._start = self._kept = start
        self._meant_to_stay = False

    def describe(self, call: Call) -> Action:
        """What a call means, in the folder where it most likely runs."""
        action = fresh = describe(call, self._start)
        if fresh.kind != "shell":
            return fresh
        if self._kept != self._start:
            kept = describe(call, self._kept)
            if (_fit(kept), self._meant_to_stay) > (_fit(fresh), False):
                action = kept
        if action.moved_to and os.path.isdir(action.moved_to):
            self._kept = action.moved_to
            # A `cd` alone would be pointless if the model did not know that it lasts.
            self._meant_to_stay = _ONLY_MOVES.fullmatch(action.subject) is not None
        return action


def _fit(action: Action) -> int:
    """How many of the places that an action names are there."""
    paths = [write.path for write in action.writes]
    return sum(map(os.path.lexists, [*paths, *map(os.path.dirname, paths), action.moved_to]))
