"""`handrail recall`."""

import click

from handrail.config.places import state_folder
from handrail.store.originals import Originals
from handrail.ui.terminal import plain


@click.command()
@click.argument("name", metavar="ID")
def command(name: str) -> None:
    """Print a tool result that --trim shortened. What stands in its place gives the ID."""
    original = Originals(state_folder()).read(name.strip().lower())
    if click.get_binary_stream("stdout").isatty():
        click.echo(plain(original.decode()))
    else:
        click.echo(original, nl=False)
