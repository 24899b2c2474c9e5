"""The shared scenarios through the library: sync on one SDK, and async on the other."""

import asyncio
import json
import subprocess

import anthropic
import msgspec
import openai
import pytest

import handrail
from handrail.scripted import ScriptedModel
from tests.scenarios.expect import assert_as_expected
from tests.scenarios.suite import SCENARIOS
from tests.support.moves import PRICES, script_for
from tests.support.project import Project


def schema(*names):
    texts = {name: {"type": "string"} for name in names}
    return {"type": "object", "properties": texts | {"timeout": {"type": "integer"}}}


SCHEMAS = {"read": schema("path"), "write": schema("path", "content"), "shell": schema("command")}


def tools_in(root):
    def shell(command, timeout=60):
        done = subprocess.run(
            command, shell=True, cwd=root, capture_output=True, text=True, timeout=timeout
        )
        return handrail.Result(done.stdout + done.stderr, failed=done.returncode != 0)

    return {
        "read": lambda path: (root / path).read_text(),
        "write": lambda path, content: (root / path).write_text(content),
        "shell": shell,
    }


def with_openai(guard, url):
    tools = [
        {"type": "function", "function": {"name": n, "parameters": s}} for n, s in SCHEMAS.items()
    ]
    with guard, openai.OpenAI(base_url=url, api_key="dummy") as client:
        messages = [{"role": "user", "content": guard.brief("Do the task.")}]
        while True:
            create = client.chat.completions.create
            reply = guard.ask(create, model="scripted", messages=messages, tools=tools)
            messages.append(message := reply.choices[0].message)
            for call in message.tool_calls or ():
                result = guard.call(call, tools_in(guard.root))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            if not message.tool_calls:
                if not (again := guard.finishing()):
                    break
                messages.append({"role": "user", "content": again})


def with_async_anthropic(guard, url):
    tools = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]

    async def work():
        async with guard, anthropic.AsyncAnthropic(base_url=url, api_key="dummy") as client:
            messages = [{"role": "user", "content": guard.brief("Do the task.")}]
            while messages[-1]["content"]:
                request = {"model": "scripted", "max_tokens": 1000, "tools": tools}
                reply = await guard.aask(client.messages.create, messages=messages, **request)
                results = [
                    {"type": "tool_result", "tool_use_id": block.id}
                    | {"content": await guard.acall(block, tools_in(guard.root))}
                    for block in reply.content
                    if block.type == "tool_use"
                ]
                messages.append({"role": "assistant", "content": reply.content})
                messages.append({"role": "user", "content": results or await guard.afinishing()})

    asyncio.run(work())


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("loop", [with_openai, with_async_anthropic])
def test_scenario(tmp_path, environment, name, loop):
    scenario = SCENARIOS[name]
    project = Project(tmp_path / "project", environment, scenario.files)
    guard = handrail.Supervisor(project.root, prices=PRICES, **scenario.settings)

    with ScriptedModel(script_for(scenario)) as model:
        loop(guard, model.url)

    report = json.loads(msgspec.json.encode(guard.report))
    assert_as_expected(scenario, project.root, report, [turn.text for turn in model.turns])
    assert guard.report.exit_status == scenario.exit_status
    assert guard.report.cost_usd > 0
