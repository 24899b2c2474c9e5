"""`handrail prune`."""

import contextlib
from typing import Any

import click

from handrail.cli.options import json_option, settings_options
from handrail.config.places import project_root, state_folder
from handrail.config.settings import load_settings
from handrail.store.database import StoreError
from handrail.store.housekeeping import MEGABYTE, Kept, Pruned, prune
from handrail.store.store import open_store
from handrail.ui.terminal import as_json, plain


@click.command("prune")
@click.option("--keep-days", metavar="N", help="Remove runs older than this. Default: 30.")
@click.option("--quota-mb", metavar="N", help="Then the oldest, down to this. Default: 2048.")
@click.option("--all", "everything", is_flag=True, help="Remove all but live and latest runs.")
@click.option("--dry-run", "-n", is_flag=True, help="List what would go, and remove nothing.")
@settings_options("store")
@json_option
def command(everything: bool, dry_run: bool, json_output: bool, **flags: Any) -> None:
    """Remove old checkpoints and journals, of every project.

    Live runs and each project's latest run always stay. With a shared store, journals go
    for the whole fleet, by age.
    """
    settings = load_settings(project_root(), flags)
    days, quota = 0 if everything else settings.keep_days, settings.quota_mb * MEGABYTE
    pruned = _prune(settings.store, days, quota, dry_run)
    removed = [thing for thing in pruned.removed if thing.is_run]
    freed, left = _size(pruned.removed), _size(pruned.kept)
    if json_output:
        names = [run.name for run in removed]
        result = {"removed": names, "freed_bytes": freed, "kept_bytes": left, "dry_run": dry_run}
        click.echo(as_json(result))
        return
    for run in removed if dry_run else ():
        click.echo(plain(f"{run.name}  {_megabytes(run.size):>10}  {run.project}"))
    done = "Would remove" if dry_run else "Removed"
    click.echo(
        f"{done} {_runs(pruned.removed)} ({_megabytes(freed)}), keeping {_runs(pruned.kept)} "
        f"({_megabytes(left)} of the {settings.quota_mb:,} MB quota)."
    )
    if left > quota:
        click.echo("That is still over the quota: live runs and each project's latest always stay.")


def _prune(url: str | None, days: float, quota: int, dry_run: bool) -> Pruned:
    folder = state_folder()
    with contextlib.suppress(StoreError), open_store(folder, url) as store:
        return prune(store, folder, days, quota, dry_run=dry_run)
    # On a full disk the store cannot even be opened, until some checkpoints have gone.
    first = prune(None, folder, days, quota, dry_run=dry_run).removed
    with open_store(folder, url) as store:
        rest = prune(store, folder, days, quota, dry_run=dry_run)
    names = {run.name for run in first}
    return Pruned(first + [thing for thing in rest.removed if thing.name not in names], rest.kept)


def _size(things: list[Kept]) -> int:
    return sum(thing.size for thing in things)


def _runs(things: list[Kept]) -> str:
    count = sum(thing.is_run for thing in things)
    return f"{count:,} run{'' if count == 1 else 's'}"


def _megabytes(size: int) -> str:
    return f"{size / MEGABYTE:,.1f} MB"
