"""Real gateways on one PostgreSQL, each with its own state folder, as if on its own machine."""

import contextlib
import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from handrail.scripted import Reply, ScriptedModel, Usage, call
from handrail.store.ledger import Share, budget_key
from handrail.store.store import open_store
from tests.support.postgres import PASSWORD
from tests.support.waiting import until

COST = 0.1
USAGE = Usage(input=50, output=50)
PRICES = "[prices.m]\ninput = 1000\noutput = 1000\ncontext_window = 1000\n"


class Fleet:
    def __init__(self, project, url, stack):
        self.project, self.url, self.stack = project, url, stack
        self.store = stack.enter_context(open_store(project.home, url))

    def start(self, count, model, *flags):
        """Start gateways, and give their processes, each with a `port`."""
        flags = ("--port", 0, "--upstream", model.url, "--budget-period", "total", *flags)
        gateways = []
        for number in range(count):
            env = {"HANDRAIL_HOME": f"{self.project.home}-{number}", "HANDRAIL_STORE": self.url}
            gateways.append(
                self.stack.enter_context(self.project.start("gateway", *flags, env=env))
            )
            self.stack.callback(gateways[-1].kill)
        for gateway in gateways:
            gateway.port = urlsplit(gateway.stdout.readline().strip()).port
            assert gateway.port, gateway.stderr.read()
        return gateways

    def total(self):
        return self.store.ledger.total(budget_key(None, "total"))


@pytest.fixture
def fleet(project, cluster):
    project.write({"handrail.toml": PRICES})
    with contextlib.ExitStack() as stack:
        yield Fleet(project, cluster.new_database(), stack)


def ask(gateway, content, **fields):
    messages = [{"role": "user", "content": content}] if isinstance(content, str) else content
    body = json.dumps({"model": "m", "max_tokens": 100, "messages": messages, **fields})
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", gateway.port)) as connection:
        connection.request("POST", "/v1/messages", body, {"content-type": "application/json"})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def test_the_cap_holds_for_200_agents_on_four_gateways(fleet):
    def agent(number):
        together.wait()
        for turn in range(1000):
            gateway = gateways[(number + turn) % 4]
            status, text = ask(gateway, f"agent {number}, task {turn}", stream=number % 2 == 0)
            if status != 200:
                return turn, status, json.loads(text)["error"]["message"].split()[0]
        raise AssertionError("the cap was never reached")

    together = threading.Barrier(200)
    with ScriptedModel(lambda _: Reply("Done.", usage=USAGE, delay=0.02)) as model:
        gateways = fleet.start(4, model, "--budget", 40.05)
        with ThreadPoolExecutor(200) as pool:
            outcomes = list(pool.map(agent, range(200)))
    assert {outcome[1:] for outcome in outcomes} == {(403, "BUDGET_EXCEEDED")}
    assert sum(served for served, *_ in outcomes) == len(model.turns) == 401
    assert fleet.total() == Share(spent=pytest.approx(401 * COST))
    until(lambda: sum(run.model_calls for run in fleet.store.runs()) == 401)
    shown = json.loads(fleet.project.handrail("status", "--json", "--store", fleet.url).stdout)
    assert [run["budget_spent_usd"] for run in shown["runs"]] == [40.1] * 4
    for run in shown["runs"]:
        said = fleet.store.report(run["id"]).interventions
        assert [i.code for i in said if i.guard == "budget"] == ["BUDGET_EXCEEDED"]


def test_a_killed_gateway_loses_no_settled_spend_and_strands_nothing(fleet):
    def script(request):
        if "stall" in request.text:
            release.wait()
        return Reply("Done.", usage=USAGE)

    release = threading.Event()
    with ScriptedModel(script) as model, ThreadPoolExecutor(1) as pool:
        victim, survivor = fleet.start(2, model, "--budget", 2)
        try:
            assert [ask(victim, f"task {number}")[0] for number in range(5)] == [200] * 5
            pool.submit(ask, victim, "stall", max_tokens=100_000)
            until(lambda: len(model.requests) == 6)
            assert fleet.total().held > 2
            victim.kill()
            assert fleet.total().spent == pytest.approx(5 * COST)
            assert ask(survivor, "next")[0] == 200
        finally:
            release.set()
    total = fleet.total()
    assert total.held == 0
    assert 6 * COST < total.spent < 7 * COST
    assert sorted(run.killed for run in fleet.store.runs()) == [False, True]


def test_with_the_database_down_capped_calls_are_refused_and_then_recover(fleet, cluster):
    with ScriptedModel(lambda _: Reply("Done.", usage=USAGE)) as model:
        (gateway,) = fleet.start(1, model, "--budget", 50)
        assert ask(gateway, "before")[0] == 200
        cluster.stop()
        status, text = ask(gateway, "during")
        assert (status, len(model.requests)) == (403, 1)
        assert "BUDGET_UNAVAILABLE" in text
        assert f"127.0.0.1:{cluster.port}" in text
        cluster.start()
        until(lambda: ask(gateway, f"after {time.time()}")[0] == 200)
    gateway.terminate()
    assert PASSWORD not in text + "".join(gateway.communicate())
    assert fleet.total() == Share(spent=pytest.approx(2 * COST))
    report = fleet.store.report(fleet.store.runs()[0].id)
    assert [intervention.code for intervention in report.interventions] == ["BUDGET_UNAVAILABLE"]
    assert report.cost_usd == pytest.approx(2 * COST)
    assert PASSWORD not in repr(fleet.store.records(report.run))


def test_any_gateway_serves_a_conversation_s_next_request(fleet):
    tools = [{"name": "bash", "input_schema": {"type": "object"}}]
    messages = [{"role": "user", "content": "Build it."}]

    def turn(gateway):
        content = json.loads(ask(gateway, messages, tools=tools)[1])["content"]
        result = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": "Error: no"}
        messages.append({"role": "assistant", "content": content})
        messages.append({"role": "user", "content": [result | {"is_error": True}]})
        return model.turns[-1].body["messages"]

    with ScriptedModel(lambda _: call("bash", {"command": "make"})) as model:
        first, second = fleet.start(2, model, "--on-loop", "nudge")
        nudged = [turn(first) for _ in range(4)][-1]
        assert "LOOP" in json.dumps(nudged)
        assert turn(second)[: len(nudged)] == nudged
