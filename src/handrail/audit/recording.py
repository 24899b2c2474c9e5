"""A recorded run in one form for every log, and the means to build it."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from handrail.core.calls import Call, Result
from handrail.core.usage import Usage
from handrail.wire.jsontext import Json
from handrail.wire.parts import Message


class Turn(Struct, kw_only=True):
    """One reply of the model, with what was said before it and what its calls returned."""

    said: str = ""
    """The user's side since the last reply, tool results aside."""
    by_person: bool = False
    """A person wrote some of `said`."""
    text: str = ""
    calls: list[Call] = []
    results: dict[int, Result] = {}
    """By position in `calls`. A call that never finished has none."""
    model: str = ""
    usage: Usage | None = None
    at: float | None = None
    """When the last result came, in seconds."""


class Recording(Struct, kw_only=True):
    """One conversation."""

    id: str
    format: str
    root: str = ""
    """The folder that the agent worked in, if the log says."""
    system: str = ""
    model: str = ""
    """For turns that name none."""
    cost_usd: float | None = None
    """The whole run's cost, if the log states it."""
    turns: list[Turn] = []


class Recorder:
    """Builds a recording from a log's events, in order. A reader adds `claims` and `take`."""

    format = ""
    whole = False
    """One record holds a whole run, not one event of it."""

    def __init__(self, name: str) -> None:
        self.recording = Recording(id=name, format=self.format)
        self._next = Turn()
        self._replies: dict[str, Turn] = {}
        self._unanswered: list[tuple[Turn, int]] = []

    @staticmethod
    def claims(record: Json) -> bool:
        """Whether a record is in this reader's format."""
        raise NotImplementedError

    def take(self, record: Json) -> None:
        """Read one record. One of another shape raises what Python raises for it."""
        raise NotImplementedError

    def finish(self) -> None:
        """The last record has been taken."""

    def said(self, text: str, *, by_person: bool = True) -> None:
        """The user's side spoke."""
        if text.strip():
            self._next.said = f"{self._next.said}\n{text}" if self._next.said else text
            self._next.by_person |= by_person

    def replied(self, text: str, calls: Sequence[Call], key: str | None = None) -> Turn:
        """The model spoke. Pieces with one `key` are one reply."""
        turn = self._replies.get(key) if key else None
        if turn is None:
            turn, self._next = self._next, Turn()
            self.recording.turns.append(turn)
            self._replies[key or ""] = turn
        turn.text += text
        for call in calls:
            if not (isinstance(call.name, str) and isinstance(call.id, str)):
                raise TypeError("a call's name and id must be text")
            self._unanswered.append((turn, len(turn.calls)))
            turn.calls.append(call)
        del self._unanswered[:-1000]
        return turn

    def returned(self, call_id: str, result: Result, at: object = None) -> None:
        """A call finished. Where ids repeat or are missing, the latest reply's first call did."""
        if not isinstance(result.text, str):
            raise TypeError("a result must be text")
        waiting = [(t, n) for t, n in self._unanswered if call_id in ("", t.calls[n].id)]
        if waiting:
            turn, position = next(entry for entry in waiting if entry[0] is waiting[-1][0])
            self._unanswered = [
                (t, n) for t, n in self._unanswered if t is not turn or n != position
            ]
            turn.results[position] = result
            turn.at = _seconds(at)

    def heard(self, message: Message, at: object = None, *, by_person: bool = True) -> None:
        """Take a message of any role, as a dialect reads it."""
        if message.role == "model":
            self.replied(message.text, message.calls)
        elif message.role == "system":
            self.recording.system += message.text
        else:
            for result in message.results:
                self.returned(result.id, Result(result.text, result.failed), at)
            self.said(message.text, by_person=by_person and not message.results)


def _seconds(stamp: object) -> float | None:
    if isinstance(stamp, str):
        return datetime.fromisoformat(stamp).timestamp()
    return float(stamp) if isinstance(stamp, int | float) else None
