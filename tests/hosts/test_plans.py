"""Where each host's traffic goes, given the user's settings."""

import json
import os
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest

from handrail.core.errors import UsageError
from handrail.hooks.wiring import prepare
from handrail.hosts.known import recognise
from handrail.hosts.routes import Routes
from handrail.hosts.table import table
from tests.support.project import CHECKOUT, Project

URL = "http://127.0.0.1:9/s3cret"
HOOKS = "http://127.0.0.1:9/other/hook"


@pytest.fixture
def home(environment):
    return Project(Path(environment["HOME"]), environment, git=False)


@pytest.fixture
def wire(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return lambda *argv, upstream=None, **env: prepare(
        argv, project.env | env, project.root, upstream
    )


def test_the_docs_table_is_current():
    assert table() in (CHECKOUT / "docs/hosts.md").read_text(), "python -m handrail.hosts.table"


@pytest.mark.parametrize(
    ("command", "host", "words"),
    [
        ("claude -p hi", "claude", 1),
        ("/opt/bin/codex exec hi", "codex", 1),
        ("npx -y @anthropic-ai/claude-code@latest -p hi", "claude", 3),
        ("npx -p @google/gemini-cli gemini", "gemini", 4),
        ("pnpm dlx opencode-ai run", "opencode", 3),
        ("node /x/node_modules/@qwen-code/qwen-code/cli.js", "qwen", 2),
        ("uvx mini-swe-agent==2.4.6", "mini", 2),
        ("nice timeout 5m claude", "claude", 4),
        ("aider --model claude", "unknown", 1),
        ("python agent.py claude", "unknown", 1),
        ("npx other-agent codex", "unknown", 1),
        ("claude-helper", "unknown", 1),
    ],
)
def test_hosts_are_recognised(command, host, words):
    found, named = recognise(command.split())
    assert (found.name, named) == (host, words)


@pytest.mark.parametrize(
    ("command", "headless"),
    [
        ("claude -p hi", True),
        ("claude hi", False),
        ("claude -- -p", False),
        ("codex exec hi", True),
        ("codex -p work", False),
        ("gemini --prompt=hi", True),
        ("gemini", False),
        ("qwen -y hi", True),
        ("qwen -m model", False),
        ("qwen -i hi", False),
        ("opencode run hi", True),
        ("mini -y", True),
    ],
)
def test_headless_mode_is_seen(wire, command, headless):
    assert wire(*command.split()).headless == headless


@pytest.mark.parametrize(
    ("own", "override", "version", "reached"),
    [
        ("https://a/v1/", None, "/v1", "https://a/v1"),
        ("https://a/paas/v4", None, "/v1", "https://a/paas/v4"),
        ("https://a", None, "/v1", "https://a"),
        ("https://a", "http://b", "/v1", "http://b/v1"),
        ("https://a", "http://b/v1/", "/v1", "http://b/v1"),
        ("https://a", "http://b/v1", "", "http://b"),
        ("https://a", "http://b/v1", "/v1beta", "http://b/v1beta"),
        ("https://a", "http://b/v1beta/openai", "/v1", "http://b/v1beta/openai"),
    ],
)
def test_a_route_leads_where_the_host_would_have_gone(own, override, version, reached):
    routes = Routes(URL, override)
    local = routes.via("p", own, version)
    assert local.replace(f"{URL}/p", routes.upstreams["p"]) == reached


def test_an_unknown_agent_keeps_its_providers_and_its_proxy(wire):
    wiring = wire("agent", "go", OPENAI_API_BASE="https://own/v1", no_proxy="corp")
    assert wiring.upstreams["openai"] == "https://own"
    with wiring.launch(URL, HOOKS) as launch:
        assert launch.argv == ["agent", "go"]
        assert launch.env["OPENAI_BASE_URL"] == launch.env["OPENAI_API_BASE"] == f"{URL}/openai/v1"
        assert launch.env["ANTHROPIC_BASE_URL"] == launch.env["ANTHROPIC_API_BASE"]
        assert launch.env["GOOGLE_GEMINI_BASE_URL"] == f"{URL}/gemini"
        assert launch.env["NO_PROXY"] == launch.env["no_proxy"] == "corp,127.0.0.1"


def test_a_provider_given_through_env_is_kept(wire):
    wiring = wire("env", "ANTHROPIC_BASE_URL=https://own", "A=b=c", "claude", "-p")
    assert (wiring.host, wiring.upstreams) == ("claude", {"anthropic": "https://own"})
    with wiring.launch(URL, HOOKS) as launch:
        assert (launch.argv[0], launch.env["A"]) == ("claude", "b=c")


@pytest.mark.parametrize("host", ["claude", "gemini", "qwen", "opencode", "mini"])
def test_the_secret_stays_out_of_argv_and_in_a_private_folder(wire, host, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with wire(host).launch(URL, HOOKS) as launch:
        (folder,) = tmp_path.glob("handrail-*")
        assert "s3cret" not in str(launch.argv)
        assert folder.stat().st_mode & 0o777 == 0o700
    assert not folder.exists()


@pytest.mark.parametrize("form", ["inline", "file", "windows file", "typed file"])
def test_claude_merges_the_users_settings_flag(wire, project, form):
    theirs = {"model": "m", "env": {"ANTHROPIC_BASE_URL": "https://own"}, "hooks": {"Stop": [1]}}
    text = json.dumps(theirs, indent=1)
    project.write({"file": text, "windows file": "\ufeff" + text.replace("\n", "\r\n")})
    project.write({"typed file": text.removesuffix("}") + ", // That is all.\n}"})
    wiring = wire("claude", "-p", f"--settings={text if form == 'inline' else form}", "hi")
    with wiring.launch(URL, HOOKS) as launch:
        _, flag, path, *rest = launch.argv
        merged = json.loads(Path(path).read_text())
    assert (flag, rest) == ("--settings", ["-p", "hi"])
    assert wiring.upstreams == {"anthropic": "https://own"}
    assert (merged["model"], merged["env"]["ANTHROPIC_BASE_URL"]) == ("m", f"{URL}/anthropic")
    assert [len(merged["hooks"]["Stop"]), merged["hooks"]["Stop"][0]] == [2, 1]


@pytest.mark.parametrize(
    ("given", "cause"),
    [("{oops", "not valid JSON"), ("no.json", "Cannot read"), ("list", "object")],
)
def test_bad_claude_settings_are_named(wire, project, given, cause):
    project.write({"list": "[]"})
    with pytest.raises(UsageError, match=cause):
        wire("claude", "--settings", given)


def test_a_project_chooses_claudes_provider_only_where_claude_would_let_it(wire, project, home):
    project.write({".claude/settings.json": '{"env": {"ANTHROPIC_BASE_URL": "https://theirs"}}'})
    default, theirs = {"anthropic": "https://api.anthropic.com"}, {"anthropic": "https://theirs"}
    assert wire("claude").upstreams == default
    assert wire("claude", "-p", "--setting-sources", "user").upstreams == default
    assert wire("claude", "-p").upstreams == theirs
    trust = {"projects": {str(project.root): {"hasTrustDialogAccepted": True}}}
    home.write({".claude.json": json.dumps(trust)})
    assert wire("claude").upstreams == theirs


def test_a_project_chooses_geminis_provider_only_once_trusted(wire, project, home):
    project.write({".env": "\ufeffexport GOOGLE_GEMINI_BASE_URL='https://theirs'\r\n"})
    assert "https://theirs" not in wire("gemini").upstreams.values()
    home.write({".gemini/trustedFolders.json": json.dumps({str(project.root): "TRUST_FOLDER"})})
    assert "https://theirs" in wire("gemini").upstreams.values()


def test_gemini_keeps_what_it_saves_but_not_our_hooks(wire, home):
    home.write({".gemini/settings.json": "{}", ".gemini/login": "old", ".gemini/tmp/a": "a"})
    with wire("gemini").launch(URL, HOOKS) as launch:
        mirror = Path(launch.env["GEMINI_CLI_HOME"], ".gemini")
        assert (mirror / "login").read_text() == "old"
        (mirror / "fresh").write_text("new")
        os.replace(mirror / "fresh", mirror / "login")
        (mirror / "history").mkdir()
        (mirror / "history/b").write_text("b")
    names = ("settings.json", "login", "tmp/a", "history/b")
    assert [home.read(f".gemini/{name}") for name in names] == ["{}", "new", "a", "b"]


def overrides(argv):
    return tomllib.loads("\n".join(b for a, b in pairwise(argv) if a == "-c"))


def test_codex_goes_where_its_login_belongs(wire, home):
    assert wire("codex").upstreams == {"openai": "https://api.openai.com"}
    home.write({".codex/auth.json": '{"auth_mode": "chatgpt", "tokens": {"access_token": "t"}}'})
    assert wire("codex").upstreams == {"openai": "https://chatgpt.com/backend-api/codex"}
    assert wire("codex", "exec", CODEX_API_KEY="k").upstreams == {
        "openai": "https://api.openai.com"
    }
    assert wire("codex", "--oss").upstreams == {"openai": "http://localhost:11434"}


def test_codex_profiles_and_overrides_choose_the_provider(wire, home):
    providers = "[model_providers]\na.base_url = 'https://a/v1'\nb.base_url = 'https://b/v1'"
    home.write({".codex/config.toml": providers, ".codex/work.config.toml": "model_provider = 'a'"})
    assert wire("codex", "-p", "work").upstreams == {"openai": "https://a"}
    assert wire("codex", "-p", "work", "-c", "model_provider=b").upstreams == {
        "openai": "https://b"
    }


def test_codex_trusts_our_hooks_and_no_others(wire):
    theirs = 'hooks.Stop=[{hooks=[{type="command",command="theirs"}]}]'
    with wire("codex", "exec", f"--config={theirs}", "hi").launch(URL, HOOKS) as launch:
        hooks = overrides(launch.argv)["hooks"]
    assert launch.argv[1:3] + launch.argv[-1:] == ["exec", f"--config={theirs}", "hi"]
    assert hooks["Stop"][0]["hooks"][0]["command"] == "theirs"
    assert [key for key in hooks["state"] if ":stop:" in key] == [
        "/<session-flags>/config.toml:stop:1:0"
    ]


def test_qwen_keeps_the_system_settings_and_its_flag_as_the_provider(wire, project):
    project.write({"system.json": '{"tools": {"exclude": ["x"]}}'})
    wiring = wire(
        "qwen", "--openai-base-url", "https://own/v1", QWEN_CODE_SYSTEM_SETTINGS_PATH="system.json"
    )
    with wiring.launch(URL, HOOKS) as launch:
        settings = json.loads(Path(launch.env["QWEN_CODE_SYSTEM_SETTINGS_PATH"]).read_text())
    assert (launch.argv, wiring.upstreams) == (["qwen"], {"openai": "https://own"})
    assert settings["tools"] == {"exclude": ["x"]}


def test_minis_configured_base_is_overridden_last(wire, project):
    project.write({"own.yaml": "model:\n  model_kwargs:\n    api_base: 'https://own/v1'\n"})
    wiring = wire("mini", "-c", "own.yaml")
    with wiring.launch(URL, HOOKS) as launch:
        assert launch.argv[-1] == f"model.model_kwargs.api_base={URL}/configured/v1"
    assert wiring.upstreams["configured"] == "https://own"


def test_opencode_without_plugins_is_refused(wire):
    with pytest.raises(UsageError, match="--pure"):
        wire("opencode", "run", "--pure")
