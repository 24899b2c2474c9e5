"""Options that mean the same wherever they apply."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, dict[str, Any]] = {
    "check": {"metavar": "CMD", "help": "The command that says whether the work is done."},
    "check-timeout": {"metavar": "TIME", "help": "The limit on one check. Default: 30m."},
    "after-edit": {"metavar": "CMD", "help": "A linter to run after each batch of edits."},
    "scope": {"metavar": "GLOB", "multiple": True, "help": "Where writes may go. Repeats."},
    "protect": {"metavar": "GLOB", "multiple": True, "help": "Protect more paths. Repeats."},
    "unlock": {"metavar": "GLOB", "multiple": True, "help": "Free a protected path. Repeats."},
    "contract": {"metavar": "FILE", "help": "Narrow the scope to a plan's files."},
    "budget": {"metavar": "USD", "help": "The cap on spend."},
    "budget-name": {"metavar": "NAME", "help": "Share the cap with others on the same store."},
    "budget-period": {"metavar": "day|month|total", "help": "When a shared cap starts afresh."},
    "max-calls": {"metavar": "N", "help": "Halt after this many model calls."},
    "timeout": {"metavar": "TIME", "help": "Halt after this long, such as 90s, 30m or 2h."},
    "on-loop": {"metavar": "off|warn|nudge|halt", "help": "The most that a loop may bring on."},
    "trim/--no-trim": {"default": None, "help": "Shorten repeated and old tool results."},
    "upstream": {"metavar": "URL", "help": "The provider's base URL, with or without /v1."},
    "store": {"metavar": "URL", "help": "A postgresql:// URL, in place of the local SQLite."},
    "alert": {"metavar": "URL", "multiple": True, "help": "A webhook or apprise URL. Repeats."},
    "alert-command": {"metavar": "CMD", "help": "A command that gets each alert on stdin."},
}


def settings_options(*names: str) -> Callable[[F], F]:
    """Add the named options, or all of them. Hand their values to `config.load_settings`."""

    def decorate(function: F) -> F:
        for flag, details in reversed(_OPTIONS.items()):
            if not names or flag.partition("/")[0] in names:
                local = flag in ("check", "after-edit", "scope", "protect", "unlock")
                callback = _from_here if local else None
                function = click.option(f"--{flag}", callback=callback, **details)(function)
        return function

    return decorate


def _from_here(_context: object, _option: object, value: str | tuple[str, ...] | None) -> object:
    from handrail.config.typed import typed_command, typed_glob

    return typed_command(value) if isinstance(value, str) else value and (*map(typed_glob, value),)


json_option = click.option("--json", "json_output", is_flag=True, help="Print JSON on stdout.")
report_option = click.option(
    "--report",
    "report_file",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write the report to this file, as JSON.",
)
