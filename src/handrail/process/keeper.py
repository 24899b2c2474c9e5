"""The agent's parent: a small process that ends the agent's whole tree when Handrail lets go.

Handrail cannot clean up after its own `kill -9`, and it cannot put the agent in a process group
of its own without taking the terminal from one of them. So this program holds one end of a pipe.
When the pipe closes, for any reason, or the agent exits, it ends whatever is left.

It runs under `python -I -S`, and imports nothing of Handrail's.
"""

import ctypes
import os
import select
import signal
import sys
import time

RUN_VARIABLE = "HANDRAIL_RUN"
"""Inherited by the agent's processes. It names the run's control socket."""

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_PATIENCE_SECONDS = 2.0


def end_tree(marker: str, parent: int | None = None) -> None:
    """Ask `parent`'s descendants and all who inherited `marker` to end, then make them."""
    import contextlib

    import psutil

    def members() -> set[psutil.Process]:
        found = set(psutil.Process(parent).children(recursive=True)) if parent else set()
        if not (parent and sys.platform == "linux"):  # Orphans have left the family.
            everyone = psutil.process_iter(["environ"])
            found |= {p for p in everyone if (p.info["environ"] or {}).get(RUN_VARIABLE) == marker}
        alive = set()
        for process in found:
            with contextlib.suppress(psutil.Error):
                if process.pid != os.getpid() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.add(process)
        return alive

    asked: set[psutil.Process] = set()
    started = time.monotonic()
    while (left := members()) and (waited := time.monotonic() - started) < 3 * _PATIENCE_SECONDS:
        for process in left:
            with contextlib.suppress(psutil.Error):
                if waited > _PATIENCE_SECONDS:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked |= left
        time.sleep(0.02)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _start(argv: list[str]) -> int:
    if agent := os.fork():
        return agent
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that is inherited.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"handrail: Cannot start {argv[0]}: {error.strerror}.", file=sys.stderr, flush=True)
    os._exit(126)


def _wait(agent: int, lifeline: int, wakeups: int) -> int:
    """The agent's exit status as a shell would give it, or 128 + SIGTERM if Handrail let go."""
    while lifeline not in select.select([lifeline, wakeups], [], [])[0]:
        os.read(wakeups, 256)
        while (child := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
            if child[0] != agent:
                continue
            if not os.WIFSTOPPED(child[1]):
                status = os.waitstatus_to_exitcode(child[1])
                return status if status >= 0 else 128 - status
            if os.isatty(0):  # It suspended itself on Ctrl-Z, and the shell waits for the job.
                os.killpg(0, signal.SIGTSTP)
    return 128 + signal.SIGTERM


def _childless() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return True
    return False


def _main(lifeline: int, libraries: str, pulse: str, argv: list[str]) -> int:
    os.set_inheritable(lifeline, False)
    sys.path.append(libraries)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    wakeups, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP):
        if number == signal.SIGCHLD or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    status = _wait(_start(argv), lifeline, wakeups)
    if sys.platform != "linux" or not _childless():
        end_tree(os.environ[RUN_VARIABLE], os.getpid())
        _childless()
    if os.path.exists(pulse):
        os.utime(pulse)
    return status


if __name__ == "__main__":
    os._exit(_main(int(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:]))
