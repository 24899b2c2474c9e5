"""What happened, kept: in SQLite by default, or in a PostgreSQL that machines share."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from handrail.core.errors import UsageError
from handrail.core.records import Noticed, Record, RunStarted
from handrail.core.report import Report
from handrail.store import codec, runs, spool
from handrail.store.database import Database, StoreError, connect, key
from handrail.store.journals import Journals
from handrail.store.ledger import Ledger
from handrail.store.migrations import migrate
from handrail.store.reports import report_of
from handrail.store.runs import Run
from handrail.store.shelf import Log, Shelf
from handrail.store.spool import Spool

_COPY_SECONDS = 0.2


@contextlib.contextmanager
def open_store(state_folder: Path, url: str | None = None) -> Iterator["Store"]:
    """The store at `url`, or the one in the state folder."""
    folder = state_folder / "store"
    database = connect(folder, url)
    spools = folder / f"live-{database.label}"
    for path in (state_folder, folder, spools):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.closing(database):
        migrate(database)
        with contextlib.closing(Store(database, spools, state_folder)) as store:
            yield store


class Store:
    """Safe to call from any thread. Only `append` is sure not to wait or raise StoreError."""

    def __init__(self, database: Database, spools: Path, state_folder: Path) -> None:
        self._state_folder = state_folder
        self.database = database
        self.remote = database.remote
        self.on_failure: Callable[[str], None] = lambda message: None
        """Hears, once for each run, that its journal cannot be stored."""
        self._folder = spools
        self._journals = Journals(database)
        self._for_requests = database.twin()
        self.ledger = Ledger(self._for_requests, self._alive_here)
        self.shelf = Shelf(self._for_requests)
        self.log = Log(database)
        self._spools: dict[str, Spool] = {}
        self._waiting: dict[str, list[Record]] = {}
        self._failed: set[str] = set()
        self._unstored: set[str] = set()
        self._closing = threading.Event()
        self._copier: threading.Thread | None = None

    def start_run(self, run_id: str, started: RunStarted) -> None:
        """Begin a journal. The run is live until it ends, the store is closed or we are killed."""
        own = Spool(self._folder / run_id)
        for record in (started, *self._waiting.pop(run_id, ())):
            own.add(codec.encode(record))
        self._spools[run_id] = own
        self.catch_up()
        if self._copier is None:
            self._copier = threading.Thread(target=self._keep_copying, daemon=True)
            self._copier.start()

    def append(self, run_id: str, record: Record) -> None:
        """Add to a run that this store starts. Once this returns, a kill cannot lose it."""
        if own := self._spools.get(run_id):
            own.add(codec.encode(record))
        else:
            self._waiting.setdefault(run_id, []).append(record)

    def records(self, run_id: str) -> list[Record]:
        """A run's journal. Our own is whole even when the database has failed."""
        if own := self._spools.get(run_id):
            self._copy(run_id)
            if lines := own.whole():
                return codec.decode_records(lines)
        return self.records_after(run_id)[0]

    def records_after(
        self, run_id: str, cursor: int = 0, limit: int | None = None
    ) -> tuple[list[Record], int]:
        """The records that came after a cursor, and the cursor to ask with next."""
        self.catch_up()
        lines: list[str | bytes] = [*self._journals.lines(run_id, cursor, limit)]
        if limit is None and run_id in self._unstored:
            lines += spool.following(spool.read(self._folder / run_id), cursor + len(lines))
        return codec.decode_records(lines), cursor + len(lines)

    def runs(
        self,
        project: str | Path | None = None,
        *,
        live: bool | None = None,
        jobs: Sequence[str] = (),
        limit: int | None = None,
    ) -> list[Run]:
        """Runs, newest first."""
        where, values = ["closed = 0" if live else "1 = 1"], [*jobs]
        if jobs:
            where.append(f"job IN ({', '.join('?' * len(jobs))})")
        if project is not None:
            where.append("project = ?")
            values.append(key(str(project)))
        most = limit if live is None else None
        found = self._select(" AND ".join(where), values, most)
        return [run for run in found if live in (None, run.live)][:limit]

    def find_run(
        self, name: str | None, project: str | Path | None = None, *, jobs: Sequence[str] = ()
    ) -> Run:
        """The run whose id is, starts with or ends with `name`; or else the project's latest."""
        if not name:
            for run in self.runs(project, jobs=jobs, limit=1):
                return run
            place = f" in {project}" if project else ""
            raise UsageError(f"No run has been recorded{place}. Start one with `handrail run`.")
        part = key(name.strip())
        found = self._select("id = ?", (part,)) or self._select(
            "substr(id, 1, ?) = ? OR substr(id, length(id) + 1 - ?) = ?",
            (len(part), part) * 2,
            limit=4,
        )
        if not found:
            raise UsageError(f"There is no run `{name}`. `handrail status --all` lists them.")
        if len(found) > 1:
            raise UsageError(f"`{name}` could be {' or '.join(run.id for run in found)}.")
        return found[0]

    def report(self, run_id: str) -> Report:
        """A run's report so far."""
        run = self.find_run(run_id)
        return report_of(run, self.records(run.id), self._state_folder)

    def catch_up(self) -> set[str]:
        """Copy what this machine's runs have spooled, and give those that are alive."""
        for run_id in list(self._spools):
            self._copy(run_id)
        alive = set(self._spools)
        for path, is_alive in spool.others(self._folder):
            if path.name not in alive:
                alive.update([path.name] if is_alive else [])
                try:
                    self._adopt(path, is_alive)
                except StoreError:  # On a full disk, reading must still work.
                    self._unstored.add(path.name)
        return alive

    def close(self) -> None:
        """Store what is left, and end our runs' lives."""
        self._closing.set()
        if self._copier:
            self._copier.join(runs.LEASE_SECONDS)
        self.database.forget_failure()  # This machine may never run another command.
        for run_id, own in self._spools.items():
            stored = self._copy(run_id)
            try:
                self._journals.closed(run_id)
            except StoreError:
                stored = False
            own.close(remove=stored)
        self._for_requests.close()

    def _select(self, where: str, values: Sequence[object], limit: int | None = None) -> list[Run]:
        alive = self.catch_up()
        found = self._journals.select(where, values, alive, limit)
        for index, run in enumerate(found):
            if run.id in self._unstored:
                whole = runs.summarise(run.id, self.records(run.id))
                found[index] = runs.with_liveness(whole, run.id in alive)
        return found

    def _adopt(self, path: Path, is_alive: bool) -> None:
        self._journals.copy(path.name, spool.read(path))
        self._unstored.discard(path.name)
        if not is_alive:
            self._journals.closed(path.name)
            path.unlink(missing_ok=True)

    def _alive_here(self) -> set[str]:
        return {path.name for path, is_alive in spool.others(self._folder) if is_alive}

    def _copy(self, run_id: str) -> bool:
        own = self._spools[run_id]
        try:
            if lines := own.waiting():
                own.copied(self._journals.copy(run_id, lines))
        except StoreError as error:
            if run_id not in self._failed:
                self._failed.add(run_id)
                message = f"Storing the journal failed, so records wait until it works. {error}"
                self.append(run_id, Noticed(at=time.time(), code="JOURNAL_FAILED", message=message))
                self.on_failure(message)
            return False
        return True

    def _keep_copying(self) -> None:
        heard = time.monotonic()
        while not self._closing.wait(_COPY_SECONDS):
            for run_id in list(self._spools):
                self._copy(run_id)
            if time.monotonic() - heard > runs.LEASE_SECONDS / 5:
                heard = time.monotonic()
                with contextlib.suppress(StoreError, OSError):
                    self._beat()

    def _beat(self) -> None:
        """Say that our runs are alive, and free what this machine's killed runs had reserved."""
        for run_id in list(self._spools):
            self._journals.heard_from(run_id)
        for path, is_alive in spool.others(self._folder):
            if not is_alive:
                self._adopt(path, is_alive)
