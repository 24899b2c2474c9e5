import asyncio
import json
import random
import time

import pytest

from handrail.core.errors import UsageError
from handrail.core.rulings import Ruling
from handrail.core.usage import Price, Usage
from handrail.store import runs
from handrail.store.ledger import Share, budget_key
from tests.support.journals import PRICES, other_process, spending
from tests.support.postgres import PASSWORD
from tests.support.waiting import until

DOLLAR = Usage(input=100, output=900)


def reserve(spend, model="m", **details):
    return spend.reserve(model, **{"request_bytes": 400, "max_output": 1000, **details})


async def call(spend, usage=DOLLAR, model="m"):
    """The code of the refusal, or else the cost."""
    got = await reserve(spend, model)
    if isinstance(got, Ruling):
        return got.interventions[0].code
    await asyncio.sleep(0.001)
    return (await spend.settle(got, usage)).cost_usd


def together(calls):
    async def gather():
        return await asyncio.gather(*calls)

    return asyncio.run(gather())


def total(store, name=None, period="day"):
    return store.ledger.total(budget_key(name, period))


def test_with_room_for_one_call_one_of_ten_passes(tmp_path):
    with spending(tmp_path, budget=0.5) as (spend, _):
        assert together(call(spend) for _ in range(10)) == [1.0] + ["BUDGET_EXCEEDED"] * 9
        ruling = asyncio.run(reserve(spend))
    assert ruling.halted
    assert "$0.50 is used up: $1.00 is spent" in ruling.message


def test_calls_queue_when_only_reservations_are_in_the_way(tmp_path):
    with spending(tmp_path, budget=1) as (spend, _):
        assert together(call(spend, Usage(input=10)) for _ in range(50)) == [0.01] * 50


def test_far_from_the_cap_calls_run_together(tmp_path, url):
    with spending(tmp_path, url, shared=True, budget=100) as (spend, store):
        asyncio.run(call(spend))
        held = together(reserve(spend) for _ in range(20))
        assert total(store).held >= 20
        together(spend.settle(reservation, DOLLAR) for reservation in held)
        assert total(store) == Share(spent=21)


@pytest.mark.parametrize(("cap", "passed"), [(0, 0), (1, 10)])
def test_a_cap_that_is_met_exactly_is_used_up(tmp_path, cap, passed):
    with spending(tmp_path, budget=cap) as (spend, _):
        assert together(call(spend, Usage(input=100)) for _ in range(12)).count(0.1) == passed


def test_gateways_on_one_store_overshoot_by_one_reply_at_most(tmp_path, url):
    chance = random.Random(7)
    with (
        spending(tmp_path, url, "a", shared=True, budget=20) as (a, store),
        spending(tmp_path, url, "b", shared=True, budget=20) as (b, _),
    ):
        usages = [Usage(input=100, output=chance.randrange(900)) for _ in range(100)]
        costs = together(call(chance.choice([a, b]), usage) for usage in usages)
        spent = sum(cost for cost in costs if cost != "BUDGET_EXCEEDED")
        assert 20 <= spent < 21
        assert total(store) == Share(pytest.approx(spent))


def test_the_cap_holds_when_requests_do_not_show_their_size(tmp_path):
    with spending(tmp_path, budget=25) as (spend, _):
        hidden = Usage(input=10_000)
        assert together(call(spend, hidden) for _ in range(10)).count(10) == 3


def test_a_client_that_leaves_the_queue_holds_nothing(tmp_path, url):
    async def scene(spend):
        first = await reserve(spend)
        for turns in range(12):
            waiting = asyncio.create_task(reserve(spend))
            for _ in range(turns):
                await asyncio.sleep(0)
            waiting.cancel()
        await spend.settle(first, Usage(input=10))
        return await call(spend, Usage(input=10))

    with spending(tmp_path, url, shared=True, budget=1) as (spend, store):
        assert asyncio.run(scene(spend)) == 0.01
        assert total(store) == Share(spent=0.02)


@pytest.mark.parametrize(
    ("budget", "usage", "details", "cost", "estimated"),
    [
        (9, DOLLAR, {}, 1, False),
        (9, None, {"billed": False}, 0, False),
        (9, None, {"complete": False, "reply_bytes": 200}, 0.15, True),
        (None, Usage(cache_read=300, output=1), {"complete": False, "reply_bytes": 80}, 0.32, True),
        (9, None, {"reply_bytes": 200}, 0.15, True),
        (9, Usage(), {}, 0.1, True),
        (None, None, {"reply_bytes": 200}, None, False),
    ],
)
def test_every_ending_is_charged_once(tmp_path, budget, usage, details, cost, estimated):
    with spending(tmp_path, budget=budget) as (spend, store):
        reservation = asyncio.run(reserve(spend))
        for _ in range(2):
            assert asyncio.run(spend.settle(reservation, usage, **details)).cost_usd == cost
        assert spend.spent_usd == (cost or 0)
        assert ("COST_ESTIMATED" in store.report("r").notices) == estimated


def test_an_unpriced_model_is_refused_only_under_a_cap(tmp_path):
    with spending(tmp_path, run="a", budget=5) as (spend, _):
        ruling = asyncio.run(reserve(spend, "my/model.v1"))
    assert ruling.halted
    assert 'In handrail.toml, add [prices."my/model.v1"]' in ruling.message
    with spending(tmp_path, run="b") as (spend, _):
        assert asyncio.run(call(spend, model="my/model.v1")) is None


def test_a_free_model_passes_beside_a_held_budget(tmp_path):
    with spending(tmp_path, budget=5, prices={"m": Price(input=0, output=0)}) as (spend, _):
        assert together(call(spend) for _ in range(5)) == [0] * 5


