"""What the gateway changed in each conversation, kept in the store for every later request.

A conversation's edits are a list of batches on the shelf, named 0, 1, 2 and so on. One look at
the next name tells whether another gateway has added any.
"""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from handrail.gateway.recent import Recent
from handrail.store.database import WAIT_SECONDS, StoreError
from handrail.supervisor.session import Session
from handrail.wire.parts import Answer

T = TypeVar("T")
_FORMAT = 1


class Note(Struct, frozen=True, tag="note"):
    """Text added to the end of the item with this key. Empty text takes a note back."""

    key: str
    text: str


class Trim(Struct, frozen=True, tag="trim"):
    """What trimming chose when the item with this key was the newest."""

    key: str
    choices: str


class Detour(Struct, frozen=True, tag="detour"):
    """What the model really said and heard, in place of the one turn that the host knows of."""

    key: str
    """The item before that turn."""
    calls: str
    ending: str
    """With `calls`, tells that turn from any other answer to the same history."""
    items: tuple[str, ...] = ()
    """Empty to take a detour back."""
    answers: tuple[Answer, ...] = ()
    """For calls of the last item that the host never saw."""
    thinking: bool = False
    """The host was shown reasoning. If its turn now has none, it has dropped it on purpose."""


class Link(Struct, frozen=True, tag="link"):
    """For a request that continues a reply which the provider keeps. `key` is that reply's id."""

    key: str
    last: str
    """The id of the last reply of those that the host got as one."""
    answers: tuple[Answer, ...]
    """For calls of that reply that the host never saw."""


Edit = Note | Trim | Detour | Link


class Amendments(Struct, frozen=True):
    """All that stands for one key."""

    note: str = ""
    trim: str = ""
    detours: dict[str, Detour] = {}
    link: Link | None = None


class _Batch(Struct):
    format: int
    edits: tuple[Edit, ...]


class Edits:
    """One conversation's edits."""

    def __init__(self, session: Session, space: str) -> None:
        self.by_key: dict[str, Amendments] = {}
        self._session = session
        self._shelf = session.journal.store.shelf
        self._space = space
        self._count: int | None = None
        self._unsaved: list[Edit] = []

    async def refresh(self) -> None:
        """Take in what other gateways, or an earlier one, have stored."""
        shelf, space = self._shelf, self._space
        try:
            if self._count is None:
                stored = await self._ask(partial(shelf.items, space))
                self._count = self._count or 0
                for name in sorted(stored, key=int):
                    self._absorb(int(name), stored[name])
                return
            while not self._session.policy.root:  # A run's requests go to no other gateway.
                number = self._count
                if not (batch := await self._ask(partial(shelf.get, space, str(number)))):
                    return
                self._absorb(number, batch)
        except (StoreError, TimeoutError) as error:
            self._cannot(error)

    def add(self, edit: Edit, *, store: bool = True) -> None:
        """Apply an edit from now on. It outlives this process once `save` returns."""
        old = self.by_key.get(edit.key, _NONE)
        if isinstance(edit, Note):
            new = replace(old, note=edit.text)
        elif isinstance(edit, Trim):
            new = replace(old, trim=edit.choices)
        elif isinstance(edit, Detour):
            new = replace(old, detours=old.detours | {edit.calls: edit})
        else:
            new = replace(old, link=edit)
        self.by_key[edit.key] = new
        if store:
            self._unsaved.append(edit)

    async def save(self) -> None:
        """Store what was added. If the store fails, the next call tries again."""
        edits, self._unsaved = self._unsaved, []
        if not edits:
            return
        batch = msgspec.json.encode(_Batch(_FORMAT, tuple(edits)))
        try:
            while not await self._append(batch):
                pass
        except (StoreError, TimeoutError) as error:
            self._unsaved[:0] = edits
            self._cannot(error)

    async def _append(self, batch: bytes) -> bool:
        number = self._count = self._count or 0
        standing = await self._ask(partial(self._shelf.put, self._space, str(number), batch))
        self._absorb(number, standing)
        return standing == batch

    def _absorb(self, number: int, batch: bytes) -> None:
        if number >= (self._count or 0):
            self._count = number + 1
            for edit in _decoded(batch):
                self.add(edit, store=False)

    async def _ask(self, question: Callable[[], T]) -> T:
        if self._session.journal.store.remote:
            return await asyncio.wait_for(asyncio.to_thread(question), WAIT_SECONDS)
        return question()

    def _cannot(self, error: Exception) -> None:
        self._session.notice(
            "EDITS_NOT_STORED",
            "The store did not answer, so another gateway, or this one after a restart, may send "
            f"a conversation without what was added to it. {error}",
        )


class StoredEdits:
    """Every conversation's edits, the busy ones in memory."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._recent: Recent[str, Edits] = Recent(512)

    async def of(self, thread: str) -> Edits:
        """The edits of the conversations that begin with the history named `thread`."""
        edits = self._recent.get(thread)
        if edits is None:
            space = f"edits:{self._session.policy.root}:{thread}"
            edits = self._recent.put(thread, Edits(self._session, space))
        await edits.refresh()
        return edits


_NONE = Amendments()


def _decoded(batch: bytes) -> Sequence[Edit]:
    """A later release's batch may have kinds of edit that this one cannot apply."""
    try:
        return msgspec.json.decode(batch, type=_Batch).edits
    except msgspec.ValidationError:
        return ()
