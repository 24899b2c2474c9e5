"""History is append-only, whichever gateway serves the next request."""

import copy
from pathlib import Path

from handrail.scripted import call
from tests.gateway.agents import MODEL, Anthropic, Chat, assert_sound, history_of

LOOK = ("bash", {"command": "cat a.py"})
CUT = call("bash", {"command": "rm"}, stop="length", thinking="first")


def test_edits_outlive_a_restart_and_reach_other_gateways(agent, scripted, gateway):
    model = scripted([CUT, *[call(*LOOK)] * 3, CUT, call("bash", {"command": "ls"})])
    first, second = gateway(model, on_loop="nudge"), gateway(model, on_loop="nudge")
    worker = agent(first.url)
    for live in (first, first, first, first, second, first):
        worker.connect(live.url)
        if not worker.step():
            worker.say(f"Go on, {len(worker.history)}.")
    first.close()
    worker.connect(gateway(model).url)
    worker.run()
    last = model.turns[-1].text
    assert (last.count("CUT_OFF (Handrail"), last.count("LOOP (Handrail")) == (2, 1)
    assert_sound(model)


def test_a_note_stays_put_as_cache_markers_move(scripted, gateway, project, send):
    model = scripted(then=call(*LOOK))
    live = gateway(model, project, check="echo broken; false")
    worker = Anthropic(live.url, stream=False)
    marked = {"type": "text", "text": "Fix add().", "cache_control": {"type": "ephemeral"}}
    worker.history[0]["content"] = [marked]
    worker.step()
    worker.history[0]["content"] = "Fix add()."
    worker.history.insert(1, {"role": "system", "content": "A reminder."})
    worker.step()
    before, after = (history_of(turn)[0]["content"] for turn in model.turns)
    assert before[0].pop("cache_control") and before == after and "broken" in after[1]["text"]


def test_thinking_that_the_host_drops_is_dropped_from_a_detour_too(scripted, gateway):
    model = scripted([CUT, call(*LOOK, thinking="second"), call("bash", {"command": "ls"})])
    worker = Anthropic(gateway(model).url, stream=True)
    worker.step()
    worker.step()
    turn = worker.history[1]
    turn["content"] = [block for block in turn["content"] if block["type"] != "thinking"]
    worker.step()
    assert [turn.raw.count(b'"signature"') for turn in model.turns] == [0, 1, 2, 0]
    assert "CUT_OFF" in model.turns[-1].text


def test_a_reply_that_was_asked_for_anew_gets_no_old_detour(scripted, gateway):
    model = scripted([CUT, "Same words.", "Same words."])
    live = gateway(model)
    Chat(live.url, stream=False).run()
    again = Chat(live.url, stream=False).run()
    again.say("More.")
    again.run()
    assert history_of(model.turns[-1]) == again.history[:-1]


def test_a_new_run_with_the_same_prompt_gets_no_old_note(scripted, gateway, project):
    model = scripted()
    for options in ({"check": "echo broken; false"}, {}):
        live = gateway(model, project, **options)
        Chat(live.url, stream=False).run()
        live.close()
    assert "broken" in model.turns[0].text and "broken" not in model.turns[-1].text


def test_results_count_once_and_a_resumed_history_not_at_all(scripted, gateway):
    model = scripted(then=call(*LOOK))
    worker = Chat(model.url, stream=False)
    for _ in range(8):
        worker.step()
    live = gateway(model, on_loop="halt")
    worker.connect(live.url)
    resumed = copy.deepcopy(worker.history)
    for _ in range(6):
        worker.history = list(resumed)
        worker.ask()
    assert (live.report.steps, live.codes) == (1, [])


def test_a_detour_with_a_secret_in_it_works_but_is_not_stored(scripted, gateway, environment):
    secret = "sk-ant-api03-" + "a1B2c3D4" * 6
    model = scripted([call("bash", {"command": f"echo {secret}"}, stop="length"), call(*LOOK)])
    live = gateway(model)
    Chat(live.url, stream=False).run()
    assert_sound(model)
    live.close()
    stored = [p.read_bytes() for p in Path(environment["HANDRAIL_HOME"]).rglob("*") if p.is_file()]
    assert stored and not any(secret.encode() in one or b"dummy-key" in one for one in stored)


def test_a_note_changes_no_other_byte(scripted, gateway, project, send):
    model = scripted()
    live = gateway(model, project, check="echo broken; false")
    live.session.hooked.add("finishing")
    head = b'{ "model" : "%b", "seed": 12345678901234567890123, "top_p": 1.0,' % MODEL.encode()
    head += b'"messages": [ {"x": 1.10, "role": "user", "content": "caf\\u00e9 \xc3\xa9 \\ud83d'
    tail = b'"} ] , "tools": [{"type": "function", "function": {"name": "bash"}}] }\n'
    assert send(f"{live.url}/v1/chat/completions", head + tail).status == 200
    sent = model.turns[0].raw
    assert sent.startswith(head) and sent.endswith(tail) and b"broken" in sent
