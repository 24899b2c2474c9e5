"""A run beside the project as it is now: which changes were the run's, and which came later."""

import os
from functools import cached_property

from handrail.workspace import shelf
from handrail.workspace.history import History, top
from handrail.workspace.recorder import Recorder
from handrail.workspace.rescue import ABSENT
from handrail.workspace.trees import Entry, Listing, own_part, parents


class Aftermath:
    """Opening it scans the project. A whole state is a tree with the rescued files put in."""

    def __init__(self, history: History) -> None:
        self.history = history
        live = history.live
        self.records = history.records()
        self.recorder, self.tree = Recorder.resume(history)
        self.recorder.rescued.look()
        if not live and not any(record.stage == "end" for record in self.records):
            self.records.append(self._recover_end())
        self.end = next((record for record in self.records[::-1] if record.stage == "end"), None)

    def look_again(self) -> None:
        """Scan the project again."""
        self.tree = self.recorder.scanner.scan()
        self.recorder.rescued.look()

    def now(self) -> Entry:
        """The whole state at the last scan."""
        return self._with(self.tree, self.recorder.rescued.entries)

    def then(self, record: shelf.Record) -> Entry:
        """The whole state at a checkpoint. A file that was named later is as it was first saved."""
        return self._with(top(record.tree), self._first_saved | self.history.rescued(record))

    def authors(self, since: shelf.Record) -> tuple[set[str], set[str]]:
        """The paths that the run or an undo changed since a checkpoint, and those others did."""
        if self.end is None:
            return self._changed(self.then(since), self.now()), set()
        position, end = self.records.index(since), self.records.index(self.end)
        ours = self._changed(self.then(since), self.then(self.end)) if position < end else set()
        theirs: set[str] = set()
        records = self.records[max(position, end) :]
        states = [*map(self.then, records), self.now()]
        for record, before, after in zip(records, states, states[1:], strict=False):
            changed = self._changed(before, after)
            if record.toward:
                ours |= self._changed(before, top(record.toward))
                changed &= self._changed(top(record.toward), after)
            theirs |= changed
        return ours, theirs

    def predates_run(self, path: str) -> bool:
        """Whether a file is one that was ignored at the start, moved to where it is covered."""
        try:
            places = [os.lstat(f"{self.history.root}/{place}") for place in (path, *parents(path))]
        except OSError:
            return False
        old = places[0].st_mtime < self.history.started_at
        return old and any(status.st_ino in self._ignored_inodes for status in places)

    @cached_property
    def _ignored_inodes(self) -> set[int]:
        return set(self.recorder.coverage.rules.left_out.values())

    @cached_property
    def _first_saved(self) -> Listing:
        first: Listing = {}
        for record in {record.rescued: record for record in self.records}.values():
            first = self.history.rescued(record) | first
        left_out = self.recorder.coverage.rules.left_out
        return {
            path: entry
            if any(os.fsencode(place) in left_out for place in (path, *parents(path)))
            else ABSENT
            for path, entry in first.items()
        }

    def _with(self, tree: Entry, rescued: Listing) -> Entry:
        edits = {path: entry for path, entry in rescued.items() if entry != ABSENT}
        return self.history.trees.edit(tree, edits) if edits else tree

    def _changed(self, old: Entry, new: Entry) -> set[str]:
        return {path for path, _, _ in self.history.trees.compare(old, new)}

    def _recover_end(self) -> shelf.Record:
        """For a run that was killed: its last checkpoint, and what changed while it still lived."""
        last, rescued = self.records[-1], self.recorder.rescued
        edits = {
            path: own_part(now)
            for path, _, now in self.history.trees.compare(top(last.tree), self.tree)
            if self._changed_in_its_lifetime(path)
        }
        tree = self.history.trees.edit(top(last.tree), edits)
        current, earlier = rescued.entries, self._first_saved | self.history.rescued(last)
        rescued.entries = {
            path: entry if self._changed_in_its_lifetime(path) else earlier.get(path, entry)
            for path, entry in current.items()
        }
        record = self.recorder.commit(tree, "end (recovered after a crash)", "end")
        rescued.entries = current
        return record

    def _changed_in_its_lifetime(self, path: str) -> bool:
        """A deletion leaves no time. It counts as the run's, since bringing a file back is safe."""
        try:
            changed = os.lstat(f"{self.history.root}/{path}").st_ctime_ns
        except OSError:
            return True
        return changed <= (self.history.folder / "alive").stat().st_mtime_ns
