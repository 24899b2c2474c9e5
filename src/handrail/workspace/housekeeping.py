"""What checkpoints cost on the disk, and how to be rid of them."""

import contextlib
import os
import shutil
import time
from collections import Counter
from pathlib import Path

from msgspec import Struct

from handrail.core.errors import HandrailError
from handrail.workspace import shelf

_SIZE = "size"
_STARTING_SECONDS = 60


class StoredRun(Struct, frozen=True, kw_only=True):
    """One run's checkpoints. `root` is empty if it was killed before it had any."""

    run_id: str
    root: str
    started_at: float
    size: int
    """Bytes that deleting it frees, once the runs before it are gone."""
    live: bool
    undoable: bool


def stored_runs(state_folder: Path) -> list[StoredRun]:
    """Every run with checkpoints on this machine, oldest first."""
    found = []
    for folder in shelf.run_folders(state_folder):
        with contextlib.suppress(OSError, HandrailError):
            about = shelf.read_about(folder) or shelf.About(
                root="", started_at=folder.stat().st_mtime, undoable=False
            )
            packs = [path.stat() for path in folder.glob("objects/pack/*")]
            found.append((about, folder, _in_use(folder), _loose_size(folder), packs))
    found.sort(key=lambda run: run[0].started_at)
    # A pack is the last run's that links to it, and nobody's while the user's repository does.
    links = Counter(pack.st_ino for *_, packs in found for pack in packs)
    seen: Counter[int] = Counter()
    runs = []
    for about, folder, live, size, packs in found:
        seen.update(pack.st_ino for pack in packs)
        size += sum(p.st_size for p in packs if seen[p.st_ino] == links[p.st_ino] >= p.st_nlink)
        runs.append(
            StoredRun(
                run_id=folder.name,
                root=about.root,
                started_at=about.started_at,
                size=size,
                live=live,
                undoable=about.undoable,
            )
        )
    return runs


def delete_run(state_folder: Path, run_id: str) -> bool:
    """False if the run is live, is being undone, or is not there."""
    for folder in shelf.run_folders(state_folder, run_id):
        with contextlib.suppress(FileNotFoundError):
            if _in_use(folder):
                continue
            with shelf.locked(folder / "undoing", wait=False) as free:
                if not free:
                    continue
                (folder / "run.json").unlink(missing_ok=True)
                shutil.rmtree(folder)
                return True
    return False


def _in_use(folder: Path) -> bool:
    """A run makes its folder a moment before it can lock it."""
    if not (folder / "alive").exists():
        return time.time() - folder.stat().st_mtime < _STARTING_SECONDS
    return shelf.is_live(folder)


def _loose_size(folder: Path) -> int:
    """All but the packs. It is remembered for as long as the log stays as it is."""
    log = (folder / "log").stat().st_size if (folder / "log").exists() else 0
    with contextlib.suppress(OSError, ValueError):
        length, size = map(int, (folder / _SIZE).read_text().split())
        if length == log > 0:
            return size
    size = 0
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "pack"]
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(f"{place}/{name}")
                size += status.st_blocks * 512 if status.st_nlink == 1 else 0
    if (folder / "alive").exists():
        with (
            contextlib.suppress(OSError),
            open(folder / _SIZE, "w", opener=shelf.private_opener) as file,
        ):
            file.write(f"{log} {size}")
    return size
