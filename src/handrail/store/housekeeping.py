"""Keep checkpoints and journals within their age and their quota."""

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from handrail.core.errors import HandrailError
from handrail.core.settings import Settings
from handrail.store.database import key, unkey
from handrail.store.originals import Originals
from handrail.store.store import Store
from handrail.workspace.housekeeping import delete_run, stored_runs

MEGABYTE = 1 << 20
_DAY = 86400
_ROW_BYTES = 90
"""What a record's key and index add to its text."""
_ROWS_AT_ONCE = 2000
_REST = 200
"""The automatic pass rests for this many times as long as it took."""


class Kept(Struct, kw_only=True):
    """Something that takes room: a run, or a space on the shelf."""

    name: str
    project: str = ""
    is_run: bool = True
    started_at: float
    used_at: float
    size: int = 0
    """Bytes on this machine."""
    records: int = 0
    has_checkpoints: bool = False
    live: bool = False
    needed: bool = False


class Pruned(Struct, frozen=True):
    """What went, or would go, and what stays."""

    removed: list[Kept]
    kept: list[Kept]


def plan_file(state_folder: Path, run_id: str) -> Path:
    """Where a run's planner saves its contract."""
    return state_folder / "plans" / f"{run_id}.json"


def tidy(store: Store, state_folder: Path, settings: Settings) -> None:
    """Apply the retention settings to this machine, unless that was done a moment ago.

    A shared store is left alone: one machine's settings must not erase a team's history.
    """
    stamp, began = state_folder / "store" / "tidied", time.time()
    with contextlib.suppress(HandrailError, OSError):
        if stamp.exists() and began < stamp.stat().st_mtime < began + _DAY:
            return
        quota = settings.quota_mb * MEGABYTE
        prune(None if store.remote else store, state_folder, settings.keep_days, quota)
        stamp.touch(0o600)
        due = time.time() + min((time.time() - began) * _REST, 3600)
        os.utime(stamp, (due, due))


def prune(
    store: Store | None, state_folder: Path, days: float, quota: int, *, dry_run: bool = False
) -> Pruned:
    """Remove what has been unused for `days`, then the oldest until `quota` bytes are left."""
    things = sorted(_inventory(store, state_folder), key=lambda thing: thing.used_at)
    total, oldest = sum(thing.size for thing in things), time.time() - days * _DAY
    pruned = Pruned([], [])
    for thing in things:
        unwanted = thing.used_at < oldest or (total > quota and thing.size > 0)
        if unwanted and not thing.needed and (dry_run or _remove(store, state_folder, thing)):
            total -= thing.size
            pruned.removed.append(thing)
        else:
            pruned.kept.append(thing)
    if store and pruned.removed and not dry_run:
        store.database.compact()
    if not dry_run:
        # A live run's model may yet recall any result that was trimmed since it began.
        busy_days = (time.time() - _busy_since(things)) / _DAY
        Originals(state_folder).prune(max(days, busy_days), quota // 4)
    return pruned


def _inventory(store: Store | None, state_folder: Path) -> list[Kept]:
    runs = _journals(store) if store else {}
    latest = _latest(runs.values())
    undoable = []
    for saved in stored_runs(state_folder):
        at = saved.started_at
        alone = Kept(name=saved.run_id, project=str(saved.root), started_at=at, used_at=at)
        run = runs.setdefault(saved.run_id, alone)
        run.size += saved.size
        run.has_checkpoints = True
        run.live |= saved.live
        undoable += [run] if saved.undoable else []
    for run in runs.values():
        run.needed = run.live
    busy_since = _busy_since(runs.values())
    newest = max(runs.values(), key=lambda run: run.started_at, default=None)
    for run in (*latest, *_latest(undoable), *_latest(runs.values())):
        gone = run.project and not (store and store.remote) and not os.path.isdir(run.project)
        run.needed |= run is newest or not gone
    since = min(busy_since, newest.started_at) if newest else busy_since
    return [*runs.values(), *(_spaces(store, since) if store else ())]


def _journals(store: Store) -> dict[str, Kept]:
    store.catch_up()
    rows = store.database.query(
        "SELECT id, project, started_at, seen_at, records, bytes FROM handrail_runs"
    )
    live = {run.id for run in store.runs(live=True)}
    return {
        run_id: Kept(
            name=run_id,
            project=unkey(project),
            started_at=started_at,
            used_at=seen_at,
            size=0 if store.remote else size + records * _ROW_BYTES,
            records=records,
            live=run_id in live,
        )
        for run_id, project, started_at, seen_at, records, size in rows
    }


def _spaces(store: Store, needed_since: float) -> list[Kept]:
    """A space names no run, so it is needed if a live run or the latest may have written it."""
    rows = store.database.query(
        "SELECT space, max(at), sum(length(value)) FROM handrail_shelf GROUP BY space"
    )
    return [
        Kept(
            name=unkey(space),
            is_run=False,
            started_at=at,
            used_at=at,
            size=0 if store.remote else size,
            needed=at >= needed_since,
        )
        for space, at, size in rows
    ]


def _busy_since(things: Iterable[Kept]) -> float:
    return min((run.started_at for run in things if run.live), default=time.time())


def _latest(runs: Iterable[Kept]) -> list[Kept]:
    """Each project's latest run."""
    return list({run.project: run for run in sorted(runs, key=lambda run: run.started_at)}.values())


def _remove(store: Store | None, state_folder: Path, thing: Kept) -> bool:
    """Checkpoints go first: on a full disk, that makes the room which the database needs."""
    if thing.has_checkpoints and not delete_run(state_folder, thing.name):
        return False
    if thing.is_run:
        plan_file(state_folder, thing.name).unlink(missing_ok=True)
    if store is None:
        return True
    database = store.database
    if not thing.is_run:
        database.query("DELETE FROM handrail_shelf WHERE space = ?", (key(thing.name),))
        return True
    # From the end, in short steps: live runs never wait long, and what a kill leaves still opens.
    for first in reversed(range(0, thing.records, _ROWS_AT_ONCE)):
        with database.transaction(f"run {thing.name}"):
            sql = "DELETE FROM handrail_journal WHERE run = ? AND number >= ?"
            database.query(sql, (thing.name, first))
            if first == 0:
                database.query("DELETE FROM handrail_runs WHERE id = ?", (thing.name,))
    return True
