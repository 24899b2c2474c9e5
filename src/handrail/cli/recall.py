"""`handrail recall`."""

import contextlib
import os
import sys

import click

from handrail.config.places import state_folder
from handrail.store.originals import GATEWAY_PATH, NotKept, Originals
from handrail.ui.terminal import plain

_BASE_URLS = (
    *("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "GOOGLE_GEMINI_BASE_URL",
)


@click.command()
@click.argument("name", metavar="ID")
def command(name: str) -> None:
    """Print a tool result that --trim shortened. What stands in its place gives the ID.

    A result that is not on this machine is asked of the gateway in the agent's base URL variable.
    """
    name = name.strip().lower()
    try:
        original = Originals(state_folder()).read(name)
    except NotKept:
        if not (original := _from_gateway(name)):
            raise
    click.echo(plain(original.decode()) if sys.stdout.isatty() else original, nl=False)


def _from_gateway(name: str) -> bytes:
    """The name is a digest, so an answer from anything but a gateway is never taken for it."""
    from http.client import HTTPException
    from urllib.request import urlopen

    from handrail.trim.results import name_for

    for base in dict.fromkeys(os.environ.get(variable, "") for variable in _BASE_URLS):
        url = base.rstrip("/") + GATEWAY_PATH + name
        with (
            contextlib.suppress(OSError, ValueError, HTTPException),
            urlopen(url, timeout=10) as got,
        ):
            text: bytes = got.read()
            if name_for(text.decode()) == name:
                return text
    return b""
