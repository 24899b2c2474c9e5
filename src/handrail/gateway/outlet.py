"""The host's side of one request: its answer, whole or as a stream."""

import asyncio
import contextlib
from collections.abc import Callable

from aiohttp import web
from multidict import CIMultiDict

from handrail.wire.dialect import Dialect
from handrail.wire.jsontext import dumps

KEEP_ALIVE_SECONDS = 10.0


class Refusal(Exception):
    """The gateway's own answer to a request. Hosts try again after a 5xx, and stop at a 403."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    def response(self, dialect: Dialect) -> web.Response:
        """The refusal in the provider's error shape."""
        return web.Response(
            status=self.status,
            body=dumps(dialect.error(self.status, self.code, str(self))),
            content_type="application/json",
            headers={"x-should-retry": "false"} if self.status < 500 else None,
        )


class Outlet:
    """A streamed answer. Its head goes out with the first bytes, or the first keep-alive."""

    def __init__(self, request: web.BaseRequest, status: int, headers: CIMultiDict[str]) -> None:
        self.response = web.StreamResponse(status=status, headers=headers)
        self._request = request
        self._timer: asyncio.TimerHandle | None = None
        self._beat: asyncio.Task[None] | None = None

    async def write(self, data: bytes) -> None:
        """Send bytes now."""
        if data:
            await self.response.prepare(self._request)
            await self.response.write(data)

    async def end(self, data: bytes = b"") -> web.StreamResponse:
        """Send the last bytes."""
        self.stop()
        await self.response.prepare(self._request)
        await self.response.write_eof(data)
        return self.response

    async def cut(self) -> web.StreamResponse:
        """Break the connection, so that the host cannot take what it got for a whole answer."""
        self.stop()
        await self.response.prepare(self._request)
        if self._request.transport:
            self._request.transport.close()
        return self.response

    def keep_alive(self, event: Callable[[], bytes]) -> None:
        """From now on, send whatever `event` gives at intervals."""

        async def beat() -> None:
            with contextlib.suppress(ConnectionError):
                await self.response.prepare(self._request)
                await self.write(event())

        def tick() -> None:
            self._beat = asyncio.create_task(beat())
            self.keep_alive(event)

        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, tick)

    def stop(self) -> None:
        """Send no more keep-alives."""
        for pending in (self._timer, self._beat):
            if pending:
                pending.cancel()
