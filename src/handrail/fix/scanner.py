"""Run the scanner on a tree, and place its results in that tree's files."""

import os
import re
from collections import defaultdict

from handrail.core.checkpoints import Checkpoint
from handrail.fix.drafts import Drafts
from handrail.fix.findings import Edits, Finding
from handrail.fix.rules import is_judge
from handrail.fix.sarif import UNREADABLE_FILE, Result, ScanFailed, it_said, read_sarif
from handrail.fix.text import Edit
from handrail.process.command import Completed
from handrail.verify.syntax import language

MOST_FINDINGS = 100_000

_CRASH = re.compile(rb"^(?:Traceback \(most recent call last\)|panic: |thread '.*' panicked)", re.M)
# Where a run does not say how it counts columns, scanners count as their language does.
_UTF16_LANGUAGES = re.compile(r"\.(?:[cm]?[jt]sx?|vue|svelte|java|kts?|scala|cs|dart)$")


class Scanner:
    """The first scan sets what is normal: its exit status, and the files that it writes."""

    def __init__(self, drafts: Drafts, command: str) -> None:
        self._drafts, self._command = drafts, command
        self._statuses: set[int | None] = set()
        self._writes: set[str] = set()
        self._paths: dict[str, str] = {}

    def scan(self, tree: Checkpoint) -> list[Finding]:
        """Findings without ids. Raises ScanFailed unless the scanner ran to its end."""
        done = self._drafts.run(self._command, tree)
        try:
            results = self._results(done)
            self._check_writes(tree)
            findings = [self._finding(result, tree) for result in results]
        except ScanFailed as error:
            said = it_said(done.stderr[-2000:].decode(errors="replace"), 400)
            cause = f"The scanner failed: {error}.{said}"
            copy, root = self._drafts.copy.root, self._drafts.workspace.root
            raise ScanFailed(cause.replace(str(copy), root)) from error
        self._statuses = self._statuses or {0, 1, done.status}
        return findings

    def _results(self, done: Completed) -> list[Result]:
        """A scanner exits with an error when it finds something, and also when it crashes."""
        if done.status is None:
            raise ScanFailed("it did not end within --check-timeout")
        ended = f"it exited with status {done.status}"
        unusual = self._statuses and done.status not in self._statuses
        if not 0 <= done.status < 126 or unusual or (done.status and _CRASH.search(done.stderr)):
            raise ScanFailed(ended)
        try:
            results = read_sarif(done.stdout)
        except ScanFailed as error:
            raise ScanFailed(f"{ended}, and {error}" if done.status else str(error)) from error
        if done.status and not results:
            raise ScanFailed(f"{ended}, yet reported no finding")
        if len(results) > MOST_FINDINGS:
            raise ScanFailed(f"it reported more than the limit of {MOST_FINDINGS:,} findings")
        return results

    def _check_writes(self, tree: Checkpoint) -> None:
        drafts = self._drafts
        written = drafts.written(tree)
        if not self._statuses:
            self._writes = set(written)
        for path in written:
            if path not in self._writes and is_judge(drafts.policy, drafts.target(path)):
                raise ScanFailed(f"the judge changed while it ran (PROTECTED: {path})")
            if language(path) and drafts.source(path, tree):
                advice = "a scanner must only read: switch off its own fixing, as with --no-fix"
                raise ScanFailed(f"it changed {path}, and {advice}")

    def _finding(self, result: Result, tree: Checkpoint) -> Finding:
        path = self._path(result.path)
        source = self._drafts.source(path, tree) if path else None
        if result.rule == UNREADABLE_FILE and not (self._drafts.copy.root / path).exists():
            raise ScanFailed(f"it could not read {path} ({result.message})")
        span = source and source.span(result.region, _counts_utf16(result, path))
        start, end = span or (0, 0)
        return Finding(
            tool=result.tool,
            rule=result.rule,
            path=path,
            code=" ".join(source.text[start:end].split()) if source else "",
            message=result.message.replace(f"{self._drafts.copy.root}/", ""),
            line=source.line_of(start) if source and span else max(result.region.start_line, 0),
            start=start,
            end=end,
            suppressed=result.suppressed,
            fix=self._edits(result, tree),
        )

    def _edits(self, result: Result, tree: Checkpoint) -> Edits:
        """A piece that cannot be placed keeps its path, so that the path rule still sees it."""
        edits: dict[str, list[Edit]] = defaultdict(list)
        for piece in result.fix:
            path = self._path(piece.path)
            source = self._drafts.source(path, tree)
            span = source and source.span(piece.region, _counts_utf16(result, path))
            text = piece.text.encode(errors="replace").decode()
            start, end = span or (-1, -1)
            edits[path].append(Edit(start, end, source.with_own_line_ends(text) if source else ""))
        return {path: _joined(own) for path, own in edits.items()}

    def _path(self, named: str) -> str:
        if named and named not in self._paths:
            copy, root = self._drafts.copy.root, self._drafts.workspace.root
            spellings = (copy / name for name in (named, named.replace("\\", "/")))
            place = os.path.realpath(next(filter(os.path.lexists, spellings), copy / named))
            self._paths[named] = place.removeprefix(f"{copy}/").removeprefix(f"{root}/")
        return self._paths.get(named, "")


def _counts_utf16(result: Result, path: str) -> bool:
    return bool(_UTF16_LANGUAGES.search(path)) if result.utf16 is None else result.utf16


def _joined(edits: list[Edit]) -> tuple[Edit, ...]:
    """Pieces of one fix that touch become one edit, so that insertions keep their order."""
    joined: list[Edit] = []
    for edit in sorted(edits, key=lambda each: (each.start, each.end)):
        if joined and joined[-1].end == edit.start:
            last = joined.pop()
            edit = Edit(last.start, edit.end, last.text + edit.text)
        joined.append(edit)
    return tuple(joined)
