"""An audit's findings as a page, fresh or from a saved `audit --json`."""

import json
from collections.abc import Sequence
from pathlib import Path

import msgspec

from handrail.audit.findings import Finding
from handrail.config.settings import read_text
from handrail.core.errors import UsageError
from handrail.core.rulings import GIVE_UP
from handrail.ui.results import Results, Table
from handrail.ui.terminal import money
from handrail.ui.words import count

_ACTIONS = {"warn": "warned", "nudge": "told the agent", "refuse": "refused", "halt": "halted"}


def read_findings(path: Path) -> list[Finding]:
    """The findings in a file that `handrail audit --json` printed."""
    findings = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            findings += [msgspec.convert(json.loads(line), Finding)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise UsageError(
                f"{path}, line {number}, is not what `handrail audit --json` prints: {error}."
            ) from error
    if not findings:
        raise UsageError(f"{path} is empty. Write it with `handrail audit --json`.")
    return findings


def audit_results(findings: Sequence[Finding]) -> Results:
    """The findings keep their order, so rank them first."""
    looped = [finding for finding in findings if finding.loops]
    edited = [finding for finding in findings if finding.edited_tests]
    halts = sum(any(loop.action == "halt" for loop in finding.loops) for finding in looped)
    runs = count(len(findings), "run")
    return Results(
        job="audit",
        headline=f"{len(looped):,} of {runs} looped" if looped else f"No loops in {runs}",
        tone="warn" if looped or edited else "good",
        summary="What `handrail run` would have done in these recorded runs. Nothing was changed.",
        facts={
            "Would have been halted": count(halts, "run"),
            "Steps in loops": f"{sum(finding.looping_steps for finding in looped):,}",
            "Spent in loops": _total([finding.loop_cost_usd for finding in looped], looped),
            "Spent in all": _total([finding.cost_usd for finding in findings], findings),
            "Edited existing tests": count(len(edited), "run"),
            "--trim would have saved": trim_saved(findings),
        },
        tables=[_loops(looped), _edited_tests(edited), _everything(findings)],
    )


def trim_saved(findings: Sequence[Finding]) -> str:
    """Dollars for the runs that have a price, and tokens for the rest. Always an estimate."""
    usd = sum(finding.trim_saved_usd or 0 for finding in findings)
    tokens = sum(one.trim_saved_tokens for one in findings if one.trim_saved_usd is None)
    amounts = [f"~{money(usd)}"] * bool(usd) + [f"~{tokens:,} tokens"] * bool(tokens)
    return " and ".join(amounts) or "nothing"


def _total(amounts: Sequence[float | None], findings: Sequence[Finding]) -> str:
    known = [amount for amount in amounts if amount is not None]
    if amounts and not known:
        return "unknown"
    about = "~" if any(finding.estimated for finding in findings) else ""
    return f"{'at least ' if len(known) < len(amounts) else ''}{about}{money(sum(known))}"


def _loops(findings: Sequence[Finding]) -> Table:
    rows = [
        (
            f"`{finding.id}`",
            finding.loops[0].message.removesuffix(GIVE_UP),
            _actions(finding),
            finding.looping_steps,
            _total([finding.loop_cost_usd], [finding]),
        )
        for finding in findings
    ]
    columns = ("Run", "First alarm", "Handrail would have", "Steps in loops", "Their cost")
    return Table("Loops", columns, rows, "No run looped.")


def _actions(finding: Finding) -> str:
    first = {loop.action: loop.step for loop in reversed(finding.loops)}
    in_order = sorted(first.items(), key=lambda item: item[1])
    return ", then ".join(f"{_ACTIONS[action]} at step {step}" for action, step in in_order)


def _edited_tests(findings: Sequence[Finding]) -> Table:
    rows = [
        (f"`{finding.id}`", f"`{edit.path}`", edit.step)
        for finding in findings
        for edit in finding.edited_tests
    ]
    return Table("Edited tests", ("Run", "File", "Step"), rows, "No run edited an existing test.")


def _everything(findings: Sequence[Finding]) -> Table:
    rows = [
        (
            f"`{finding.id}`",
            finding.task,
            finding.model or "unknown",
            finding.steps,
            len(finding.loops),
            _total([finding.cost_usd], [finding]),
            trim_saved([finding]),
            f"`{finding.source}`",
        )
        for finding in findings
    ]
    columns = ("Run", "Task", "Model", "Steps", "Alarms", "Cost", "--trim saves", "Log")
    return Table("All runs", columns, rows)
