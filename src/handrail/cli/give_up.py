"""`handrail give-up`."""

import os
from pathlib import Path

import click

from handrail.core.errors import UsageError
from handrail.process.keeper import RUN_VARIABLE
from handrail.supervisor.control import send


@click.command()
@click.argument("reason", nargs=-1, required=True)
def command(reason: tuple[str, ...]) -> None:
    """End the run honestly, from the agent's shell. The summary shows REASON."""
    socket = os.environ.get(RUN_VARIABLE)
    if not socket:
        raise UsageError("`give-up` is for an agent under `handrail run`, and there is none here.")
    click.echo(send(Path(socket), "give-up", " ".join(reason)[:4000]))
