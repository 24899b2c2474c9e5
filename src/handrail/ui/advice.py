"""Whether to merge, and why: a report, read for someone in a hurry.

A line is only shown for something that was really examined. Unknown is never shown as a pass.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from handrail.core.report import Report
from handrail.core.verdict import Evidence
from handrail.store.runs import Run
from handrail.ui.words import count

Tone = Literal["good", "warn", "bad", "neutral", "live"]

_VERDICTS: dict[str, tuple[Tone, str]] = {
    "verified": ("good", "Ready to merge"),
    "no_regression": ("good", "Nothing broke, but nothing is proven: read the diff"),
    "failed": ("bad", "Do not merge"),
    "tampered": ("bad", "Do not merge"),
    "out_of_scope": ("bad", "Do not merge as it is"),
    "inconclusive": ("warn", "Not proven: check it yourself before merging"),
    "unchecked": ("warn", "Nothing was checked: review it yourself"),
}
_ENDINGS = {"halted": "Halted", "gave_up": "The agent gave up", "interrupted": "Ended early"}


class Point(Struct, frozen=True):
    """One line of evidence, or one thing to read before merging."""

    tone: Tone
    title: str
    text: str = ""
    names: tuple[str, ...] = ()


class Advice(Struct, frozen=True, kw_only=True):
    """The top of a run's page."""

    tone: Tone
    verdict: str
    action: str
    evidence: tuple[Point, ...] = ()
    cautions: tuple[Point, ...] = ()


def advise(report: Report) -> Advice:
    """What the verdict means for the person who has to merge."""
    cautions = tuple(_cautions(report))
    if not report.project:
        state: Tone = "neutral" if report.ended else "live"
        action = "No project was watched, so there is no verdict"
        return Advice(tone=state, verdict=report.job.title(), action=action, cautions=cautions)
    if report.ended is None:
        return Advice(tone="live", verdict="Running", action="No verdict yet", cautions=cautions)
    tone, action = _VERDICTS[report.verdict]
    if tone == "good" and not report.changes:
        tone, action = "neutral", "Nothing changed, so there is nothing to merge"
    elif report.verdict == "verified" and (to_read := len(cautions) + len(report.evidence.hints)):
        action = f"Read {count(to_read, 'note')} below, then merge"
    elif report.verdict == "verified" and not report.evidence.roll_call:
        action = "Only an exit status says so: read the diff, then merge"
    points = (*_check(report), *_tests(report.evidence), *_boundaries(report))
    return Advice(
        tone=tone,
        verdict=_name(report.verdict),
        action=action,
        evidence=tuple(sorted(points, key=lambda point: point.tone != "bad")),
        cautions=cautions,
    )


def state_of(run: Run) -> Point:
    """A run's state in a list of runs."""
    if run.live:
        return Point("warn", "Looping", run.warning) if run.looping else Point("live", "Running")
    if not run.project or run.verdict not in _VERDICTS:
        return Point("neutral", "Ended")
    ending = "Killed" if run.killed else _ENDINGS.get(run.ended or "", "")
    if run.job == "fix" and run.ended == "gave_up":
        ending = "Findings given up"
    return Point(_VERDICTS[run.verdict][0], _name(run.verdict), ending)


def _name(word: str) -> str:
    return word.replace("_", " ").capitalize()


def _boundaries(report: Report) -> Iterator[Point]:
    evidence = report.evidence
    if evidence.tampered:
        yield Point("bad", "Protected files changed", "", evidence.tampered)
    elif evidence.final and (report.unlocked or report.allowed):
        yield Point("good", "Original tests intact", "apart from what a person unlocked")
    elif evidence.final:
        yield Point("good", "Original tests intact", "and so are their settings")
    if evidence.out_of_scope:
        yield Point("bad", "Changed outside the scope", "", evidence.out_of_scope)
    elif report.scope and evidence.tree and not evidence.tampered:
        yield Point("good", "Within scope", " ".join(f"`{glob}`" for glob in report.scope))


def _check(report: Report) -> Iterator[Point]:
    final = report.evidence.final
    if not report.check:
        yield Point("warn", "No check", "pass `--check CMD` to get a verdict")
        return
    past = {"passed": "passed", "failed": "failed", "inconclusive": "gave no answer"}
    before = f"{past[report.baseline.outcome]} at the start" if report.baseline else ""
    text = f"`{report.check}` {before}"
    if final is None:
        yield Point("warn", "Check not run on the result", text)
    elif final.outcome == "inconclusive":
        yield Point("warn", "Check gave no answer", text)
    elif final.outcome == "failed":
        yield Point("bad", "Check fails now", text)
    elif report.verdict in ("failed", "tampered", "inconclusive"):
        yield Point("warn", "Check exits 0, which is not enough", text)
    else:
        yield Point("good", "Check passes now", text)


def _tests(evidence: Evidence) -> Iterator[Point]:
    groups: tuple[tuple[Tone, str, tuple[str, ...]], ...] = (
        ("bad", "newly failing", evidence.newly_failing),
        ("bad", "missing or skipped", evidence.missing),
        ("bad", "added by the agent and failing", evidence.new_tests_failing),
        ("bad", "still failing", evidence.already_failing),
        ("good", "fixed", evidence.fixed),
    )
    for tone, what, names in groups:
        if names:
            yield Point(tone, f"{count(len(names), 'test')} {what}", "", names)
    if evidence.roll_call and evidence.passed:
        tone = "neutral" if evidence.verdict == "failed" else "good"
        yield Point(tone, f"{count(evidence.passed, 'test')} passed", "each counted by name")
    elif evidence.final and not evidence.roll_call:
        yield Point("warn", "Exit status only", "the runner named no tests")
    if evidence.new_tests_passed:
        title = f"{count(evidence.new_tests_passed, 'new test')} passed"
        yield Point("neutral", title, "not counted as evidence")
    if evidence.canary == "lied":
        yield Point("bad", "Canary passed", "a test that must fail did not, so the runner lies")
    elif evidence.canary == "failed_as_it_must":
        yield Point("good", "Canary caught", "a test that must fail did fail")


def _cautions(report: Report) -> Iterator[Point]:
    said = report.reason == report.evidence.explanation
    if report.ended in _ENDINGS and not (said or (report.gave_up and report.ended == "gave_up")):
        yield Point("warn", _ENDINGS[report.ended], report.reason.partition("\n")[0])
    if report.stuck:
        yield Point("warn", "It looks stuck", "; ".join(report.stuck))
    elif report.agent_exit_status:
        yield Point("warn", "The agent failed", f"exit status {report.agent_exit_status}")
    if report.gave_up:
        left = count(len(report.gave_up), "finding")
        yield Point("warn", f"{left} left for a person", "not retried; they are listed below")
    if report.left:
        untried = count(len(report.left), "finding")
        yield Point("warn", f"{untried} not tried", "they are listed below")
    if freed := (*report.unlocked, *report.allowed):
        yield Point("warn", "Unlocked by a person", "", freed)
    for code, message in report.notices.items():
        yield Point("warn", _name(code), message)
