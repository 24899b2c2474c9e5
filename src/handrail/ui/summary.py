"""A run's report on one screen."""

import re
import shutil
import textwrap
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
_MOST_LINES = 21
_LONGEST_LIST = 110
Row = tuple[str, str]


def print_summary(report: Report, *, stderr: bool = False) -> None:
    """Print the verdict, what changed, what Handrail did, and what to do next."""
    width = min(max(shutil.get_terminal_size().columns, 60), 110)
    title, colour = report.verdict.upper().replace("_", " "), _COLOURS[report.verdict]
    if report.ended is None:
        title = "RUNNING"
    elif report.ended == "gave_up" and report.verdict in ("failed", "unchecked", "no_regression"):
        title, colour = "GAVE UP", "yellow"
    badge = click.style(f" {title} ", fg=colour, bold=True, reverse=True)
    lines = ["", f"{badge} {click.style(f'handrail run {report.run}', dim=True)}"]
    rows = [
        (
            label,
            textwrap.wrap(" ".join(plain(text).split()), width - _LABEL, break_on_hyphens=False),
        )
        for label, text in _rows(report)
    ]
    most = next((n for n in (4, 3) if sum(min(len(row), n) for _, row in rows) <= _MOST_LINES), 2)
    last = None
    for label, row in rows:
        for line in row if len(row) <= most else [*row[: most - 1], row[most - 1][:-3] + "..."]:
            margin = f" {label if label != last else ''}".ljust(_LABEL)
            lines.append(click.style(margin, bold=True) + line)
            last = label
    click.echo("\n".join(lines), err=stderr)


def next_prompt(report: Report) -> str:
    """A short prompt for another attempt, from the real error. Empty if there is none."""
    evidence = report.evidence
    strayed = evidence.tampered or evidence.out_of_scope
    check = evidence.final or report.baseline
    if (strayed or report.verdict == "failed") and check and check.outcome == "failed":
        lines = [line.strip() for line in check.tail.splitlines() if line.strip()]
        marked = [line for line in lines if _looks_like_an_error(line)]
        error = " ".join((marked or lines or ["no output"])[-1].split())[:160].rstrip(".")
        keep = f" Leave {_some(strayed, 2)} alone." if strayed else ""
        return f"`{report.check}` fails with: {error}. Fix the root cause in the source.{keep}"
    if evidence.new_tests_failing:
        return f"Your new tests fail: {_some(evidence.new_tests_failing, 2)}. Fix the root cause."
    if report.verdict != "verified" and any(
        done.code == "LOOP" and done.effect == "halt" for done in report.interventions
    ):
        loop = re.split(r" \(steps? \d|\. ", report.reason)[0][:240]
        return f"The last attempt looped: {loop}. Find the cause first, then try another way."
    return ""


def _looks_like_an_error(line: str) -> bool:
    starts = ("E ", "error", "--- FAIL", "FAILED ", "not ok", "panic", "assert")
    return line.startswith(starts) or "Error:" in line


def _rows(report: Report) -> Iterator[Row]:
    yield "Verdict", report.evidence.explanation
    yield from _tests(report)
    if report.ended in ("halted", "gave_up"):
        yield "Halted" if report.ended == "halted" else "Gave up", report.reason.partition("\n")[0]
    elif report.ended == "interrupted" and report.reason != report.evidence.explanation:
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
    if report.job == "fix":
        yield from _findings(report)
        return
    yield from _stuck(report)
    if prompt := next_prompt(report):
        yield "Try next", f'"{prompt}"'
    if report.changes:
        yield "Undo", f"handrail undo --run {report.run} (`diff` shows the changes)"


def _stuck(report: Report) -> Iterator[Row]:
    signs = list(report.stuck)
    went_badly = report.verdict == "failed" or report.exit_status == 4
    if went_badly and any(done.code == "LOOP" for done in report.interventions):
        signs.insert(0, "it repeated itself")
    if signs:
        yield "Stuck?", f"It looks stuck: {'; '.join(signs)}."
    elif went_badly and report.ended == "exited":
        yield "Stuck?", "No sign of it: the agent changed files and ended normally."


def _findings(report: Report) -> Iterator[Row]:
    yield "Fixed", count(len(report.fixed), "finding")
    yield from (("Gave up", f"{one.title}: {one.reason}") for one in report.gave_up[:5])
    if len(report.gave_up) > 5:
        yield "Gave up", f"and {len(report.gave_up) - 5} more: handrail show --json"
    if report.left:
        yield "Not tried", f"{count(len(report.left), 'finding')}: {report.left[0].reason}"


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
        alike: dict[tuple[str, str, bool], list[Intervention]] = {}
        for done in report.interventions:
            arrived = done.delivered or done.effect == "warn"
            alike.setdefault((done.effect, done.code, arrived), []).append(done)
        phrases = [_describe(group, arrived) for (_, _, arrived), group in alike.items()]
        most = 4 if len(phrases) == 4 else 3
        yield from (("Handrail", phrase) for phrase in phrases[:most])
        if len(phrases) > most:
            yield "Handrail", f"and {len(phrases) - most} more: handrail show --json"
        if report.repairs:
            yield "Handrail", f"repaired {count(report.repairs, 'malformed tool call')}"
        if not (phrases or report.repairs or report.gave_up):
            yield "Handrail", "never stepped in"
    if freed := (*report.unlocked, *report.allowed):
        yield "Unlocked", _some(freed, 6)


def _describe(group: Sequence[Intervention], arrived: bool) -> str:
    subjects = (name for done in group for name in done.paths or [done.rule.replace("_", " ")])
    about = _some(list(dict.fromkeys(filter(None, subjects))), 3)
    text = f"{_VERBS[group[0].effect]} {group[0].code}" + (f": {about}" if about else "")
    text += f" ({len(group)} times)" if len(group) > 1 else ""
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
    while most > 1 and len(", ".join(names[:most])) > _LONGEST_LIST:
        most -= 1
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
