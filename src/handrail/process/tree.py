"""An agent and everything that it starts, sharing our terminal and never outliving us."""

import asyncio
import contextlib
import os
import subprocess
import sys
import termios
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from handrail.process import keeper

# Show the cursor; reset colours; leave the alternate screen, mouse, focus and paste reporting.
_SANE_SCREEN = "\x1b[?25h\x1b[0m\x1b[?1047l\x1b[?1000l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[<u\n"


@contextlib.asynccontextmanager
async def process_tree(
    argv: Sequence[str],
    env: Mapping[str, str],
    *,
    stdout: int | None = None,
    pulse: Path | None = None,
) -> AsyncIterator["asyncio.Future[int]"]:
    """Start `argv` and give its exit status to come. On leaving, none of its processes is left.

    `env` must hold `keeper.RUN_VARIABLE`, with a value unique to this run. The file `pulse` is
    touched once the last process is gone, so that `undo` knows until when a killed run wrote.
    """
    libraries = Path(cast(str, cast(ModuleSpec, find_spec("psutil")).origin)).parents[1]
    theirs, ours = os.pipe()
    with _terminal_kept(), open(ours, "wb") as lifeline:
        with open(theirs, "rb"):
            command = [sys.executable, "-I", "-S", keeper.__file__, str(theirs), str(libraries)]
            child = subprocess.Popen(
                [*command, str(pulse or ""), *argv], env=env, stdout=stdout, pass_fds=[theirs]
            )
        exited = asyncio.ensure_future(asyncio.to_thread(child.wait))
        try:
            yield exited
        finally:
            lifeline.close()
            if await exited < 0:  # The keeper itself was killed.
                keeper.end_tree(env[keeper.RUN_VARIABLE])


def is_ours(pid: int, marker: str) -> bool:
    """Whether a process is one that we started, or may be: one that is gone cannot be cleared."""
    import psutil

    try:
        process = psutil.Process(pid)
        descends = any(parent.pid == os.getpid() for parent in process.parents())
        return descends or process.environ().get(keeper.RUN_VARIABLE) == marker
    except psutil.Error:
        return True


@contextlib.contextmanager
def _terminal_kept() -> Iterator[None]:
    """Put the terminal back if a full-screen agent was ended before it could."""
    before = termios.tcgetattr(0) if os.isatty(0) else None
    try:
        yield
    finally:
        with contextlib.suppress(termios.error, OSError):
            if before and os.tcgetpgrp(0) == os.getpgrp() and termios.tcgetattr(0) != before:
                termios.tcsetattr(0, termios.TCSAFLUSH, before)
                if sys.stderr.isatty():
                    sys.stderr.write(_SANE_SCREEN)
