"""`handrail allow`."""

import os
from pathlib import Path

import click

from handrail.config.places import project_root, state_folder
from handrail.config.settings import load_settings
from handrail.core.errors import UsageError
from handrail.process.keeper import RUN_VARIABLE
from handrail.store.store import open_store
from handrail.supervisor.control import send, socket_of
from handrail.ui.terminal import plain


@click.command()
@click.argument("globs", nargs=-1, required=True, metavar="GLOB...")
@click.option("--run", "run_id", metavar="RUN", help="Which run, when several are live.")
@click.option("--store", metavar="URL", help="The store that the run uses.")
def command(globs: tuple[str, ...], run_id: str | None, store: str | None) -> None:
    """Let a live run change the paths that match GLOB, protected or out of scope.

    Globs are relative to the project. Only a person can do this, from a terminal outside the
    agent, and the report lists it.
    """
    inside = os.environ.get(RUN_VARIABLE)
    socket = Path(inside) if inside else socket_of(_live_run(run_id, store))
    for glob in globs:
        click.echo(plain(send(socket, "allow", glob)))


def _live_run(run_id: str | None, url: str | None) -> str:
    root = project_root()
    with open_store(state_folder(), load_settings(root, {"store": url}).store) as store:
        if run_id:
            return store.find_run(run_id).id
        live = [run for run in store.runs(live=True) if socket_of(run.id).exists()]
    here = [run.id for run in live if root.is_relative_to(run.project)]
    if len(here) == 1:
        return here[0]
    if others := here or [run.id for run in live]:
        raise UsageError(f"Say which run, with --run: {', '.join(others)}.")
    raise UsageError("No run is live. For the next one, use --unlock or a wider --scope.")
