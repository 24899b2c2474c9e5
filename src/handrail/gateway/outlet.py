"""The host's side of one request: a refusal, or an answer that streams."""

import asyncio
from collections.abc import Callable, Mapping

from handrail.gateway.http.server import Incoming
from handrail.wire.dialect import Dialect
from handrail.wire.jsontext import dumps

KEEP_ALIVE_SECONDS = 10.0
JSON = {"content-type": "application/json"}


class Refusal(Exception):
    """The gateway's own answer to a request. Hosts try again after a 5xx, and stop at a 403."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    def send(self, http: Incoming, dialect: Dialect) -> None:
        """Answer with the refusal, in the provider's error shape."""
        headers = JSON | {"x-should-retry": "false"} if self.status < 500 else JSON
        http.respond(self.status, headers, dumps(dialect.error(self.status, self.code, str(self))))


class Outlet:
    """A streamed answer. Its head goes out with the first bytes, or the first keep-alive."""

    def __init__(self, http: Incoming, status: int, headers: Mapping[str, str]) -> None:
        self._http = http
        self._head = status, headers
        self._timer: asyncio.TimerHandle | None = None

    def write(self, data: bytes) -> None:
        """Send bytes now."""
        if data:
            self._begun().write(data)

    def end(self, data: bytes = b"") -> None:
        """Send the last bytes."""
        self._begun().end(data)

    def cut(self) -> None:
        """Leave it unended, so that the host cannot take what it got for a whole answer."""
        self._begun().write(b"")

    def keep_alive(self, event: Callable[[], bytes]) -> None:
        """From now on, send whatever `event` gives at intervals."""

        def beat() -> None:
            self._begun().write(b"")
            self.write(event())
            self.keep_alive(event)

        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, beat)

    def stop(self) -> None:
        """Send no more keep-alives."""
        if self._timer:
            self._timer.cancel()

    def _begun(self) -> Incoming:
        if not self._http.begun:
            self._http.begin(*self._head)
        return self._http
