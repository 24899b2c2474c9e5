"""Stored edits in PostgreSQL, where every look at the store leaves the event loop."""

import pytest

from handrail.scripted import call
from tests.gateway.agents import Anthropic, assert_sound
from tests.support import postgres
from tests.support.project import IN_CI


def test_any_gateway_serves_the_next_request_and_an_outage_loses_no_edit(scripted, gateway, stack):
    if not postgres.binaries():
        (pytest.fail if IN_CI else pytest.skip)("Debian's postgresql is not installed")
    cluster = stack.enter_context(postgres.Cluster())
    store = cluster.new_database()
    cut = call("bash", {"command": "rm"}, stop="length", thinking="hm")
    model = scripted(
        [line for n in range(3) for line in (cut, call("bash", {"command": f"ls {n}"}))]
    )
    first, second = gateway(model, store=store), gateway(model, store=store)
    worker = Anthropic(first.url, stream=True)
    worker.step()
    worker.connect(second.url)
    worker.step()
    cluster.stop()
    worker.step()
    worker.step()
    assert model.turns[-1].text.count("CUT_OFF (Handrail") == 3
    assert any("The store did not answer" in said for said in second.said)
    assert_sound(model)
    cluster.start()
