"""One agent's steps never count for another."""

import json

import pytest

from handrail.scripted import call
from tests.gateway.agents import MODEL, Chat

LOOK = ("bash", {"command": "cat a.py"})
CONTEXT = (
    "The login test fails with a KeyError in the session middleware after the upgrade. I looked at "
    "the cookie settings, the store and the secret, and all three match the documentation. "
) * 3
REWORDED = [
    f"{CONTEXT} {ending}"
    for ending in ("Please fix it.", "Can you fix it?", "Try to fix it.", "Fix it, please.")
]


@pytest.fixture
def ask(send):
    def ask(live, *texts, **headers):
        roles = ["user", "assistant"] * len(texts)
        messages = [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)]
        request = {"model": MODEL, "messages": messages}
        return json.load(send(f"{live.url}/v1/chat/completions", request, headers))

    return ask


@pytest.mark.parametrize("shape", ["alone", "growing", "after one turn"])
def test_four_reworded_prompts_loop(scripted, gateway, ask, shape):
    model = scripted(then="I cannot tell.")
    live = gateway(model)
    before = ["Hello", "Hi"] if shape == "after one turn" else []
    for prompt in REWORDED:
        ask(live, *before, prompt)
        if shape == "growing":
            before += [prompt, "I cannot tell."]
    readings = [(c.loop.repeats, c.loop.looping) for c in live.model_calls()]
    assert readings == [(0, False), (1, False), (2, False), (3, True)]
    assert [i.effect for i in live.report.interventions] == ["warn"]
    assert "Handrail" not in model.turns[-1].text


def test_other_traffic_neither_hides_a_loop_nor_joins_it(scripted, gateway, ask):
    live = gateway(scripted(then="I cannot tell."))
    others = ["Write a haiku.", "What is a monad?", "List the planets.", "Translate: bonjour"]
    for number, (prompt, other) in enumerate(zip(REWORDED, others, strict=True)):
        ask(live, prompt)
        ask(live, other)
        ask(live, prompt, authorization=f"Bearer someone-{number}")
    assert [c.loop.repeats for c in live.model_calls()] == [0, 0, 0, 1, 0, 0, 2, 0, 0, 3, 0, 0]


def test_a_batch_from_one_template_is_no_loop_but_numbered_attempts_are(scripted, gateway, ask):
    live = gateway(scripted(then="No."))
    for words in ("Is this ticket a duplicate? Ticket", "Make the login test pass. Attempt"):
        for number in range(4):
            ask(live, f"{words} {number}")
    assert [c.loop.repeats for c in live.model_calls()] == [0, 0, 0, 0, 0, 1, 2, 3]


REVIEWS = [
    "the blender arrived broken, smelled burnt, leaked everywhere and support never answered",
    "lovely kettle which boils quickly, looks smart, pours neatly and cleans without effort",
    "these boots pinch badly, their soles split within weeks, laces frayed almost immediately",
    "bright lamp with sturdy base, warm colour, generous cable, simple dimmer, modest price",
]


@pytest.mark.parametrize(
    "fillings",
    [
        [f"Ticket {number}." for number in range(1, 5)],
        [f"Check src/{name}.py." for name in ("auth", "cart", "mail", "shop")],
        [f"Answer in {name}." for name in ("French", "German", "Greek", "Dutch")],
        [f'The word is "{word}".' for word in ("apple", "pear", "plum", "fig")],
        REVIEWS,
    ],
)
def test_a_long_template_filled_in_again_is_no_loop(scripted, gateway, ask, fillings):
    live = gateway(scripted(then="No."))
    for filling in fillings:
        ask(live, f"Rules 1, 2, 3 and 4 hold. {CONTEXT * 2} {filling} {CONTEXT}")
    assert [c.loop.repeats for c in live.model_calls()] == [0] * 4


@pytest.mark.parametrize(
    "endings",
    [
        [f"It is 12:0{n}:1{n}. The test took 0.{n}s. Retry #{n}." for n in range(4)],
        ["Fix auth.py.", "Please fix auth.py.", "Fix auth.py, line 7.", "Mend line 7 of auth.py."],
    ],
)
def test_a_clock_or_an_added_detail_hides_no_rewording(scripted, gateway, ask, endings):
    live = gateway(scripted(then="No."))
    for ending in endings:
        ask(live, f"{CONTEXT} {ending}")
    assert [c.loop.repeats for c in live.model_calls()] == [0, 1, 2, 3]


def test_a_long_healthy_conversation_does_not_loop(scripted, gateway, ask):
    live, texts = gateway(scripted(then="Noted.")), [CONTEXT * 20]
    for topic in ("cookies", "the database schema", "a rollback", "who deploys", "new tests"):
        ask(live, *texts)
        texts += ["Noted.", f"Now {topic}."]
    assert [c.loop.repeats for c in live.model_calls()] == [0] * 5


def test_agents_on_the_same_task_are_kept_apart(scripted, gateway):
    live = gateway(scripted(then=call(*LOOK)), on_loop="halt")
    looping, *others = [Chat(live.url, stream=False) for _ in range(4)]
    for _ in range(3):
        for worker in (looping, *others):
            worker.step()
    assert live.codes == []
    with pytest.raises(Exception, match="LOOP"):
        looping.run()
    assert others[0].step() and Chat(live.url, stream=False).step()
    assert len({call.conversation for call in live.model_calls()}) == 5


def test_an_agent_that_drops_its_oldest_turns_is_still_one_conversation(scripted, gateway):
    worker = Chat(gateway(scripted([call(*LOOK)] * 9), on_loop="halt").url, stream=False)
    with pytest.raises(Exception, match="LOOP"):
        while worker.step():
            del worker.history[1:-4]


def test_a_subagent_is_not_sent_back_and_has_its_own_history(scripted, gateway, project):
    model = scripted(["Found it.", "Done."])
    live = gateway(model, project, check="echo broken; false")
    for headers in ({"x-claude-code-agent-id": "a1"}, {}):
        worker = Chat(live.url, stream=False)
        headers = {"x-claude-code-session-id": "s1", **headers}
        worker.client = worker.client.with_options(default_headers=headers)
        worker.run()
    assert [turn.text.count("broken\n") > 0 for turn in model.turns] == [False, True, True]
    assert [c.conversation == "main" for c in live.model_calls()] == [False, True, True]


def test_a_compacted_history_is_still_the_main_conversation(scripted, gateway, project):
    model = scripted([call(*LOOK), "Done."])
    worker = Chat(gateway(model, project, check="false").url, stream=False)
    worker.step()
    worker.history = [
        {"role": "user", "content": "A summary."},
        {"role": "assistant", "content": "Right."},
    ]
    worker.say("Go on.")
    worker.run()
    assert len(model.turns) == 3 and "Handrail" in model.turns[2].text


def test_a_last_message_that_changes_on_each_retry_repeats_no_result(scripted, gateway):
    live = gateway(scripted(then=call(*LOOK)))
    worker = Chat(live.url, stream=False)
    worker.step()
    before = worker.history
    for minute in range(4):
        worker.history = [*before, {"role": "user", "content": f"The time is 12:0{minute}."}]
        worker.ask()
    assert (live.report.steps, live.codes) == (1, [])
