"""What cuts work short: `--timeout`, and Ctrl-C."""

import contextlib
import signal
import time
from collections.abc import Iterator

from handrail.guards import limits
from handrail.supervisor.halted import Halted
from handrail.supervisor.session import Session

_LONGEST_ALARM = 10**8


class _TimeIsUp(KeyboardInterrupt):
    """Whatever clears up after Ctrl-C clears up after this."""


class Clock:
    """`--timeout`, counted from now."""

    def __init__(self, session: Session) -> None:
        self._session, self._limit = session, session.settings.timeout or 0
        self._end = time.monotonic() + self._limit

    def left(self) -> float | None:
        """Seconds; None with no limit. Raises Halted once it has passed."""
        if not self._limit:
            return None
        if (seconds := self._end - time.monotonic()) <= 0:
            raise self.halt()
        return seconds

    def halt(self) -> Halted:
        """Record that the time is up."""
        return self._session.halt_for(limits.timed_out(0, self._limit))

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Break the block off with Halted when the time is up. Blocks must not be nested."""

        def ring(*_: object) -> None:
            raise _TimeIsUp

        seconds, before = self.left(), signal.signal(signal.SIGALRM, ring)
        try:
            try:
                signal.setitimer(signal.ITIMER_REAL, min(seconds or 0, _LONGEST_ALARM))
                yield
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
                signal.signal(signal.SIGALRM, before)
        except _TimeIsUp:
            raise self.halt() from None


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C waits until the end of the block."""
    pending: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = {n: signal.signal(n, lambda number, _: pending.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if pending:
        signal.raise_signal(pending[0])
