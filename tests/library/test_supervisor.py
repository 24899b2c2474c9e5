import asyncio
import os
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import openai
import pytest

import handrail
from handrail import Supervisor, UsageError
from handrail.scripted import Reply, ScriptedModel, ToolCall, call
from tests.support.moves import PRICES
from tests.support.project import BUGGY, FIXED, Project
from tests.support.waiting import until

WRITE = '{"path": "README.md", "content": "x"}'
HELLO = [{"role": "user", "content": "Hello."}]


def answering(text="Hello.", **usage):
    reply = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
    return lambda **_: reply | {"usage": usage}


def codes(guard):
    return [intervention.code for intervention in guard.report.interventions]


def test_every_shape_of_call_gets_the_same_ruling(project):
    arguments = {"path": "README.md", "content": "x"}
    shapes = [
        ("write", arguments),
        ("write", WRITE),
        (handrail.Call("c", "write", arguments),),
        ({"id": "c", "function": {"name": "write", "arguments": WRITE}},),
        ({"type": "tool_use", "id": "c", "name": "write", "input": arguments},),
        (SimpleNamespace(id="item", call_id="c", name="write", arguments=WRITE),),
        (SimpleNamespace(tool_call_id="c", tool_name="write", args=arguments),),
    ]
    with Supervisor(project.root, scope="src/**", on_loop="off") as guard:
        for shape in shapes:
            proposal = guard.propose(*shape)
            assert (proposal.allowed, proposal.arguments) == (False, arguments)
            assert guard.observe(proposal, "ignored").startswith("OUT_OF_SCOPE")
        assert guard.propose("write", {"path": "src/new.py", "content": ""}).allowed
        with pytest.raises(UsageError, match="not a tool call"):
            guard.propose(42)
    assert guard.report.steps == len(shapes)
    assert all(intervention.delivered for intervention in guard.report.interventions)


def test_calls_are_repaired_only_against_a_schema(project):
    schema = {"type": "object", "properties": {"tags": {"type": "array"}}}
    with Supervisor(project.root, tools={"label": schema}) as guard:
        assert guard.propose("Label", {"tags": '["a"]'}).arguments == {"tags": ["a"]}
        assert "INVALID_ARGUMENTS" in guard.propose("label", {"tags": "a and b"}).message
        assert "UNKNOWN_TOOL" in guard.propose("other", {}).message
        assert guard.subagent("free").propose("label", {"tags": "[]"}).arguments == {"tags": "[]"}
    assert guard.report.repairs == 1


def test_a_call_that_the_output_limit_cut_is_never_run(project):
    tools = [{"type": "function", "function": {"name": "shell", "parameters": {}}}]
    with (
        ScriptedModel([call("shell", {"command": "rm -r src"}, stop="length")]) as model,
        openai.OpenAI(base_url=model.url, api_key="dummy") as client,
        Supervisor(project.root, prices=PRICES) as guard,
    ):
        create = client.chat.completions.create
        reply = guard.ask(create, model="scripted", messages=HELLO, tools=tools)
        assert guard.call(reply.choices[0].message.tool_calls[0], {}).startswith("CUT_OFF")


def test_the_responses_api_is_priced_and_its_parallel_calls_are_one_batch(project):
    calls = [ToolCall("write", {"path": f"src/{name}.py", "content": ""}) for name in "ab"]
    with (
        ScriptedModel([Reply(calls=calls)]) as model,
        openai.OpenAI(base_url=model.url, api_key="dummy") as client,
        Supervisor(project.root, prices=PRICES, after_edit="false") as guard,
    ):
        reply = guard.ask(client.responses.create, model="scripted", input="Go.")
        tools = {"write": lambda path, content: project.write({path: content})}
        first, last = (guard.call(item, tools) for item in reply.output)
    assert (first, last[:10]) == ("", "AFTER_EDIT")
    assert guard.report.cost_usd == pytest.approx(0.0006)


def test_a_tool_that_raises_gives_a_failed_result_and_repeating_it_is_a_loop(project):
    heard = []
    with Supervisor(project.root) as guard:
        while True:
            heard.append(guard.call({"name": "divide", "input": {}}, lambda name, _: 1 / 0))
    assert heard[0] == "ZeroDivisionError: division by zero"
    assert (len(heard), guard.halted, guard.report.exit_status) == (5, True, 4)


