"""Serve requests, one at a time on each connection. A client that leaves cancels its handler."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from http import HTTPStatus

import httptools

from handrail.gateway.http.connection import Connection, Message, head
from handrail.gateway.http.errors import Broken, Malformed

IDLE_SECONDS = 3600
"""Longer than clients keep a connection, so that it is never we who close it under a request."""
_DISCARD_SECONDS = 10
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Incoming:
    """A request, and the way to answer it: `respond`, or `begin`, `write` and `end`."""

    def __init__(self, message: Message) -> None:
        self.method, self.target, self.headers = message.method, message.target, message.headers
        self.begun = self.ended = self.keeps_alive = False
        self._message = message
        self._connection = message.connection
        self._unsent = b""
        self._chunked = self._bodiless = False

    async def read(self, most: int) -> bytes:
        """The body, decompressed. Raises `Broken`."""
        wanted = not self._message.complete and (self._message.length or 0) <= most
        if wanted and self.headers.get("expect", "").lower() == "100-continue":
            self._connection.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        return await self._message.read(most)

    def respond(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        """Answer in one write."""
        self.begin(status, headers, len(body))
        self.end(body)

    def begin(self, status: int, headers: Mapping[str, str], length: int | None = None) -> None:
        """The head goes out with the next write."""
        self.begun = True
        self.keeps_alive = self._message.keeps_alive and self._message.complete
        self._bodiless = self.method == "HEAD" or status in (204, 304)
        self._chunked = length is None and self._message.modern and not self._bodiless
        framing = "" if length is None else f"content-length: {length}\r\n"
        framing += "transfer-encoding: chunked\r\n" if self._chunked else ""
        framing += "" if self.keeps_alive else "connection: close\r\n"
        self._unsent = head(f"HTTP/1.1 {status} {_PHRASES.get(status, '')}", headers, framing)

    def write(self, data: bytes) -> None:
        """Send part of the body."""
        self._send(data, b"")

    async def drain(self) -> None:
        """Wait if the client is slow to read."""
        await self._connection.drain()

    def end(self, data: bytes = b"") -> None:
        """Send the last of the body. An answer that is never ended has its connection closed."""
        self._send(data, b"0\r\n\r\n" if self._chunked else b"")
        self.ended = True

    def _send(self, data: bytes, ending: bytes) -> None:
        if data and self._chunked:
            data = b"%x\r\n%b\r\n" % (len(data), data)
        self._connection.send(self._unsent, b"" if self._bodiless else data, ending)
        self._unsent = b""


Handler = Callable[[Incoming], Awaitable[None]]


class _Served(Connection):
    def __init__(self, handle: Handler, live: set["_Served"]) -> None:
        super().__init__(httptools.HttpRequestParser, IDLE_SECONDS)
        self._handle = handle
        self._live = live

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.task = asyncio.create_task(self._serve())
        self._live.add(self)
        self.task.add_done_callback(lambda _: self._live.remove(self))

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self.task.cancel()

    async def _serve(self) -> None:
        try:
            while await self._answer(await self.receive()):
                await self.drain()
        except Malformed:
            self.send(b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\n")
        except Broken:
            pass
        finally:
            self.transport.close()

    async def _answer(self, message: Message) -> bool:
        incoming = Incoming(message)
        await self._handle(incoming)
        if not message.complete:
            # To close on a client that is still sending would reset it before it read the answer.
            with contextlib.suppress(Broken, TimeoutError):
                async with asyncio.timeout(_DISCARD_SECONDS):
                    while not message.complete:
                        message.chunks.clear()
                        await self.wait()
        message.chunks.clear()
        return incoming.ended and incoming.keeps_alive


@contextlib.asynccontextmanager
async def serving(listener: socket.socket, handle: Handler) -> AsyncIterator[None]:
    """Serve on a bound socket. At the end, handlers that are under way are cancelled."""
    live: set[_Served] = set()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Served(handle, live), sock=listener, backlog=1024)
    try:
        yield
    finally:
        server.close()
        for connection in live:
            connection.transport.abort()
        if live:
            await asyncio.wait([connection.task for connection in live])
