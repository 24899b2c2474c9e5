"""Listen for a host's requests, and send each on its way."""

import contextlib
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from aiohttp import web

from handrail.gateway.conversations import Conversations
from handrail.gateway.edits import StoredEdits
from handrail.gateway.exchange import Exchange, Shared
from handrail.gateway.outlet import Outlet, Refusal
from handrail.gateway.relay import NETWORK_ERRORS, unreachable
from handrail.gateway.upstream import Upstream, end_to_end, join
from handrail.supervisor.session import Session
from handrail.wire.dialect import Dialect
from handrail.wire.dialects import CHAT, dialect_of

MOST_REQUEST_BYTES = 64 << 20

Hook = Callable[[bytes], Awaitable[bytes]]
Router = Callable[[web.BaseRequest, Dialect | None], str | Hook]
"""Gives the provider's URL for a request, or the function that answers it. Raises Refusal."""


@dataclass(frozen=True)
class Gateway:
    """A gateway that is listening."""

    url: str


@contextlib.asynccontextmanager
async def serve(
    session: Session, upstreams: Mapping[str, str], *, hook: Hook | None = None
) -> AsyncIterator[Gateway]:
    """A run's gateway. `URL/NAME/rest` goes to `upstreams[NAME]`, and `URL/hook` to `hook`."""
    secret = secrets.token_hex(16)

    def route(request: web.BaseRequest, _: Dialect | None) -> str | Hook:
        given, _slash, path = request.raw_path[1:].partition("/")
        name, slash, rest = path.partition("/")
        if secrets.compare_digest(given.encode(errors="replace"), secret.encode()):
            if hook and request.method == "POST" and path.partition("?")[0] == "hook":
                return hook
            if unquote(name) in upstreams:
                return join(upstreams[unquote(name)], slash + rest)
        raise Refusal(404, "NOT_FOUND", "Handrail has nothing at this address.")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}"
        async with listening(session, listener, route):
            yield Gateway(url)


@contextlib.asynccontextmanager
async def listening(
    session: Session, listener: socket.socket, route: Router
) -> AsyncIterator[None]:
    """Serve on a bound socket. Calls that are under way at the end are cancelled, and charged."""
    async with Upstream() as upstream:
        shared = Shared(session, upstream, Conversations(session), StoredEdits(session))
        # aiohttp would print a stranger's malformed request, secret URL and all, on the terminal.
        silent = logging.Logger(__name__, logging.CRITICAL + 1)
        server = web.Server(
            lambda request: _answer(shared, route, request),
            handler_cancellation=True,
            access_log=None,
            logger=silent,
            max_field_size=1 << 16,
            read_bufsize=1 << 20,
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=1024).start()
            yield
        finally:
            await runner.cleanup()


async def _answer(shared: Shared, route: Router, request: web.BaseRequest) -> web.StreamResponse:
    dialect = dialect_of(request.path)
    try:
        target = route(request, dialect)
        if request.headers.get("upgrade", "").lower() == "websocket":
            # On this status, and no other, Codex falls back to HTTP at once.
            raise Refusal(426, "NO_WEBSOCKET", "Handrail does not carry WebSockets. Use HTTP.")
        if not isinstance(target, str):
            answer = await target(await _body(request))
            return web.Response(body=answer, content_type="application/json")
        if dialect is None or request.method != "POST":
            return await _pass_through(shared, request, target)
        return await Exchange(shared, request, target, dialect, await _body(request)).run()
    except Refusal as refusal:
        return refusal.response(dialect or CHAT)
    except ConnectionError:
        raise
    except Exception as error:
        message = f"Handrail's gateway failed on a request, and did not pass it on: {error!r}"
        shared.session.notice("GATEWAY_FAILED", message[:500])
        raise


async def _body(request: web.BaseRequest) -> bytes:
    """The body, decompressed. One that is too large is refused as soon as that is known."""
    chunks: list[bytes] = []
    size = 0
    try:
        while max(size, request.content_length or 0) <= MOST_REQUEST_BYTES:
            await _invite_body(request, first=not chunks)
            chunks.append(await request.content.readany())
            size += len(chunks[-1])
            if request.content.at_eof() and size <= MOST_REQUEST_BYTES:
                return b"".join(chunks)
    except web.RequestPayloadError:
        raise Refusal(400, "BAD_REQUEST", "Handrail cannot decode the request's body.") from None
    limit = f"{MOST_REQUEST_BYTES >> 20} MiB"
    raise Refusal(413, "REQUEST_TOO_LARGE", f"The request is over Handrail's limit of {limit}.")


async def _invite_body(request: web.BaseRequest, first: bool) -> None:
    if first and request.headers.get("expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0


async def _pass_through(shared: Shared, request: web.BaseRequest, url: str) -> web.StreamResponse:
    body = await _body(request) if request.body_exists else None
    try:
        response = await shared.upstream.send(
            request.method, url, end_to_end(request.headers), body
        )
    except NETWORK_ERRORS as error:
        raise unreachable(shared.session, shared.upstream, url, error) from None
    async with response:
        outlet = Outlet(request, response.status, end_to_end(response.headers))
        if "content-encoding" not in response.headers:
            outlet.response.content_length = response.content_length
        try:
            async for chunk in response.content.iter_any():
                await outlet.write(chunk)
        except NETWORK_ERRORS:
            return await outlet.cut()
        return await outlet.end()
