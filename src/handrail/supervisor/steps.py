"""Number a run's tool calls, pair each with its result, and word its record."""

import threading
import time
from collections.abc import Callable

from handrail.actions.describe import describe
from handrail.core import records
from handrail.core.calls import Action, Call, Result, Step

_MOST_PENDING = 500
_LONGEST_TEXT = 2000


class Steps:
    """Safe to call from any thread. One door may propose a call, and the other see its result."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending: dict[str, list[tuple[int, Call, Action]]] = {}
        self._proposed = self._finished = 0

    @property
    def count(self) -> int:
        """How many tool calls have been seen."""
        return max(self._proposed, self._finished)

    def propose(self, call: Call, action: Action) -> int:
        """Give a call its number. Some servers give many calls one id, so each id has a queue."""
        with self._lock:
            index = self.count
            self._proposed = index + 1
            waiting = self._pending.setdefault(call.id, [])
            waiting.append((index, call, action))
            del waiting[:-_MOST_PENDING]
            if len(self._pending) > _MOST_PENDING:
                del self._pending[next(iter(self._pending))]
        return index

    def finish(self, call: Call, result: Result, cwd: str) -> Step:
        """A call with its result, under the number that it was proposed with."""
        with self._lock:
            waiting = self._pending.pop(call.id, [])
            entry = next((one for one in reversed(waiting) if one[1] == call), None)
            entry = entry or (waiting[-1] if waiting else None)
            if rest := [one for one in waiting if one is not entry]:
                self._pending[call.id] = rest
            index, proposed, action = entry or (self._finished, None, None)
            self._finished += 1
        if action is None or proposed != call:
            action = describe(call, cwd)
        return Step(index, call, action, result)


def record_of(
    step: Step, conversation: str, private: bool, clean: Callable[[str], str]
) -> records.ToolCall:
    """Output can quote any file, so only an error's last line is kept."""
    quotable = step.result.failed and not private
    error = step.result.text[-_LONGEST_TEXT:].strip().rpartition("\n")[2] if quotable else ""
    subject = step.action.subject[:_LONGEST_TEXT].partition("\n")[0]
    return records.ToolCall(
        at=time.time(),
        step=step.index,
        conversation=conversation,
        tool=clean(step.call.name[:_LONGEST_TEXT])[:200],
        subject=clean(subject)[:200],
        failed=step.result.failed,
        excerpt=clean(error)[:200],
    )
