"""opencode."""

import glob
import json

from handrail.core.errors import UsageError
from handrail.hosts.hookformat import HookFormat
from handrail.hosts.host import Doors, Host, Plan
from handrail.hosts.invocation import Invocation, merged, parse_settings, under

# Providers come from a catalogue, from settings and from logins, so only the running host knows
# their addresses: the plugin asks for a route to each. No event follows a failed edit, and none
# can keep `opencode run` going, so the rest is left to the gateway.
_HOOKS = HookFormat(
    transport="plugin",
    events={"start": "start", "route": "route", "tool.execute.before": "call"},
    plain_deny=True,
)
_CONTENT = "OPENCODE_CONFIG_CONTENT"
_SETTINGS = (
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
)
_INSTALLED = (".opencode/.gitignore", ".opencode/package*.json", ".opencode/node_modules/**")
_RETRIES = "npm_config_fetch_retries"


def _plan(run: Invocation, doors: Doors) -> Plan:
    if run.has("--pure") or run.environ.get("OPENCODE_PURE", "").lower() in ("1", "true"):
        raise UsageError(
            "opencode's pure mode skips plugins, and Handrail sees opencode through one. "
            "Run it without --pure and OPENCODE_PURE."
        )
    given = parse_settings(run.environ.get(_CONTENT, ""), _CONTENT)
    config = run.folder("XDG_CONFIG_HOME", ".config") / "opencode"
    data = run.folder("XDG_DATA_HOME", ".local/share") / "opencode"
    # With any plugin, opencode first waits for a package that ours does not need. Offline, npm's
    # retries make that over a minute. The plugin unsets the variable before the agent works.
    starting = {} if _RETRIES in map(str.lower, run.environ) else {_RETRIES: "0"}
    plugin = [doors.plugin, {"url": doors.hook_url, "unset": list(starting)}]
    return Plan(
        args=run.args,
        env={_CONTENT: json.dumps(merged(given, {"plugin": [plugin]}, join=True)), **starting},
        headless=run.has("run"),
        exempt=under(data, "plans/**", "tool-output/**"),
        sealed=(
            *under(config, "opencode.json*", "plugin*/**"),
            *run.in_project(*_SETTINGS, ".opencode/plugin*/**"),
        ),
        host_writes=(*run.in_project(*_INSTALLED), *_lacking_a_schema(run)),
    )


def _lacking_a_schema(run: Invocation) -> list[str]:
    """opencode adds `$schema` to each settings file that has none."""
    paths = (place / name for place in (run.root, run.cwd) for name in _SETTINGS)
    texts = {path: run.read(path) for path in paths}
    return [
        glob.escape(str(path)) for path, text in texts.items() if text and "$schema" not in text
    ]


HOST = Host(
    name="opencode",
    title="opencode",
    package="opencode-ai",
    tested="1.19.5",
    dialects="by provider",
    wired_by="a plugin",
    hooks=_HOOKS,
    blocked=r"The user (rejected permission|has specified a rule which prevents)",
    permit="the `permission` setting in opencode.json",
    plan=_plan,
)
