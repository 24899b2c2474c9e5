"""`handrail agent`."""

import sys
from pathlib import Path
from typing import Any

import click

from handrail.cli.builtin import build_agent, model_options
from handrail.cli.options import json_option, report_option, settings_options


@click.command()
@model_options
@click.option("--plan", is_flag=True, help="Plan first, then work under the approved contract.")
@click.option("--yes", "-y", is_flag=True, help="Run shell commands and approve a plan unasked.")
@settings_options()
@report_option
@json_option
def command(plan: bool, report_file: Path | None, json_output: bool, **given: Any) -> int:
    """Work on TASK with the built-in agent, from start to verdict.

    \b
    handrail agent "fix the login bug" --model anthropic:claude-sonnet-4-5 --check "pytest -q"
    handrail agent "fix the login bug" --model openai:qwen3 --upstream http://localhost:11434

    A hosted model needs OPENAI_API_KEY or ANTHROPIC_API_KEY. Trimming is on by default.
    """
    from handrail.cli.outcome import deliver, prepare_to_report

    agent = build_agent("agent", given, sys.stderr if json_output else sys.stdout)
    prepare_to_report(report_file)
    return deliver(agent.work(plan_first=plan), report_file, json_output)
