"""A run's diffs, redacted and cut to a size that a page can carry. Every cut is said."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from handrail.core.checkpoints import Change, Checkpoint
from handrail.core.errors import HandrailError
from handrail.core.records import Checkpointed
from handrail.core.redact import MASK, holds_credentials, redact, secrets_in
from handrail.core.report import Report
from handrail.core.verdict import Hint
from handrail.ui.terminal import plain
from handrail.workspace.diff import FileDiff, file_diffs
from handrail.workspace.history import History, open_history

MOST_FILES = 300
MOST_LINES = 1_000
"""Of one file's diff."""
MOST_COLUMNS = 1_000
_ROOM = 1_500_000
"""Roughly the bytes of markup for the whole run's diff, and again for all the checkpoints'."""
_LINE_MARKUP, _FILE_MARKUP = 30, 300
_PRUNED = "have been pruned"
_TAGS = {"+": "ins", "-": "del", " ": "span"}
# The middle of a private key, where the hunk shows no header.
_KEY_LINE = r"(?m)^(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/]{64,76}\r?$"


class Line(Struct, frozen=True):
    """`tag` is its element. `number` is in the new file, or for a removed line in the old one."""

    tag: str
    number: int | None
    text: str


class File(Struct, frozen=True):
    """One file's diff. `cut` says that lines were left out."""

    path: str
    kind: str
    added: int = 0
    removed: int = 0
    note: str = ""
    lines: Sequence[Line] = ()
    cut: bool = False


class Diff(Struct, frozen=True):
    """Some files of one diff, and how many more it has."""

    files: Sequence[File] = ()
    more: int = 0


class Changes(Struct, frozen=True, kw_only=True):
    """What the template shows. Where the checkpoints cannot be read, `missing` says why."""

    paths: Sequence[Change]
    whole: Diff
    checkpoints: Sequence[Checkpointed]
    diffs: dict[str, Diff] = {}
    """By checkpoint, against the one before. Absent for the first, and where room ran out."""
    missing: str = ""

    @property
    def pruned(self) -> bool:
        """Whether the checkpoints are gone for good."""
        return self.missing == _PRUNED

    def place(self, hint: Hint) -> str:
        """The id of the element nearest to a hint's line."""
        for index, file in enumerate(self.whole.files):
            if file.path == hint.path:
                shown = any(line.number == hint.line and line.tag != "del" for line in file.lines)
                return f"file-{index}-{hint.line}" if shown else f"file-{index}"
        return "changes"


def read_changes(
    report: Report, saved: Sequence[Checkpointed], state: Path, machine: str, first: str | None
) -> Changes:
    """The latest checkpoints get the room, after the one named `first`.

    `first` is None for a file. A served page can ask for any diff later, so it carries fewer.
    """
    try:
        if history := open_history(state, report.run):
            return _read(history, report, saved, first)
        elsewhere = machine != os.uname().nodename
        missing = f"are on another machine, {machine}" if elsewhere else _PRUNED
    except (HandrailError, OSError) as error:
        missing = f"cannot be read ({error})"
    files = [File(change.path, change.kind) for change in report.changes[:MOST_FILES]]
    whole = Diff(files, len(report.changes) - len(files))
    return Changes(paths=report.changes, whole=whole, checkpoints=saved, missing=missing)


def _read(
    history: History, report: Report, saved: Sequence[Checkpointed], first: str | None
) -> Changes:
    known = {checkpoint.id: checkpoint for checkpoint in history.checkpoints()}
    if not saved or not saved[0].tree:
        raise HandrailError("the journal does not name the run's start")
    # `verify` starts from a commit of the user's, which is in no log of checkpoints.
    start = saved[0]
    known[start.id] = Checkpoint(id=start.id, tree=start.tree, name=start.name, at=start.at)
    saved = list({record.id: record for record in saved if record.id in known}.values())
    chain = [known[record.id] for record in saved]
    evidence = report.evidence
    urgent = {*evidence.tampered, *evidence.out_of_scope, *(hint.path for hint in evidence.hints)}
    paths = sorted(history.changes(chain[0], chain[-1]), key=lambda c: c.path not in urgent)
    whole = _Reader(history, _ROOM).diff(chain[0], chain[-1], paths)
    reader, diffs = _Reader(history, _ROOM if first is None else _ROOM // 10), {}
    for index in sorted(range(1, len(chain)), key=lambda n: (chain[n].id != first, -n)):
        if reader.room > 0:
            old, new = chain[index - 1 : index + 1]
            diffs[new.id] = reader.diff(old, new, history.changes(old, new))
    return Changes(paths=paths, whole=whole, checkpoints=saved, diffs=diffs)


class _Reader:
    """Makes diffs until its room is used up; from then on it only names files."""

    def __init__(self, history: History, room: int) -> None:
        self.room = room
        self._history = history
        self._secrets = secrets_in(os.environ)

    def diff(self, old: Checkpoint, new: Checkpoint, changes: Sequence[Change]) -> Diff:
        order = {change.path: n for n, change in enumerate(changes[:MOST_FILES])}
        files = map(self._file, file_diffs(self._history, old, new, order.__contains__))
        return Diff(sorted(files, key=lambda file: order[file.path]), len(changes) - len(order))

    def _file(self, diff: FileDiff) -> File:
        self.room -= _FILE_MARKUP
        facts = diff.path, diff.kind, diff.added, diff.removed
        if diff.note == "private":
            return File(*facts, "ignored by git, so its content is not shown")
        if holds_credentials(diff.path):
            return File(*facts, "may hold credentials, so its content is not shown")
        rows = diff.patch.removesuffix("\n").split("\n", MOST_LINES) if diff.patch else []
        lines = list(self._lines(rows[:MOST_LINES])) if rows and self.room > 0 else []
        self.room -= sum(len(line.text) + _LINE_MARKUP for line in lines)
        return File(*facts, diff.note, lines, len(lines) < len(rows))

    def _lines(self, rows: Sequence[str]) -> Iterator[Line]:
        # Line endings are only worth seeing where they differ, as when an edit changed them.
        if all(row.endswith("\r") for row in rows if row[:1] in _TAGS):
            rows = [row.removesuffix("\r") for row in rows]
        # Cutting well past what is shown means that a secret cut in two is never on the page.
        text = "\n".join(row[1 : 10 * MOST_COLUMNS] for row in rows)
        text = re.sub(_KEY_LINE, MASK, text).replace("\r", "␍").replace("\x1b", "␛")
        old = new = 0
        for row, shown in zip(rows, redact(plain(text), self._secrets).split("\n"), strict=True):
            if len(shown) > MOST_COLUMNS or len(row) > 10 * MOST_COLUMNS:
                shown = f"{shown[:MOST_COLUMNS]} … (cut: the line has {len(row) - 1:,} characters)"
            sign = row[:1]
            # Git ends a hunk's header with a cut-off line of the file, which we cannot redact.
            if hunk := re.match(r"@@ -(\d+)\S* \+(\d+)\S* @@", row):
                old, new, shown = int(hunk[1]), int(hunk[2]), hunk[0][1:]
            number = {"+": new, " ": new, "-": old}.get(sign)
            old, new = old + (sign in ("-", " ")), new + (sign in ("+", " "))
            yield Line(_TAGS.get(sign, "small"), number, sign + shown)
