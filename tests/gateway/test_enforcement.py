"""With no hooks, the gateway holds, refuses and asks again."""

import json
import subprocess

import pytest

from handrail.scripted import Reply, ToolCall, call
from tests.gateway.agents import MODEL, Anthropic, Chat, Responses, assert_sound, history_of
from tests.support.project import BUGGY, FIXED

FIX = ("write_file", {"path": "src/calc.py", "content": FIXED})
STRAY = ("write_file", {"path": "README.md", "content": "stray"})
LOOK = ("bash", {"command": "cat src/calc.py"})
SCOPE = {"scope": ("src/**",)}
CHECK = "grep -q 'a + b' src/calc.py || { echo add is  wrong; exit 1; }"


def tools(project):
    def execute(name, arguments):
        if name == "write_file":
            project.write({arguments["path"]: arguments["content"]})
            return "written"
        return subprocess.getoutput(f"cd {project.root} && {arguments['command']}") or "ok"

    return execute


def test_a_refused_call_never_reaches_the_agent(agent, scripted, gateway, project):
    model = scripted(
        [
            call(*STRAY, text="First this. ", thinking="one"),
            call(*FIX, text="Then that. ", thinking="two"),
            call(*LOOK),
        ]
    )
    live = gateway(model, project, **SCOPE)
    worker = agent(live.url).run(tools(project))
    assert worker.calls == [FIX, LOOK]
    assert "Then that." in worker.text
    assert ["OUT_OF_SCOPE" in turn.text for turn in model.turns] == [False, True, True, True]
    assert_sound(model)
    assert live.codes == [("OUT_OF_SCOPE", True)]
    assert (live.report.steps, live.report.model_calls) == (3, 4)


def test_only_the_refused_one_of_parallel_calls_is_kept_back(agent, scripted, gateway, project):
    model = scripted([Reply(calls=[ToolCall(*STRAY), ToolCall(*FIX)]), call(*LOOK)])
    live = gateway(model, project, **SCOPE)
    assert agent(live.url).run(tools(project)).calls == [FIX, LOOK]
    assert "OUT_OF_SCOPE" in model.turns[1].text and "written" in model.turns[1].text
    assert_sound(model)


def test_the_model_is_asked_again_at_most_three_times(agent, scripted, gateway, project):
    model = scripted([call("write_file", {"path": f"{n}.txt", "content": ""}) for n in range(4)])
    live = gateway(model, project, on_loop="off", **SCOPE)
    worker = agent(live.url).run(tools(project))
    assert (worker.calls, len(model.turns)) == ([], 4)
    assert "OUT_OF_SCOPE" in worker.text and "3.txt" in worker.text
    worker.say("Go on.")
    worker.run()
    assert_sound(model)


def test_an_agent_that_stops_too_soon_is_sent_back_once(agent, scripted, gateway, project):
    model = scripted(["All done.", call(*LOOK), "Really done."])
    live = gateway(model, project, check=CHECK)
    worker = agent(live.url).run(tools(project))
    assert worker.calls == [LOOK] and worker.text.endswith("Really done.")
    assert [turn.text.count("add is wrong") for turn in model.turns] == [1, 2, 2]
    assert_sound(model)


