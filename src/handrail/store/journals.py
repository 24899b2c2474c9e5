"""The runs and their records, as the database holds them."""

from collections.abc import Collection, Sequence

import msgspec

from handrail.core.records import RunStarted
from handrail.store import codec, runs
from handrail.store.database import Database, key
from handrail.store.runs import Run
from handrail.store.spool import Numbered, following

_BATCH = 300


class Journals:
    """Safe to call from any thread and any process."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._summaries = msgspec.json.Decoder(Run)

    def copy(self, run_id: str, lines: Numbered) -> int:
        """Store those of the numbered records that come next, and give the new count.

        The run itself and any reader on its machine may do this at once, or twice.
        """
        count = 0
        for start in range(0, len(lines), _BATCH):
            with self._database.transaction(f"run {run_id}"):
                count = self._copy(run_id, lines[start : start + _BATCH])
        return count

    def heard_from(self, run_id: str) -> None:
        """The run is still there."""
        self._database.query("UPDATE handrail_runs SET seen_at = CLOCK WHERE id = ?", (run_id,))

    def closed(self, run_id: str) -> None:
        """The run's process has gone, or is about to."""
        self._database.query("UPDATE handrail_runs SET closed = 1 WHERE id = ?", (run_id,))

    def lines(self, run_id: str, cursor: int, limit: int | None) -> list[str]:
        """Records from number `cursor` on."""
        rows = self._database.query(
            "SELECT record FROM handrail_journal WHERE run = ? AND number >= ? "
            "ORDER BY number LIMIT ?",
            (key(run_id), cursor, 1 << 62 if limit is None else limit),
        )
        return [row[0] for row in rows]

    def select(
        self, where: str, values: Sequence[object], alive: Collection[str], limit: int | None = None
    ) -> list[Run]:
        """Runs, newest first. `alive` names those whose process is known to be here."""
        rows = self._database.query(
            "SELECT id, summary, closed = 0 AND seen_at > CLOCK - ? FROM handrail_runs "
            f"WHERE {where} ORDER BY started_at DESC LIMIT ?",
            (runs.LEASE_SECONDS, *values, 1 << 62 if limit is None else limit),
        )
        return [
            runs.with_liveness(codec.decode(summary, self._summaries), heard or run_id in alive)
            for run_id, summary, heard in rows
        ]

    def _copy(self, run_id: str, lines: Numbered) -> int:
        query = self._database.query
        stored = query("SELECT records, summary FROM handrail_runs WHERE id = ?", (run_id,))
        count: int = stored[0][0] if stored else 0
        fresh = [line.decode(errors="replace") for line in following(lines, count)]
        records = codec.decode_records(fresh)
        if stored and fresh:
            run = codec.decode(stored[0][1], self._summaries)
            for record in records:
                runs.advance(run, record)
        elif records and isinstance(records[0], RunStarted):
            run = runs.summarise(run_id, records)
            query(
                "INSERT INTO handrail_runs VALUES (?, ?, ?, ?, CLOCK, 0, 0, 0, '')",
                (run_id, key(run.project), run.job, run.started_at),
            )
        else:
            return count
        # One statement, because each one gives up the interpreter's lock and must win it back.
        query(
            f"INSERT INTO handrail_journal VALUES {', '.join(['(?, ?, ?)'] * len(fresh))}",
            [value for number, line in enumerate(fresh, count) for value in (run_id, number, line)],
        )
        count += len(fresh)
        query(
            "UPDATE handrail_runs SET records = ?, bytes = bytes + ?, summary = ? WHERE id = ?",
            (count, sum(map(len, fresh)), codec.encode(run).decode(), run_id),
        )
        return count
