"""How every job that ends in a report begins and ends."""

import os
import signal
from pathlib import Path

from handrail.core.errors import UsageError
from handrail.core.report import Report
from handrail.ui.summary import print_summary
from handrail.ui.terminal import as_json


def prepare_to_report(report_file: Path | None) -> None:
    """Fail now rather than after the work, and treat a request to end like Ctrl-C."""
    if report_file and not os.access(report_file.absolute().parent, os.W_OK):
        raise UsageError(f"--report: cannot write in the folder {report_file.parent}.")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def deliver(report: Report, report_file: Path | None, json_output: bool) -> int:
    """Write the report where it was asked for, and give the exit status."""
    if report_file:
        report_file.write_text(as_json(report) + "\n")
    if json_output:
        print(as_json(report))
    print_summary(report, stderr=True)
    return report.exit_status
