"""A live run's view of its project: checkpoints, and what the disk says of a path."""

import contextlib
import os
import shutil
import stat
import threading
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import msgspec

from handrail.core.calls import Target, Write
from handrail.core.checkpoints import Checkpoint
from handrail.core.errors import HandrailError, UsageError
from handrail.core.paths import is_test
from handrail.core.policy import Policy
from handrail.process.output import output_files
from handrail.workspace import shelf
from handrail.workspace.coverage import Rules
from handrail.workspace.git import head
from handrail.workspace.history import History, top
from handrail.workspace.locate import affected, has_other_spelling, is_real_folder, puts_back
from handrail.workspace.pulse import pulse
from handrail.workspace.recorder import Recorder
from handrail.workspace.refs import tree_of_ref
from handrail.workspace.rescue import ABSENT
from handrail.workspace.restore import export, restore, unrestorable
from handrail.workspace.trees import Entry, join, parents
from handrail.workspace.watcher import Watcher


class Workspace(History):
    """Safe to call from any thread. Only `restore` writes to the project."""

    def __init__(
        self, policy: Policy, state_folder: Path, run_id: str, *, undoable: bool = True
    ) -> None:
        """A run that is not `undoable` changes nothing, so bare `undo` passes over it."""
        root = Path(policy.root)
        if root == root.parent or Path.home().resolve().is_relative_to(root):
            raise UsageError(
                f"{root} is too wide to be a project: every file in it would be checkpointed. "
                "Start Handrail in the project's own folder."
            )
        if root.is_relative_to(state_folder / "checkpoints") or root == state_folder:
            raise UsageError(f"{root} holds Handrail's own state. Set HANDRAIL_HOME elsewhere.")
        about = shelf.About(root=policy.root, started_at=time.time(), undoable=undoable)
        super().__init__(shelf.project_folder(state_folder, root) / run_id, about)
        self.pulse = self.folder / "alive"
        self.unstored = ""
        self._rules = Rules(
            protect=list(map(os.fsencode, policy.protect)),
            sealed=list(map(os.fsencode, policy.sealed)),
            logs=[os.fsencode(path) for path in output_files() if path.startswith(f"{root}/")],
        )
        self._lock = threading.RLock()
        self._stack = contextlib.ExitStack()
        self._start: Checkpoint | None = None
        self._existed: dict[str, bool] = {}
        self._named: list[str] = []

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.callback(self._remove_if_unstarted)
            shelf.create(self.folder)
            self._hide_state_from_git()
            stack.enter_context(shelf.locked(self.pulse))
            watcher = stack.enter_context(contextlib.closing(Watcher()))
            stack.enter_context(pulse(self.pulse, watcher))
            self._background = stack.enter_context(ThreadPoolExecutor(1))
            self._recorder = Recorder(self, self._rules, watcher, "main")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self) -> Checkpoint:
        """The first checkpoint. It fixes the ignore rules for the run."""
        with self._lock:
            commit = self._background.submit(head, self.root)
            try:
                tree = self._recorder.begin(self._previous_run())
                start = self._recorder.commit(tree, "start", "start").checkpoint
                self._recorder.sync()
                self.about = msgspec.structs.replace(self.about, head=commit.result())
                shelf.publish(self.folder, self.about, msgspec.msgpack.encode(self._rules))
            except OSError as error:
                raise HandrailError(f"Cannot save the first checkpoint: {error}") from error
            self._start = start
            return start

    def checkpoint(
        self, name: str, named: Sequence[Target] = (), *, wait: bool = True
    ) -> Checkpoint:
        """Save the project, and the small ignored files in `named`. The same if nothing changed.

        Without `wait` the content is captured on return, and reaches the disk a moment later.
        """
        inside = [target for target in named if not target.path.startswith("/")]
        with self._lock:
            ignored = [target.path for target in inside if target.ignored]
            self._recorder.rescued.follow(ignored, self._recorder.coverage)
            # What the last call named is read again, in case it was written without an event.
            paths = [target.path for target in inside]
            also, self._named = [*self._named, *paths], paths
            return self._save(name, "step", also=also, wait=wait)

    def finish(self) -> Checkpoint:
        """The run's last checkpoint, from a full scan that does not rely on the watcher.

        If it cannot be stored, `unstored` says why. It can still be read and judged from memory,
        and `undo` recovers the run's end as it does after a crash.
        """
        with self._lock:
            end = self._save("end", "end", also=self._named, wait=False)
            try:
                self._recorder.sync()
            except OSError as error:
                self.unstored = error.strerror or str(error)
            return end

    def locate(self, write: Write) -> list[Target]:
        """The paths that a write would change, with the other names of a hard-linked file."""
        with self._lock:
            paths = affected(write, self.root, self._is_left_out)
            if write.kind == "content":
                paths += self._other_names(paths)
            return [self._named_target(path, write) for path in dict.fromkeys(paths)]

    def target(self, path: str) -> Target:
        """What the disk says of a resolved path, which is absolute or relative to the project."""
        place = os.path.join(self.root, path)
        path = place.removeprefix(f"{self.root}/")
        if path.startswith("/"):
            return Target(path=path, existed=os.path.lexists(path))
        with self._lock:
            ignored = self._recorder.coverage.ignores(path, is_real_folder(place))
            existed = self.trees.find(self._first(), path) is not None
            if not existed and (ignored or ".git" in path.split("/")):
                existed = self._existed.setdefault(path, self._was_left_out(path))
            return Target(path=path, existed=existed, ignored=ignored)

    def ignored(self) -> list[str]:
        """The topmost paths that the last checkpoint left out, without git's own."""
        with self._lock:
            folders = self._recorder.scanner.top.walk()
            found = [join(folder.path, name) for folder in folders for name in folder.left_out]
        return sorted(path for path in found if ".git" not in path.split("/"))

    def from_ref(self, ref: str) -> Checkpoint:
        """A commit of the user's repository, comparable with this run's checkpoints."""
        with self._lock:
            tree, commit = tree_of_ref(self, self._first(), ref)
            self.objects.flush()
        return Checkpoint(id=commit[:10], tree=tree.oid.hex(), name=ref, at=self.started_at)

    def overlay(self, base: Checkpoint, source: Checkpoint, paths: Iterable[str]) -> Checkpoint:
        """`base`, with these files as they are in `source`. It is not one of the run's own."""
        edits = {path: self.entry(source, path) for path in paths}
        with self._lock:
            tree = self.trees.edit(top(base.tree), edits).oid.hex()
        return Checkpoint(id=tree[:10], tree=tree, name=base.name, at=base.at)

    def export(
        self, checkpoint: Checkpoint, folder: Path | str, previous: Checkpoint | None = None
    ) -> None:
        """Write a checkpoint's saved files into a folder that is empty, or holds `previous`."""
        steps = self.trees.compare(top(previous.tree) if previous else None, top(checkpoint.tree))
        export(str(folder), steps, self.objects)

    def restore(self, checkpoint: Checkpoint, paths: Iterable[str]) -> list[str]:
        """Save the project, then put these files back. Gives the ones that could not be."""
        files = set(paths)
        folders = {folder for path in files for folder in parents(path)}
        with self._lock:
            now = self._save("before a restore", "step", also=files, wait=True)
            steps = [
                (path, was, wanted)
                for path, was, wanted in self.trees.compare(top(now.tree), top(checkpoint.tree))
                if path in files or path in folders
            ]
            lost = unrestorable(steps)
            steps = [step for step in steps if step[0] not in lost]
            return sorted({*lost, *restore(self.root, steps, self.objects)})

    def _save(
        self, name: str, stage: shelf.Stage, *, also: Iterable[str], wait: bool
    ) -> Checkpoint:
        recorder = self._recorder
        tree = recorder.scanner.scan(full=stage == "end", also=also)
        recorder.rescued.look()
        last, record = recorder.last, recorder.commit(tree, name, stage)
        if wait:
            recorder.sync()
        elif record is not last:
            # A failure here is raised by the next call that waits.
            self._background.submit(recorder.sync)
        return record.checkpoint

    def _first(self) -> Entry:
        if self._start is None:
            raise HandrailError("The run has no first checkpoint.")
        return top(self._start.tree)

    def _named_target(self, place: str, write: Write) -> Target:
        """`TESTS/a.py` is no new test beside `tests/a.py`: on some disks it is the same file."""
        target = self.target(place)
        if not target.path.startswith("/") and (was := self.trees.find(self._first(), target.path)):
            return msgspec.structs.replace(target, restored=puts_back(write, place, was))
        if target.existed or not (is_test(target.path) or os.path.lexists(place)):
            return target
        existed = has_other_spelling(target.path, self.trees, self._first())
        return msgspec.structs.replace(target, existed=existed)

    def _is_left_out(self, folder: str) -> bool:
        inside = folder.startswith(f"{self.root}/")
        if not inside:
            return not f"{self.root}/".startswith(f"{folder.rstrip('/')}/")
        return self._recorder.coverage.ignores(folder[len(self.root) + 1 :], True)

    def _was_left_out(self, path: str) -> bool:
        """Whether an ignored path was there at the start. In an ignored folder, its age says."""
        if os.fsencode(path) in self._rules.left_out:
            return True
        if self._recorder.rescued.entries.get(path) == ABSENT:
            return False
        if not any(os.fsencode(folder) in self._rules.left_out for folder in parents(path)):
            return False
        try:
            return os.lstat(f"{self.root}/{path}").st_mtime < self.started_at
        except (OSError, ValueError):
            return False

    def _other_names(self, paths: list[str]) -> list[str]:
        shared = set()
        for path in paths:
            with contextlib.suppress(OSError, ValueError):
                status = os.lstat(path)
                if status.st_nlink > 1 and stat.S_ISREG(status.st_mode):
                    shared.add((status.st_dev, status.st_ino))
        if not shared:
            return []
        scanner = self._recorder.scanner
        inodes = {inode for _, inode in shared}
        with contextlib.suppress(OSError, HandrailError):
            scanner.scan(full=not inodes.issubset(scanner.linked.values()))
        device = os.stat(self.root).st_dev
        return [
            f"{self.root}/{p}" for p, inode in scanner.linked.items() if (device, inode) in shared
        ]

    def _previous_run(self) -> Path | None:
        caches = self.folder.parent.glob("*/stat-cache")
        with contextlib.suppress(OSError, ValueError):
            return max(caches, key=lambda path: path.stat().st_mtime).parent
        return None

    def _hide_state_from_git(self) -> None:
        """Inside the project, `git add -A` would commit our state and `git clean` remove it."""
        state = self.folder.parents[2]
        if state.is_relative_to(self.root) and not (state / ".gitignore").exists():
            (state / ".gitignore").write_text("*\n")

    def _remove_if_unstarted(self) -> None:
        if self._start is None:
            shutil.rmtree(self.folder, ignore_errors=True)
