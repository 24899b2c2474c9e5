"""`handrail fix`."""

from pathlib import Path
from typing import Any, Literal

import click

from handrail.cli.options import json_option, report_option, settings_options

_SHARED = """
    check check-timeout scope protect budget budget-name budget-period max-calls timeout on-loop
    upstream store alert alert-command
"""


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--scan", metavar="CMD", envvar="HANDRAIL_SCAN", help="A command that prints SARIF 2.1."
)
@click.option(
    "--fix-model",
    metavar="M",
    envvar="HANDRAIL_FIX_MODEL",
    help="openai:NAME or anthropic:NAME, after recipes.",
)
@click.option(
    "--auto",
    type=click.Choice(["low", "all"], case_sensitive=False),
    help="Skip approval for recipes that this project has proven, or for everything.",
)
@click.option(
    "--rounds",
    "--max-rounds",
    type=click.IntRange(min=1),
    metavar="N",
    help="The most rounds. Default: 5.",
)
@click.option("--allow-dirty", is_flag=True, help="Work around your uncommitted changes.")
@click.option("--dry-run", is_flag=True, help="Scan and show the plan. Change nothing.")
@click.option("--reset-memory", is_flag=True, help="Forget which recipes worked in this project.")
@settings_options(*_SHARED.split())
@report_option
@json_option
@click.argument("agent", nargs=-1, type=click.UNPROCESSED, metavar="[-- AGENT...]")
def command(
    agent: tuple[str, ...],
    scan: str | None,
    fix_model: str | None,
    auto: Literal["low", "all"] | None,
    rounds: int | None,
    allow_dirty: bool,
    dry_run: bool,
    reset_memory: bool,
    report_file: Path | None,
    json_output: bool,
    **flags: Any,
) -> int:
    """Fix a scanner's findings on a new branch, one verified commit each.

    \b
    handrail fix --scan "ruff check --output-format sarif ." --check "pytest -q"

    Recipes come first, then --fix-model or the agent after `--`. The agent gets the task as its
    last argument, or in place of an argument that is exactly {prompt}.
    """
    source = click.get_current_context().get_parameter_source("fix_model")
    if agent and source == click.core.ParameterSource.COMMANDLINE:
        raise click.UsageError("Give --fix-model or an agent after `--`, not both.")
    if reset_memory and dry_run:
        raise click.UsageError("--dry-run changes nothing, so it cannot --reset-memory.")

    from msgspec.structs import replace

    from handrail.cli.outcome import deliver, prepare_to_report
    from handrail.config.places import project_root
    from handrail.config.settings import load_settings
    from handrail.fix.job import run_fix
    from handrail.ui.fix import Terminal, print_fix_summary

    root = project_root()
    settings = load_settings(root, flags)
    given = {"scan": scan, "model": fix_model, "rounds": rounds}
    fix = replace(settings.fix, **{key: value for key, value in given.items() if value is not None})
    prepare_to_report(report_file)
    with Terminal() as terminal:
        report = run_fix(
            replace(settings, fix=fix),
            root,
            terminal,
            agent=agent,
            auto=auto,
            allow_dirty=allow_dirty,
            dry_run=dry_run,
            reset_memory=reset_memory,
        )
    return deliver(report, report_file, json_output, summary=print_fix_summary)
