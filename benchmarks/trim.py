"""What `--trim` saves on recorded runs of 30 or more steps, through a live `handrail gateway`.

    python -m benchmarks.trim CORPUS

CORPUS is a folder with `runs.jsonl.xz`: one run a line, with `scaffold`, and `messages` in OpenAI
chat form. Each run's history is sent before each of the model's turns, and a scripted provider
measures what arrives. A token is four characters. Messages that equal the start of the request
before are billed at 0.1 times the price, and the rest at 1.25 times. The agent's behaviour is held
fixed, so this cannot show what trimming does to its success. Latency is in `benchmarks.gateway`.
"""

import http.client
import json
import lzma
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.measure import row
from handrail.scripted import ScriptedModel
from handrail.store.store import open_store
from tests.support.project import Project, clean_environment

STEPS, READ, WRITE = 30, 0.1, 1.25
FRAME = (
    b'{"model":"recorded","tools":[{"type":"function","function":{"name":"bash"}}],"messages":[%b]}'
)


class Meter:
    """One conversation's input, as a provider with a prompt cache bills it."""

    def __init__(self):
        self.before, self.peak, self.billed = [], 0, 0

    def take(self, messages):
        same = (a == b for a, b in zip(messages, self.before, strict=False))
        cached = next((n for n, equal in enumerate(same) if not equal), len(self.before))
        sizes = list(map(tokens, messages))
        self.billed += READ * sum(sizes[:cached]) + WRITE * sum(sizes[cached:])
        self.before, self.peak = messages, max(self.peak, sum(sizes))
        return "Noted."


def tokens(message):
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    texts = [message.get("content") or "", *(call["name"] + call["arguments"] for call in calls)]
    return sum(map(len, texts)) / 4


def long_runs(corpus):
    with lzma.open(corpus / "runs.jsonl.xz") as lines:
        for run in map(json.loads, lines):
            if sum(message["role"] == "tool" for message in run["messages"]) >= STEPS:
                yield run


def replay(messages, connection):
    """Send a run through the gateway, and give its meter without trimming."""
    plain, items = Meter(), [json.dumps(message).encode() for message in messages]
    for end, message in enumerate(messages):
        if message["role"] == "assistant":
            connection.request("POST", "/v1/chat/completions", FRAME % b",".join(items[:end]))
            response = connection.getresponse()
            answer = response.read()
            assert response.status == 200, answer[:500]
            plain.take(messages[:end])
    return plain


def measure(corpus, project):
    """Totals for each scaffold, and for all."""
    totals, meter = defaultdict(Counter), Meter()
    with ExitStack() as stack:
        model = ScriptedModel(lambda request: meter.take(request.body["messages"]), record=False)
        options = ("--port", 0, "--trim", "--upstream", stack.enter_context(model).url)
        gateway = stack.enter_context(project.start("gateway", *options))
        stack.callback(gateway.terminate)
        connection = http.client.HTTPConnection(urlsplit(gateway.stdout.readline()).netloc)
        stack.callback(connection.close)
        for run in long_runs(corpus):
            meter = Meter()
            plain = replay(run["messages"], connection)
            for group in (run["scaffold"], "all"):
                totals[group].update(runs=1, dearer=meter.billed > plain.billed)
                totals[group].update(peak=meter.peak, plain_peak=plain.peak)
                totals[group].update(billed=meter.billed, plain_billed=plain.billed)
    return totals


def main():
    if len(sys.argv) != 2:
        print("Skipped: name the corpus, as in `python -m benchmarks.trim CORPUS`.")
        return
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder, "project"), clean_environment(Path(folder)), git=False)
        totals = measure(Path(sys.argv[1]).resolve(), project)
        with open_store(project.home, None) as store:
            reported = store.report(store.runs()[0].id).trimmed.tokens
    for group, total in sorted(totals.items(), key=lambda item: (item[0] != "all", item[0])):
        peak, billed = (100 * (1 - total[k] / total[f"plain_{k}"]) for k in ("peak", "billed"))
        runs, whole = f"{total['runs']} runs", group == "all"
        row(f"Peak tokens saved, {group}", peak, "%", at_least=40 if whole else None, detail=runs)
        dearer = f"{total['dearer']} of {runs} cost more"
        row(f"Billed input saved, {group}", billed, "%", at_least=25 if whole else 0, detail=dearer)
    measured = totals["all"]["plain_billed"] - totals["all"]["billed"]
    row("The report's saving, times the measured one", reported / measured, "x")


if __name__ == "__main__":
    main()
