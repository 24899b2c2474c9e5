import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from handrail.scripted import Reply, Request, ToolCall, call
from handrail.store.originals import Originals
from handrail.trim.diff import rebuild
from handrail.wire.dialects import dialect_of
from handrail.wire.request import Request as WireRequest
from tests.gateway.agents import AGENTS, MODEL, SCHEMAS, assert_sound
from tests.support.project import CHECKOUT
from tests.trim.texts import MASK, POINTER, assert_readable, listing, source, unique

OLD = source("calc")
NEW = [*OLD[:5], "an edit", *OLD[5:]]
TOOLS = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]


def results(request: Request):
    read = WireRequest(dialect_of(request.path.partition("?")[0]), request.raw)
    return {result.id or n: result.text for n, (*_, result) in enumerate(read.results())}


def reads(count):
    return [call("bash", {"command": f"cat {n}"}) for n in range(count)]


def number(arguments):
    return int(arguments["command"].split()[1])


@pytest.mark.parametrize("kind", AGENTS)
def test_each_dialect_gets_references_diffs_and_masks(kind, scripted, gateway, environment):
    texts = [listing(OLD), listing(NEW), listing(OLD), *(unique(n, 150) for n in range(6))]
    model = scripted(reads(len(texts)))
    live = gateway(model, trim=True, trim_keep=2)
    kind(live.url, False).run(lambda _, arguments: texts[number(arguments)])
    first, second, third = results(model.turns[3]).values()
    assert first == texts[0] and POINTER.fullmatch(third)
    assert len(second) < 400 and rebuild(first, second.partition("\n")[2]) == texts[1]
    last = list(results(model.turns[-1]).values())
    assert len(last) == len(texts) and last[-2:] == texts[-2:]
    originals = Originals(Path(environment["HANDRAIL_HOME"]))
    assert [originals.read(MASK.fullmatch(text)[2]).decode() for text in last[:5]] == texts[:5]
    saved = live.report.trimmed
    assert saved.usd == pytest.approx(saved.tokens * 10 / 1e6, rel=0.01)


class Strict:
    """An Anthropic that rejects any change to what came before a thinking block."""

    def __init__(self):
        self.before, self.cleared = [], []

    def __call__(self, request):
        messages = json.loads(request.raw.replace(b', "cache_control": {"type": "ephemeral"}', b""))
        messages = messages["messages"]
        if messages[: len(self.before)] != self.before:
            return Reply("Invalid `signature` in `thinking` block", status=400)
        self.before = messages
        edits = request.body.get("context_management", {}).get("edits", [])
        kept = [edit["keep"]["value"] for edit in edits if "tool_uses" in edit["type"]]
        self.cleared.append(len(results(request)) - kept[0] if kept else 0)
        return call("bash", {"command": f"cat {len(messages)}"}, thinking="Hm.")


class Host:
    """Keeps a history as Claude Code does, with a cache marker on the newest block."""

    def __init__(self, send, **fields):
        self.send, self.texts = send, {}
        self.messages = [{"role": "user", "content": [{"type": "text", "text": "Fix it."}]}]
        self.body = {"model": MODEL, "max_tokens": 99, "messages": self.messages, "tools": TOOLS}
        self.body |= fields

    def step(self, live, text):
        newest = self.messages[-1]["content"][-1]
        newest["cache_control"] = {"type": "ephemeral"}
        response = self.send(f"{live.url}/v1/messages", self.body, {"anthropic-beta": "theirs"})
        del newest["cache_control"]
        answer = json.load(response)
        assert response.status == 200, answer
        used = answer["content"][-1]["id"]
        self.texts[used] = text
        block = {"type": "tool_result", "tool_use_id": used, "content": text}
        self.messages.append({"role": "assistant", "content": answer["content"]})
        self.messages.append({"role": "user", "content": [block]})


