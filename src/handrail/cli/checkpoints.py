"""`handrail checkpoints`, and the options that `diff` and `undo` share with it."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import click

from handrail.cli.options import F, json_option
from handrail.config.places import project_root, state_folder
from handrail.ui.terminal import as_json, plain
from handrail.workspace.history import History, choose, project_histories

_MOST_NAMED = 3
run_option = click.option("--run", metavar="RUN", help="This run, in place of the last one.")


def path_option(help: str) -> Callable[[F], F]:
    """`--path`, for `workspace.selection.selector`."""
    return click.option("--path", "paths", metavar="GLOB", multiple=True, help=help)


def shown(text: str) -> str:
    """A name on one line."""
    return plain(text.replace("\x1b", "\\x1b").replace("\n", "\\n").replace("\t", "\\t"))


@click.command("checkpoints")
@run_option
@click.option("--all", "every", is_flag=True, help="Every stored run of this project.")
@json_option
def command(run: str | None, every: bool, json_output: bool) -> None:
    """List the last run's checkpoints, with what changed before each.

    `handrail diff A B` compares two of them, and `handrail undo A` returns to one.
    """
    state, root = state_folder(), project_root()
    histories = project_histories(state, root)[::-1] if every and run is None else []
    histories = histories or [choose(state, root, run=run)[0]]
    rows = [_rows(history) for history in histories]
    if json_output:
        click.echo(as_json(list(itertools.chain(*rows))))
        return
    for history, own in zip(histories, rows, strict=True):
        started = time.strftime("%Y-%m-%d %H:%M", time.localtime(history.started_at))
        click.echo(f"Run {history.run_id}, started {started}{', live' if history.live else ''}")
        width = min(40, max(len(shown(row["name"])) for row in own))
        click.echo("\n".join(_line(row, width) for row in own))
        for path in sorted({*own[0]["not_saved"], *own[-1]["not_saved"]}):
            click.echo(f"  not saved (too large or unreadable): {shown(path)}")


def _rows(history: History) -> list[dict[str, Any]]:
    checkpoints = history.checkpoints()
    rows = []
    for previous, checkpoint in itertools.pairwise([checkpoints[0], *checkpoints]):
        row = {"run": history.run_id, "id": checkpoint.id, "name": checkpoint.name}
        changed = [change.path for change in history.changes(previous, checkpoint)]
        rows.append({**row, "at": checkpoint.at, "changed_files": changed})
    for position in (0, -1):
        rows[position]["not_saved"] = history.unsaved(checkpoints[position])
    return rows


def _line(row: dict[str, Any], width: int) -> str:
    changed = row["changed_files"]
    names = ", ".join(map(shown, changed[:_MOST_NAMED]))
    if len(changed) > _MOST_NAMED:
        names += f" and {len(changed) - _MOST_NAMED:,} more"
    at = time.strftime("%H:%M:%S", time.localtime(row["at"]))
    return f"  {row['id']}  {at}  {shown(row['name']):<{width}}  {names}".rstrip()
