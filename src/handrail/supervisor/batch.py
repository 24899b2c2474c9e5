"""One reply's tool results, held until they can be judged together."""

import threading

from handrail.core.calls import Call, Result


class Batch:
    """Results are counted and not matched by id, because some servers repeat ids or give none."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._awaited = 0
        self._results: list[tuple[Call, Result]] = []

    def expect(self, calls: int) -> None:
        """A reply came. Results that still wait for a call that never ran go with the next one."""
        with self._lock:
            self._awaited = 0 if self._results else calls

    def add(self, call: Call, result: Result) -> list[tuple[Call, Result]]:
        """Take a result, and give those that are ready to be judged."""
        with self._lock:
            self._results.append((call, result))
            if len(self._results) < self._awaited:
                return []
            ready, self._results, self._awaited = self._results, [], 0
        return ready
