"""`handrail fix` in a terminal: the progress bar, each diff and its question, and the summary."""

import contextlib
import select
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Self

import click
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from handrail.core.records import FindingOutcome
from handrail.fix.job import FixReport
from handrail.fix.person import Answer
from handrail.ui.terminal import console, money, plain, say
from handrail.ui.words import count, duration
from handrail.workspace.diff import FileDiff

_ANSWERS: tuple[Answer, ...] = ("yes", "no", "all", "quit")
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_MOST_LISTED = 10


class Terminal:
    """Everything goes to stderr. Answers come from stdin, which may be a pipe."""

    def __init__(self) -> None:
        screen = console(stderr=True)
        columns = BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn()
        self._bar = Progress(
            *columns,
            TextColumn("{task.description}", markup=False),
            console=screen,
            transient=True,
            redirect_stdout=False,
            disable=not screen.is_terminal,
        )
        self._task = self._bar.add_task("Starting", total=None)
        self._input_ended = sys.stdin is None
        self._logged = -1

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    @property
    def present(self) -> bool:
        """A pipe that is open and silent may yet bring an answer."""
        if not (self._input_ended or sys.stdin.isatty()):
            ready = select.select([sys.stdin], [], [], 0)[0]
            self._input_ended = bool(ready) and not sys.stdin.buffer.peek(1)  # type: ignore[union-attr]
        return not self._input_ended

    def say(self, message: str) -> None:
        """One line."""
        say(message)

    def progress(self, doing: str, settled: int, total: int) -> None:
        """With no terminal for a bar, a line for each tenth of the work."""
        self._bar.update(
            self._task, description=plain(doing), completed=settled, total=total or None
        )
        if self._bar.disable and total and (tenths := 10 * settled // total) > self._logged:
            self._logged = tenths
            say(f"[{'#' * tenths:.<10}] {settled}/{total} {doing}")

    def show(self, titles: Sequence[str], source: str, diffs: Sequence[FileDiff]) -> None:
        """A diff is shown whole and as it is, since it is what the person approves."""
        lines = ["", *(click.style(plain(title), bold=True) for title in titles)]
        lines.append(click.style(plain(f"from {source}"), dim=True))
        for diff in diffs:
            path = diff.path.replace("\n", "\\n")
            lines.append(plain(f"--- a/{path}\n+++ b/{path} {diff.note}".rstrip()))
            rows = diff.patch.replace("\x1b", "\\x1b").replace("\r\n", "\n").split("\n")[:-1]
            lines += [click.style(plain(row), fg=_COLOURS.get(row[:1])) for row in rows]
        with self.paused():
            click.echo("\n".join(lines), err=True)

    def ask(self) -> Answer:
        """An empty line, or the end of input, is a no."""
        with self.paused():
            while True:
                question = "Verify and commit it? [y]es, [N]o, [a]ll the rest, [q]uit: "
                click.echo(question, err=True, nl=False)
                line = sys.stdin.buffer.readline()
                self._input_ended = not line
                if not (line and sys.stdin.isatty()):
                    click.echo(err=True)
                typed = line.decode(errors="replace").strip().lower() or "no"
                for answer in _ANSWERS:
                    if answer.startswith(typed):
                        return answer

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Take the bar away for a while."""
        self._stop()
        yield
        self._bar.start()

    def _stop(self) -> None:
        if not self._bar.disable:
            self._bar.stop()


def print_fix_summary(report: FixReport) -> None:
    """What was fixed, and each finding that is left for a person, with the reason."""
    lines = ["", click.style(plain(report.evidence.explanation), bold=True)]
    if report.ended in ("halted", "interrupted") and report.reason != report.evidence.explanation:
        lines.append(plain(report.reason))
    if given_up := len(report.gave_up):
        need = "need" if given_up > 1 else "needs"
        heading = (
            f"Gave up on {count(given_up, 'finding')}: not retried, and {need} fixing by hand."
        )
        lines += _listed("These would be given up:" if report.dry_run else heading, report.gave_up)
    lines += _untried(report)
    lines.append("")
    lines += [plain(f"Note: {text}") for text in report.notices.values()]
    if report.branch:
        lines.append(
            f"You are on the new branch, with {count(report.commits, 'commit')}. Nothing was "
            "pushed; `git switch -` goes back."
        )
    cost = f", {money(report.cost_usd)}" if report.cost_usd is not None else ", cost unknown"
    calls = f"{count(report.model_calls, 'model call')}{cost}, " if report.model_calls else ""
    lines.append(click.style(f"{calls}{duration(report.seconds)}, run {report.run}", dim=True))
    click.echo("\n".join(lines), err=True)


def _untried(report: FixReport) -> Iterator[str]:
    """Grouped by reason, since hundreds can share one."""
    groups = defaultdict(list)
    for finding in report.left:
        groups[finding.reason].append(finding.title)
    for reason, titles in groups.items():
        heading = count(len(titles), "finding") + ("." if report.dry_run else " left.")
        yield from ("", click.style(plain(f"{heading} {reason}"), fg="yellow"))
        yield from (f"  {plain(title)}" for title in titles[:_MOST_LISTED])
        if len(titles) > _MOST_LISTED:
            yield f"  and {len(titles) - _MOST_LISTED:,} more: --report lists them all"


def _listed(heading: str, findings: Sequence[FindingOutcome]) -> list[str]:
    rows = (f"  {plain(each.title)}\n      {plain(each.reason)}" for each in findings)
    return ["", click.style(heading, fg="yellow"), *rows]
