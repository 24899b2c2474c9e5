"""What runs and what is replayed are the same valid call."""

import pytest

from handrail.scripted import call
from tests.gateway.agents import Anthropic, Chat, Responses, assert_sound

GOOD = ("ask", {"questions": ["Why?"]})


def test_a_repair_needs_no_round_trip_and_is_counted(agent, scripted, gateway):
    model = scripted([call("Ask", {"questions": '["Why?"]'}, text="Asking."), call(*GOOD)])
    live = gateway(model)
    worker = agent(live.url).run()
    assert worker.calls == [GOOD, GOOD] and worker.text == "Asking.Done."
    assert (len(model.turns), live.report.repairs, live.codes) == (3, 1, [])
    assert_sound(model)


@pytest.mark.parametrize("kind", [Anthropic, Chat, Responses])
@pytest.mark.parametrize(
    ("arguments", "stop"),
    [
        ('{"command": "rm -rf /tmp', "length"),
        ('{"command": "rm -rf /tmp', ""),
        ({"command": "rm -rf /tmp"}, "length"),
    ],
)
def test_a_cut_off_call_is_never_run_or_replayed_broken(scripted, gateway, kind, arguments, stop):
    model = scripted([call("bash", arguments, stop=stop), call(*GOOD)])
    live = gateway(model)
    assert kind(live.url, stream=True).run().calls == [GOOD]
    assert live.codes == [("CUT_OFF", True)]
    assert_sound(model)


def test_the_model_hears_what_to_change_and_at_last_the_host_decides(scripted, gateway):
    model = scripted([call("ask", {"questions": number}) for number in range(4)])
    worker = Chat(gateway(model).url, stream=False).run()
    assert "questions" in model.turns[1].body["messages"][-1]["content"]
    assert worker.calls == [("ask", {"questions": 3})]
    assert_sound(model)


def test_a_tool_that_is_not_declared_is_left_to_the_host(scripted, gateway):
    live = gateway(scripted([call("loaded_later", {"x": "1"})]))
    assert Anthropic(live.url, stream=True).run().calls == [("loaded_later", {"x": "1"})]


@pytest.mark.parametrize(
    ("text", "nudged"),
    [
        ('<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>', True),
        ("Looking.\n<function=bash>\n<parameter=command>ls</parameter>\n</function>", True),
        ('Qwen writes:\n```\n<tool_call>\n{"name": "bash"}\n```', False),
        ("The parser looks for <function=bash> in the text.", False),
        ('<tool_call>{"name": "not_declared"}</tool_call>', False),
    ],
)
def test_a_call_written_as_text_is_nudged_once_and_never_run(scripted, gateway, text, nudged):
    model = scripted(then=text)
    live = gateway(model)
    assert Chat(live.url, stream=True).run().calls == []
    assert len(model.turns) == 1 + nudged
    assert ("CALL_AS_TEXT" in model.turns[-1].text) == nudged
