"""Write to a terminal, where other people's text must stay text."""

import re
import sys
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from rich.console import Console

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Drop colours, and spell out every other character that a terminal would act on."""
    text = _COLOURS.sub("", text.replace("\r\n", "\n"))
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    """Tell the person something, on stderr."""
    print(f"handrail: {plain(message)}", file=sys.stderr, flush=True)


def console(*, stderr: bool = False) -> "Console":
    """A console that reads no markup. Pass other people's text through `plain` first."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def money(usd: float | None) -> str:
    """Dollars, with small amounts still visible."""
    if usd is None:
        return "unknown"
    return f"${usd:.4f}" if 0 < abs(usd) < 0.1 else f"${usd:,.2f}"


def as_json(value: object, *, indent: int | None = 2) -> str:
    """JSON in ASCII, so that file names which are not UTF-8 survive and no escape gets through."""
    import json

    return json.dumps(msgspec.to_builtins(value), indent=indent)
