"""Run the gateway alone, as one long run with no project, until it is told to stop."""

import asyncio
import signal
import socket
from collections.abc import Callable
from urllib.parse import urlsplit

import uvloop
from msgspec.structs import replace

from handrail.core.errors import UsageError
from handrail.core.settings import Settings
from handrail.gateway.server import listening
from handrail.gateway.standalone import Routes, bind, is_loopback
from handrail.supervisor.lifetime import build_policy, conclude, open_session
from handrail.supervisor.session import Session

Say = Callable[[str], None]


def run_gateway(
    settings: Settings, host: str, port: int, token: str | None, *, say: Say, ready: Say
) -> None:
    """Serve until a signal comes. `ready` gets the URL, without the token."""
    # These settings describe one job in one project, and would be wrong for strangers' traffic.
    settings = replace(settings, check=None, scope=(), protect=(), unlock=(), max_calls=None)
    with bind(host, port) as listener:
        port = listener.getsockname()[1]
        upstream = urlsplit(settings.upstream or "")
        if upstream.port == port and is_loopback(upstream.hostname or ""):
            raise UsageError("--upstream is this gateway itself. Give the provider's URL.")
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        policy = build_policy(settings, None)
        with open_session(settings, policy, job="gateway", say=say, command=url) as session:

            def announce() -> None:
                ready(url)
                base = f"{url}/TOKEN" if token else url
                say(f"Set ANTHROPIC_BASE_URL={base} or OPENAI_BASE_URL={base}/v1. Ctrl-C stops.")
                say(f"`handrail show {session.journal.run_id} --events` prints its journal.")

            uvloop.run(_serve(session, listener, Routes(settings.upstream, token), announce))
            conclude(session)


async def _serve(
    session: Session, listener: socket.socket, routes: Routes, announce: Callable[[], None]
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with listening(session, listener, routes):
        announce()
        await stop.wait()
