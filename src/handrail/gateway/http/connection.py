"""Read and write HTTP messages on one connection. Requests and responses differ only in a line."""

import asyncio
import math
from collections import deque
from collections.abc import Mapping
from typing import Any, cast

import httptools
from multidict import CIMultiDict

from handrail.gateway.http.coding import Decoder
from handrail.gateway.http.errors import Broken, Malformed, Silent, TooLarge

MOST_HEAD_BYTES = 1 << 20
_MOST_UNREAD_BYTES = 4 << 20


def head(line: str, headers: Mapping[str, str], more: str = "") -> bytes:
    """A message up to its body. Each line of `more` has its ending."""
    fields = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    return f"{line}\r\n{fields}{more}\r\n".encode(errors="surrogateescape")


class Message:
    """A message whose head has arrived. Reading its body raises `Broken`."""

    def __init__(self, connection: "Connection", target: str, headers: CIMultiDict[str]) -> None:
        parser = connection.parser
        self.connection = connection
        self.target = target
        self.headers = headers
        self.method: str = parser.get_method().decode() if target else ""
        self.status: int = 0 if target else parser.get_status_code()
        self.modern: bool = parser.get_http_version() == "1.1"
        self.keeps_alive: bool = self.modern and parser.should_keep_alive()
        self.complete = False
        """All of it has arrived, though it may not have been read."""
        self.chunks: list[bytes] = []
        coding = headers.get("content-encoding")
        self._decoder = Decoder(coding) if coding and coding.lower() != "identity" else None

    @property
    def length(self) -> int | None:
        """How long the body will be once read, if the head says."""
        given = self.headers.get("content-length")
        return None if self._decoder or given is None else int(given)

    async def some(self, most: int) -> bytes:
        """All of the body that has come since the last call, decompressed. Empty at its end."""
        while self.chunks or not self.complete:
            if not self.chunks:
                await self.connection.wait()
            data = b"".join(self.chunks)
            self.chunks.clear()
            if self._decoder:
                data = self._decoder.decode(data, most + 1)
            if len(data) > most:
                raise TooLarge
            if data:
                return data
        if self._decoder:
            self._decoder.end()
        return b""

    async def read(self, most: int) -> bytes:
        """The whole body. One that is too large is refused as soon as that is known."""
        if (self.length or 0) > most:
            raise TooLarge
        pieces = []
        while piece := await self.some(most):
            pieces.append(piece)
            most -= len(piece)
        return b"".join(pieces)


class Connection(asyncio.Protocol):
    """One task at a time reads from it. The `on_` methods are the parser's."""

    transport: asyncio.Transport

    def __init__(self, parser: type[Any], patience: float) -> None:
        self.parser = parser(self)
        self.patience = patience
        """How many seconds of silence break the connection."""
        self.failure: Broken | None = None
        self._loop = asyncio.get_running_loop()
        self._arrived: deque[Message] = deque()
        self._newest: Message | None = None
        self._target = b""
        self._fields: list[tuple[str, str]] = []
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = self._watched = math.inf
        self._writable = asyncio.Event()
        self._writable.set()
        self._unread = self._head_bytes = 0

    @property
    def at_rest(self) -> bool:
        """Open, with nothing half sent and nothing that was not asked for."""
        busy = self.failure or self._arrived or self._head_bytes or not self._writable.is_set()
        return not (busy or self.transport.is_closing())

    async def receive(self) -> Message:
        """The next message."""
        while not self._arrived:
            await self.wait()
        return self._arrived.popleft()

    async def wait(self) -> None:
        """Wait for more to arrive, having taken all that has."""
        if self.failure:
            raise self.failure
        if self._unread > _MOST_UNREAD_BYTES:
            self.transport.resume_reading()
        self._unread = 0
        self._waiter = self._loop.create_future()
        self._deadline = self._loop.time() + self.patience
        if self._deadline < self._watched:
            self._watch()
        await self._waiter

    def send(self, *pieces: bytes) -> None:
        """Write now, without joining the pieces."""
        if any(pieces) and not self.transport.is_closing():
            self.transport.writelines([piece for piece in pieces if piece])

    async def drain(self) -> None:
        """Wait until the other side has made room for what was sent."""
        if not self._writable.is_set():
            await self._writable.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # Below this mark uvloop would keep a write until the loop's turn is over.
        self.transport.set_write_buffer_limits(1)

    def data_received(self, data: bytes) -> None:
        if self.failure:
            return
        self._unread += len(data)
        self._head_bytes += len(data)
        while data:
            data = self._parse(data)
        if self._head_bytes > MOST_HEAD_BYTES:
            self._fail(Malformed("its headers are too long"))
        if self._unread > _MOST_UNREAD_BYTES:
            self.transport.pause_reading()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        last = self._newest
        if last and last.status and not (error or self.failure):
            chunked = "chunked" in last.headers.get("transfer-encoding", "").lower()
            last.complete |= not (chunked or "content-length" in last.headers)
        self._fail(Broken("the connection broke"))
        self._watch()
        self._writable.set()
        self.parser = self._newest = None  # Each refers back to us.

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields.append((name.decode(), value.rstrip().decode(errors="surrogateescape")))

    def on_headers_complete(self) -> None:
        target, self._target = self._target.decode(errors="surrogateescape"), b""
        self._newest = Message(self, target, CIMultiDict(self._fields))
        self._arrived.append(self._newest)

    def on_body(self, piece: bytes) -> None:
        self._head_bytes = 0
        cast(Message, self._newest).chunks.append(piece)

    def on_message_complete(self) -> None:
        self._head_bytes, self._fields = 0, []
        cast(Message, self._newest).complete = True

    def _parse(self, data: bytes) -> bytes:
        """Gives what must be parsed again."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self._fail(Malformed("it is not valid HTTP"))
        except httptools.HttpParserUpgrade as upgrade:
            # Java offers HTTP/2 with each request, and llhttp then skips the body. We decline.
            offer = self._arrived.pop()
            if offer.method and offer.headers.popall("connection", ""):
                self.parser = type(self.parser)(self)
                again = head(f"{offer.method} {offer.target} HTTP/1.1", offer.headers)
                return again + data[upgrade.args[0] :]
            self._fail(Malformed("it asks for a tunnel"))
        return b""

    def _watch(self) -> None:
        """One timer serves many waits: when it is due, it looks whether the deadline has moved."""
        if self._timer:
            self._timer.cancel()
        self._watched = math.inf
        if self._waiter and not self._waiter.done():
            if self._loop.time() >= self._deadline:
                return self._fail(Silent())
            self._watched = self._deadline
            self._timer = self._loop.call_at(self._deadline, self._watch)
        return None

    def _fail(self, failure: Broken) -> None:
        self.failure = self.failure or failure
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