@pytest.mark.parametrize(
    ("error", "ended", "status"),
    [(RuntimeError("boom"), "exited", 1), (KeyboardInterrupt(), "interrupted", 130)],
)
def test_there_is_a_report_when_the_block_raises(project, error, ended, status):
    with pytest.raises(type(error)), Supervisor(project.root) as guard:
        project.write({"src/calc.py": FIXED})
        raise error
    report = guard.report
    assert (report.ended, report.exit_status) == (ended, status)
    assert report.changed_files == ("src/calc.py",)
    project.handrail("undo", "--yes")
    assert project.read("src/calc.py") == BUGGY


def test_cancelling_an_async_block_is_an_interruption(project):
    guard = Supervisor(project.root)

    async def work():
        async with guard:
            asyncio.current_task().cancel()
            await asyncio.sleep(60)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(work())
    assert guard.report.ended == "interrupted"


def test_max_calls_stops_the_call_before_it_is_made(project):
    made = []
    with Supervisor(project.root, max_calls=2, prices=PRICES) as guard:
        while True:
            made.append(guard.ask(answering(), model="scripted", messages=HELLO))
    assert (len(made), codes(guard), guard.report.cost_usd) == (2, ["MAX_CALLS"], None)


def test_the_budget_holds_for_parallel_calls_to_any_sdk(project):
    made = []

    async def create(**_):
        made.append(await asyncio.sleep(0))
        return SimpleNamespace(usage=SimpleNamespace(input_tokens=0, output_tokens=100_000))

    async def work(guard):
        async with guard, asyncio.TaskGroup() as group:
            for number in range(10):
                group.create_task(guard.aask(create, model="scripted", messages=f"Part {number}"))

    asyncio.run(work(guard := Supervisor(project.root, budget=1, prices=PRICES, on_loop="off")))
    assert (len(made), codes(guard), guard.report.cost_usd) == (1, ["BUDGET_EXCEEDED"], 1.5)


def test_a_model_with_no_price_is_not_called_under_a_budget(project):
    with Supervisor(project.root, budget=1) as guard:
        guard.ask(pytest.fail, model="nobody-knows", messages=HELLO)
    assert codes(guard) == ["PRICE_UNKNOWN"]


@pytest.mark.parametrize("limit", ["budget", "max_calls"])
def test_a_limit_that_cannot_hold_is_refused(project, limit):
    with pytest.raises(UsageError, match=limit), Supervisor(project.root, **{limit: 5}) as guard:
        guard.propose("read", {"path": "README.md"})


def test_nothing_is_allowed_after_the_timeout(project):
    with Supervisor(project.root, timeout=0.01) as guard:
        until(lambda: guard.halted)
        assert guard.propose("read", {"path": "README.md"}).message.startswith("TIMEOUT")
        guard.ask(pytest.fail, model="scripted", messages=HELLO)
    assert (codes(guard), guard.report.exit_status) == (["TIMEOUT"], 4)


def test_a_reworded_prompt_is_nudged_and_then_halted(project):
    messages = []
    with Supervisor(project.root, prices=PRICES) as guard:
        for _ in range(20):
            messages.append({"role": "user", "content": "Please find the answer to the riddle."})
            guard.ask(answering("I cannot."), model="scripted", messages=messages)
            messages.append({"role": "assistant", "content": "I cannot."})
    assert guard.halted and any(m["content"].startswith("LOOP") for m in messages)


def test_trimming_shortens_what_is_sent_and_leaves_the_list_alone(project):
    output, messages, sent = "".join(f"line {n}\n" for n in range(500)), [*HELLO], []
    with Supervisor(project.root, trim=True, prices=PRICES) as guard:
        for id in "ab":
            asked = {"id": id, "type": "function", "function": {"name": "ls", "arguments": "{}"}}
            messages.append({"role": "assistant", "tool_calls": [asked]})
            messages.append({"role": "tool", "tool_call_id": id, "content": output})
            guard.ask(
                lambda messages, model: sent.append(messages), model="scripted", messages=messages
            )
    assert sent[-1][:-1] == messages[:-1] and messages[-1]["content"] == output
    assert "handrail recall" in sent[-1][-1]["content"]


def test_two_supervisors_do_not_meet_and_leave_the_process_as_it_was(project, tmp_path):
    def process():
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        return os.getcwd(), dict(os.environ), handlers

    other, before = Project.with_bug(tmp_path / "other", project.env), process()
    threads = set(threading.enumerate())
    with Supervisor(project.root, scope="src/**") as one:
        with Supervisor(other.root) as two:
            assert process() == before
            assert not one.propose("write", WRITE).allowed and two.propose("write", WRITE).allowed
            two.call({"name": "give_up", "input": {"reason": "No."}}, {})
        assert (one.halted, two.halted) == (False, True)
    assert (codes(one), codes(two), two.report.reason) == (["OUT_OF_SCOPE"], [], "No.")
    until(lambda: set(threading.enumerate()) <= threads)


