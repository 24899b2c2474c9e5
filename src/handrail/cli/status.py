"""`handrail status`."""

import contextlib
import os
import sys
import time
from typing import Any

import click
from msgspec import Struct

from handrail.cli.options import json_option, settings_options
from handrail.config.places import project_root, state_folder
from handrail.config.settings import load_settings
from handrail.guards.budget import NEAR, is_spent
from handrail.store.database import StoreError
from handrail.store.ledger import budget_key
from handrail.store.runs import Run
from handrail.store.store import Store, open_store
from handrail.ui.terminal import as_json, money, plain

_RECENT = 50
_WATCH_SECONDS = 0.5


class Status(Struct):
    """The object behind `status --json`."""

    version: int
    runs: list[Run]
    interrupted: list[Run]
    """Runs that were killed in the last day, with no later run in their project."""


@click.command("status")
@click.option("--watch", "-w", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@click.option("--all", "-a", "ended", is_flag=True, help=f"Add the latest {_RECENT} ended runs.")
@settings_options("store")
@json_option
def command(watch: bool, ended: bool, json_output: bool, **flags: Any) -> None:
    """List live runs in every project, with their spend, steps and loop warnings.

    With a shared store that is the whole fleet. --watch --json prints one line for each change.
    """
    settings = load_settings(project_root(), flags)
    with open_store(state_folder(), settings.store) as store:
        if watch:
            with contextlib.suppress(KeyboardInterrupt):
                _watch(store, ended, json_output)
        else:
            status = _look(store, ended)
            click.echo(as_json(status) if json_output else _render(status))


def _watch(store: Store, ended: bool, json_output: bool) -> None:
    redraw = sys.stdout.isatty() and not json_output
    shown: object = None
    while True:
        try:
            status = _look(store, ended)
            text = as_json(status, indent=None) if json_output else _render(status)
            now: object = text if redraw else status
        except StoreError as error:
            now = text = (
                as_json({"error": str(error)}, indent=None) if json_output else plain(str(error))
            )
        if now != shown:
            shown = now
            if redraw:
                click.clear()
            click.echo(text)
        time.sleep(_WATCH_SECONDS)


def _look(store: Store, ended: bool) -> Status:
    live, recent = store.runs(live=True), store.runs(limit=_RECENT)
    spent: dict[str, float] = {}
    for run in live:
        if run.budget_period:
            budget = budget_key(run.budget_name, run.budget_period)
            if budget not in spent:
                spent[budget] = round(store.ledger.total(budget).spent, 9)
            run.budget_spent_usd = spent[budget]
    latest = {(run.machine, run.project): run for run in reversed(recent)}
    killed = [run for run in latest.values() if run.killed and run.updated_at > time.time() - 86400]
    return Status(1, live + [run for run in recent if ended and not run.live], killed)


def _render(status: Status) -> str:
    lines = _table(status.runs) if status.runs else ["No live runs. --all lists ended ones."]
    if any(run.cost_is_api_equivalent for run in status.runs):
        lines.append("* On a subscription: this is the API-equivalent price.")
    for run in status.interrupted:
        note = f"Run {run.id} in {_place(run)} was killed before its verdict."
        lines.append(click.style(f"{note} See `handrail show {run.id}`.", fg="yellow"))
    return "\n".join(lines)


def _table(runs: list[Run]) -> list[str]:
    rows = [("RUN", "AGENT", "STATE", "SPEND", "STEPS", "CALLS", "TIME", "WHERE")]
    rows += [_row(run) for run in runs]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *texts = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines = [click.style(header, bold=True)]
    for run, text in zip(runs, texts, strict=True):
        troubled = run.live and _state(run) != "running"
        lines.append(click.style(text, fg="yellow") if troubled else text)
        if run.live and run.warning:
            lines.append(f"  {_one_line(run.warning)[:300]}")
    return lines


def _row(run: Run) -> tuple[str, str, str, str, str, str, str, str]:
    seconds = max(0, int((time.time() if run.live else run.updated_at) - run.started_at))
    minutes = seconds // 60
    taken = (
        f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{seconds % 60:02}s"
    )
    agent = _one_line(run.host or run.job)
    counts = f"{run.steps:,}", f"{run.model_calls:,}"
    return _one_line(run.id), agent, _state(run), _spend(run), *counts, taken, _place(run)


def _state(run: Run) -> str:
    if not run.live and run.job == "gateway":
        return "killed" if run.killed else "stopped"
    if not run.live:
        ending = "killed" if run.killed else run.ended
        return _one_line(f"{run.verdict}" if ending == "exited" else f"{ending}, {run.verdict}")
    spent, cap = run.budget_spent_usd or run.cost_usd or 0, run.budget_usd
    signs = ["looping"] if run.looping else []
    if cap is not None and spent >= NEAR * cap:
        signs.append("at cap" if is_spent(cap, spent) else "near cap")
    return ", ".join(signs) or "running"


def _spend(run: Run) -> str:
    own = money(run.cost_usd) if run.model_calls else "-"
    own += "*" if run.cost_is_api_equivalent else ""
    if run.budget_usd is None:
        return own
    if run.budget_spent_usd is None:  # An ended run had only a part of a shared cap.
        return own if run.budget_period else f"{own} of {money(run.budget_usd)}"
    period = {"day": "today", "month": "this month"}.get(run.budget_period or "", "in all")
    name = _one_line(run.budget_name or "shared")
    return f"{own} ({name}: {money(run.budget_spent_usd)} of {money(run.budget_usd)} {period})"


def _place(run: Run) -> str:
    if run.machine != os.uname().nodename:
        return _one_line(f"{run.machine}:{run.project}".rstrip(":"))
    return _one_line(run.project or run.machine)


def _one_line(text: str) -> str:
    return " ".join(plain(text).split())
