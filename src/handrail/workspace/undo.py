"""Take a run's changes back, and leave everyone else's."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from handrail.core.checkpoints import Checkpoint
from handrail.core.errors import HandrailError
from handrail.workspace import shelf
from handrail.workspace.aftermath import Aftermath
from handrail.workspace.history import History
from handrail.workspace.restore import restore, unrestorable
from handrail.workspace.trees import Difference, Entry, as_file, parents

Select = Callable[[str], bool]


class Plan(Struct, frozen=True):
    """What an undo would do. Each step is a path, its entry now and its entry afterwards."""

    steps: list[Difference]
    skipped: dict[str, str]
    """The reason for each path that the run changed and that stays as it is."""


class Undo:
    """One return to one checkpoint."""

    def __init__(self, history: History, target: shelf.Record) -> None:
        self._history = history
        self._target = target
        Path(history.root).mkdir(exist_ok=True)  # The run may have removed the whole project.
        self._aftermath = Aftermath(history)

    def plan(self, select: Select | None = None) -> Plan:
        """Paths that `select` names are restored even if someone else changed them since."""
        aftermath = self._aftermath
        ours, theirs = aftermath.authors(self._target)
        differences = list(
            self._history.trees.compare(aftermath.now(), aftermath.then(self._target))
        )
        named = {path for path, _, _ in differences if select and path in ours and select(path)}
        wanted = (
            ours if select is None else ours & {*named, *(f for p in named for f in parents(p))}
        )
        steps = [step for step in differences if step[0] in wanted]
        skipped = unrestorable(steps)
        for path, now, then in steps:
            if reason := self._objection(path, now, then, path in named, path in theirs):
                skipped.setdefault(path, reason)
        going = wanted - skipped.keys()
        occupied = {
            f for path, now, _ in differences if now and path not in going for f in parents(path)
        }
        for path, now, then in steps:
            if path in occupied and now and now.is_folder and not (then and then.is_folder):
                going.discard(path)
                if then:
                    skipped[path] = "it is now a folder that holds other files"
        files = {path for path, now, then in steps if as_file(now) or as_file(then)}
        return Plan(
            sorted((step for step in steps if step[0] in going), key=lambda step: step[0]),
            {path: skipped[path] for path in sorted(skipped) if path in files},
        )

    def apply(self, plan: Plan) -> tuple[Checkpoint, dict[str, str]]:
        """Save the project, then carry out the plan. Gives that checkpoint, and what failed."""
        aftermath, trees = self._aftermath, self._history.trees
        with shelf.locked(self._history.folder.parent):
            planned = aftermath.now()
            aftermath.look_again()
            moved = {path for path, _, _ in trees.compare(planned, aftermath.now())}
            failed = {s[0]: "it changed after the preview" for s in plan.steps if s[0] in moved}
            steps = [step for step in plan.steps if step[0] not in moved]
            toward = trees.edit(aftermath.now(), {path: then for path, _, then in steps})
            name = f"before undo to {self._target.checkpoint.id}"
            try:
                saved = aftermath.recorder.commit(aftermath.tree, name, "undo", toward=toward)
                aftermath.recorder.sync()
            except OSError as error:
                raise HandrailError(
                    f"Nothing was changed, because the project could not be saved first: {error}"
                ) from error
            failed |= restore(self._history.root, steps, self._history.objects)
        return saved.checkpoint, failed

    def _objection(
        self, path: str, now: Entry | None, then: Entry | None, named: bool, theirs: bool
    ) -> str | None:
        if path.startswith(".git/") and not named:
            return "it belongs to your repository; name it with --path to restore it"
        if path == ".git" and not (now and then):
            return "it belongs to your repository"
        if now and then and now.is_folder and then.is_folder and not now.saved:
            return None
        if theirs and not named:
            return "it was changed again after the run; name it with --path to restore it anyway"
        deleting = as_file(now) if as_file(then) is None else None
        if deleting and not deleting.private and self._aftermath.predates_run(path):
            copied = deleting.oid in self._history.private_ids()
            return None if copied else "it was there before the run, under a name that is ignored"
        return None


@contextlib.contextmanager
def open_undo(history: History, target: shelf.Record) -> Iterator[Undo]:
    """Keeps `prune` away from the run meanwhile."""
    with shelf.locked(history.folder / "undoing", shared=True):
        yield Undo(history, target)
