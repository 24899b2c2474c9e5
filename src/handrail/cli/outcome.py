"""How every job that ends in a report begins and ends."""

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO, TypeVar

from handrail.core.errors import UsageError
from handrail.core.report import Report
from handrail.ui.summary import print_summary
from handrail.ui.terminal import as_json

R = TypeVar("R", bound=Report)


def prepare_to_report(report_file: Path | None) -> None:
    """Fail now rather than after the work, and treat a request to end like Ctrl-C."""
    if report_file and not os.access(report_file.absolute().parent, os.W_OK):
        raise UsageError(f"--report: cannot write in the folder {report_file.parent}.")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def deliver(
    report: R,
    report_file: Path | None,
    json_output: bool,
    *,
    summary: Callable[[R], None] | None = None,
) -> int:
    """Write the report where it was asked for, and give the exit status."""
    if report_file:
        report_file.write_text(as_json(report) + "\n")
    if json_output:
        with reader_may_be_gone(sys.stdout):
            print(as_json(report), flush=True)
    with reader_may_be_gone(sys.stderr):
        if summary:
            summary(report)
        else:
            print_summary(report, stderr=True)
    return report.exit_status


@contextlib.contextmanager
def reader_may_be_gone(stream: TextIO) -> Iterator[None]:
    """After `| head`, or once the terminal has closed, the exit status still gives the verdict."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
