"""Audit many runs on several cores, in order, with only a few of them in memory at once."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator

from handrail.audit.findings import Finding
from handrail.audit.recording import Recording
from handrail.audit.replay import audit
from handrail.core.policy import Policy
from handrail.core.settings import Settings
from handrail.pricing import Prices

Sourced = tuple[Recording, str]
"""A run, and the path of its log."""

_ALONE_SECONDS = 0.5
"""A shorter audit is over before a worker could start."""
_MOST_WORKERS = 6
"""One process reads the logs, and it cannot feed many more."""
_BATCH_TURNS = 300


def audit_all(runs: Iterable[Sourced], settings: Settings) -> Iterator[Finding]:
    """What the guards make of each run."""
    runs, began = iter(runs), time.process_time()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers, prices = min(cores or 1, _MOST_WORKERS), Prices(settings.prices)
    for run in runs:
        yield from _audited([run], settings, prices)
        if workers > 1 and time.process_time() - began > _ALONE_SECONDS:
            yield from _shared_out(runs, settings, workers)


def _shared_out(runs: Iterator[Sourced], settings: Settings, workers: int) -> Iterator[Finding]:
    from concurrent.futures import Future, ProcessPoolExecutor
    from multiprocessing import get_context

    # A fork would copy the progress bar's thread in the middle of whatever it was doing.
    with ProcessPoolExecutor(workers, get_context("spawn"), _start_worker) as pool:
        busy: deque[Future[list[Finding]]] = deque()
        for batch in _batches(runs):
            # Workers start here and inherit the mask, so Ctrl-C is only ever the parent's.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                busy.append(pool.submit(_work, batch, settings))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            if len(busy) > 2 * workers:
                yield from busy.popleft().result()
        for future in busy:
            yield from future.result()


def _batches(runs: Iterator[Sourced]) -> Iterator[list[Sourced]]:
    batch, turns = [], 0
    for run in runs:
        batch.append(run)
        turns += len(run[0].turns) + 1
        if turns >= _BATCH_TURNS:
            yield batch
            batch, turns = [], 0
    if batch:
        yield batch


def _start_worker() -> None:
    """A worker never outlives its parent, even one that is killed."""
    from multiprocessing import parent_process

    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _work(batch: list[Sourced], settings: Settings) -> list[Finding]:
    return _audited(batch, settings, Prices(settings.prices))


def _audited(batch: list[Sourced], settings: Settings, prices: Prices) -> list[Finding]:
    policy = Policy(on_loop=settings.on_loop or "halt", loops=settings.loops)
    return [audit(run, source, policy, prices, settings.trim_keep) for run, source in batch]
