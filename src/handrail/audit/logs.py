"""Find logs, tell their formats apart, and read them one run at a time."""

import bz2
import gzip
import json
import lzma
import os
import re
import sqlite3
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec

from handrail.audit.readers import (
    chat,
    claude,
    codex,
    gemini,
    mini,
    opencode,
    openhands,
    qwen,
    swe_agent,
)
from handrail.audit.recording import Recorder, Recording
from handrail.wire.jsontext import Json, dumps, loads

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Complain = Callable[[str], None]

_READERS: tuple[type[Recorder], ...] = (
    gemini.GeminiCli,
    mini.Mini,
    opencode.Opencode,
    swe_agent.SweAgent,
    chat.Chat,
    openhands.OpenHandsEvaluation,
    opencode.OpencodeRows,
    qwen.Qwen,
    claude.ClaudeCode,
    codex.Codex,
    openhands.OpenHands,
)
_OPENERS: dict[str, Callable[..., IO[str]]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
    ".zst": zstd.open,
}
_ENDINGS = re.compile(
    r"(?:\.(?:jsonl?|ndjson|traj))+(?:\.(?:gz|xz|bz2|zst))?$|(?<=^opencode)[\w-]*\.db$", re.I
)
_BY_LINES = re.compile(r"\.(?:jsonl|ndjson)", re.I)
_EVENT_FILE = re.compile(r"(?:event-)?(\d+)[\w-]*\.json")
_UNREADABLE = (OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError)
_MOST_REPORTED = 100
_LONGEST_RECORD = 1 << 29


def own_folders() -> list[Path]:
    """Where Claude Code and Codex keep the user's sessions."""
    claude_home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    codex_home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    return [claude_home / "projects", codex_home / "sessions", codex_home / "archived_sessions"]


def find_logs(paths: Sequence[Path]) -> list[Path]:
    """The files named, and the likely logs below the folders named, each once."""
    found = chain.from_iterable(_below(path) if path.is_dir() else [path] for path in paths)
    return list({log.resolve(): log for log in found}.values())


