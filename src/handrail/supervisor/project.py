"""The project's side of a run: what a call would touch, what did change, and the check."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from handrail.actions.edits import apply_change
from handrail.core import records
from handrail.core.calls import Action, Target, TextChange
from handrail.core.checkpoints import Checkpoint
from handrail.core.errors import HandrailError
from handrail.core.events import Changed
from handrail.core.paths import is_cache, is_test
from handrail.supervisor.journal import Journal
from handrail.verify.additions import only_adds_tests
from handrail.verify.verifier import Verifier
from handrail.workspace.workspace import Workspace


class Project:
    """Serialises everything that looks at the disk. Each method may block."""

    def __init__(
        self,
        workspace: Workspace,
        verifier: Verifier,
        start: Checkpoint,
        journal: Journal,
        notice: Callable[[str, str], None],
    ) -> None:
        self.workspace = workspace
        self.verifier = verifier
        self.start = self.latest = self._seen = start
        self._journal = journal
        self._notice = notice
        self._lock = threading.RLock()
        self._record(start, 0)

    def targets(self, action: Action) -> tuple[Target, ...]:
        """The paths that a call would change."""
        with self._lock:
            return tuple(
                self._with_additions(replace(target, deleted=write.kind == "delete"), write.change)
                for write in action.writes
                for target in self.workspace.locate(write)
            )

    def is_ignored_file(self, path: str) -> bool:
        """Whether this is an ignored file, other than a program or an installed package's."""
        place = os.path.normpath(path)
        if not os.path.isfile(place) or os.access(place, os.X_OK):
            return False
        target = self.workspace.target(place)
        return target.ignored and not (is_cache(target.path) or place.endswith("/bin/activate"))

    def checkpoint(
        self, name: str, step: int, named: Sequence[Target] = (), *, wait: bool = True
    ) -> Checkpoint:
        """Save the project as it is now. A failure is said loudly and stops nothing."""
        with self._lock:
            try:
                saved = self.workspace.checkpoint(self._journal.clean(name), named, wait=wait)
            except (HandrailError, OSError) as error:
                self._notice("CHECKPOINT_FAILED", f"No checkpoint at step {step}: {error}")
                return self.latest
            return self._advance(saved, step)

    def look(self, step: int) -> Changed | None:
        """What changed since the last look and now differs from the start."""
        with self._lock:
            now = self.checkpoint(f"after step {step}", step, wait=False)
            if now.tree == self._seen.tree:
                return None
            changes = self.workspace.changes(self._seen, now)
            self._seen = now
            targets = [
                self._with_additions(self.workspace.target(change.path), TextChange())
                for change in changes
                if self.workspace.differs(self.start, now, change.path)
            ]
            return Changed(step=step, targets=tuple(targets), start=self.start.id)

    def finish(self, step: int) -> Checkpoint:
        """The last checkpoint. The verdict rests on it, so a failure is raised."""
        with self._lock:
            end = self._advance(self.workspace.finish(), step)
            if unsaved := self.workspace.unsaved(end):
                self._journal.notice(
                    "NOT_SAVED",
                    f"{len(unsaved)} too large or unreadable to save, so undo cannot restore "
                    f"them: {', '.join(unsaved[:3])}",
                )
            return end

    def _advance(self, saved: Checkpoint, step: int) -> Checkpoint:
        if saved.id != self.latest.id:
            self.latest = saved
            self._record(saved, step)
        return saved

    def _record(self, saved: Checkpoint, step: int) -> None:
        self._journal.add(
            records.Checkpointed(
                at=time.time(), step=step, id=saved.id, name=saved.name, tree=saved.tree
            )
        )

    def _with_additions(self, target: Target, change: TextChange | None) -> Target:
        """Mark a test file whose text, after `change`, only adds to what it was at the start."""
        if change is None or not target.existed or not is_test(target.path):
            return target
        path = Path(self.workspace.root, target.path)
        original = self.workspace.read(self.start, target.path)
        if original is None or path.is_symlink() or not path.is_file():
            return target
        text = apply_change(path.read_bytes().decode(errors="surrogateescape"), change)
        if text is None:
            return target
        edited = text.encode(errors="surrogateescape")
        return replace(target, only_adds_tests=only_adds_tests(target.path, original, edited))
