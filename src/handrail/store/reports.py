"""The report of a stored run, which may never have reached its end."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from handrail.core.records import Record
from handrail.core.report import Report, build_report
from handrail.store.runs import Run


def report_of(run: Run, journal: Sequence[Record], state_folder: Path) -> Report:
    """A killed run's journal lists no changes, so they come from its last checkpoint."""
    report = build_report(run.id, journal, live=run.live)
    if not run.killed:
        return report
    from handrail.workspace.history import open_history

    history = open_history(state_folder, run.id)
    saved = history.checkpoints() if history else []
    changes = tuple(history.changes(saved[0], saved[-1])) if history and saved else ()
    known = "are those up to the last checkpoint" if saved else "are not known on this machine"
    return replace(
        report,
        changes=changes,
        changed_files=tuple(change.path for change in changes),
        notices={**report.notices, "KILLED": f"The changes {known}."},
    )
