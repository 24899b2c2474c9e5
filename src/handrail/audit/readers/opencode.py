"""opencode's sessions: as `opencode export` prints one, and as its database holds them."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from handrail.audit.recording import Recorder
from handrail.core.calls import Call, Result
from handrail.core.usage import Usage
from handrail.wire.jsontext import Json, loads
from handrail.wire.parts import parse_arguments

_ROWS = (
    "SELECT 'message' AS 'table', id, session_id, data FROM message WHERE session_id = ?",
    "SELECT 'part' AS 'table', * FROM part WHERE session_id = ?",
)


class Opencode(Recorder):
    format = "opencode"
    whole = True

    @staticmethod
    def claims(record: Json) -> bool:
        messages = record.get("messages")
        first = messages[0] if isinstance(messages, list) and messages else None
        return isinstance(first, dict) and "info" in first and "parts" in first

    def take(self, record: Json) -> None:
        self.recording.id = record["info"]["id"]
        for message in record["messages"]:
            info, parts = message["info"], message["parts"]
            texts = [part for part in parts if part["type"] == "text"]
            if info["role"] == "user":
                for part in texts:
                    self.said(part["text"], by_person=not part.get("synthetic"))
            else:
                tools = [part for part in parts if part["type"] == "tool"]
                self._reply(info, "".join(part["text"] for part in texts), tools)

    def _reply(self, info: Json, text: str, tools: list[Json]) -> None:
        self.recording.root = self.recording.root or info.get("path", {}).get("cwd", "")
        calls = [
            Call(t["callID"], t["tool"], parse_arguments(t["state"].get("input"))) for t in tools
        ]
        turn = self.replied(text, calls)
        turn.model = info.get("modelID") or ""
        if tokens := info.get("tokens"):
            turn.usage = Usage(
                input=tokens["input"],
                cache_read=tokens["cache"]["read"],
                cache_write=tokens["cache"]["write"],
                output=tokens["output"] + tokens.get("reasoning", 0),
            )
        for tool in tools:
            state = tool["state"]
            if state["status"] in ("completed", "error"):
                failed = state["status"] == "error" or state.get("metadata", {}).get("exit")
                result = Result(
                    state.get("output") or state.get("error") or "", bool(failed) or None
                )
                ended = state.get("time", {}).get("end")
                self.returned(tool["callID"], result, ended and ended / 1000)


class OpencodeRows(Opencode):
    """One session's rows, each with its `table`, from the database or from a dump of it."""

    whole = False

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._rows: list[tuple[str, Json]] = []

    @staticmethod
    def claims(record: Json) -> bool:
        return record.get("table") in ("message", "part") and "session_id" in record

    def take(self, record: Json) -> None:
        data = record["data"]
        row = record | {"data": loads(data.encode()) if isinstance(data, str) else data}
        self._rows.append((record["id"].partition("_")[2], row))

    def finish(self) -> None:
        """After their prefix, ids sort by time."""
        messages: dict[str, Json] = {}
        latest: Json = {"parts": []}
        for _, row in sorted(self._rows, key=lambda row: ("message_id" in row[1], row[0])):
            if row["table"] == "message":
                latest = messages[row["id"]] = {"info": row["data"], "parts": []}
            elif row["table"] == "part":
                messages.get(row.get("message_id", ""), latest)["parts"].append(row["data"])
        session = self._rows[0][1]["session_id"]
        super().take({"info": {"id": session}, "messages": list(messages.values())})


def stored_sessions(path: Path) -> Iterator[list[Json]]:
    """The rows of each session in a database."""
    # Even a reader creates files beside a database in WAL mode, unless it is told that none writes.
    in_use = path.with_name(f"{path.name}-wal").exists()
    address = f"{path.resolve().as_uri()}?{'mode=ro' if in_use else 'immutable=1'}"
    with closing(sqlite3.connect(address, uri=True)) as database:
        database.row_factory = sqlite3.Row
        for (session,) in database.execute("SELECT DISTINCT session_id FROM message").fetchall():
            yield [dict(row) for query in _ROWS for row in database.execute(query, (session,))]
