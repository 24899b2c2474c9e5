"""Where shadow repositories are kept, and their logs. A stored format.

checkpoints/<project>/<run>/    a bare git repository, and in it:
    run.json    the format's version, the project, and when the run started
    log         one line for each checkpoint, appended only after its objects are durable
    rules       the ignore rules as they stood at the start
    alive       locked while the run lives; its time is the last moment that it was known to
"""

import contextlib
import fcntl
import glob
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from handrail.core.checkpoints import Checkpoint
from handrail.core.errors import HandrailError
from handrail.workspace.objects import sync_path, write_durably

FORMAT = 1
Stage = Literal["start", "step", "end", "undo"]
_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n[gc]\n\tauto = 0\n"


class About(Struct, frozen=True, kw_only=True):
    """The content of `run.json`."""

    format: int = FORMAT
    root: str
    started_at: float
    head: str | None = None
    undoable: bool = True


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One line of the log."""

    commit: str
    tree: str
    name: str
    at: float
    stage: Stage = "step"
    rescued: str = ""
    """A blob that lists the ignored files which calls have named so far."""
    toward: str = ""
    """Taken before an undo: the tree that the undo meant to leave behind."""

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(id=self.commit[:10], tree=self.tree, name=self.name, at=self.at)


def project_folder(state: Path, root: Path | str) -> Path:
    """The folder that holds one project's runs."""
    return state / "checkpoints" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def run_folders(state: Path, run_id: str | None = None) -> list[Path]:
    """The folders of every project's runs, or the one of this run."""
    if run_id is not None and (not run_id.strip(".") or "/" in run_id or "\0" in run_id):
        return []
    pattern = "*" if run_id is None else glob.escape(run_id)
    return list((state / "checkpoints").glob(f"*/{pattern}"))


def create(folder: Path) -> None:
    """Make an empty repository that only the user can enter."""
    for path in (*folder.parents[2::-1], folder, folder / "objects", folder / "refs"):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in ("objects/pack", "refs/heads"):
        (folder / name).mkdir(mode=0o700)
    for name, content in {"HEAD": b"ref: refs/heads/main\n", "config": _CONFIG}.items():
        with open(folder / name, "wb", opener=private_opener) as file:
            file.write(content)


def publish(folder: Path, about: About, rules: bytes) -> None:
    """After the first checkpoint: write what makes the run one that others can open."""
    write_durably({folder / "rules": rules, folder / "run.json": _encode(about)}, folder)
    for path in (folder / "objects/pack", *folder.parents[:2]):
        sync_path(path)


def read_about(folder: Path) -> About | None:
    """None if the run never got as far as its first checkpoint."""
    try:
        values = json.loads((folder / "run.json").read_bytes())
        if values["format"] > FORMAT:
            raise HandrailError(
                f"The checkpoints of run {folder.name} were saved by a later Handrail. Upgrade it."
            )
        return msgspec.convert(values, About)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


def read_log(folder: Path) -> list[Record]:
    """The records in order. A line that a crash or a full disk cut short never counted."""
    records = {}
    for line in (folder / "log").read_bytes().split(b"\n"):
        with contextlib.suppress(ValueError):
            record = msgspec.convert(json.loads(line), Record)
            records[record.commit] = record
    return list(records.values())


def append(folder: Path, records: list[Record], branch: str) -> None:
    """Add to the log, durably. The branch is there for people who look with git."""
    with open(folder / "log", "ab", opener=private_opener) as log:
        log.write(b"".join(b"\n" + _encode(record) for record in records))
        log.flush()
        os.fsync(log.fileno())
    descriptor = private_opener(str(folder / "refs/heads" / branch), os.O_WRONLY | os.O_CREAT)
    with open(descriptor, "wb") as file:
        file.write(f"{records[-1].commit}\n".encode())


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Hold a lock that dies with its process. Gives False if it is taken and `wait` is off."""
    descriptor = private_opener(str(path), os.O_RDONLY | (0 if path.is_dir() else os.O_CREAT))
    try:
        how = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
        held = False
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, how)
            held = True
        yield held
    finally:
        os.close(descriptor)


def is_live(folder: Path) -> bool:
    """Whether the run's process still holds it."""
    try:
        with open(folder / "alive", "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def private_opener(path: str, flags: int) -> int:
    """For `open`: a new file is the user's alone."""
    return os.open(path, flags, 0o600)


def _encode(value: Struct) -> bytes:
    """The standard library's JSON can hold a path that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(value)).encode()
