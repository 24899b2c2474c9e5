"""`handrail gateway`."""

import re
from typing import Any

import click

from handrail.cli.options import settings_options


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=4263,
    envvar="HANDRAIL_PORT",
    help="Default: 4263. 0 takes any free port.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Default: 127.0.0.1. Any address but loopback needs a token.",
)
@click.option(
    "--token",
    envvar="HANDRAIL_TOKEN",
    help="Callers must give this. Prefer HANDRAIL_TOKEN, which a process list does not show.",
)
@settings_options(
    *("budget", "budget-name", "budget-period", "on-loop", "trim"),
    *("upstream", "store", "alert", "alert-command"),
)
def command(port: int, host: str, token: str | None, **flags: Any) -> int:
    """Serve agents that were started elsewhere: a cap, repaired tool calls and loop warnings.

    \b
    handrail gateway --budget 20
    ANTHROPIC_BASE_URL=http://127.0.0.1:4263 claude

    Prints its URL on stdout once it is ready. The cap is for each day, unless told otherwise.
    """
    from handrail.config.places import project_root
    from handrail.config.settings import load_settings
    from handrail.gateway.job import run_gateway
    from handrail.gateway.standalone import is_loopback
    from handrail.ui.terminal import say

    if not token and not is_loopback(host):
        raise click.UsageError(
            f"Others can reach {host or 'every address'}, so it needs a token: set HANDRAIL_TOKEN."
        )
    if token and not re.fullmatch(r"[A-Za-z0-9_.~+=-]+", token):
        raise click.UsageError(
            "The token goes in URLs, so use only letters, digits and - _ . ~ + ="
        )
    settings = load_settings(project_root(), flags)
    run_gateway(settings, host, port, token, say=say, ready=click.echo)
    return 0
