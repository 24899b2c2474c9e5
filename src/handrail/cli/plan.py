"""`handrail plan`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from handrail.cli.builtin import build_agent, model_options
from handrail.cli.options import json_option, settings_options
from handrail.core.errors import UsageError
from handrail.ui.terminal import as_json, money, plain, say


@click.command()
@model_options
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Save the contract here, and not in Handrail's state folder.",
)
@settings_options(
    *("scope", "protect", "unlock", "budget", "budget-name", "budget-period", "max-calls"),
    *("check", "timeout", "on-loop", "trim", "upstream", "store"),
)
@json_option
def command(output: Path | None, json_output: bool, **given: Any) -> int:
    """Have the read-only planner study TASK, then print and save its contract.

    \b
    handrail plan "add rate limiting" --model openai:gpt-5 -o plan.json
    handrail run --contract plan.json -- claude "Follow plan.json"
    """
    from handrail.cli.outcome import prepare_to_report
    from handrail.config.contract import save_contract

    if output and not os.access(output.absolute().parent, os.W_OK):
        raise UsageError(f"--output: cannot write in the folder {output.parent}.")
    agent = build_agent("plan", given, sys.stderr)
    prepare_to_report(None)
    report = agent.plan()
    if agent.planned is None:
        say(f"There is no plan. {report.notices.get('AGENT_FAILED', report.reason)}")
        return {"interrupted": 130, "halted": 4, "gave_up": 5}.get(report.ended or "", 1)
    contract, terms, path = agent.planned
    if output:
        save_contract(contract, output)
        path.unlink()
    click.echo(as_json(contract) if json_output else plain(terms))
    saved = shlex.quote(str(output or path))
    say(f"Saved the contract in {saved} (cost: {money(report.cost_usd)}).")
    say(f"Work under it: handrail run --contract {saved} -- AGENT")
    say("That only arms the lock, so name the plan's file in the agent's prompt.")
    return 0
