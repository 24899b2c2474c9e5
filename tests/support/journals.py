"""Records and live runs for tests of the store."""

import contextlib
import subprocess
import sys
import textwrap
import time

from handrail.alerts import Alerts
from handrail.core import records
from handrail.core.loops import LoopReading
from handrail.core.settings import Settings
from handrail.core.usage import Price, Usage
from handrail.core.verdict import Evidence
from handrail.store.store import open_store
from handrail.supervisor.journal import Journal
from handrail.supervisor.spend import Spend
from tests.support.project import CHECKOUT

# A thousand tokens of either kind cost a dollar.
PRICES = {"m": Price(input=1000, output=1000)}


def started(project="/p", at=None, job="run", **details):
    return records.RunStarted(at=at or time.time(), job=job, project=str(project), **details)


def model_call(cost=0.25, step=0, loop=None, **details):
    return records.ModelCall(
        at=time.time(),
        step=step,
        conversation="main",
        model="m",
        status=200,
        seconds=1,
        usage=Usage(input=200, output=50),
        cost_usd=cost,
        loop=loop or LoopReading(),
        **details,
    )


def ended(verdict="verified"):
    evidence = Evidence(verdict=verdict, explanation="Because.")
    return records.RunEnded(at=time.time(), ended="exited", reason="Done.", evidence=evidence)


@contextlib.contextmanager
def spending(folder, url=None, run="r", shared=False, **values):
    """A live run's `Spend`, and its store."""
    settings = Settings(**{"prices": PRICES, **values})
    with open_store(folder, url) as store, Alerts(settings, run, "") as alerts:
        store.start_run(run, started())
        with contextlib.closing(Spend(settings, Journal(store, run, alerts), shared)) as spend:
            yield spend, store


@contextlib.contextmanager
def other_process(code, *arguments):
    """Run code that prints a line when it is ready, and kill -9 it when the block ends."""
    head = "import sys, pathlib, asyncio\nfrom tests.support.journals import *\n"
    command = [sys.executable, "-uc", head + textwrap.dedent(code), *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=CHECKOUT, text=True, **pipes) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()
