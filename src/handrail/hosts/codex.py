"""Codex."""

import contextlib
import hashlib
import json
import re
import tomllib
from pathlib import PurePosixPath
from typing import Any

from handrail.hosts.hookformat import HookFormat
from handrail.hosts.host import DAY, Doors, Host, Plan
from handrail.hosts.invocation import Invocation, Json, dig, merged, under
from handrail.hosts.routes import OPENAI

# Hooks see the calls inside a code-mode script, which the gateway cannot. No hook follows a
# failed patch, so results are left to the gateway.
_HOOKS = HookFormat(
    transport="command",
    events={"UserPromptSubmit": "prompt", "PreToolUse": "call", "Stop": "stop"},
)
_CONFIG_FLAGS = ("-c", "--config")
_LOCAL_PORTS = {"ollama": 11434, "lmstudio": 1234}


def _plan(run: Invocation, doors: Doors) -> Plan:
    folder = run.folder("CODEX_HOME", ".codex")
    given = merged(*map(_override, run.values(*_CONFIG_FLAGS)))
    config = merged(*_stored_config(run, folder), given)
    overrides, env = _provider(run, doors, folder, config)
    overrides |= _hooks(doors, given)
    ours = [word for key, value in overrides.items() for word in ("-c", f"{key}={_toml(value)}")]
    # Beside the user's own: those after a subcommand replace those before it.
    at = max((span.stop for span, _ in run.places(*_CONFIG_FLAGS)), default=0)
    settings = ("*config.toml", "hooks.json")
    return Plan(
        args=(*run.args[:at], *ours, *run.args[at:]),
        env=env,
        headless=run.has("exec", "e", "review"),
        exempt=under(folder, "memories/**", "plans/**"),
        sealed=(*under(folder, *settings), *run.in_project(*(f".codex/{s}" for s in settings))),
    )


def _stored_config(run: Invocation, folder: PurePosixPath) -> list[Json]:
    paths = [PurePosixPath("/etc/codex/config.toml")]
    if not run.has("--ignore-user-config"):
        paths.append(folder / "config.toml")
    paths += [folder / f"{profile}.config.toml" for profile in run.values("-p", "--profile")]
    return [_parse(run.read(path) or "") for path in paths]


def _provider(
    run: Invocation, doors: Doors, folder: PurePosixPath, config: Json
) -> tuple[Json, dict[str, str]]:
    """Only the base URL changes, so the login stays and a session resumes without Handrail."""
    name = str(config.get("model_provider", "openai"))
    if run.has("--oss"):
        name = run.value("--local-provider") or str(config.get("oss_provider", "ollama"))
    if name in _LOCAL_PORTS:
        port = run.environ.get("CODEX_OSS_PORT") or _LOCAL_PORTS[name]
        base = run.environ.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        return {}, {"CODEX_OSS_BASE_URL": doors.routes.via("openai", base, "/v1")}
    if name == "openai":
        base = str(config.get("openai_base_url") or _login_url(run, folder, config))
        url = doors.routes.via("openai", base, "/v1")
        return {"openai_base_url": url, "features.enable_request_compression": False}, {}
    provider = dig(config, "model_providers", name)
    if not isinstance(provider, dict) or name.startswith("amazon-bedrock"):
        return {}, {}
    default = _login_url(run, folder, config) if provider.get("requires_openai_auth") else OPENAI
    url = doors.routes.via("openai", str(provider.get("base_url") or default), "/v1")
    key = f"model_providers.{name}"
    return {f"{key}.base_url": url, f"{key}.supports_websockets": False}, {}


def _login_url(run: Invocation, folder: PurePosixPath, config: Json) -> str:
    if run.environ.get("CODEX_API_KEY") and run.has("exec", "e", "review"):
        return OPENAI
    if config.get("cli_auth_credentials_store") in ("keyring", "auto"):
        chatgpt = "ChatGPT" in run.ask(["login", "status"])
    else:
        login = run.settings(folder / "auth.json")
        chatgpt = bool(login.get("tokens")) and login.get("auth_mode") != "apikey"
    return "https://chatgpt.com/backend-api/codex" if chatgpt else OPENAI


def _hooks(doors: Doors, given: Json) -> Json:
    """Codex skips a hook in silence unless its hash is trusted. Only ours are added to the list."""
    overrides: Json = {}
    state = dict(dig(given, "hooks", "state") or {})
    for event, groups in doors.command_hooks(_HOOKS, DAY).items():
        theirs = dig(given, "hooks", event) or []
        overrides[f"hooks.{event}"] = [*theirs, *groups]
        state |= trust("/<session-flags>/config.toml", event, len(theirs), groups[0])
    return overrides | {"hooks.state": state}


def trust(source: str, event: str, index: int, group: Any) -> Json:
    """The entry in `hooks.state` that trusts a group of one command, as Codex computes it."""
    label = re.sub(r"\B([A-Z])", r"_\1", event).lower()
    identity = {"event_name": label, "hooks": [group["hooks"][0] | {"async": False}]}
    canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    return {f"{source}:{label}:{index}:0": {"trusted_hash": f"sha256:{digest}"}}


def _override(text: str) -> Json:
    """`a.b=value`, where a value that is not TOML is a string."""
    key, _, raw = text.partition("=")
    value = _parse(f"value={raw}").get("value", raw.strip().strip("\"'"))
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return dict(value)


def _parse(text: str) -> Json:
    """Codex reports a broken file itself."""
    with contextlib.suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    return {}


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


HOST = Host(
    name="codex",
    title="Codex",
    package="@openai/codex",
    tested="0.177.4",
    dialects="Responses",
    wired_by="`-c` overrides",
    hooks=_HOOKS,
    blocked=r"(?s:Script failed.*Script error:\s*)?(approval request failed|patch rejected)",
    permit="--sandbox workspace-write",
    plan=_plan,
)
