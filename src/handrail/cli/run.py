"""`handrail run`."""

import sys
from pathlib import Path
from typing import Any

import click

from handrail.cli.options import json_option, report_option, settings_options


@click.command(context_settings={"allow_interspersed_args": False})
@settings_options()
@report_option
@json_option
@click.argument("agent", nargs=-1, type=click.UNPROCESSED, metavar="-- AGENT...")
def command(
    agent: tuple[str, ...], report_file: Path | None, json_output: bool, **flags: Any
) -> int:
    """Supervise an agent from start to verdict.

    \b
    handrail run --check "pytest -q" --scope "src/**" -- claude -p "fix the login bug"

    With --json the report is all that goes to stdout, and the agent's output goes to stderr.
    """
    if not agent:
        raise click.UsageError("Name the agent after `--`, as in: handrail run -- claude")

    from handrail.cli.outcome import deliver, prepare_to_report, reader_may_be_gone
    from handrail.config.places import project_root
    from handrail.config.settings import load_settings
    from handrail.run.job import run_agent
    from handrail.ui.terminal import say

    root = project_root()
    settings = load_settings(root, flags)
    prepare_to_report(report_file)
    stdout = sys.stderr.fileno() if json_output else None
    tell = reader_may_be_gone(sys.stderr)(say)
    report = run_agent(agent, settings, root, say=tell, stdout=stdout)
    return deliver(report, report_file, json_output)
