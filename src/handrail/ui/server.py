"""Serve the pages on loopback, read-only, to whoever has the address.

The token is the address's path and not a cookie, because a browser sends a cookie for
`127.0.0.1` to every port there, an agent's development server included.
"""

import asyncio
import hmac
import secrets
import signal
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from aiohttp import web

from handrail.core.errors import HandrailError, UsageError
from handrail.store.store import Store
from handrail.ui.advice import state_of
from handrail.ui.html import content_policy, render
from handrail.ui.page import run_page
from handrail.ui.results import Results, results_page

_LISTED = 200
_SETTLE_SECONDS = 3
"""A checkpoint reaches the disk a moment after the journal names it."""
_LOOPBACK = ("127.0.0.1", "localhost")


class Site:
    """The pages, by query: the list of runs, `?run=ID`, and `?results=NAME`."""

    def __init__(self, store: Store, state: Path, results: Mapping[str, Results]) -> None:
        self._store = store
        self._state = state
        self._results = results
        self._lock = threading.Lock()
        self._latest: tuple[object, str] = (None, "")

    def page(self, query: Mapping[str, str]) -> str:
        """Raises UsageError where there is no such page."""
        if name := query.get("run"):
            return self._run(name, query.get("checkpoint", ""))
        if name := query.get("results"):
            if name not in self._results:
                raise UsageError("There are no such results.")
            return results_page(self._results[name], served=True)
        most = query.get("most", "")
        return self._runs(int(most) if most.isdecimal() and len(most) < 8 else _LISTED)

    def _run(self, name: str, checkpoint: str) -> str:
        """An open page asks again and again, so the last one is kept until its run moves on."""
        with self._lock:
            run = self._store.find_run(name)
            if self._latest[0] != (run, checkpoint):
                journal = self._store.records(run.id)
                page = run_page(run, journal, self._state, served=True, first=checkpoint)
                settled = run.live and time.time() - run.updated_at > _SETTLE_SECONDS
                self._latest = (run, checkpoint) if settled else None, page
            return self._latest[1]

    def _runs(self, most: int) -> str:
        live, recent = self._store.runs(live=True), self._store.runs(limit=most + 1)
        return render(
            "runs.html",
            served=True,
            live=live,
            ended=[run for run in recent[:most] if not run.live],
            more=2 * most if len(recent) > most else 0,
            fleet=self._store.remote,
            results=self._results,
            state_of=state_of,
        )


async def serve(site: Site, port: int, announce: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM. `announce` gets the address, which holds the token."""
    home = f"/{secrets.token_urlsafe(24)}/"
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    server = web.Server(lambda request: _answer(site, home, request), access_log=None)
    runner = web.ServerRunner(server, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, _LOOPBACK[0], port).start()
        except OSError as error:
            raise UsageError(f"Cannot listen on port {port}: {error.strerror}.") from error
        announce(f"http://{_LOOPBACK[0]}:{runner.addresses[0][1]}{home}")
        await stop.wait()
    finally:
        await runner.cleanup()


async def _answer(site: Site, home: str, request: web.BaseRequest) -> web.Response:
    # Any port will do, so that `ssh -L` works. Another name means that a web page sent this.
    if request.headers.get("Host", "").lower().partition(":")[0] not in _LOOPBACK:
        return _reply(403, "handrail ui answers only as 127.0.0.1 or localhost.")
    if not hmac.compare_digest(request.rel_url.raw_path.encode(errors="replace"), home.encode()):
        return _reply(403, "Open the whole address that `handrail ui` printed when it started.")
    if request.method not in ("GET", "HEAD"):
        return _reply(405, "handrail ui is read-only.")
    try:
        return _reply(200, await asyncio.to_thread(site.page, request.query))
    except (HandrailError, OSError) as error:
        return _reply(404 if isinstance(error, UsageError) else 503, str(error))


def _reply(status: int, text: str) -> web.Response:
    headers = {
        "Content-Security-Policy": f"{content_policy(served=True)}; frame-ancestors 'none'",
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }
    kind = "text/html" if status == 200 else "text/plain"
    body = text.encode(errors="backslashreplace")
    return web.Response(
        status=status, body=body, content_type=kind, charset="utf-8", headers=headers
    )
