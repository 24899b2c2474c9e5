"""What the cap, pricing and the journal add to a model call.

One "call" is what a gateway does around a provider: reserve, settle and append a record. It is
timed in this process, in batches that take turns, so the figure is a mean that includes the
background copy to the database. PostgreSQL is a throwaway cluster on loopback with fsync on; a
network adds five round trips to each call. The last rows time whole 20 KB requests through a real
`handrail gateway --budget` on each store, less the time of the same request sent directly.
"""

import asyncio
import contextlib
import http.client
import itertools
import json
import tempfile
from pathlib import Path

import genai_prices

from benchmarks.measure import row, side_by_side
from handrail.core.usage import Usage
from handrail.pricing import Prices
from handrail.scripted import ScriptedModel
from tests.support import postgres
from tests.support.journals import model_call, spending
from tests.support.project import Project, clean_environment

MODEL = "claude-sonnet-4-5"
USAGE = Usage(input=900, cache_read=40_000, cache_write=1200, output=300)
BATCH = 200
CAP = {"budget": 1e6, "prices": {}}


def calls(runner, spend, store):
    async def batch():
        for _ in range(BATCH):
            reservation = await spend.reserve(MODEL, request_bytes=200_000, max_output=32_000)
            charge = await spend.settle(reservation, USAGE)
            store.append("r", model_call(charge.cost_usd))

    return lambda: runner.run(batch())


def pricing():
    prices = Prices()
    theirs = genai_prices.Usage(
        input_tokens=USAGE.context,
        cache_read_tokens=40_000,
        cache_write_tokens=1200,
        output_tokens=300,
    )
    times = side_by_side(
        {
            "ours": lambda: [prices.cost(MODEL, USAGE) for _ in range(BATCH)],
            "library": lambda: [genai_prices.calc_price(theirs, MODEL) for _ in range(BATCH)],
        },
        rounds=9,
    )
    detail = f"{times['library'] / times['ours']:.0f}x less than calling genai-prices"
    row("Pricing one call", times["ours"] / BATCH, " ms", at_most=0.1, detail=detail)


def stores(folder):
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner())
        kinds = {
            "own": {},
            "sqlite": {"shared": True},
            "long": {"shared": True},
        }
        if postgres.binaries():
            url = stack.enter_context(postgres.Cluster(durable=True)).new_database()
            kinds["postgres"] = {"shared": True, "url": url}
        opened = {
            name: stack.enter_context(spending(folder / name / "handrail", **details, **CAP))
            for name, details in kinds.items()
        }
        long = opened["long"][1]
        for _ in range(100_000):
            long.append("r", model_call())
        long.catch_up()
        commands(folder)
        batches = side_by_side({name: calls(runner, *opened[name]) for name in kinds}, rounds=15)
    ms = {name: taken / BATCH for name, taken in batches.items()}
    row("Cap, price and journal for one call: a run's own cap", ms["own"], " ms", at_most=0.1)
    row("The same under a shared cap on SQLite", ms["sqlite"], " ms", at_most=0.2)
    row("The same after 100,000 events, beside none", ms["long"] / ms["sqlite"], "x", at_most=1.2)
    if "postgres" in ms:
        detail = f"{ms['postgres'] / ms['sqlite']:.0f}x SQLite's"
        row("The same under a shared cap on PostgreSQL", ms["postgres"], " ms", detail=detail)


def commands(folder):
    def status(name):
        project = Project(folder / name / "project", clean_environment(folder / name), git=False)
        return lambda: project.handrail("status").check_returncode()

    times = side_by_side({name: status(name) for name in ("sqlite", "long")}, rounds=7)
    measure = "`handrail status` with 100,000 events, beside none"
    row(
        measure, times["long"] / times["sqlite"], "x", at_most=1.2, detail=f"{times['long']:.0f} ms"
    )


def gateways(folder):
    project = Project(folder / "project", clean_environment(folder), git=False)
    numbers = itertools.count()

    def requests(url):
        connection = http.client.HTTPConnection(url.removeprefix("http://").strip().rstrip("/"))

        def send():
            messages = [{"role": "user", "content": f"{next(numbers)} {'word ' * 4000}"}]
            body = json.dumps({"model": MODEL, "max_tokens": 1000, "messages": messages}).encode()
            connection.request("POST", "/v1/messages", body, {"content-type": "application/json"})
            reply = connection.getresponse()
            assert reply.read() and reply.status == 200

        return send

    with contextlib.ExitStack() as stack:
        model = stack.enter_context(ScriptedModel(lambda _: "Done.", record=False))
        url = stack.enter_context(postgres.Cluster(durable=True)).new_database()
        contenders = {"direct": requests(model.url)}
        for name, store in {"SQLite": (), "PostgreSQL": ("--store", url)}.items():
            flags = ("--port", 0, "--budget", 10**6, "--upstream", model.url, *store)
            gateway = stack.enter_context(project.start("gateway", *flags))
            stack.callback(gateway.terminate)
            address = gateway.stdout.readline()
            assert address, gateway.stderr.read()
            contenders[name] = requests(address)
        times = side_by_side(contenders, rounds=1000, warm=50)
    local, shared = times["SQLite"] - times["direct"], times["PostgreSQL"] - times["direct"]
    row("A capped gateway's added latency on SQLite", local, " ms")
    row("The same on PostgreSQL", shared, " ms", detail=f"{shared / local:.1f}x SQLite's")


def main():
    pricing()
    with tempfile.TemporaryDirectory() as folder:
        stores(Path(folder))
        if postgres.binaries():
            gateways(Path(folder, "gateways"))


if __name__ == "__main__":
    main()