def test_the_model_that_answered_sets_the_price(tmp_path):
    async def answered(spend, asked, model):
        return (await spend.settle(await reserve(spend, asked), DOLLAR, model=model)).cost_usd

    with spending(tmp_path, budget=50, prices=PRICES) as (spend, _):
        mini, full = (spend.prices.cost(name, DOLLAR) for name in ("gpt-5-mini", "gpt-5"))
        assert asyncio.run(answered(spend, "gpt-5-mini", "gpt-5")) == full > mini
        assert asyncio.run(answered(spend, "gpt-5-mini", "unheard-of")) == mini
        assert asyncio.run(answered(spend, "m", "gpt-5")) == 1


def test_a_daily_cap_outlives_a_restart_and_ends_with_the_day(tmp_path, url, monkeypatch):
    with spending(tmp_path, url, "before", shared=True, budget=1) as (spend, _):
        assert asyncio.run(call(spend)) == 1
    with spending(tmp_path, url, "after", shared=True, budget=1) as (spend, store):
        rulings = together(reserve(spend) for _ in range(30))
        assert not any(ruling.allowed or ruling.halted for ruling in rulings)
        assert [(i.code, i.delivered) for i in store.report("after").interventions] == [
            ("BUDGET_EXCEEDED", True)
        ]
        tomorrow = time.time() + 86400
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        assert asyncio.run(call(spend)) == 1


def test_a_run_s_cap_is_its_own_unless_it_is_named(tmp_path, url):
    def outcome(run, **values):
        with spending(tmp_path, url, run, budget=1, **values) as (spend, _):
            return asyncio.run(call(spend))

    assert [outcome("a"), outcome("b"), outcome("c", budget_name="team")] == [1, 1, 1]
    assert outcome("d", budget_name="team") == "BUDGET_EXCEEDED"
    assert outcome("e", budget_name="other") == 1
    with pytest.raises(UsageError, match="needs --budget"), spending(tmp_path, budget_name="x"):
        pass


@pytest.mark.parametrize("machine", ["here", "there"])
def test_a_kill_loses_no_settled_spend_and_strands_nothing(tmp_path, url, machine, monkeypatch):
    code = """
        folder, url = pathlib.Path(sys.argv[1]), sys.argv[2]
        with spending(folder, url, "victim", shared=True, budget=3) as (spend, _):
            first = asyncio.run(spend.reserve("m", request_bytes=400))
            asyncio.run(spend.settle(first, Usage(input=1000)))
            asyncio.run(spend.reserve("m", request_bytes=400))
            print("ready")
            input()
    """

    async def scene(spend, victim):
        waiting = asyncio.create_task(call(spend))
        await asyncio.sleep(0.2)
        assert not waiting.done()
        victim.kill()
        monkeypatch.setattr(runs, "LEASE_SECONDS", 0.5)
        return await waiting

    with (
        other_process(code, tmp_path / (machine if url else "here"), url or "") as victim,
        spending(tmp_path / "here", url, shared=True, budget=3) as (spend, store),
    ):
        assert asyncio.run(scene(spend, victim)) == 1
        assert total(store) == Share(spent=pytest.approx(1 + 0.1 + 1))


def test_an_outage_refuses_capped_calls_and_loses_nothing(tmp_path, cluster):
    url = cluster.new_database()
    with (
        spending(tmp_path, url, "capped", budget=9, budget_name="team") as (spend, store),
        spending(tmp_path, url, "own", budget=9) as (own, _),
    ):
        in_flight = asyncio.run(reserve(spend))
        cluster.stop()
        assert asyncio.run(spend.settle(in_flight, DOLLAR)).cost_usd == 1
        for ruling in together(reserve(spend) for _ in range(20)):
            assert not ruling.allowed
            assert not ruling.halted
            assert "BUDGET_UNAVAILABLE" in ruling.message
            assert PASSWORD not in ruling.message
        assert asyncio.run(call(own)) == 1
        cluster.start()
        with spending(tmp_path, url, "witness") as (_, other):
            until(lambda: total(other, "team") == Share(spent=1))
        assert asyncio.run(call(spend)) == 1
        assert len(store.report("capped").interventions) == 1


def test_nearing_and_reaching_a_daily_cap_alert_once_each(tmp_path):
    values = {"budget": 10, "alert_command": f"cat >> {tmp_path}/alerts"}
    with spending(tmp_path, shared=True, **values) as (spend, _):
        together(call(spend) for _ in range(20))
    alerts = [json.loads(line) for line in (tmp_path / "alerts").read_text().splitlines()]
    assert [alert["state"] for alert in alerts] == ["near_cap", "halted"]
    assert alerts[0]["message"] == "$8.00 of the $10.00 budget is spent."


def test_input_that_a_router_adds_is_reserved_for_though_a_loose_limit_hid_it(tmp_path):
    padded = Usage(input=4000, output=1000)

    async def one(spend, limit):
        got = await reserve(spend, max_output=limit)
        if not isinstance(got, Ruling):
            await asyncio.sleep(0.001)
            await spend.settle(got, padded)

    with spending(tmp_path, budget=22) as (spend, _):
        asyncio.run(one(spend, 100_000))
        together(one(spend, 1000) for _ in range(20))
    assert spend.spent_usd == 25


def test_a_tiny_budget_is_named_in_full(tmp_path):
    with spending(tmp_path, budget=1e-7) as (spend, _):
        asyncio.run(call(spend))
        assert "$0.0000001 is used up" in asyncio.run(reserve(spend)).message
