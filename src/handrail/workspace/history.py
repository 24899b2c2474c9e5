"""One run's checkpoints, to read from any process, while the run lives or afterwards."""

from pathlib import Path

import msgspec

from handrail.core.checkpoints import Change, Checkpoint
from handrail.core.errors import HandrailError, UsageError
from handrail.workspace import shelf
from handrail.workspace.coverage import Rules
from handrail.workspace.objects import Objects, object_id
from handrail.workspace.trees import PLAIN_FOLDER, Entry, Listing, Trees, as_file, unpack_listing


def top(tree: str) -> Entry:
    """The entry of a whole project."""
    return Entry(PLAIN_FOLDER, bytes.fromhex(tree))


class History:
    """Safe to call from any thread."""

    def __init__(self, folder: Path, about: shelf.About) -> None:
        self.folder = folder
        self.about = about
        self.run_id = folder.name
        self.root = about.root
        self.objects = Objects(folder / "objects")
        self.trees = Trees(self.objects)
        self._log_size = 0
        self._lists_read: set[str] = set()
        self._private_ids: set[bytes] = set()

    @property
    def started_at(self) -> float:
        return self.about.started_at

    @property
    def head(self) -> str | None:
        """The user's HEAD at the start."""
        return self.about.head

    @property
    def live(self) -> bool:
        return shelf.is_live(self.folder)

    def records(self) -> list[shelf.Record]:
        """The log."""
        return shelf.read_log(self.folder)

    def rules(self) -> Rules:
        """The ignore rules as they stood at the start."""
        return msgspec.msgpack.decode((self.folder / "rules").read_bytes(), type=Rules)

    def checkpoints(self) -> list[Checkpoint]:
        """Oldest first. The first is the start."""
        return [record.checkpoint for record in self.records()]

    def find(self, id: str) -> Checkpoint | None:
        """The checkpoint with this id."""
        return next((found for found in self.checkpoints() if found.id == id), None)

    def changes(self, old: Checkpoint, new: Checkpoint) -> list[Change]:
        """The files and links that differ, by path."""
        changes = []
        for path, was, now in self.trees.compare(top(old.tree), top(new.tree)):
            was, now = as_file(was), as_file(now)
            if was or now:
                changes.append(
                    Change(path, "modified" if was and now else "deleted" if was else "added")
                )
        return sorted(changes, key=lambda change: change.path)

    def differs(self, old: Checkpoint, new: Checkpoint, path: str) -> bool:
        """Whether one file differs."""
        return self.entry(old, path) != self.entry(new, path)

    def entry(self, checkpoint: Checkpoint, path: str) -> Entry | None:
        """The file or link at a path."""
        return as_file(self.trees.find(top(checkpoint.tree), path))

    def read(self, checkpoint: Checkpoint, path: str) -> bytes | None:
        """A file's bytes, or where a link points. None if it is absent, not saved or private."""
        entry = self.entry(checkpoint, path)
        return self.objects.get(entry.oid) if entry and entry.saved and not entry.private else None

    def files(self, checkpoint: Checkpoint) -> dict[str, Entry]:
        """Every file and link."""
        found = self.trees.compare(None, top(checkpoint.tree))
        return {path: entry for path, _, entry in found if entry and not entry.is_folder}

    def unsaved(self, checkpoint: Checkpoint) -> list[str]:
        """The files that were too large or unreadable, and folders that could not be listed."""
        return sorted(self.trees.unsaved(top(checkpoint.tree)))

    def has(self, checkpoint: Checkpoint) -> bool:
        """Whether a checkpoint, perhaps of another run, can be compared with this run's."""
        try:
            self.files(checkpoint)
        except HandrailError:
            return False
        return True

    def rescued(self, record: shelf.Record) -> Listing:
        """The ignored files that calls had named by then."""
        if not record.rescued:
            return {}
        return unpack_listing(self.objects.get(bytes.fromhex(record.rescued)))

    def private_ids(self) -> set[bytes]:
        """The blobs of every rescued file. Each list is read once, however often this is asked."""
        size = (self.folder / "log").stat().st_size
        if size != self._log_size:
            for record in self.records():
                if record.rescued not in self._lists_read:
                    self._private_ids |= {entry.oid for entry in self.rescued(record).values()}
                    self._lists_read.add(record.rescued)
            self._log_size = size
        return self._private_ids - {object_id(b"blob", b"")}


def open_history(state_folder: Path, run_id: str) -> History | None:
    """None if the run was pruned, had no project, or was on another machine."""
    found = _histories(shelf.run_folders(state_folder, run_id))
    return found[0] if found else None


def project_histories(state_folder: Path, root: Path) -> list[History]:
    """A project's runs, latest first. Outside a repository, a folder above may be the project."""
    for folder in (root,) if (root / ".git").exists() else (root, *root.parents):
        if found := _histories(list(shelf.project_folder(state_folder, folder).glob("*"))):
            return found
    return []


def choose(
    state_folder: Path, root: Path, *, run: str | None = None, checkpoint: str | None = None
) -> tuple[History, shelf.Record]:
    """The run and the checkpoint that a person means. By default: the last run, and its start."""
    histories = project_histories(state_folder, root)
    if run is not None:
        histories = [history for history in histories if run.strip() in history.run_id]
        if len(histories) != 1:
            fault = "More than one run" if histories else "No run"
            raise UsageError(
                f"{fault} in {root} matches {run!r}. See `handrail checkpoints --all`."
            )
    if checkpoint is not None:
        return _holder(histories, checkpoint.strip().lower(), state_folder)
    for history in histories:
        if run is not None or history.about.undoable:
            return history, history.records()[0]
    raise UsageError(f"There are no checkpoints for {root}. `handrail run` makes them.")


def _holder(histories: list[History], id: str, state: Path) -> tuple[History, shelf.Record]:
    """A whole id works from any folder, because an agent's shell may be anywhere."""
    found = _matching(histories, id) if len(id) >= 4 else []
    if not found and len(id) >= 10:
        found = _matching(_histories(shelf.run_folders(state)), id)
    if len(found) != 1:
        fault = "More than one checkpoint starts with" if found else "There is no checkpoint"
        raise UsageError(f"{fault} {id!r}. `handrail checkpoints --all` lists them.")
    return found[0]


def _matching(histories: list[History], id: str) -> list[tuple[History, shelf.Record]]:
    return [
        (history, record)
        for history in histories
        if id.encode(errors="replace") in (history.folder / "log").read_bytes()
        for record in history.records()
        if record.commit.startswith(id)
    ]


def _histories(folders: list[Path]) -> list[History]:
    found = [History(folder, about) for folder in folders if (about := shelf.read_about(folder))]
    return sorted(found, key=lambda history: history.started_at, reverse=True)