def _below(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(set(folders) - {".git", "node_modules"})
        if Path(folder).name == "events" and any(map(_EVENT_FILE.fullmatch, names)):
            yield Path(folder)
        else:
            files = (Path(folder, name) for name in sorted(names) if _ENDINGS.search(name))
            yield from filter(Path.is_file, files)


class Log:
    """One file, or one folder with a file for each event. What is damaged is told and skipped."""

    def __init__(self, path: Path, complain: Complain) -> None:
        self.path = path
        self.recognised = False
        self.position = 0
        """How many of the file's bytes have been read."""
        self._complain = complain
        self._skipped = 0
        self._strays: list[str] = []
        self._name = _ENDINGS.sub("", path.parent.name if path.is_dir() else path.name)

    def recordings(self) -> Iterator[Recording]:
        """Each run in the log."""
        try:
            if self.path.suffix.lower() in (".db", ".sqlite"):
                for rows in opencode.stored_sessions(self.path):
                    yield from self._runs((f":{row['id']}", row) for row in rows)
            else:
                yield from self._runs(self._records())
        except sqlite3.Error as error:
            self._complain(f"{self.path}: cannot be read as an opencode database: {error}.")
        if self._skipped > _MOST_REPORTED:
            self._complain(f"{self.path}: skipped {self._skipped - _MOST_REPORTED:,} more.")

    def _runs(self, records: Iterator[tuple[str, Json]]) -> Iterator[Recording]:
        events: Recorder | None = None
        for place, record in records:
            if reader := events or self._reader(place, record):
                self.recognised = True
                events = None if reader.whole else reader
                with self._skipping(place, reader):
                    reader.take(record)
                    if reader.whole:
                        yield _checked(reader.recording)
        if events:
            with self._skipping("", events):
                events.finish()
                if events.recording.turns:
                    yield _checked(events.recording)

    @contextmanager
    def _skipping(self, place: str, reader: Recorder) -> Iterator[None]:
        try:
            yield
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            why = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            self._skip(place, f"not in the {reader.format} format ({why})")

    def _reader(self, place: str, record: Json) -> Recorder | None:
        reader = next((reader for reader in _READERS if reader.claims(record)), None)
        if reader is None:
            self._stray(place)
            return None
        if reader.whole:
            for earlier in self._strays:
                self._skip(earlier, "not a recorded run")
        self._strays.clear()
        return reader(self._name + (place if reader.whole and place != ":1" else ""))

    def _stray(self, place: str) -> None:
        """Until the format is known, this may be a log's header, or a file that is no log."""
        if self.recognised:
            self._skip(place, "not a recorded run")
        elif len(self._strays) < _MOST_REPORTED:
            self._strays.append(place)

    def _records(self) -> Iterator[tuple[str, Json]]:
        try:
            for place, value in self._values():
                several = isinstance(value, list)
                for number, record in enumerate(value if several else (value,)):
                    at = f"{place}[{number}]" if several else place
                    if isinstance(record, dict):
                        yield at, record
                    else:
                        self._stray(at)
        except _UNREADABLE as error:
            self._complain(f"{self.path}: cannot be read to its end: {error}.")

    def _values(self) -> Iterator[tuple[str, Any]]:
        if self.path.is_dir():
            numbered = (_EVENT_FILE.fullmatch(name) for name in os.listdir(self.path))
            for _, name in sorted((int(found[1]), found[0]) for found in numbered if found):
                with _open(self.path / name) as file:
                    yield from self._parsed(f"/{name}", file.read(_LONGEST_RECORD))
        else:
            with _open(self.path) as file:
                seekable = self.path.is_file()
                for entry in self._lines(file):
                    if seekable:
                        self.position = os.lseek(file.fileno(), 0, os.SEEK_CUR)
                    yield entry

    def _lines(self, file: IO[str]) -> Iterator[tuple[str, Any]]:
        """JSON Lines, unless the first line only opens an indented document."""
        first, by_lines = True, bool(_BY_LINES.search(self.path.name))
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_RECORD), ""), 1):
            if line.isspace():
                continue
            if first and line.startswith("\ufffd\ufffd"):  # the byte-order mark of UTF-16
                self._complain(f"{self.path}: not UTF-8 text. Save it as UTF-8.")
                return
            unclosed = first and not line.rstrip().endswith(("}", "]"))
            if unclosed and (line.strip() == "[" or not by_lines):
                yield from self._parsed("", line + file.read(_LONGEST_RECORD))
                return
            first = False
            yield from self._parsed(f":{number}", line)

    def _parsed(self, place: str, text: str) -> Iterator[tuple[str, Any]]:
        try:
            # Files that were joined end to end keep each one's byte-order mark.
            value = _value(text.removeprefix("\ufeff"))
        except (RecursionError, ValueError) as error:
            self._skip(place, str(error))
        else:
            yield place, value

    def _skip(self, place: str, why: str) -> None:
        self._skipped += 1
        if self._skipped <= _MOST_REPORTED:
            self._complain(f"{self.path}{place}: skipped: {why}.")


def _value(text: str) -> Any:
    """Agents written in Python log NaN and Infinity, which JSON lacks. They read as null."""
    try:
        return loads(text.encode())
    except ValueError:
        if "NaN" not in text and "Infinity" not in text:
            raise
    return loads(dumps(json.loads(text, parse_constant=lambda _: None)))


def _open(path: Path) -> IO[str]:
    opener: Callable[..., IO[str]] = _OPENERS.get(path.suffix.lower(), open)
    return opener(path, "rt", encoding="utf-8-sig", errors="replace")


def _checked(recording: Recording) -> Recording:
    """Readers copy values as they find them, so the types are checked once, here."""
    return msgspec.convert(msgspec.to_builtins(recording), Recording)
