"""Turn scans into commits. A live run has one recorder, and each `undo` has its own."""

import contextlib
import gc
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from handrail.workspace import shelf
from handrail.workspace.borrow import Repository, StatCache
from handrail.workspace.coverage import Coverage, Rules, read_ignore_file
from handrail.workspace.history import History, top
from handrail.workspace.rescue import Rescued
from handrail.workspace.scanner import MOST_FILES, Scanner, too_many_files
from handrail.workspace.trees import Entry, join
from handrail.workspace.watcher import Watcher


class Recorder:
    """Only `sync` may be called from a second thread."""

    def __init__(self, history: History, rules: Rules, watcher: Watcher, branch: str) -> None:
        self.coverage = Coverage(history.root, history.folder.parents[2], rules)
        self.scanner = Scanner(history.root, self.coverage, history.objects, history.trees, watcher)
        self.rescued = Rescued(history.root, history.objects)
        self.last: shelf.Record | None = None
        self._history = history
        self._branch = branch
        self._unlogged: list[shelf.Record] = []
        self._syncing = threading.Lock()

    @classmethod
    def resume(cls, history: History) -> tuple["Recorder", Entry]:
        """Look at the project now, by the rules of a run that another process started."""
        recorder = cls(history, history.rules(), Watcher(enabled=False), "undo")
        records = history.records()
        start = list(history.trees.compare(None, top(records[0].tree)))
        recorder.coverage.track([p for p, _, e in start if e and not (e.is_folder or e.private)])
        recorder.coverage.settle([p for p, _, entry in start if entry and entry.is_folder])
        recorder.last = records[-1]
        for record in {record.rescued: record for record in records}.values():
            recorder.rescued.entries |= history.rescued(record)
        repository = Repository.around(Path(history.root))
        return recorder, recorder._first_scan(
            repository, StatCache(history.folder, history.objects)
        )

    def begin(self, previous: Path | None) -> Entry:
        """A run's first scan, which learns the rules. `previous` is the run before it."""
        repository = Repository.around(Path(self._history.root))
        if repository:
            self.coverage.learn_outer(_outer_ignore_files(repository))
        self.coverage.learning = True
        cache = StatCache(previous, self._history.objects)
        entry = self._first_scan(repository, cache)
        folders = list(self.scanner.top.walk())
        self.coverage.settle([folder.path for folder in folders])
        self.coverage.rules.left_out = {
            os.fsencode(join(folder.path, name)): inode
            for folder in folders
            for name, inode in folder.left_out.items()
        }
        self._history.objects.flush()
        cache.save(self.scanner.read)
        return entry

    def commit(
        self, tree: Entry, name: str, stage: shelf.Stage, *, toward: Entry | None = None
    ) -> shelf.Record:
        """Record a scan, and give the last record again if a step changed nothing."""
        objects, last = self._history.objects, self.last
        content = tree.oid.hex(), self.rescued.save()
        if last and stage == "step" and (last.tree, last.rescued) == content:
            return last
        now = time.time()
        who = f"Handrail <handrail@localhost> {int(now)} +0000"
        parent = f"parent {last.commit}\n" if last else ""
        text = (
            f"tree {content[0]}\n{parent}author {who}\ncommitter {who}\n\n"
            f"{name.replace(chr(0), ' ')}\n\nRun: {self._history.run_id}\nAt: {now}\n"
        )
        self.last = shelf.Record(
            commit=objects.put(b"commit", text.encode(errors="replace")).hex(),
            tree=content[0],
            name=name,
            at=now,
            stage=stage,
            rescued=content[1],
            toward=toward.oid.hex() if toward else "",
        )
        self._unlogged.append(self.last)
        return self.last

    def sync(self) -> None:
        """Make every commit so far durable. After a failure, the next call tries them again."""
        with self._syncing:
            if records := self._unlogged[:]:
                self._history.objects.flush()
                shelf.append(self._history.folder, records, self._branch)
                del self._unlogged[: len(records)]

    def _first_scan(self, repository: Repository | None, cache: StatCache) -> Entry:
        """Git vouches for the user's blobs while we walk the project."""
        with _without_collection(), ThreadPoolExecutor(1) as helper:
            lent = (
                helper.submit(repository.lend, self._history.objects.folder) if repository else None
            )
            if repository and self.coverage.learning:
                if len(repository.tracked) > MOST_FILES:
                    raise too_many_files(self._history.root)
                self.coverage.track(repository.tracked)
            return self.scanner.scan(hints=lambda: (lent.result() if lent else {}, cache.hints()))


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """A first scan makes a few objects for each file and no garbage, so collecting only costs."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _outer_ignore_files(repository: Repository) -> list[tuple[bytes, bytes]]:
    prefix = repository.prefix
    places = [(prefix, repository.user_excludes()), (prefix, repository.exclude)]
    above = prefix.split("/")[:-1]
    for depth in range(len(above)):
        folder = repository.top.joinpath(*above[:depth])
        places.append(("/".join(above[depth:]) + "/", folder / ".gitignore"))
    return [(os.fsencode(prefix), read_ignore_file(path)) for prefix, path in places]