def test_an_agent_that_hands_in_with_a_command_is_sent_back_too(scripted, gateway, project):
    done = ("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})
    model = scripted([call(*done), call(*FIX), call(*done)])
    worker = Chat(gateway(model, project, check=CHECK).url, stream=False).run(tools(project))
    assert worker.calls == [FIX, done]
    assert "add is wrong" in model.turns[1].body["messages"][-1]["content"]


def test_a_loop_is_nudged_and_then_halted_for_good(agent, scripted, gateway, project):
    model = scripted(then=call(*LOOK))
    live = gateway(model, project)
    worker = agent(live.url)
    for _ in range(2):
        with pytest.raises(Exception, match=r"403[\s\S]*LOOP"):
            worker.run(tools(project))
    assert [turn.text.count("LOOP (Handrail") for turn in model.turns] == [0, 0, 0, 1, 2]
    assert live.codes == [("LOOP", True)] * 3
    assert_sound(model)


def test_the_checkpoint_is_complete_before_the_agent_has_the_call(scripted, gateway, project):
    def edit_meanwhile(_):
        project.write({"src/mine.py": "by a person"})
        return call(*FIX)

    live = gateway(scripted([edit_meanwhile]), project)
    assert Chat(live.url, stream=True).ask()
    watched = live.session.project
    assert watched.workspace.read(watched.latest, "src/mine.py") == b"by a person"


def test_a_change_that_slipped_past_is_told_at_once(scripted, gateway, project):
    hidden = "python3 -c \"open('READ' + 'ME.md', 'w')\""
    model = scripted([call("bash", {"command": hidden}), call(*LOOK)])
    Anthropic(gateway(model, project, **SCOPE).url, stream=True).run(tools(project))
    assert [turn.text.count("OUT_OF_SCOPE (") for turn in model.turns] == [0, 1, 1]


def test_an_agent_without_tools_is_watched_through_the_disk(scripted, gateway, project, send):
    model = scripted(then="```bash\necho\n```")
    live = gateway(model, project, check=CHECK, **SCOPE)
    messages = [{"role": "user", "content": "Fix it."}]
    for name in ("src/new.py", "README.md", "src/other.py"):
        answer = json.load(
            send(f"{live.url}/v1/chat/completions", {"model": MODEL, "messages": messages})
        )
        project.write({name: "changed"})
        messages += [answer["choices"][0]["message"], {"role": "user", "content": f"Wrote {name}"}]
    assert ["OUT_OF_SCOPE" in turn.text for turn in model.turns] == [False, False, True]
    assert [turn.text.count("Before you start") for turn in model.turns] == [1, 1, 1]
    assert len(live.report.checkpoints) == 3


def test_an_errand_that_comes_first_does_not_use_up_the_baseline(scripted, gateway, project, send):
    model = scripted([call(*FIX)], side="Simple")
    live = gateway(model, project, check=CHECK)
    errand = {"model": MODEL, "messages": [{"role": "user", "content": "Is this task hard?"}]}
    send(f"{live.url}/v1/chat/completions", errand).read()
    Chat(live.url, stream=False).run(tools(project))
    assert [turn.text.count("Before you start") for turn in model.turns] == [1, 1]


def test_a_summary_for_compaction_is_no_claim_to_be_done(scripted, gateway, project):
    model = scripted([call(*LOOK), "We looked at a file.", "Done.", "Still done."])
    worker = Anthropic(gateway(model, project, check=CHECK).url, stream=True)
    worker.step()
    worker.say("Your task is to create a detailed summary of the conversation so far.")
    assert worker.run().text == "We looked at a file." and len(model.turns) == 2
    worker.say("Go on.")
    worker.run()
    assert "NOT_DONE" in model.turns[3].text


def test_a_call_is_judged_even_if_its_tools_are_declared_elsewhere(
    scripted, gateway, project, send
):
    model = scripted([call(*STRAY), "Sorry."])
    request = {"contents": [{"parts": [{"text": "Go"}]}], "cachedContent": "cachedContents/1"}
    url = f"{gateway(model, project, **SCOPE).url}/v1beta/models/{MODEL}:generateContent"
    assert b"functionCall" not in send(url, request).read()
    assert b"OUT_OF_SCOPE" in model.turns[1].raw


def test_side_calls_are_paid_for_and_left_alone(scripted, gateway, project, send):
    model = scripted([call(*FIX)], side="A title")
    live = gateway(model, project, check=CHECK)
    title = {"model": MODEL, "messages": [{"role": "user", "content": "Name this task."}]}
    send(f"{live.url}/v1/chat/completions", title).read()
    Chat(live.url, stream=False).run(tools(project))
    for _ in range(7):
        assert send(f"{live.url}/v1/chat/completions", title).status == 200
    assert {request.raw for request in model.requests if request.side} == {
        json.dumps(title).encode()
    }
    assert "add is wrong" in model.turns[0].text
    assert (live.codes, live.report.model_calls) == ([], 10)


def test_duties_of_the_hooks_are_left_to_them_but_repair_is_not(scripted, gateway, project):
    model = scripted([call(*STRAY), call("ask", {"questions": '["a"]'})])
    live = gateway(model, project, check=CHECK, **SCOPE)
    live.session.hooked |= {"opening", "calls", "results", "finishing"}
    worker = Anthropic(live.url, stream=True).run()
    assert worker.calls == [STRAY, ("ask", {"questions": ["a"]})]
    assert history_of(model.turns[-1]) == worker.history[:-1]
    assert (live.report.steps, live.codes) == (0, [])


def test_giving_up_ends_the_run_before_the_call_runs(scripted, gateway, project):
    live = gateway(scripted([call("bash", {"command": "handrail give-up 'no way'"})]), project)
    with pytest.raises(Exception, match="no way"):
        Anthropic(live.url, stream=True).run()
    assert live.session.halt.code == "GAVE_UP"


def test_asking_again_counts_towards_max_calls(scripted, gateway, project):
    model = scripted(then=call(*STRAY, text="Trying."))
    live = gateway(model, project, max_calls=2, **SCOPE)
    with pytest.raises(Exception, match="MAX_CALLS"):
        Chat(live.url, stream=True).run()
    assert len(model.turns) == 2 and project.read("src/calc.py") == BUGGY


@pytest.mark.parametrize("stream", [False, True])
def test_a_history_that_the_provider_keeps_gets_every_answer(scripted, gateway, project, stream):
    model = scripted([call(*STRAY), Reply(calls=[ToolCall(*STRAY), ToolCall(*FIX)])])
    live = gateway(model, project, **SCOPE)
    worker = Responses(live.url, stream)
    [(id, _, _)] = worker.ask(store=True, input="Fix it.")
    result = {"type": "function_call_output", "call_id": id, "output": "written"}
    worker.ask(store=True, input=[result], previous_response_id=worker.response.id)
    assert model.turns[2].body["previous_response_id"] == "resp_2"
    refused, allowed = model.turns[2].body["input"]
    assert "OUT_OF_SCOPE" in refused["output"] and refused["call_id"] != id and allowed == result
    assert live.report.steps == 3


def test_several_choices_cannot_carry_a_call_past_the_guards(scripted, gateway, project, send):
    model = scripted()
    live = gateway(model, project, **SCOPE)
    request = {"model": MODEL, "n": 2, "messages": [{"role": "user", "content": "Hi"}]}
    assert send(f"{live.url}/v1/chat/completions", request).status == 200
    request["tools"] = [{"type": "function", "function": {"name": "bash"}}]
    assert send(f"{live.url}/v1/chat/completions", request).status == 400
    assert len(model.requests) == 1
