"""The store's format. Its version is the number of migrations applied; only ever append one."""

import contextlib

from handrail.core.errors import HandrailError
from handrail.store.database import Database, StoreError

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE handrail_runs (
            id TEXT PRIMARY KEY,
            project TEXT NOT NULL,
            job TEXT NOT NULL,
            started_at DOUBLE PRECISION NOT NULL,
            seen_at DOUBLE PRECISION NOT NULL,
            closed INTEGER NOT NULL,
            records BIGINT NOT NULL,
            bytes BIGINT NOT NULL,
            summary TEXT NOT NULL)""",
        "CREATE INDEX handrail_runs_by_project ON handrail_runs (project, started_at)",
        "CREATE INDEX handrail_runs_by_closed ON handrail_runs (closed, started_at)",
        """CREATE TABLE handrail_journal (
            run TEXT NOT NULL,
            number BIGINT NOT NULL,
            record TEXT NOT NULL,
            PRIMARY KEY (run, number))""",
        """CREATE TABLE handrail_ledger (
            budget TEXT NOT NULL,
            run TEXT NOT NULL,
            spent DOUBLE PRECISION NOT NULL,
            held DOUBLE PRECISION NOT NULL,
            owed DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (budget, run))""",
        """CREATE TABLE handrail_shelf (
            space TEXT NOT NULL,
            name TEXT NOT NULL,
            at DOUBLE PRECISION NOT NULL,
            value BYTES NOT NULL,
            PRIMARY KEY (space, name))""",
        """CREATE TABLE handrail_log (
            name TEXT NOT NULL,
            number BIGINT NOT NULL,
            value BYTES NOT NULL,
            PRIMARY KEY (name, number))""",
    ),
)
_VERSION = "SELECT coalesce(max(version), 0) FROM handrail_format"


def migrate(database: Database) -> None:
    """Bring the store to this release's format, all at once or not at all."""
    with contextlib.suppress(StoreError):
        if database.query(_VERSION)[0][0] == len(MIGRATIONS):
            return
    with database.transaction("format"):
        database.query("CREATE TABLE IF NOT EXISTS handrail_format (version INTEGER PRIMARY KEY)")
        found = database.query(_VERSION)[0][0]
        if found > len(MIGRATIONS):
            raise HandrailError(
                f"The store at {database.name} has format {found}, and this release reads up to "
                f"{len(MIGRATIONS)}. Upgrade Handrail."
            )
        for version, statements in enumerate(MIGRATIONS[found:], found + 1):
            for statement in statements:
                database.query(statement)
            database.query("INSERT INTO handrail_format VALUES (?)", (version,))
