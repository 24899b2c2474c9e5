"""The gateway beside Portkey and LiteLLM, in a network namespace that has only loopback.

Handrail has its default guards, a budget, its SQLite journal and real prices. "Alone" is `handrail
gateway`, which keeps its cap in the store and only warns of loops, so it judges results while the
model thinks. "In a run" is `handrail run --scope` in a small repository: it judges each result
before the request goes on, and each call before the agent gets it. One call in three runs the
tests, so the disk is scanned before and after it. Those requests have a row of their own (their
target is in `benchmarks.checkpoints`), and count in a run's requests a second.

Conversations are drawn afresh on each run from real source text. Each grows by one tool call and
result a request, and every reply has the next call to check. Added latency is the median through
a gateway, less the median straight to a provider that answers at once; each takes the whole
conversation in turn, so that work put off until after a reply delays its owner and nobody else.
The client and the provider share the machine with the gateways.

    python3 -m venv .tools/litellm && .tools/litellm/bin/pip install 'litellm[proxy]'
    npm install --ignore-scripts --prefix .tools/portkey @portkey-ai/gateway
"""

import asyncio
import contextlib
import fcntl
import http.client
import json
import secrets
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import uvloop

from benchmarks.gateway_traffic import MODELS, NAMES, SCHEMA, Conversation
from benchmarks.measure import row, side_by_side
from handrail.actions.repair import Repaired, Toolset
from handrail.core.usage import Usage
from handrail.gateway.http.client import Client
from handrail.pricing import Prices
from tests.support.project import BIN, CHECKOUT, TOOLS, Project, clean_environment

DIRECT, DIRECT_STREAM, OURS, OURS_STREAM, OURS_TRIM, PORTKEY, LITELLM = range(8101, 8108)
PORTKEY_PROGRAM = TOOLS / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
LITELLM_PROGRAM = TOOLS / "litellm/bin/litellm"
KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM starts only with a key of its own.
HEADERS = {
    "content-type": "application/json",
    "authorization": f"Bearer {KEY}",
    "x-portkey-provider": "openai",
    "x-portkey-custom-host": f"http://127.0.0.1:{DIRECT}/v1",
}
SIZES = {"20 KB": 20_000, "200 KB": 200_000, "1 MB": 1_000_000}


def main():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __spec__.name]
        subprocess.run(command, cwd=CHECKOUT, check=True)
        return
    for program in (PORTKEY_PROGRAM, LITELLM_PROGRAM):
        if not program.exists():
            sys.exit(f"{program} is missing. The top of benchmarks/gateway.py says how to get it.")
    bring_up_loopback()
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        processes = Processes(stack, Path(home))
        processes.start(
            DIRECT, sys.executable, "-m", "benchmarks.gateway_traffic", DIRECT, DIRECT_STREAM
        )
        ours = processes.handrail(OURS, DIRECT)
        processes.start(PORTKEY, "node", PORTKEY_PROGRAM, f"--port={PORTKEY}", "--headless")
        both = {"alone": OURS, "in a run": processes.run(DIRECT)}
        latency(both)
        throughput(both)
        dialects(processes)
        endurance(ours)
        streaming(processes)
    repair_and_pricing()


def bring_up_loopback():
    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up_and_running))


class Processes:
    def __init__(self, stack, home):
        self.stack, self.home = stack, home
        self.env = clean_environment(home) | {
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_MASTER_KEY": KEY,
            "PYTHONPATH": str(CHECKOUT),
        }

    def start(self, port, *command):
        log = self.stack.enter_context((self.home / f"{port}.log").open("w+"))
        quiet = {"stdout": log, "stderr": log}
        process = subprocess.Popen([*map(str, command)], cwd=self.home, env=self.env, **quiet)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        while process.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return process
            time.sleep(0.1)
        log.seek(0)
        raise SystemExit(f"{command[0]} did not start:\n{log.read()[-2000:]}")

    def handrail(self, port, provider, *more):
        options = ["--port", port, "--upstream", f"http://127.0.0.1:{provider}", "--budget", 10**6]
        return self.start(port, BIN / "handrail", "gateway", *options, *more)

    def run(self, provider):
        """The URL that a run gives its agent, which only tells us that."""
        project = Project.with_bug(self.home / f"project-{provider}", self.env)
        options = ["--upstream", f"http://127.0.0.1:{provider}/v1", "--budget", 10**6]
        agent = ["sh", "-c", 'echo "$OPENAI_BASE_URL"; exec sleep 3600']
        process = project.start("run", *options, "--scope", "src/**", "--", *agent)
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process.stdout.readline().strip().removesuffix("/v1")


