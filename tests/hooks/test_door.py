"""The hook door on a real session, fed payloads that real hosts sent."""

import asyncio
import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from handrail.core.errors import UsageError
from handrail.core.settings import Settings
from handrail.hooks import client
from handrail.hooks.door import HookDoor
from handrail.hooks.wiring import prepare
from handrail.scripted import Reply, ScriptedModel
from handrail.supervisor.lifetime import build_policy, open_session


@pytest.fixture
def door(project):
    with contextlib.ExitStack() as stack:

        def make(host, env=(), **settings):
            wiring = prepare([host], project.env | dict(env), project.root, None)
            settings = Settings(**settings)
            policy = build_policy(
                settings, project.root, exempt=wiring.exempt, sealed=wiring.sealed
            )
            session = stack.enter_context(open_session(settings, policy, job="run", say=print))
            return HookDoor(session, wiring), session

        yield make


def ask(door, event, **payload):
    body = json.dumps({"hook_event_name": event, **payload}).encode()
    return json.loads(asyncio.run(door.answer(body)))


def write(door, path, content=""):
    arguments = {"file_path": str(path), "content": content}
    reply = ask(door, "PreToolUse", tool_name="Write", tool_use_id="1", tool_input=arguments)
    return reply.get("hookSpecificOutput", {}).get("permissionDecisionReason", "")


def replay(door, host, root):
    lines = (Path(__file__).parent / f"payloads/{host}.jsonl").read_bytes().splitlines()
    return [asyncio.run(door.answer(line.replace(b"/repo", bytes(root)))) for line in lines]


@pytest.mark.parametrize("host", ["claude", "codex", "gemini", "qwen"])
def test_recorded_hooks_get_silence_where_all_is_permitted(door, project, host):
    door, session = door(host)
    assert set(replay(door, host, project.root)) == {b"{}"}
    assert session.journal.report().notices == {}


@pytest.mark.parametrize("host", ["claude", "codex", "gemini", "qwen"])
def test_recorded_hooks_get_a_refusal_and_never_an_allow(door, project, host):
    door, session = door(host, protect=("denyme.txt",))
    (refusal,) = [reply for reply in replay(door, host, project.root) if reply != b"{}"]
    assert b'"deny"' in refusal and b"PROTECTED" in refusal
    assert [i.delivered for i in session.journal.report().interventions] == [True]


def test_duties_are_claimed_only_once_hooks_arrive(door):
    door, session = door("claude")
    assert session.hooked == set()
    ask(door, "UserPromptSubmit", prompt="Go")
    assert session.hooked == {"opening", "calls", "finishing"}
    ask(door, "PostToolBatch", tool_calls=[])
    assert "results" in session.hooked


def test_waiting_for_a_subagent_is_not_finishing(door):
    door, _ = door("claude", check="false")
    subagent = {"status": "running", "agent_type": "general-purpose"}
    server = {"status": "running", "type": "shell"}
    assert ask(door, "Stop", background_tasks=[subagent, server]) == {}
    assert ask(door, "Stop", background_tasks=[server])["reason"].startswith("NOT_DONE")
    assert ask(door, "Stop") == {}


@pytest.mark.parametrize(
    ("prompt", "nudged"), [("Try again", False), ("<task-notification>", True)]
)
def test_only_a_person_makes_earlier_attempts_stop_counting(door, prompt, nudged):
    door, _ = door("claude")
    failing = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_response": "Error 1"}
    for _ in range(3):
        ask(door, "UserPromptSubmit", prompt=prompt)
        reply = ask(door, "PostToolBatch", tool_calls=[failing])
    assert ("LOOP" in str(reply)) == nudged


def test_a_host_keeps_its_plans_but_not_its_hook_settings(door, project, tmp_path):
    home = Path(project.env["HOME"], ".claude")
    home.mkdir()
    (tmp_path / "dotfile.json").write_text("{}")
    (home / "settings.json").symlink_to(tmp_path / "dotfile.json")
    door, _ = door("claude", scope=("src/**",), unlock=("**",))
    assert write(door, home / "plans/plan.md") == ""
    for sealed in (home / "settings.json", project.root / ".claude/settings.json", client.__file__):
        assert write(door, sealed).startswith("PROTECTED")


def test_a_lone_surrogate_is_still_judged(door, project):
    door, _ = door("claude", scope=("src/**",))
    assert write(door, project.root / "src/a.py", "\ud83d") == ""
    assert write(door, project.root / "a.py", "\ud83d").startswith("OUT_OF_SCOPE")


def test_a_fault_refuses_a_call_and_skips_advice(door):
    door, session = door("claude")
    assert ask(door, "PostToolBatch") == {}
    assert ask(door, "PreToolUse")["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert b'"deny"' in asyncio.run(door.answer(b"not JSON"))
    assert "HOOK_FAILED" in session.journal.report().notices


def test_a_budget_that_cannot_be_metered_is_refused(door):
    bedrock = {"CLAUDE_CODE_USE_BEDROCK": "1"}
    door("claude", bedrock)
    with pytest.raises(UsageError, match="--budget"):
        door("claude", bedrock, budget=5)


def run_client(tmp_path, url, *args):
    (tmp_path / "url").write_text(url)
    command = [sys.executable, "-I", "-S", client.__file__, tmp_path / "url", *args]
    return subprocess.run(command, input=b"x" * 3_000_000, capture_output=True)


def test_the_client_carries_large_hooks_both_ways(tmp_path):
    answer = json.dumps({"reason": "é" * 100_000}).encode()
    with ScriptedModel([Reply(body=answer)]) as server:
        done = run_client(tmp_path, f"{server.url}/messages", "gate")
    assert (done.returncode, done.stdout, len(server.requests[0].raw)) == (0, answer, 3_000_000)


def test_the_client_blocks_a_call_but_not_a_stop_when_the_run_is_gone(tmp_path):
    with ScriptedModel() as server:
        assert run_client(tmp_path, f"{server.url}/hook", "gate").returncode == 2
    assert run_client(tmp_path, f"{server.url}/hook", "gate").returncode == 2
    assert run_client(tmp_path, f"{server.url}/hook").returncode == 1
