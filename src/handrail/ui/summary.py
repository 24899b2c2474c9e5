"""A run's report on one screen."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence

import click

from handrail.core.report import Report
from handrail.core.rulings import Intervention
from handrail.ui.terminal import money, plain
from handrail.ui.words import count, duration

_COLOURS = {
    "verified": "green",
    "no_regression": "green",
    "failed": "red",
    "tampered": "red",
    "out_of_scope": "red",
    "inconclusive": "yellow",
    "unchecked": "yellow",
}
_MARKS = {"added": "+", "modified": "~", "deleted": "-"}
_VERBS = {"warn": "warned of", "nudge": "told the agent", "refuse": "refused", "halt": "halted on"}
_LABEL = 11
Row = tuple[str, str]


def print_summary(report: Report, *, stderr: bool = False) -> None:
    """Print the verdict, what changed, what Handrail did, and what to do next."""
    width = min(max(shutil.get_terminal_size().columns, 60), 110)
    title = "RUNNING" if report.ended is None else report.verdict.upper().replace("_", " ")
    badge = click.style(f" {title} ", fg=_COLOURS[report.verdict], bold=True, reverse=True)
    lines = ["", f"{badge} {click.style(f'handrail run {report.run}', dim=True)}"]
    last = None
    for label, text in _rows(report):
        wrapped = click.wrap_text(" ".join(plain(text).split()), width - _LABEL).split("\n")
        for line in wrapped if len(wrapped) <= 4 else [*wrapped[:3], wrapped[3][:-3] + "..."]:
            margin = f" {label if label != last else ''}".ljust(_LABEL)
            lines.append(click.style(margin, bold=True) + line)
            last = label
    click.echo("\n".join(lines), err=stderr)


def next_prompt(report: Report) -> str:
    """A short prompt for another attempt, from the check's real error. Empty if there is none."""
    final = report.evidence.final
    if report.verdict != "failed" or final is None:
        return ""
    lines = [line.strip() for line in final.tail.splitlines() if line.strip()]
    marked = [line for line in lines if _looks_like_an_error(line)]
    error = " ".join((marked or lines or ["no output"])[-1].split())[:160]
    return f"`{report.check}` fails with: {error}. Find the root cause and fix it in the source."


def _looks_like_an_error(line: str) -> bool:
    starts = ("E ", "error", "--- FAIL", "FAILED ", "not ok", "panic", "assert")
    return line.startswith(starts) or "Error:" in line


def _rows(report: Report) -> Iterator[Row]:
    yield "Verdict", report.evidence.explanation
    yield from _tests(report)
    if report.ended in ("halted", "gave_up"):
        yield "Halted" if report.ended == "halted" else "Gave up", report.reason.partition("\n")[0]
    elif report.ended == "interrupted":
        yield "Ended", report.reason
    elif report.agent_exit_status:
        yield "Agent", f"exited with status {report.agent_exit_status}"
    if report.ended:
        changes = [f"{_MARKS[change.kind]}{change.path}" for change in report.changes]
        yield "Changed", _some(changes, 6) or "nothing"
    yield from _actions(report)
    hints = report.evidence.hints
    yield from (("Review", f"{hint.path}:{hint.line} {hint.message}") for hint in hints[:2])
    if len(hints) > 2:
        yield "Review", f"and {len(hints) - 2} more: handrail show --html FILE"
    yield from (("Note", message) for message in report.notices.values())
    if report.job == "verify":
        return
    yield "Used", _usage(report)
    if report.stuck:
        yield "Stuck?", f"It looks stuck: {'; '.join(report.stuck)}."
    if prompt := next_prompt(report):
        yield "Try next", f'"{prompt}"'
    if report.changes:
        yield "Undo", "`handrail diff` shows the changes; `handrail undo` takes them back"


def _tests(report: Report) -> Iterator[Row]:
    evidence = report.evidence
    groups = {
        "fixed": evidence.fixed,
        "newly failing": evidence.newly_failing,
        "already failing": evidence.already_failing,
        "missing or skipped": evidence.missing,
        "new and failing": evidence.new_tests_failing,
    }
    for name, tests in groups.items():
        if tests:
            yield "Tests", f"{len(tests)} {name}: {_some(tests, 2)}"


def _actions(report: Report) -> Iterator[Row]:
    if report.job != "verify":
        done = Counter(map(_describe, report.interventions))
        phrases = [text if n == 1 else f"{text} ({n} times)" for text, n in done.items()]
        yield from (("Handrail", phrase) for phrase in phrases[:4])
        if len(phrases) > 4:
            yield "Handrail", f"and {len(phrases) - 4} more: handrail show --json"
        if report.repairs:
            yield "Handrail", f"repaired {count(report.repairs, 'malformed tool call')}"
        if not (phrases or report.repairs):
            yield "Handrail", "never stepped in"
    if freed := (*report.unlocked, *report.allowed):
        yield "Unlocked", _some(freed, 6)


def _describe(intervention: Intervention) -> str:
    about = _some(intervention.paths, 2) or intervention.rule.replace("_", " ")
    text = f"{_VERBS[intervention.effect]} {intervention.code}" + (f": {about}" if about else "")
    arrived = intervention.delivered or intervention.effect == "warn"
    return text if arrived else f"{text}, which never reached the model"


def _usage(report: Report) -> str:
    cost = "cost unknown" if report.cost_usd is None else money(report.cost_usd)
    if report.budget_usd is not None:
        cost += f" (cap {money(report.budget_usd)})"
    if report.cost_is_api_equivalent:
        cost += " at API-equivalent prices"
    parts = [
        count(report.steps, "step"),
        count(report.model_calls, "model call"),
        cost,
        duration(report.seconds),
    ]
    if saved := report.trimmed:
        worth = "" if saved.usd is None else f" ({money(saved.usd)})"
        parts.append(f"trimming saved {saved.tokens:,} billed tokens{worth}")
    return ", ".join(parts)


def _some(names: Sequence[str], most: int) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
