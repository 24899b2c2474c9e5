"""Bytes kept for others: by name on the shelf, or in order in a log."""

from handrail.store.database import Database, key, unkey


class Shelf:
    """Values that never change once put, such as the gateway's edits to a conversation."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, space: str, name: str, value: bytes) -> bytes:
        """Store a value unless the name has one, and give the one that stands."""
        rows = self._database.query(
            "INSERT INTO handrail_shelf VALUES (?, ?, CLOCK, ?) ON CONFLICT DO NOTHING RETURNING 1",
            (key(space), key(name), value),
        )
        standing = value if rows else self.get(space, name)
        return value if standing is None else standing

    def get(self, space: str, name: str) -> bytes | None:
        """One value."""
        rows = self._database.query(
            "SELECT value FROM handrail_shelf WHERE space = ? AND name = ?", (key(space), key(name))
        )
        return rows[0][0] if rows else None

    def items(self, space: str) -> dict[str, bytes]:
        """Every value in a space, oldest first."""
        rows = self._database.query(
            "SELECT name, value FROM handrail_shelf WHERE space = ? ORDER BY at, name",
            (key(space),),
        )
        return {unkey(name): value for name, value in rows}


class Log:
    """Append-only lists, which are never pruned."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, name: str, after: int = 0) -> list[bytes]:
        """The entries, without the first `after`."""
        rows = self._database.query(
            "SELECT value FROM handrail_log WHERE name = ? AND number >= ? ORDER BY number",
            (key(name), after),
        )
        return [row[0] for row in rows]

    def append(self, name: str, value: bytes, expected: int | None = None) -> bool:
        """Add an entry. With `expected`, only if the log has exactly that many."""
        query = self._database.query
        with self._database.transaction(f"log {name}"):
            sql = "SELECT coalesce(max(number) + 1, 0) FROM handrail_log WHERE name = ?"
            count = query(sql, (key(name),))[0][0]
            if expected not in (None, count):
                return False
            query("INSERT INTO handrail_log VALUES (?, ?, ?)", (key(name), count, value))
        return True