def work(n):
    return listing([*OLD[:5], *source("edit", n // 3), *OLD[5:]]) if n % 3 == 0 else unique(n, 150)


def test_bound_thinking_keeps_its_prefix_across_restarts(scripted, gateway, send, environment):
    provider = Strict()
    model = scripted(provider)
    theirs = {"type": "clear_thinking_20251015", "keep": "all"}
    host = Host(send, context_management={"edits": [theirs]})
    for trim in (False, True, True, False, True):
        live = gateway(model, trim=trim, trim_keep=3)
        for _ in range(8):
            host.step(live, work(len(host.texts)))
        live.close()
    for request, cleared in zip(model.turns, provider.cleared, strict=True):
        assert_readable(dict(list(results(request).items())[cleared:]), host.texts)
        assert request.body["context_management"]["edits"][0] == theirs
        beta = ",context-management-2025-06-27" if cleared else ""
        assert request.headers["anthropic-beta"] == f"theirs{beta}"
    assert sum(map(bool, map(POINTER.match, results(model.turns[-1]).values()))) >= 4
    assert provider.cleared == sorted(provider.cleared) and 3 <= len(set(provider.cleared)) <= 6
    name, first = model.turns[-1].text.partition("`handrail recall ID`.]\n")[2].split()[:2]
    assert Originals(Path(environment["HANDRAIL_HOME"])).read(name).decode() == host.texts[first]


def test_that_provider_does_reject_a_mask(scripted, send):
    model, host = scripted(Strict()), Host(send)
    for n in range(3):
        host.step(model, unique(n))
    host.messages[2]["content"][0]["content"] = "[hidden]"
    with pytest.raises(AssertionError, match="signature"):
        host.step(model, "")


def test_calls_that_the_host_never_saw_do_not_move_the_clearing(scripted, gateway, send):
    provider = Strict()

    def stumbling(request):
        reply = provider(request)
        stumbles = len(results(request)) % 5 == 4 and any(provider.cleared)
        return Reply(thinking="Hm.", calls=[ToolCall("bash", {})]) if stumbles else reply

    model, host = scripted(stumbling), Host(send)
    live = gateway(model, trim=True, trim_keep=3)
    for n in range(16):
        host.step(live, unique(n, 150))
    assert len(model.turns) > 16
    for request, cleared in zip(model.turns, provider.cleared, strict=True):
        gone = [one for one in list(results(request))[:cleared] if one in host.texts]
        assert gone == [one for one in host.texts if f" {one} (bash cat" in request.text]


def test_a_provider_that_cannot_clear_is_asked_once(scripted, gateway, send):
    provider = Strict()
    refusal = Reply("context_management: Extra inputs are not permitted", status=400)
    model = scripted(lambda r: refusal if "context_management" in r.body else provider(r))
    live, host = gateway(model, trim=True, trim_keep=3), Host(send)
    for n in range(20):
        host.step(live, unique(n, 150))
    assert len(model.turns) == 21
    assert [r.headers["anthropic-beta"] for r in model.turns].count("theirs") == 20
    assert "TRIM_CANNOT_CLEAR" in str(live.report.notices)


def test_nothing_points_back_where_the_host_has_the_provider_clear(scripted, gateway, send):
    model = scripted(Strict())
    host = Host(send, context_management={"edits": [{"type": "clear_tool_uses_20250919"}]})
    host.body["context_management"]["edits"][0]["keep"] = {"type": "tool_uses", "value": 1}
    live = gateway(model, trim=True)
    for _ in range(4):
        host.step(live, unique(0))
    assert list(results(model.turns[-1]).values()) == [unique(0)] * 3


def test_masks_survive_a_restart_and_the_store_holds_no_result(
    scripted, gateway, send, environment
):
    model, host = scripted(reads(40)), Host(send)
    live = gateway(model, trim=True, trim_keep=3)
    for n in range(20):
        host.step(live, work(n))
    live.close()
    home = Path(environment["HANDRAIL_HOME"])
    for original in (home / "originals").iterdir():
        assert original.stat().st_mode & 0o077 == 0
        original.unlink()
    for file in home.rglob("*"):
        assert not file.is_file() or b"return value" not in file.read_bytes()
    host.step(gateway(model, trim=False), "")
    before, after = (list(results(request).values()) for request in model.turns[-2:])
    assert after[:-1] == before
    assert Originals(home).read(MASK.fullmatch(after[1])[2]).decode() == work(1)


def test_only_a_results_body_changes_and_only_with_trim(scripted, gateway, send):
    def body(second):
        calls = '[{"id":"%s","type":"function","function":{"name":"bash","arguments":"{}"}}]'
        turn = f'{{"role":"assistant","tool_calls":{calls}}}, '
        turn += '{ "role":"tool", "n":1.0, "tool_call_id":"%s", "content":%s}'
        turns = turn % ("a", "a", json.dumps(unique(0))), turn % ("b", "b", json.dumps(second))
        start = '{"model":"priced", "seed":12345678901234567890123, "x":1.0, "messages":['
        return (start + '{"role":"user","content":"\\u0047o"},' + ",".join(turns) + "]}").encode()

    model = scripted([])
    for trim, second in ((False, unique(0)), (True, unique(1)), (True, unique(0))):
        send(f"{gateway(model, trim=trim).url}/v1/chat/completions", body(second)).read()
    reference = results(model.turns[2])["b"]
    assert POINTER.fullmatch(reference)
    assert [r.raw for r in model.turns] == [body(unique(0)), body(unique(1)), body(reference)]


def test_a_body_that_is_not_text_keeps_its_shape(scripted, gateway, send):
    output = [{"stdout": unique(0), "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    items = [{"role": "user", "content": "Go."}]
    for name in "ab":
        items.append({"type": "shell_call", "call_id": name, "action": {"commands": ["cat f"]}})
        items.append({"type": "shell_call_output", "call_id": name, "output": output})
    model = scripted([])
    live = gateway(model, trim=True)
    send(f"{live.url}/v1/responses", {"model": MODEL, "input": items}).read()
    assert model.turns[0].body["input"] == items and not live.report.notices


def test_a_request_that_trimming_cannot_read_still_goes_out(scripted, gateway, send):
    model = scripted(reads(1))
    live = gateway(model, trim=True)
    Host(send, thinking=True).step(live, "")
    assert "TRIM_FAILED" in live.report.notices


def test_a_provider_that_keeps_the_history_gets_every_result_in_full(scripted, gateway, send):
    items = [{"type": "function_call_output", "call_id": c, "output": unique(0)} for c in "ab"]
    model = scripted([])
    body = {"model": MODEL, "input": items, "previous_response_id": "resp_1"}
    send(f"{gateway(model, trim=True).url}/v1/responses", body).read()
    assert model.turns[0].body == body


AGENT = """
import os, subprocess
from tests.gateway.agents import Chat

def execute(name, arguments):
    return subprocess.run(arguments["command"], shell=True, capture_output=True).stdout.decode()

Chat(os.environ["OPENAI_BASE_URL"].removesuffix("/v1"), False).run(execute)
"""


def recalling(project, scripted):
    """A model that reads files until one is masked, and then does as the placeholder says."""
    project.write({str(n): unique(n, 150) + "\r\né\n" for n in range(9)})
    project.write({"handrail.toml": "trim_keep = 2\n"})

    def recall(request):
        return call("bash", {"command": MASK.search(request.text)[1]})

    return scripted([*reads(9), recall])


def assert_recalled(model):
    assert list(results(model.turns[-1]).values())[-1] == unique(0, 150) + "\r\né\n"


def test_the_placeholder_works_in_the_agents_shell_under_run(project, scripted):
    model = recalling(project, scripted)
    env = {"PYTHONPATH": str(CHECKOUT), "PATH": "/usr/bin:/bin"}
    agent = (sys.executable, "-c", AGENT)
    done = project.handrail("run", "--trim", "--upstream", model.url, "--", *agent, env=env)
    assert done.returncode == 0, done.stderr
    assert_recalled(model)
    assert project.report()["trimmed"]["tokens"]


def test_the_placeholder_works_with_a_gateway_that_has_another_home(project, scripted, tmp_path):
    model = recalling(project, scripted)
    options = ("--port", 0, "--trim", "--upstream", model.url)
    elsewhere = {"HANDRAIL_HOME": str(tmp_path / "elsewhere"), "HANDRAIL_TOKEN": "a-token"}
    with project.start("gateway", *options, env=elsewhere) as gateway:
        try:
            url = f"{gateway.stdout.readline().strip()}/a-token/v1"
            env = project.env | {"PYTHONPATH": str(CHECKOUT), "OPENAI_BASE_URL": url}
            subprocess.run([sys.executable, "-c", AGENT], cwd=project.root, env=env, check=True)
            name = MASK.search(model.turns[-1].text)[2]
            stranger = {"OPENAI_BASE_URL": url.replace("a-token", "wrong")}
            refused = project.handrail("recall", name, env=stranger)
        finally:
            gateway.terminate()
    assert_recalled(model)
    assert (refused.returncode, refused.stdout) == (1, "") and "Repeat the call" in refused.stderr


def test_recall_takes_only_an_id(project):
    assert project.handrail("recall", "../store").returncode == 2


def test_originals_go_by_age_and_then_by_size(tmp_path):
    originals = Originals(tmp_path)
    for age in (0, 1, 2, 40):
        originals.save(f"{age:016}", "x" * 100)
        os.utime(tmp_path / "originals" / f"{age:016}", (0, time.time() - age * 86400))
    originals.prune(30, 10_000)
    assert sorted(map(int, os.listdir(tmp_path / "originals"))) == [0, 1, 2]
    originals.prune(30, 250)
    assert sorted(map(int, os.listdir(tmp_path / "originals"))) == [0, 1]


def test_a_chat_route_to_a_thinking_claude_is_never_masked(scripted, gateway):
    def sent(name):
        model = scripted(reads(9))
        agent = AGENTS[1](gateway(model, trim=True, trim_keep=2).url, False, task=name)
        create = agent.client.chat.completions.create
        agent.client.chat.completions.create = lambda **given: create(**given | {"model": name})
        while agent.step(lambda _, arguments: unique(number(arguments), 150)):
            agent.history[-2]["thinking_blocks"] = [{"signature": "s"}]
        return model

    assert_sound(sent("anthropic/claude-opus"))
    assert MASK.search(sent("another").turns[-1].text)
