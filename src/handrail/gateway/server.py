"""Listen for a host's requests, and send each on its way."""

import contextlib
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

from handrail.gateway.conversations import Conversations
from handrail.gateway.edits import StoredEdits
from handrail.gateway.exchange import Exchange, Shared
from handrail.gateway.http.client import Client
from handrail.gateway.http.errors import Broken, TooLarge
from handrail.gateway.http.server import Incoming, serving
from handrail.gateway.outlet import JSON, Refusal
from handrail.gateway.passing import pass_through
from handrail.gateway.trimming import recalled
from handrail.gateway.upstream import join
from handrail.store.originals import GATEWAY_PATH
from handrail.supervisor.session import Session
from handrail.wire.dialect import Dialect
from handrail.wire.dialects import CHAT, dialect_of

MOST_REQUEST_BYTES = 64 << 20
_TEXT = {"content-type": "text/plain"}

Hook = Callable[[bytes], Awaitable[bytes]]
Router = Callable[[Incoming, Dialect | None], str | Hook]
"""Gives the provider's URL for a request, or the function that answers it. Raises Refusal."""


@dataclass(frozen=True)
class Gateway:
    """A gateway that is listening."""

    url: str
    hook_url: str
    """Has a secret of its own, since some hosts take `url` where a process list shows it."""


@contextlib.asynccontextmanager
async def serve(
    session: Session, upstreams: Mapping[str, str], *, hook: Hook | None = None
) -> AsyncIterator[Gateway]:
    """A run's gateway. `URL/NAME/rest` goes to `upstreams[NAME]`, and `hook_url` to `hook`."""
    secret, hook_secret = secrets.token_hex(16), secrets.token_hex(16)

    def route(request: Incoming, _: Dialect | None) -> str | Hook:
        given, _slash, path = request.target[1:].partition("/")
        name, slash, rest = path.partition("/")
        key = given.encode(errors="replace")
        if secrets.compare_digest(key, secret.encode()) and unquote(name) in upstreams:
            return join(upstreams[unquote(name)], slash + rest)
        if hook and request.method == "POST" and secrets.compare_digest(key, hook_secret.encode()):
            return hook
        raise Refusal(404, "NOT_FOUND", "Handrail has nothing at this address.")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        root = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with listening(session, listener, route):
            yield Gateway(f"{root}/{secret}", f"{root}/{hook_secret}/hook")


@contextlib.asynccontextmanager
async def listening(
    session: Session, listener: socket.socket, route: Router
) -> AsyncIterator[None]:
    """Serve on a bound socket. Calls that are under way at the end are cancelled, and charged."""
    with Client() as client:
        shared = Shared(session, client, Conversations(session), StoredEdits(session))
        async with serving(listener, partial(_answer, shared, route)):
            yield


async def _answer(shared: Shared, route: Router, http: Incoming) -> None:
    dialect = dialect_of(unquote(http.target.partition("?")[0]))
    try:
        target = route(http, dialect)
        if http.headers.get("upgrade", "").lower() == "websocket":
            # On this status, and no other, Codex falls back to HTTP at once.
            raise Refusal(426, "NO_WEBSOCKET", "Handrail does not carry WebSockets. Use HTTP.")
        body = await _body(http)
        if not isinstance(target, str):
            http.respond(200, JSON, await target(body))
        elif GATEWAY_PATH in http.target:
            http.respond(200, _TEXT, recalled(http.target))
        elif dialect is None or http.method != "POST":
            await pass_through(shared.session, shared.client, http, target, body)
        else:
            await Exchange(shared, http, target, dialect, body).run()
    except Refusal as refusal:
        refusal.send(http, dialect or CHAT)
    except Exception as error:
        message = f"Handrail's gateway failed on a request, and did not pass it on: {error!r}"
        shared.session.notice("GATEWAY_FAILED", message[:500])
        if not http.begun:
            Refusal(500, "GATEWAY_FAILED", "Handrail's gateway failed.").send(http, dialect or CHAT)


async def _body(http: Incoming) -> bytes:
    try:
        return await http.read(MOST_REQUEST_BYTES)
    except TooLarge:
        message = f"The request is over Handrail's limit of {MOST_REQUEST_BYTES >> 20} MiB."
        raise Refusal(413, "REQUEST_TOO_LARGE", message) from None
    except Broken as error:
        raise Refusal(400, "BAD_REQUEST", f"Handrail cannot read the request: {error}.") from None
