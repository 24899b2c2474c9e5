"""One connection to SQLite or PostgreSQL. All that differs between them is in this file."""

import contextlib
import fcntl
import os
import re
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from handrail.core.errors import HandrailError, UsageError

Row = tuple[Any, ...]
WAIT_SECONDS = 5
_RETRY_SECONDS = 0.25
_FEW_BLOCKS = 16
_OUR_LOCKS = int.from_bytes(b"hand")


class StoreError(HandrailError):
    """The store cannot be read or written just now."""


class Database:
    """Safe to call from any thread. Connects on first use, and again after a failure.

    Statements use `?` for values, `BYTES` for a binary column, and `CLOCK` for the database's
    time in seconds, which machines share even when their own clocks differ.
    """

    remote: ClassVar[bool]
    name: str
    """Says which store this is, without a credential."""
    label = "local"
    """Tells this store from any other, in a file's name."""
    _errors: tuple[type[Exception], ...]
    _words: ClassVar[dict[str, str]]

    def __init__(self) -> None:
        self.connected_at = 0.0
        self._connection: Any = None
        self._lock = threading.RLock()
        self._translated: dict[str, str] = {}
        self._failure = (float("-inf"), "")
        self._in_transaction = False

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        """Run one statement. Outside a transaction it is committed when this returns."""
        if not self._lock.acquire(timeout=2 * WAIT_SECONDS):
            raise StoreError(f"The store at {self.name} does not answer.")
        try:
            return self._execute(self._translated.get(sql) or self._translate(sql), values)
        finally:
            self._lock.release()

    @contextlib.contextmanager
    def transaction(self, lock: str) -> Iterator[None]:
        """All or nothing, and one at a time among those that name the same `lock`."""
        if not self._lock.acquire(timeout=2 * WAIT_SECONDS):
            raise StoreError(f"The store at {self.name} does not answer.")
        try:
            self._execute(self._begin(lock), ())
            self._in_transaction = True
            yield
            self._execute("COMMIT", ())
        except BaseException:
            self._disconnect()  # Which rolls back.
            raise
        finally:
            self._in_transaction = False
            self._lock.release()

    def close(self) -> None:
        """Let go of the connection, unless a call is stuck on it."""
        if self._lock.acquire(timeout=1):
            self._disconnect()
            self._lock.release()

    def forget_failure(self) -> None:
        """Let the next call connect, even if an attempt has only just failed."""
        self._failure = (float("-inf"), "")

    def compact(self) -> None:
        """Give the room of deleted rows back to the disk, where no server does so."""

    def twin(self) -> "Database":
        """Another connection to the same store, for calls that must not queue behind this one."""
        raise NotImplementedError

    def _connect(self) -> Any:
        raise NotImplementedError

    def _begin(self, lock: str) -> str:
        raise NotImplementedError

    def _explain(self, error: Exception) -> str:
        raise NotImplementedError

    def _execute(self, sql: str, values: Sequence[object]) -> list[Row]:
        reused = self._connection is not None
        failed_at, failure = self._failure
        if not reused and time.monotonic() - failed_at < _RETRY_SECONDS:
            raise StoreError(failure)
        try:
            if not reused:
                self._connection = self._connect()
                self.connected_at = time.monotonic()
            cursor = self._connection.execute(sql, values)
            return cursor.fetchall() if cursor.description else []
        except self._errors as error:
            stale = (
                getattr(self._connection, "broken", False) and reused and not self._in_transaction
            )
            unreachable = self.remote and self._connection is None
            self._disconnect()
            if stale:  # The server restarted. Every lone statement of ours is safe to repeat.
                return self._execute(sql, values)
            failure = f"Cannot use the store at {self.name}: {self._explain(error).rstrip('.')}."
            if unreachable:  # Those in the queue need not each wait for the same time-out.
                self._failure = (time.monotonic(), failure)
            raise StoreError(failure) from None

    def _translate(self, sql: str) -> str:
        translated = sql
        for word, meaning in self._words.items():
            translated = translated.replace(word, meaning)
        self._translated[sql] = translated
        return translated

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with contextlib.suppress(*self._errors):
                connection.close()


