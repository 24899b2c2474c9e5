import asyncio
import contextlib
import http.client
import json
import socketserver
import threading
import time
from urllib.parse import urlsplit

import pytest
import uvloop

from handrail.core import records
from handrail.core.settings import Settings
from handrail.core.usage import Price
from handrail.gateway.server import serve
from handrail.scripted import ScriptedModel
from handrail.supervisor.lifetime import build_policy, open_session, take_baseline
from tests.gateway.agents import AGENTS, MODEL

PRICES = {MODEL: Price(input=10, output=100, cache_read=1, cache_write=20, cache_write_1h=30)}


class Live:
    """A real session behind a real gateway, which is served from a thread."""

    def __init__(self, upstream, root, hook=None, **options):
        self.said = []
        self._stack = contextlib.ExitStack()
        settings = Settings(prices=PRICES, **options)
        job = "run" if root else "gateway"
        opened = open_session(settings, build_policy(settings, root), job=job, say=self.said.append)
        self.session = self._stack.enter_context(opened)
        take_baseline(self.session)
        loop = uvloop.new_event_loop()
        thread = threading.Thread(target=loop.run_forever)
        serving = serve(self.session, {"p": upstream}, hook=hook)

        def wait(awaitable):
            return asyncio.run_coroutine_threadsafe(awaitable, loop).result()

        thread.start()
        self._stack.callback(loop.close)
        self._stack.callback(thread.join)
        self._stack.callback(loop.call_soon_threadsafe, loop.stop)
        self._settle = lambda: wait(asyncio.sleep(0))
        served = wait(serving.__aenter__())
        self.base, self.hook_url = served.url, served.hook_url
        self._stack.callback(lambda: wait(serving.__aexit__(None, None, None)))
        self.url = f"{self.base}/p"

    def close(self):
        self._stack.close()

    @property
    def report(self):
        self._settle()
        return self.session.journal.report(live=True)

    @property
    def codes(self):
        return [(i.code, i.delivered) for i in self.report.interventions]

    def model_calls(self, at_least=0):
        journal, deadline = self.session.journal, time.monotonic() + 30
        while True:
            stored = journal.store.records(journal.run_id)
            calls = [record for record in stored if isinstance(record, records.ModelCall)]
            if len(calls) >= at_least or time.monotonic() > deadline:
                return calls
            time.sleep(0.01)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def scripted(stack):
    return lambda *script, **options: stack.enter_context(ScriptedModel(*script, **options))


@pytest.fixture
def listen(stack):
    """A server on loopback that hands each connection to a function. Gives its address."""

    def listen(handle):
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda peer, *_: handle(peer))
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.server_close)
        stack.callback(server.shutdown)
        return f"127.0.0.1:{server.server_address[1]}"

    return listen


@pytest.fixture
def gateway(stack):
    """Start a gateway in front of a model or a URL. With a project it is a run's."""

    def start(model, project=None, **options):
        live = Live(getattr(model, "url", model), project and project.root, **options)
        stack.callback(live.close)
        return live

    return start


@pytest.fixture(
    params=[(a, s) for a in AGENTS for s in (False, True)],
    ids=lambda p: f"{p[0].__name__}-{'stream' if p[1] else 'whole'}",
)
def agent(request):
    """Makes an agent, once for each dialect, streamed and not."""
    kind, stream = request.param
    return lambda url, **options: kind(url, stream, **options)


@pytest.fixture
def send(stack):
    """Send exact bytes, or JSON, and give the response unread."""

    def send(url, body=None, headers=None, method="POST"):
        parts = urlsplit(url)
        connection = http.client.HTTPConnection(parts.netloc, timeout=60)
        stack.callback(connection.close)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method, url.partition(parts.netloc)[2], data, headers or {})
        return connection.getresponse()

    return send
