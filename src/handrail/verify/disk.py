"""List what is below a folder, and tell when it changed, without following links."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

_MOST_MILLISECONDS = 2000


def entries(
    folder: Path | str, prune: Callable[[os.DirEntry[str]], bool] = lambda _: False
) -> Iterator[os.DirEntry[str]]:
    """Each file, link and folder, parents first. A folder that `prune` names is left out whole."""
    stack = [os.fspath(folder)]
    while stack:
        with contextlib.suppress(OSError), os.scandir(stack.pop()) as listing:
            for entry in listing:
                if entry.is_dir(follow_symlinks=False):
                    if prune(entry):
                        continue
                    stack.append(entry.path)
                yield entry


def changed_at(entry: os.DirEntry[str]) -> int:
    """The change time, which no program can set back. 0 for a file that has just gone."""
    try:
        return entry.stat(follow_symlinks=False).st_ctime_ns
    except OSError:
        return 0


def next_moment(folder: Path) -> int:
    """A change time later than that of every write so far, and no later than any to come.

    The file system's clock moves in ticks of a few milliseconds, so this waits for the next.
    """
    with tempfile.TemporaryFile(dir=folder) as file:
        first = os.fstat(file.fileno()).st_ctime_ns
        for _ in range(_MOST_MILLISECONDS):
            os.utime(file.fileno())
            if (now := os.fstat(file.fileno()).st_ctime_ns) != first:
                return now
            time.sleep(0.001)
    return first