def url_of(place):
    """A place is a port or a URL."""
    return place if isinstance(place, str) else f"http://127.0.0.1:{place}"


def connect(place):
    url = urlsplit(url_of(place))
    connection = http.client.HTTPConnection(url.netloc, timeout=120)
    connection.prefix = url.path
    return contextlib.closing(connection)


def post(connection, path, body):
    start = time.perf_counter()
    connection.request("POST", connection.prefix + path, body, HEADERS)
    response = connection.getresponse()
    answer = response.read()
    taken = time.perf_counter() - start
    assert response.status == 200 and b"bash" in answer, answer[:500]
    return taken * 1000


def timings(ports, size, dialect="chat", *, conversations=8, steps=12, **options):
    """Whether each step may write, and each port's time for it. A conversation starts small."""
    taken = []
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(connect(port)) for port in ports]
        for _ in range(conversations):
            conversation = Conversation(dialect, size - min(size // 2, 1200 * steps), **options)
            bodies, writes = zip(
                *((conversation.next(), conversation.may_write) for _ in range(steps)), strict=True
            )
            times = [[post(c, conversation.path, body) for body in bodies] for c in connections]
            taken += list(zip(writes, zip(*times, strict=True), strict=True))[1:]
    return taken


def over_direct(taken, writing=(False, True)):
    """The milliseconds that each port adds to the first."""
    chosen = (times for may_write, times in taken if may_write in writing)
    direct, *others = map(statistics.median, zip(*chosen, strict=True))
    return [max(other - direct, 0.01) for other in others]


def added(*args, **options):
    return over_direct(timings(*args, **options))


def compare(taken, what, peer, target):
    """`taken` is of the provider, the gateway alone, a run's gateway and the peer."""
    for how, place, writing, at_least in [
        ("alone", 0, (False, True), target),
        ("in a run", 1, (False,), target),
        ("in a run, with a scan of the disk", 1, (True,), None),
    ]:
        *ours, theirs = over_direct(taken, writing)
        measure = f"Added latency {what}, {how}, times less than {peer}"
        detail = f"{ours[place]:.2f} ms, against {theirs:.2f} ms"
        row(measure, theirs / ours[place], "x", at_least=at_least, detail=detail)


def latency(gateways):
    ports = [DIRECT, *gateways.values(), PORTKEY]
    timings(ports, 20_000, conversations=30)
    for name, size in SIZES.items():
        conversations, steps, target = (48, 8, 3) if size < 10**5 else (12, 12, 5)
        taken = timings(ports, size, conversations=conversations, steps=steps)
        compare(taken, f"at {name}", "Portkey", target)


def throughput(gateways):
    """The client is a light one, because it takes its processor time from the gateway."""

    async def converse(client, url, bodies):
        for body in bodies:
            with await client.send("POST", url, HEADERS, body) as response:
                assert b"bash" in await response.read(10**6) and response.status == 200

    async def rate(url, batches):
        with Client() as client:
            start = time.perf_counter()
            await asyncio.gather(*(converse(client, url, bodies) for bodies in batches))
            return sum(map(len, batches)) / (time.perf_counter() - start)

    rates = {place: [] for place in (*gateways.values(), PORTKEY)}
    for _ in range(3):
        conversations = [Conversation("chat", 160_000) for _ in range(16)]
        batches = [[conversation.next() for _ in range(40)] for conversation in conversations]
        for place, measured in rates.items():
            measured.append(uvloop.run(rate(url_of(place) + conversations[0].path, batches)))
    *ours, theirs = map(statistics.median, rates.values())
    for how, served in zip(gateways, ours, strict=True):
        measure = f"Requests a second at 200 KB, 16 connections, {how}, times Portkey's"
        row(measure, served / theirs, "x", at_least=5, detail=f"{served:.0f}, against {theirs:.0f}")


def dialects(processes):
    variants = {
        "Anthropic Messages, with moving cache markers": (OURS, "anthropic"),
        "OpenAI Responses": (OURS, "responses"),
        "Gemini": (OURS, "gemini"),
        "OpenAI chat, with `--trim`": (OURS_TRIM, "chat"),
    }
    processes.handrail(OURS_TRIM, DIRECT, "--trim")
    for name, (port, dialect) in variants.items():
        pairs = [
            (
                added([DIRECT, port], 200_000, dialect, conversations=1)[0],
                added([DIRECT, OURS], 200_000, conversations=1)[0],
            )
            for _ in range(12)
        ]
        variant, plain = map(statistics.median, zip(*pairs, strict=True))
        detail = f"{variant:.2f} ms, against {plain:.2f} ms"
        row(f"{name}, times plain chat at 200 KB", variant / plain, "x", at_most=2, detail=detail)


def endurance(process):
    """A request journals its model call and each result: 2 events, then 21."""

    def resident_after(conversations, size, **options):
        with connect(OURS) as connection:
            for _ in range(conversations):
                conversation = Conversation("chat", size, **options)
                for _ in range(40):
                    post(connection, conversation.path, conversation.next())
        return psutil.Process(process.pid).memory_info().rss / 1e6

    resident = resident_after(250, 160_000)
    later = resident_after(100, 20_000, calls=20, output=200)
    detail = f"resident; {later:.0f} MB after 4,000 more with 20 parallel calls each"
    row("Memory after 10,000 more requests at 200 KB", resident, " MB", at_most=150, detail=detail)
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        Processes(stack, Path(home)).handrail(OURS_STREAM, DIRECT)
        full, new = added([DIRECT, OURS, OURS_STREAM], 200_000, conversations=16)
    measure = "Added latency with 100,000 journal events, times a new journal's"
    row(measure, full / new, "x", at_most=1.2, detail=f"{full:.2f} ms, against {new:.2f} ms")


def streaming(processes):
    provider = {"api_base": f"http://127.0.0.1:{DIRECT_STREAM}/v1", "api_key": "dummy"}
    model = {"model": f"openai/{MODELS['chat']}"} | provider
    config = processes.home / "litellm.yaml"
    config.write_text(
        json.dumps({"model_list": [{"model_name": MODELS["chat"], "litellm_params": model}]})
    )
    processes.start(
        LITELLM, LITELLM_PROGRAM, "--config", config, "--host", "127.0.0.1", "--port", LITELLM
    )
    processes.handrail(OURS_STREAM, DIRECT_STREAM)
    ports = [DIRECT_STREAM, OURS_STREAM, processes.run(DIRECT_STREAM), LITELLM]
    taken = timings(ports, 200_000, conversations=4, stream=True)
    compare(taken, "on a 300-chunk stream", "LiteLLM", 30)


def repair_and_pricing():
    """In process. Each call is new, and has a trailing comma and a number in quotes."""
    tools, prices = Toolset(dict.fromkeys(NAMES, SCHEMA)), Prices()

    def both():
        text = f'{{"command": "cat src/{secrets.token_hex(8)}.py", "timeout": "30",}}'
        assert isinstance(tools.repair("bash", text, cut_off=False), Repaired)
        assert prices.cost(MODELS["chat"], Usage(input=secrets.randbelow(10**5), output=200))

    taken = side_by_side({"both": both}, 2000)["both"]
    row("Repairing a broken call and pricing its reply", taken, " ms", at_most=0.2)


if __name__ == "__main__":
    main()
