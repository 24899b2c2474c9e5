"""Keep a record of when the run was last alive, and keep the watcher's queue short.

A run that is killed takes no last checkpoint. `undo` then tells the agent's last writes from what
a person did afterwards by the time on this file, which is renewed as soon as anything is written.
"""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from handrail.workspace.watcher import Watcher

_QUIET_SECONDS = 0.2
_BUSY_SECONDS = 0.005


@contextlib.contextmanager
def pulse(path: Path, watcher: Watcher) -> Iterator[None]:
    """Touch `path` from a thread until the block ends."""
    wake, waker = os.pipe()
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(_BUSY_SECONDS):
            watcher.wait(_QUIET_SECONDS, wake)
            with contextlib.suppress(OSError):
                os.utime(path)

    thread = threading.Thread(target=beat, name="handrail-pulse", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        os.write(waker, b".")
        thread.join()
        os.close(wake)
        os.close(waker)
