"""Run a command to its end."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path

from msgspec import Struct

from handrail.core.errors import HandrailError, UsageError


class Completed(Struct, frozen=True):
    """`status` is None when the time limit ended the command."""

    status: int | None
    stdout: bytes
    stderr: bytes
    seconds: float

    def tail(self, lines: int = 40, characters: int = 4000) -> str:
        """The end of the output, where the error is."""
        text = (self.stdout + self.stderr)[-4 * characters :].decode(errors="replace")
        return "\n".join(text.splitlines()[-lines:])[-characters:]


class _Errands:
    """The process groups of the shell commands that one block has set off, in any thread."""

    def __init__(self) -> None:
        self.groups: set[int] = set()
        self.over = False


_ERRANDS: ContextVar[_Errands] = ContextVar("errands")


@contextlib.contextmanager
def commands_ended_on_leaving() -> Iterator[None]:
    """End the shell commands that this block's tasks and their threads still wait for.

    Each then raises, so that nobody takes its end for a result.
    """
    token = _ERRANDS.set(errands := _Errands())
    try:
        yield
    finally:
        _ERRANDS.reset(token)
        errands.over = True
        for group in list(errands.groups):
            _kill(group)


def run_command(
    command: str | Sequence[str],
    *,
    cwd: Path | str | None = None,
    env: Mapping[str, str] | None = None,
    input: bytes = b"",
    timeout: float | None = None,
    merge: bool = False,
    keep: int | None = None,
) -> Completed:
    """Run an argument list, or a string in the shell, and leave none of its process group behind.

    `merge` sends stderr to stdout, in order. `keep` reads only that many bytes from the end of
    each. Output goes to files, so a child that holds them open cannot make us wait.
    """
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        stdin, stdout, stderr = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
        stdin.write(input)
        stdin.seek(0)
        try:
            child = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=stdin,
                stdout=stdout,
                stderr=stdout if merge else stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise UsageError(f"Cannot start {argv[0]}: {error.strerror}.") from error
        if isinstance(command, str):
            stack.enter_context(_ended_with_us(child.pid))
        status = _wait(child, timeout)
        outputs = []
        for file in (stdout, stderr):
            size = file.seek(0, os.SEEK_END)
            file.seek(0 if keep is None else max(0, size - keep))
            outputs.append(file.read())
    return Completed(status, outputs[0], outputs[1], time.monotonic() - started)


@contextlib.contextmanager
def _ended_with_us(group: int) -> Iterator[None]:
    """If we are killed, the pipe closes, and a waiting shell ends the process group."""
    argv = ["/bin/sh", "-c", f"read _; kill -s KILL -- -{group}"]
    quiet, errands = subprocess.DEVNULL, _ERRANDS.get(_Errands())
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}, start_new_session=True
    ) as waiter:
        errands.groups.add(group)
        try:
            if errands.over:
                _kill(group)
            yield
        finally:
            errands.groups.discard(group)
            waiter.kill()
    if errands.over:
        raise HandrailError("The command was ended, because nobody waits for it.")


def _wait(child: subprocess.Popen[bytes], timeout: float | None) -> int | None:
    try:
        return child.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        _kill(child.pid)
        child.wait()


def _kill(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
