"""Report how a Python ends: what it had imported, and whose code chose a status of 0."""

import atexit
import builtins
import os
import sys
from functools import partial

import handrail_probe as probe

PID = os.getpid()


def watch():
    atexit.register(_report)
    os._exit = partial(_exit, os._exit)
    os.execv, os.execve = partial(_replace, os.execv), partial(_replace, os.execve)
    # A runner catches SystemExit and says so itself. A plain script just ends.
    if _entry() == "-c" or (_entry() and os.path.isfile(sys.argv[0])):
        builtins.SystemExit, sys.exit = SystemExit, _raise


class SystemExit(builtins.SystemExit):
    """Python has no hook for this exception, but reads `code` once nothing has caught it."""

    __module__ = "builtins"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._raised_in = _stack()

    def __getattribute__(self, name):
        value = super().__getattribute__(name)
        if name == "code" and not value and sys._getframe().f_back is None:
            _report(getattr(self, "_raised_in", []))
        return value


def _raise(*status):
    raise SystemExit(*status)


def _exit(leave, status):
    handed_over = sys._getframe().f_back is None  # As by `atexit.register(os._exit, 0)`.
    _report([] if status else [""] if handed_over else _stack())
    leave(status)


def _replace(execute, *arguments):
    _report(_stack())
    execute(*arguments)


def _entry():
    """The project's script that was started, `-c`, or nothing for an installed program."""
    first = (getattr(sys, "argv", None) or [""])[0]
    return "-c" if first in ("-c", "-", "") else probe.inside(os.path.abspath(first)) or ""


def _stack():
    frame, files = sys._getframe(), []
    while frame:
        if not frame.f_code.co_filename.startswith("<"):
            files.append(probe.inside(os.path.abspath(frame.f_code.co_filename)))
        frame = frame.f_back
    return list(filter(None, files))


def _report(stack=()):
    if os.getpid() == PID:
        probe.report_once(exit=[*stack, _entry()] if stack else [])