def test_allow_works_in_code_and_is_refused_from_the_agents_own_processes(project):
    with Supervisor(project.root, scope="src/**") as guard:
        assert "only a person" in project.handrail("allow", "README.md").stderr
        assert not guard.propose("write", WRITE).allowed
        guard.allow("README.md")
        assert guard.propose("write", WRITE).allowed


def test_misuse_is_named(project):
    async def tool(**_):
        pytest.fail("It must not run.")

    for options, cause in [({"scoep": "x"}, "scoep"), ({"upstream": "http://x"}, "base_url")]:
        with pytest.raises(UsageError, match=cause):
            Supervisor(project.root, **options)
    with Supervisor(project.root, prices=PRICES) as guard:
        with pytest.raises(UsageError, match="acall"):
            guard.call({"name": "tool"}, {"tool": tool})
        with pytest.raises(UsageError, match="aask"):
            guard.ask(tool, model="scripted", messages=HELLO)
        with pytest.raises(UsageError, match="stream"):
            guard.ask(tool, model="scripted", messages=HELLO, stream=True)
    with pytest.raises(UsageError, match="inside its `with`"):
        guard.propose("read", {})
    with pytest.raises(UsageError, match="one run"), guard:
        pass


def test_importing_loads_nothing_and_every_public_name_resolves():
    code = "import handrail, sys; print([m for m in sys.modules if m.startswith('handrail.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
    assert all(getattr(handrail, name) for name in handrail.__all__)


def test_the_timeout_cancels_an_async_block(project):
    async def work(guard):
        async with guard:
            await asyncio.Event().wait()

    asyncio.run(work(guard := Supervisor(project.root, timeout=0.05)))
    assert (codes(guard), guard.report.ended) == (["TIMEOUT"], "halted")


def test_a_budget_that_saw_nothing_is_said(project):
    said = []
    with Supervisor(project.root, budget=5, say=said.append) as guard:
        pass
    assert said == [guard.report.notices["BLIND"]]


def caused(error, cause):
    error.__cause__ = cause
    return error


class Refused(Exception):
    status_code = 429


@pytest.mark.parametrize(
    ("error", "charged"),
    [
        (caused(RuntimeError("Connection error."), ConnectionResetError()), True),
        (ValueError("The reply does not parse."), True),
        (caused(RuntimeError("Connection error."), ConnectionRefusedError()), False),
        (Refused(), False),
    ],
)
def test_a_call_that_died_is_charged_unless_no_model_ran(project, error, charged):
    def create(**_):
        raise error

    with Supervisor(project.root, budget=5, prices=PRICES) as guard, pytest.raises(type(error)):
        guard.ask(create, model="scripted", messages=HELLO)
    assert (guard.report.cost_usd > 0) is charged


@pytest.mark.parametrize(("replies", "found"), [((4,), []), ((1, 1, 1), ["LOOP"])])
def test_parallel_calls_with_no_ids_are_one_step(project, replies, found):
    read = {"function": {"name": "read", "arguments": '{"path": "README.md"}'}}
    with Supervisor(project.root) as guard:
        for count in replies:
            guard.expect([read] * count)
            for _ in range(count):
                guard.call(read, lambda *_: "The same text.")
    assert codes(guard) == found


def test_halts_that_come_together_end_the_block_quietly(project):
    async def work(guard):
        async def create(**_):
            await asyncio.sleep(0.01)
            return answering(prompt_tokens=10**6, completion_tokens=10**6)()

        async with guard:
            calls = [guard.aask(create, model="scripted", messages=[]) for _ in range(3)]
            raise (await asyncio.gather(*calls, return_exceptions=True))[-1]

    asyncio.run(work(guard := Supervisor(project.root, budget=0.01, prices=PRICES)))
    assert codes(guard) == ["BUDGET_EXCEEDED"]


@pytest.mark.parametrize("odd", [{"model": 7}, {"choices": []}])
def test_an_odd_reply_is_still_priced_from_its_usage(project, odd):
    reply = answering(prompt_tokens=1000, completion_tokens=5)()
    with Supervisor(project.root, prices={"m": {"input": 1, "output": 0}}) as guard:
        guard.ask(lambda **_: reply | odd, model="m", messages=HELLO)
        guard.ask(lambda **_: reply | odd, model="gpt-4o", messages=HELLO)
    assert guard.report.cost_usd == pytest.approx(0.001 + 0.00255)
