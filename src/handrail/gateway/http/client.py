"""Send requests over connections that are kept for the next. No redirects, cookies or defaults."""

import re
import string
import time
from collections.abc import Mapping
from typing import Self
from urllib.parse import quote

import httptools

from handrail.gateway.http.coding import ACCEPTED
from handrail.gateway.http.connection import Connection, Message, head
from handrail.gateway.http.errors import Broken, Silent
from handrail.gateway.http.route import Route

SILENCE_SECONDS = 900
_KEPT_SECONDS = 15
_MOST_KEPT = 256
_ORIGIN = re.compile(r"[^/?]*(?://[^/?]*)?")
_SAFE_TO_REPEAT = ("GET", "HEAD", "OPTIONS", "PUT", "DELETE")


class _Pool:
    def __init__(self, origin: str) -> None:
        self.route = Route(origin)
        self.answered = False
        self.idle: list[tuple[Connection, float]] = []

    def take(self) -> Connection | None:
        while self.idle:
            connection, since = self.idle.pop()
            if connection.at_rest and time.monotonic() - since < _KEPT_SECONDS:
                return connection
            connection.transport.abort()
        return None


class Response:
    """Gives the answer, and afterwards keeps its connection only if all of it has come."""

    def __init__(self, message: Message, pool: _Pool) -> None:
        self._message = message
        self._pool = pool

    def __enter__(self) -> Message:
        return self._message

    def __exit__(self, *_: object) -> None:
        message, idle = self._message, self._pool.idle
        if message.complete and message.keeps_alive and len(idle) < _MOST_KEPT:
            idle.append((message.connection, time.monotonic()))
        else:
            message.connection.transport.abort()


class Client:
    """Raises `Broken`."""

    def __init__(self) -> None:
        self._pools: dict[str, _Pool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in self._pools.values():
            while connection := pool.take():
                connection.transport.abort()

    def has_answered(self, url: str) -> bool:
        """Whether this URL's server has ever answered."""
        pool = self._pools.get(_split(url)[0])
        return bool(pool and pool.answered)

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> Response:
        """Send a request and wait for the head of its answer."""
        origin, path = _split(url)
        pool = self._pools.get(origin) or self._pools.setdefault(origin, _Pool(origin))
        route = pool.route
        more = f"{route.fields}accept-encoding: {ACCEPTED}\r\n"
        if body or method in ("POST", "PUT", "PATCH"):
            more += f"content-length: {len(body)}\r\n"
        if route.login and "authorization" not in headers:
            more += f"authorization: {route.login}\r\n"
        request = head(f"{method} {route.prefix}{path} HTTP/1.1", headers, more), body
        kept = pool.take()
        try:
            message = await _ask(kept or await route.open(_connection), *request)
        except Broken as error:
            # A server may close a kept connection as we use it. A POST may have been billed.
            if not kept or method not in _SAFE_TO_REPEAT or isinstance(error, Silent):
                raise
            message = await _ask(await route.open(_connection), *request)
        if method == "HEAD":  # The parser would wait for the body that the head describes.
            message.complete, message.keeps_alive = True, False
        pool.answered = True
        return Response(message, pool)


async def _ask(connection: Connection, *request: bytes) -> Message:
    connection.patience = SILENCE_SECONDS
    connection.send(*request)
    try:
        while (message := await connection.receive()).status < 200:
            pass
    except BaseException:
        connection.transport.abort()
        raise
    return message


def _connection() -> Connection:
    connection = Connection(httptools.HttpResponseParser, SILENCE_SECONDS)
    connection.parser.set_dangerous_leniencies(
        lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
    )
    return connection


def _split(url: str) -> tuple[str, str]:
    found = _ORIGIN.match(url)
    end = found.end() if found else 0
    path = quote(url[end:], string.punctuation, errors="surrogateescape")
    return url[:end], path if path.startswith("/") else f"/{path}"
