"""`handrail ui`: every run, in a browser."""

import asyncio
from pathlib import Path

import click

from handrail.cli.options import settings_options
from handrail.config.places import project_root, state_folder
from handrail.config.settings import load_settings
from handrail.store.store import open_store
from handrail.ui.audit import audit_results, read_findings
from handrail.ui.server import Site, serve
from handrail.ui.terminal import plain, say


@click.command("ui")
@click.argument("audits", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free port."
)
@click.option("--open", "open_browser", is_flag=True, help="Open the address in your browser.")
@settings_options("store")
def command(audits: tuple[Path, ...], port: int, open_browser: bool, **flags: str | None) -> None:
    """See every run in a browser, live. With a shared store that is the whole fleet.

    It prints an address on 127.0.0.1 that holds a token. AUDITS are files saved from
    `handrail audit --json`, to show beside the runs.
    """

    def announce(address: str) -> None:
        click.echo(address)
        say("Open that address, and keep it to yourself. Ctrl-C stops the server.")
        if open_browser:
            click.launch(address)

    results = {plain(str(path)): audit_results(read_findings(path)) for path in audits}
    with open_store(state_folder(), load_settings(project_root(), flags).store) as store:
        asyncio.run(serve(Site(store, state_folder(), results), port, announce))
