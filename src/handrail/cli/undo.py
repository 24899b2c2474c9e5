"""`handrail undo`."""

import os
import shlex
from collections.abc import Mapping

import click

from handrail.cli.checkpoints import path_option, run_option, shown
from handrail.config.places import project_root, state_folder
from handrail.core.errors import HandrailError
from handrail.workspace.git import head
from handrail.workspace.history import History, choose
from handrail.workspace.selection import selector
from handrail.workspace.trees import Difference, as_file, parents
from handrail.workspace.undo import Plan, open_undo

_MOST_LISTED = 200


@click.command("undo")
@click.argument("checkpoint", required=False)
@path_option("Only these paths, even if you changed them too. Repeats.")
@run_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--dry-run", "-n", is_flag=True, help="Only show what would be done.")
def command(
    checkpoint: str | None, paths: tuple[str, ...], run: str | None, yes: bool, dry_run: bool
) -> None:
    """Take back the last run's changes, or those since CHECKPOINT.

    What you changed after the run stays. The project is saved first, so an undo can be undone.
    """
    history, target = choose(state_folder(), project_root(), run=run, checkpoint=checkpoint)
    select = selector(paths, history.root)
    with open_undo(history, target) as undo:
        plan = undo.plan(select)
        click.echo(f"Back to {target.checkpoint.id} ({shown(target.name)}) of run {history.run_id}")
        if history.root != str(project_root()):
            click.echo(f"in {shown(history.root)}")
        _preview(plan)
        _say_where_head_is(history)
        if not plan.steps:
            where = f" in {shown(shlex.join(paths))}" if paths and not plan.skipped else ""
            click.echo(f"Nothing to undo{where}.")
            if where and os.getcwd() != history.root:
                click.echo(f"Paths count from {shown(history.root)}, unless they start with ./")
            return
        if dry_run:
            return
        if not yes:
            _confirm(history)
        saved, failed = undo.apply(plan)
    _list("failed", failed)
    click.echo(
        f"{'Partly undone' if failed else 'Undone'}. To take this back: handrail undo {saved.id}"
    )
    if failed:
        raise HandrailError(f"{len(failed)} of {len(plan.steps)} paths could not be restored.")


def _preview(plan: Plan) -> None:
    implied = {folder for path, _, _ in plan.steps for folder in parents(path)}
    lines = [
        _line(step)
        for step in plan.steps
        if step[0] not in implied or as_file(step[1]) or as_file(step[2])
    ]
    for line in lines[:_MOST_LISTED]:
        click.echo(line)
    if rest := lines[_MOST_LISTED:]:
        deleted = sum(line.startswith("  delete") for line in rest)
        click.echo(f"  and {len(rest):,} more, {deleted:,} of them deleted: `handrail diff --stat`")
    _list("skip", plan.skipped)


def _line(step: Difference) -> str:
    path, now, then = step
    verb = "delete" if then is None else "restore" if now else "recreate"
    return f"  {verb:<9}{shown(path)}{'' if as_file(now) or as_file(then) else '/'}"


def _list(verb: str, reasons: Mapping[str, str]) -> None:
    for path, reason in reasons.items():
        click.echo(f"  {verb:<9}{shown(path)}: {shown(reason)}")


def _say_where_head_is(history: History) -> None:
    now = head(history.root)
    if now and now != history.head:
        was = f" It was {history.head[:10]} when the run started." if history.head else ""
        click.echo(
            f"Undo changes files, not commits: HEAD has not moved, and stays at {now[:10]}.{was}"
        )


def _confirm(history: History) -> None:
    if history.live:
        click.echo("The run is still live, so the agent may write these files again.")
    try:
        agreed = click.confirm("Go ahead?")
    except click.Abort:
        click.echo()
        agreed = False
    if not agreed:
        raise HandrailError("Nothing was changed. --yes goes ahead without asking.")
