"""Claude Code."""

import json
import re
from pathlib import PurePosixPath

from handrail.core.errors import UsageError
from handrail.hosts.hookformat import HookFormat
from handrail.hosts.host import DAY, Doors, Host, Plan
from handrail.hosts.invocation import (
    Invocation,
    Json,
    dig,
    merged,
    parse_settings,
    under,
    variables,
)
from handrail.hosts.routes import ANTHROPIC, no_proxy

# Only PostToolBatch sees every call: refused ones, and those that fail validation.
_HOOKS = HookFormat(
    transport="HTTP",
    events={
        "UserPromptSubmit": "prompt",
        "PreToolUse": "call",
        "PostToolUseFailure": "failure",
        "PostToolBatch": "results",
        "Stop": "stop",
    },
)
_MANAGED = (
    PurePosixPath("/etc/claude-code/managed-settings.json"),
    PurePosixPath("/Library/Application Support/ClaudeCode/managed-settings.json"),
)
_CLOUD = re.compile(r"CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE)")


def _plan(run: Invocation, doors: Doors) -> Plan:
    headless = run.has("-p", "--print")
    folder = run.folder("CLAUDE_CONFIG_DIR", ".claude")
    given = _given_settings(run)
    settings = merged(*_stored_settings(run, folder, headless), given)
    environ = run.environ | variables(settings)
    env = no_proxy(environ)
    if not any(_CLOUD.fullmatch(k) and v.lower() in ("1", "true") for k, v in environ.items()):
        base = environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC
        env["ANTHROPIC_BASE_URL"] = doors.routes.via("anthropic", base)
    limited = "allowedHttpHookUrls" in merged(settings, *map(run.settings, _MANAGED))
    hooks = doors.command_hooks(_HOOKS, DAY) if limited else _http_hooks(doors.hook_url)
    # These outrank the user's and the project's settings, which the host reloads when they change.
    hooks_off = settings.get("disableAllHooks") is True
    ours = {"env": env, "hooks": hooks, "disableAllHooks": hooks_off}
    return Plan(
        args=("--settings", f"{doors.folder}/settings.json", *run.without("--settings")),
        env=env,
        headless=headless,
        files={"settings.json": json.dumps(merged(given, ours, join=True))},
        exempt=under(folder, "plans/**", "projects/*/memory/**", "agent-memory/**", "todos/**"),
        sealed=(*under(folder, "settings*.json"), *run.in_project(".claude/settings*.json")),
        # Where "don't ask again" is saved.
        host_writes=() if headless else run.in_project(".claude/settings.local.json"),
    )


def _http_hooks(url: str) -> Json:
    """These start no process. Where their URL is not allowed, they would block every call."""
    hook = {"type": "http", "url": url, "timeout": DAY}
    return {
        event: [{"hooks": [hook | {"onFailure": "block"} if moment == "call" else hook]}]
        for event, moment in _HOOKS.events.items()
    }


def _given_settings(run: Invocation) -> Json:
    """A second `--settings` would replace ours, so ours takes it in."""
    given = run.value("--settings") or "{}"
    if given.lstrip().startswith("{"):
        return parse_settings(given, "--settings")
    text = run.read(run.cwd / given)
    if text is None:
        raise UsageError(f"Cannot read the settings file {given}.")
    return parse_settings(text, given)


def _stored_settings(run: Invocation, folder: PurePosixPath, headless: bool) -> list[Json]:
    """Lowest rank first. A project that is not yet trusted must not choose where the key goes."""
    state = run.settings(run.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json")
    places = (run.cwd, *run.cwd.parents)
    paths = {"user": folder / "settings.json"}
    if headless or any(dig(state, "projects", str(p), "hasTrustDialogAccepted") for p in places):
        paths["project"] = run.cwd / ".claude/settings.json"
        paths["local"] = run.cwd / ".claude/settings.local.json"
    sources = run.value("--setting-sources")
    wanted = (path for name, path in paths.items() if sources is None or name in sources)
    return [state, *map(run.settings, wanted)]


HOST = Host(
    name="claude",
    title="Claude Code",
    package="@anthropic-ai/claude-code",
    tested="2.1.358",
    dialects="Messages",
    wired_by="`--settings`",
    hooks=_HOOKS,
    blocked=r"Claude requested permissions |This .* requires? approval|Permission to use ",
    permit="--permission-mode acceptEdits, and --allowedTools for commands",
    plan=_plan,
)
