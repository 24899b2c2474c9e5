"""One run's page."""

from collections.abc import Sequence
from pathlib import Path

from handrail.core.records import Checkpointed, FindingOutcome, ModelCall, Record
from handrail.store.reports import report_of
from handrail.store.runs import Run
from handrail.ui.advice import advise
from handrail.ui.changes import read_changes
from handrail.ui.chart import build_chart
from handrail.ui.html import render
from handrail.ui.results import Table
from handrail.ui.summary import next_prompt
from handrail.ui.timeline import KINDS, build_timeline


def run_page(
    run: Run, journal: Sequence[Record], state: Path, *, served: bool = False, first: str = ""
) -> str:
    """The report as one self-contained page. The checkpoint `first` is sure to have its diff."""
    report = report_of(run, journal, state)
    calls = [record for record in journal if isinstance(record, ModelCall)]
    saved = [record for record in journal if isinstance(record, Checkpointed)]
    tables = [
        _findings("Given up", report.gave_up),
        *([_findings("Not tried", report.left)] if report.left else ()),
        _findings("Fixed", report.fixed),
    ]
    return render(
        "run.html",
        served=served,
        run=run,
        report=report,
        advice=advise(report),
        next_prompt=next_prompt(report),
        tables=tables if report.job == "fix" else (),
        timeline=build_timeline(journal),
        kinds=KINDS,
        chart=build_chart(calls, None if run.budget_period else report.budget_usd),
        changes=read_changes(report, saved, state, run.machine, first if served else None),
    )


def _findings(title: str, findings: Sequence[FindingOutcome]) -> Table:
    rows = [
        (finding.title, finding.reason, finding.source, f"`{finding.id}`") for finding in findings
    ]
    return Table(f"{title} ({len(rows):,})", ("Finding", "Reason", "Tried by", "Id"), rows)
