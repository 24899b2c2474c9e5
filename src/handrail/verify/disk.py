"""List what is below a folder, quickly and without following links."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path


def entries(
    folder: Path | str, prune: Callable[[os.DirEntry[str]], bool] = lambda _: False
) -> Iterator[tuple[os.DirEntry[str], os.stat_result]]:
    """Each file, link and folder, parents first. A folder that `prune` names is left out whole."""
    stack = [os.fspath(folder)]
    while stack:
        with contextlib.suppress(OSError), os.scandir(stack.pop()) as listing:
            for entry in listing:
                if entry.is_dir(follow_symlinks=False):
                    if prune(entry):
                        continue
                    stack.append(entry.path)
                try:
                    status = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                yield entry, status
