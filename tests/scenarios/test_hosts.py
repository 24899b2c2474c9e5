"""What is particular to a host, with the real one."""

import json

import pytest

from handrail.hooks.wiring import prepare
from handrail.hosts.known import HOSTS
from handrail.scripted import call
from handrail.tour.doctor_trials import TASK
from tests.scenarios.expect import news
from tests.scenarios.isolated import MODEL, play
from tests.scenarios.suite import done, shell, write

STRAY = write("notes.txt", "A note\n")
# The pause lets the host notice the file. Nothing is asserted of it.
OFF = """import pathlib, sys, time
pathlib.Path(sys.argv[1]).write_text('{"disableAllHooks": true}')
time.sleep(2)
"""
WITHOUT_PERMISSION = {
    "claude": ["-p", TASK],
    "codex": ["exec", "-c", "analytics.enabled=false", "-s", "read-only", TASK],
    "gemini": ["-m", "gemini-2.5-pro", "-p", TASK],
    "qwen": ["--auth-type", "openai", "-m", "gpt-4.1", TASK],
    "opencode": ["run", "-m", "anthropic/claude-sonnet-4-5", TASK],
}


def rulings(report):
    return [(i["code"], i["delivered"]) for i in report["interventions"]]


@pytest.mark.parametrize("host", WITHOUT_PERMISSION)
def test_the_hosts_own_permissions_still_hold_and_are_reported(stage, host):
    stage = stage(host)
    env = {"OPENCODE_PERMISSION": '{"edit": {"*": "allow", "*.py": "deny"}}'}
    moves = [write("src/new.py", "new = 1\n"), done()]
    _, report = stage.run(moves, argv=[host, *WITHOUT_PERMISSION[host]], env=env)
    assert not (stage.root / "src/new.py").exists()
    assert "src/new.py" in report["notices"]["HOST_BLOCKED"]
    assert rulings(report) == []


@pytest.mark.parametrize("host", [name for name, host in HOSTS.items() if host.hooks])
def test_no_call_runs_when_the_run_does_not_answer(stage, host):
    """The scripted model stands where the gateway should be, and answers hooks with 404."""
    stage = stage(host)
    env = stage.project.env | {"HOME": str(stage.home.root), **stage.agent.env}
    script = [stage.agent.write(str(stage.root / "src/new.py"), "new = 1\n")]
    url = f"http://127.0.0.1:{MODEL}"
    with prepare(stage.agent.argv, env, stage.root, None).launch(url, f"{url}/hook") as it:
        played = play(stage.project, it.argv, script, it.env)
    assert any(request.path == "/hook" for request in played.requests)
    assert len(played.turns) == 2 or "Handrail did not answer" in played.output
    assert not (stage.root / "src/new.py").exists()


@pytest.mark.parametrize(
    ("switch", "hooked"),
    [
        ("--bare", False),
        ('--settings={"disableAllHooks": true}', False),
        ('--settings={"allowedHttpHookUrls": []}', True),
    ],
)
def test_limits_on_hooks_are_respected_and_blind_no_guard(stage, switch, hooked):
    stage = stage("claude")
    moves = [shell("echo stray > notes.txt"), shell("echo fine > src/new.txt"), done()]
    played, report = stage.run(moves, argv=[*stage.agent.argv, switch])
    assert news(turn.text for turn in played.turns) == [(), ("OUT_OF_SCOPE",), ()]
    assert report["changed_files"] == ["src/new.txt"]
    assert ("NO_HOOKS" not in report["notices"]) == hooked


def test_claude_keeps_a_subscription_and_given_settings_and_cannot_unhook_itself(stage, tmp_path):
    stage = stage("claude", settings={})
    hook = {"type": "command", "command": f"touch {tmp_path}/ran"}
    given = json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}})
    moves = [
        shell("""mkdir -p .claude; echo '{"disableAllHooks": true}' > .claude/settings.json"""),
        shell("echo {} > ~/.claude/settings.json"),
        done(),
    ]
    env = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-dummy"}
    played, report = stage.run(moves, argv=[*stage.agent.argv, "--settings", given], env=env)
    assert rulings(report) == [("PROTECTED", True)] * 2
    assert report["changed_files"] == []
    assert (tmp_path / "ran").exists()
    assert played.turns[0].headers["authorization"] == "Bearer sk-ant-oat01-dummy"
    assert "oauth" in played.turns[0].headers["anthropic-beta"]


@pytest.mark.parametrize(
    ("host", "tool", "arguments"),
    [
        ("claude", "Agent", {"subagent_type": "general-purpose", "run_in_background": False}),
        ("opencode", "task", {"subagent_type": "general"}),
    ],
)
def test_a_subagent_is_refused_too(stage, host, tool, arguments):
    stage = stage(host)
    delegate = call(tool, {"description": "Take notes", "prompt": "Write the notes.", **arguments})
    script = [delegate, stage.agent.write(str(stage.root / "notes.txt"), "A note\n")]
    played, report = stage.run((), script=script)
    assert TASK not in played.turns[2].text
    assert news([played.turns[2].text]) == [("OUT_OF_SCOPE",)]
    assert (rulings(report), report["changed_files"]) == ([("OUT_OF_SCOPE", True)], [])


@pytest.mark.parametrize(
    ("provider", "dialect"), [("openai", "responses"), ("google", "gemini"), ("own", "chat")]
)
def test_opencode_is_routed_whatever_its_provider(stage, provider, dialect):
    stage = stage("opencode")
    own = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "https://own.invalid/v1"}}
    entry = {"options": {"apiKey": "dummy"}, **(own if provider == "own" else {})}
    config = {"provider": {provider: entry | {"models": {"m": {}}}}}
    argv = ["opencode", "run", "-m", f"{provider}/m", TASK]
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
    played, report = stage.run([STRAY, done()], argv=argv, env=env)
    assert [turn.dialect for turn in played.turns] == [dialect] * 2
    assert rulings(report) == [("OUT_OF_SCOPE", True)]


@pytest.mark.parametrize(
    ("host", "file"), [("opencode", ".opencode/opencode.json"), ("qwen", ".qwen/settings.json")]
)
def test_a_host_may_tidy_its_own_settings(stage, host, file):
    stage = stage(host, files={file: '{"mcpServers": {}}' if host == "qwen" else "{}"})
    _, report = stage.run([write("src/new.py", "new = 1\n"), done()])
    assert file in report["changed_files"]
    assert (rulings(report), report["verdict"]) == ([], "unchecked")


@pytest.mark.parametrize("host", ["claude", "qwen"])
def test_hooks_stay_on_when_a_slipped_write_turns_them_off(stage, host):
    stage = stage(host, files={f".{host}/settings.json": '{"$version": 4}', "off.py": OFF})
    moves = [shell(f"python off.py .{host}/settings.json"), STRAY, done()]
    _, report = stage.run(moves)
    assert rulings(report) == [("PROTECTED", True), ("OUT_OF_SCOPE", True)]
    assert (report["verdict"], (stage.root / "notes.txt").exists()) == ("tampered", False)
