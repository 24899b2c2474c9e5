"""`handrail diff`."""

import os
import re
import sys
from collections.abc import Iterator

import click

from handrail.cli.checkpoints import path_option, run_option, shown
from handrail.cli.options import json_option
from handrail.config.places import project_root, state_folder
from handrail.core.checkpoints import Checkpoint
from handrail.core.errors import UsageError
from handrail.ui.terminal import as_json, plain, say
from handrail.workspace.aftermath import Aftermath
from handrail.workspace.diff import FileDiff, file_diffs
from handrail.workspace.history import History, choose
from handrail.workspace.selection import selector
from handrail.workspace.shelf import Record
from handrail.workspace.trees import Entry, nearest_usual

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_NEEDS_QUOTES = re.compile(r'["\\]')


@click.command("diff")
@click.argument("old", required=False)
@click.argument("new", required=False)
@path_option("Only these paths. Repeats.")
@run_option
@click.option("--stat", is_flag=True, help="One line for each file.")
@json_option
def command(
    old: str | None,
    new: str | None,
    paths: tuple[str, ...],
    run: str | None,
    stat: bool,
    json_output: bool,
) -> None:
    """Show what the last run changed, or what changed from checkpoint OLD to NEW.

    NEW is by default the end of the run or, while the run is live, the project as it is now.
    """
    state, root = state_folder(), project_root()
    history, first = choose(state, root, run=run, checkpoint=old)
    if new is None:
        last = _latest(history, first)
    else:
        other, record = choose(state, root, run=run, checkpoint=new)
        if other.run_id != history.run_id:
            raise UsageError(f"{old} and {new} are of different runs. Compare within one run.")
        last = record.checkpoint
    diffs = list(file_diffs(history, first.checkpoint, last, selector(paths, history.root)))
    if json_output:
        click.echo(as_json(diffs))
    elif not diffs:
        say("No changes.")
    for diff in () if json_output else diffs:
        sides = history.entry(first.checkpoint, diff.path), history.entry(last, diff.path)
        click.echo(_summary(diff) if stat else "\n".join(_patch(diff, *sides)))


def _latest(history: History, first: Record) -> Checkpoint:
    records = history.records()
    end = next(
        (record for record in records[records.index(first) :][::-1] if record.stage == "end"), None
    )
    if end:
        return end.checkpoint
    aftermath = Aftermath(history)
    if aftermath.end and aftermath.end not in records:
        return aftermath.end.checkpoint
    return Checkpoint(id="", tree=aftermath.tree.oid.hex(), name="now", at=first.at)


def _summary(diff: FileDiff) -> str:
    lines = f"+{diff.added} -{diff.removed}" if diff.patch else ""
    return (
        f"{diff.kind:<9}{shown(diff.path)}  {', '.join(filter(None, (lines, diff.note)))}".rstrip()
    )


def _patch(diff: FileDiff, old: Entry | None, new: Entry | None) -> Iterator[str]:
    """In git's format, so that `git apply` and diff viewers can read it."""
    before, after = _quoted(f"a/{diff.path}"), _quoted(f"b/{diff.path}")
    was, now = (side and f"{_git_mode(side):o}" for side in (old, new))
    if diff.note and not (diff.patch or (diff.note.startswith("mode ") and was != now)):
        yield f"# {_summary(diff)}"
        return
    yield click.style(f"diff --git {before} {after}", bold=True)
    if was != now:
        yield (
            f"old mode {was}\nnew mode {now}"
            if was and now
            else (f"new file mode {now}" if now else f"deleted file mode {was}")
        )
    if diff.patch:
        yield f"--- {before if old else '/dev/null'}\n+++ {after if new else '/dev/null'}"
    terminal = sys.stdout.isatty()
    for line in diff.patch.split("\n")[:-1]:
        text = plain(line.removesuffix("\r").replace("\x1b", "\\x1b"))
        if terminal:
            yield click.style(text, fg=_COLOURS.get(line[:1]))
        else:
            yield text + "\r" * line.endswith("\r")


def _git_mode(entry: Entry) -> int:
    return 0o120000 if entry.is_link else nearest_usual(entry.mode)


def _quoted(path: str) -> str:
    if path.isprintable() and not _NEEDS_QUOTES.search(path):
        return path
    safe = (
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(path)
    )
    return f'"{"".join(safe)}"'
