"""`handrail audit`: the guards over recorded logs."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import click

from handrail.audit.crew import Sourced, audit_all
from handrail.audit.findings import Finding
from handrail.audit.logs import Log, find_logs, own_folders
from handrail.cli.options import json_option, settings_options
from handrail.config.places import project_root
from handrail.config.settings import load_settings
from handrail.core.errors import UsageError
from handrail.core.rulings import GIVE_UP
from handrail.ui.terminal import as_json, console, money, plain, say

_FORMATS = (
    "Claude Code, Codex, Gemini CLI, Qwen Code, opencode, mini-swe-agent, SWE-agent and OpenHands "
    "logs, and JSON Lines of {id, messages}"
)


@click.command()
@click.argument(
    "paths", metavar="[PATH]...", nargs=-1, type=click.Path(exists=True, path_type=Path)
)
@settings_options("on-loop")
@click.option(
    "--top", default=20, type=click.IntRange(1), metavar="N", help="Rows in the table. Default: 20."
)
@click.option(
    "--html",
    "html_file",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write the results to this file, as a page.",
)
@json_option
def command(
    paths: tuple[Path, ...], top: int, html_file: Path | None, json_output: bool, **flags: Any
) -> None:
    """Find the runs that looped or edited tests, what loops cost, and what --trim would save.

    Each PATH is a log, or a folder of logs. With none, your own Claude Code and Codex
    sessions are read. Nothing is changed, and nothing leaves this machine.
    """
    settings = load_settings(project_root(), flags)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Lets the workers end in order.
    places = paths or own_folders()
    logs = find_logs([place for place in places if place.exists()])
    kept, runs = [], 0
    for finding in audit_all(_recorded(logs, paths), settings):
        runs += 1
        if json_output:
            print(as_json(finding, indent=None))
        if html_file or not json_output:
            kept.append(finding)
    if not runs:
        nothing = f"No recorded runs in {', '.join(map(str, places))}. Handrail reads {_FORMATS}."
        if paths:
            raise UsageError(nothing)
        say(f"{nothing} Name a log or a folder: handrail audit PATH")
        return
    kept.sort(key=_harm, reverse=True)
    if not json_output:
        _print_table(kept, top)
    if html_file:
        _write_page(kept, html_file)


def _recorded(logs: Sequence[Path], named: Sequence[Path]) -> Iterator[Sourced]:
    sizes = [path.stat().st_size for path in logs]
    with _progress(sum(sizes)) as advance_to:
        for path, before in zip(logs, accumulate(sizes, initial=0), strict=False):
            log = Log(path, say)
            for recording in log.recordings():
                yield recording, str(path)
                advance_to(before + log.position)
            if path in named and not log.recognised:
                say(f"{path}: skipped: not a log in a format that Handrail reads.")


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar for bytes read, on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.progress import Progress

    on_screen = sys.stdout.isatty()
    with Progress(console=console(stderr=True), transient=True, redirect_stdout=on_screen) as bar:
        task = bar.add_task("Replaying", total=total)
        yield lambda done: bar.update(task, completed=done)


def _harm(finding: Finding) -> tuple[float, int, int]:
    return finding.loop_cost_usd or 0.0, finding.loop_tokens, len(finding.edited_tests)


def _print_table(ranked: Sequence[Finding], top: int) -> None:
    from rich.table import Column, Table

    from handrail.ui.audit import audit_results

    out, results = console(), audit_results(ranked)
    notable = [finding for finding in ranked if finding.loops or finding.edited_tests]
    if notable:
        table = Table(
            Column("Run", overflow="fold"),
            Column("Steps", justify="right"),
            Column("Loop", overflow="fold"),
            Column("Its cost", justify="right", no_wrap=True),
            Column("Edited tests", overflow="fold"),
            Column("--trim saves", justify="right", no_wrap=True),
            box=None,
            pad_edge=False,
        )
        for finding in notable[:top]:
            table.add_row(*map(plain, _row(finding)))
        out.print(table)
        if len(notable) > top:
            out.print(
                f"... and {len(notable) - top:,} more: use --top, --json or --html.", style="dim"
            )
        out.print()
    out.print(f"{results.headline}.", style="bold")
    for name, value in results.facts.items():
        out.print(f"  {name}: {value}")
    if looped := next((finding for finding in notable if finding.loops), None):
        told = plain(looped.loops[0].message.removesuffix(GIVE_UP))
        out.print(f"\nIn the worst run, `handrail run` would have said:\n  {told}")
        out.print(f"  {plain(looped.source)}", style="dim", soft_wrap=True)


def _row(finding: Finding) -> tuple[str, ...]:
    from handrail.ui.audit import trim_saved

    loop = cost = ""
    if finding.loops:
        first = finding.loops[0]
        halt = next((alarm.step for alarm in finding.loops if alarm.action == "halt"), None)
        loop = f"{first.rule} at {first.step}" + ("" if halt is None else f", halt at {halt}")
        usd = finding.loop_cost_usd
        cost = "~" * finding.estimated + (money(usd) if usd else f"{finding.loop_tokens:,} tokens")
    tests = [edit.path for edit in finding.edited_tests]
    more = f" and {len(tests) - 1} more" if len(tests) > 1 else ""
    edited = "".join(tests[:1]) + more
    return finding.id, str(finding.steps), loop, cost, edited, trim_saved([finding])


def _write_page(ranked: Sequence[Finding], path: Path) -> None:
    from handrail.ui.audit import audit_results
    from handrail.ui.html import write_page
    from handrail.ui.results import results_page

    write_page(path, results_page(audit_results(ranked)))
    say(f"Wrote {path}.")