class Sqlite(Database):
    """A file in the state folder."""

    remote = False
    _errors = (sqlite3.Error, OSError)
    _words: ClassVar = {"BYTES": "BLOB", "CLOCK": "((julianday('now') - 2440587.5) * 86400)"}

    def __init__(self, path: Path, *, checkpoints: bool = True) -> None:
        super().__init__()
        self.name = str(path)
        self._checkpoints = checkpoints

    def compact(self) -> None:
        (free,) = self.query("PRAGMA freelist_count")[0]
        with self._lock, contextlib.suppress(sqlite3.Error):
            for _ in range(0, free, 1000):  # In short steps, so that live runs never wait long.
                self._connection.executescript("PRAGMA incremental_vacuum(1000)")
            self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def twin(self) -> "Sqlite":
        """The twin leaves the write-ahead log's upkeep, which waits for the disk, to this one."""
        return Sqlite(Path(self.name), checkpoints=False)

    def _connect(self) -> sqlite3.Connection:
        # Made here for its mode, which SQLite gives to its other files. Never opened if it
        # exists: closing any descriptor would drop the locks of this process's connections.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(self.name, os.O_CREAT | os.O_EXCL, 0o600))
        connection = sqlite3.connect(
            self.name, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous = NORMAL")
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            self._set_up(connection)
        connection.execute("PRAGMA journal_size_limit = 8000000")
        if not self._checkpoints:
            connection.execute("PRAGMA wal_autocheckpoint = 20000")
        return connection

    def _set_up(self, connection: sqlite3.Connection) -> None:
        """Changing the journal mode does not wait for a lock, so first users take turns."""
        with open(f"{self.name}.lock", "ab", opener=private) as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.execute("PRAGMA journal_mode = WAL")

    def _begin(self, lock: str) -> str:
        return "BEGIN IMMEDIATE"

    def _explain(self, error: Exception) -> str:
        with contextlib.suppress(OSError):
            if os.statvfs(os.path.dirname(self.name)).f_bavail < _FEW_BLOCKS:
                return "the disk is full. `handrail prune --all` frees Handrail's share of it"
        damaged = getattr(error, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT")
        return f"{error}. Move the file away to start a new store" if damaged else str(error)


class Postgres(Database):
    """A server that several machines share."""

    remote = True
    _words: ClassVar = {
        "?": "%s",
        "BYTES": "BYTEA",
        "CLOCK": "CAST(extract(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)",
    }

    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            import psycopg
            from psycopg.conninfo import conninfo_to_dict
        except ImportError as error:
            raise UsageError("--store needs psycopg: pip install 'psycopg[binary]'.") from error
        self._errors = (psycopg.Error, OSError)
        self._url = url
        try:
            self._given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            self._given = {"host": "@"}
        host, port = self._given.get("host", "localhost"), str(self._given.get("port", ""))
        database = str(self._given.get("dbname", ""))
        # A stray @ or / puts part of the password in a field that errors would quote.
        if "@" in f"{host}{database}" or not re.fullmatch(r"[\d,]*", port):
            raise UsageError(
                "--store: the URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
                "and percent-encode any @ / : % or space in the password."
            )
        self.name = f"postgresql://{host}{port and ':'}{port}/{database}"
        # The user and the options choose the schema.
        place = repr((self.name, self._given.get("user"), self._given.get("options")))
        self.label = f"{zlib.crc32(place.encode()):08x}"

    def twin(self) -> "Postgres":
        return Postgres(self._url)

    def _connect(self) -> Any:
        import psycopg

        limit = WAIT_SECONDS * 1000
        options: dict[str, Any] = {
            "application_name": "handrail",
            "connect_timeout": WAIT_SECONDS,
            "tcp_user_timeout": limit,
            "keepalives_idle": WAIT_SECONDS,
            **self._given,
            "client_encoding": "utf8",
        }
        connection = psycopg.connect(autocommit=True, **options)
        # A client that freezes inside a transaction must not keep the fleet's lock.
        connection.execute(
            f"SET statement_timeout = {2 * limit}; "
            f"SET idle_in_transaction_session_timeout = {limit}; "
            "SET default_transaction_isolation = 'read committed'"
        )
        return connection

    def _begin(self, lock: str) -> str:
        number = zlib.crc32(key(lock).encode()) >> 1
        return f"BEGIN; SELECT pg_advisory_xact_lock({_OUR_LOCKS}, {number})"

    def _explain(self, error: Exception) -> str:
        text = str(error).strip().partition("\n")[0]
        password = str(self._given.get("password", ""))
        return text.replace(password, "[redacted]") if password else text


def connect(folder: Path, url: str | None) -> Database:
    """The database that `--store` names, or the local one."""
    if not url or not url.strip():
        return Sqlite(folder / "store.sqlite")
    scheme, separator, rest = url.strip().partition("://")
    if separator and scheme.lower() in ("postgresql", "postgres", "postgresql+psycopg"):
        return Postgres(f"postgresql://{rest}")
    raise UsageError("--store takes a postgresql:// URL. Leave it out to use the local SQLite.")


def key(text: str) -> str:
    """Any text as a column can hold it: no NUL and no lone surrogate."""
    return text.encode("unicode_escape").decode()


def unkey(stored: str) -> str:
    """The reverse of `key`."""
    return stored.encode().decode("unicode_escape")


def private(path: str, flags: int) -> int:
    """An opener for files that only the user may read."""
    return os.open(path, flags, 0o600)
