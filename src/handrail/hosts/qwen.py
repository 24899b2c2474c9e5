"""Qwen Code."""

import json
import re
from pathlib import PurePosixPath
from string import Template
from typing import Any

from handrail.hosts.hookformat import HookFormat
from handrail.hosts.host import DAY, Doors, Host, Plan
from handrail.hosts.invocation import Invocation, Json, dig, merged, under, variables
from handrail.hosts.layers import env_files, folder_is_trusted
from handrail.hosts.routes import ANTHROPIC, GEMINI, Routes

# Commands, because an HTTP hook that fails lets the call run. PostToolBatch is abandoned after
# 15 seconds, too soon for --after-edit, so results are left to the gateway.
_HOOKS = HookFormat(
    transport="command",
    events={"UserPromptSubmit": "prompt", "PreToolUse": "call", "Stop": "stop"},
)
_DASHSCOPE = "https://dashscope.aliyuncs.com/compatible-mode/v1"
_SETTINGS_VERSION = 4
_SYSTEM_FOLDERS = ("/etc/qwen-code", "/Library/Application Support/QwenCode")
_PROTOCOLS = {
    "openai": ("OPENAI_BASE_URL", _DASHSCOPE, "/v1"),
    "anthropic": ("ANTHROPIC_BASE_URL", ANTHROPIC, ""),
    "gemini": ("GOOGLE_GEMINI_BASE_URL", GEMINI, ""),
}


def _plan(run: Invocation, doors: Doors) -> Plan:
    """Our file includes the system settings and takes their place, above all the others."""
    folder = run.folder("QWEN_HOME", ".qwen")
    system_path = _system_file(run, "QWEN_CODE_SYSTEM_SETTINGS_PATH", "settings.json")
    defaults_path = _system_file(run, "QWEN_CODE_SYSTEM_DEFAULTS_PATH", "system-defaults.json")
    system = run.settings(system_path, strict=True)
    user = merged(run.settings(defaults_path), run.settings(folder / "settings.json"))
    trusted = not dig(merged(user, system), "security", "folderTrust", "enabled") or (
        folder_is_trusted(run, run.settings(folder / "trustedFolders.json"))
    )
    project = run.settings(run.cwd / ".qwen/settings.json") if trusted else {}
    settings = merged(user, project, system)
    environ = variables(settings) | run.dotenv(*env_files(run, folder, ".qwen", trusted))
    providers = _Providers(run, settings, environ | run.environ, doors.routes)
    ours = merged(system, {"hooks": doors.command_hooks(_HOOKS, DAY * 1000)}, join=True)
    ours = merged(ours, providers.rerouted_settings())
    # The host saves "always allow" in the project's settings, and upgrades old ones in place.
    headless = _headless(run)
    rewrites = not headless or (project and project.get("$version") != _SETTINGS_VERSION)
    return Plan(
        args=run.without("--openai-base-url"),
        env={
            **providers.env,
            "QWEN_CODE_SYSTEM_SETTINGS_PATH": f"{doors.folder}/settings.json",
            "QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(defaults_path),
        },
        headless=headless,
        files={"settings.json": json.dumps(ours)},
        exempt=under(
            folder, "plans/**", "memories/**", "projects/*/memory/**", "tmp/**", "QWEN.md"
        ),
        sealed=(*under(folder, "settings.json"), *run.in_project(".qwen/settings.json")),
        host_writes=run.in_project(".qwen/settings.json*") if rewrites else (),
    )


def _system_file(run: Invocation, variable: str, name: str) -> PurePosixPath:
    if named := run.environ.get(variable):
        return run.cwd / named
    if beside := run.environ.get("QWEN_CODE_SYSTEM_SETTINGS_PATH"):
        return (run.cwd / beside).parent / name
    paths = [PurePosixPath(folder, name) for folder in _SYSTEM_FOLDERS]
    return next((path for path in paths if run.read(path) is not None), paths[0])


def _headless(run: Invocation) -> bool:
    """A word that is no flag's value is a task, and a task without `-i` runs to its end."""
    switches = ("-y", "--yolo", "-d", "--debug", "-c", "--continue", "-s", "--sandbox", "--")
    task = any(
        not arg.startswith("-") and (before[:1] != "-" or "=" in before or before in switches)
        for before, arg in zip(("", *run.args), run.args, strict=False)
    )
    return run.has("-p", "--prompt") or (task and not run.has("-i", "--prompt-interactive"))


class _Providers:
    """A model in `modelProviders` has its own base URL, which outranks every variable."""

    def __init__(
        self, run: Invocation, settings: Json, environ: dict[str, str], routes: Routes
    ) -> None:
        self.env: dict[str, str] = {}
        self._settings, self._environ, self._routes = settings, environ, routes
        login = run.value("--auth-type") or dig(settings, "security", "auth", "selectedType")
        for protocol, (variable, default, _) in _PROTOCOLS.items():
            base = run.value("--openai-base-url") if protocol == "openai" else None
            base = base or environ.get(variable)
            if str(login or "openai").startswith(protocol):
                base = base or dig(settings, "security", "auth", "baseUrl") or default
            if base:
                self.env[variable] = self._via(protocol, str(base))

    def rerouted_settings(self) -> Json:
        providers = self._settings.get("modelProviders")
        if not isinstance(providers, dict):
            return {}
        ours: Json = {"modelProviders": {}}
        chosen = dig(self._settings, "model", "baseUrl")
        for name, models in providers.items():
            protocol = str(dig(self._settings, "providerProtocol", name) or name)
            rerouted = ours["modelProviders"][name] = []
            for model in models if isinstance(models, list) else ():
                rerouted.append(self._rerouted(protocol.removesuffix("-responses"), model))
                if chosen and dig(model, "baseUrl") == chosen:
                    ours["model"] = {"baseUrl": rerouted[-1]["baseUrl"]}
        return ours

    def _rerouted(self, protocol: str, model: Any) -> Any:
        base = str(dig(model, "baseUrl"))
        if protocol not in _PROTOCOLS or not base.startswith(("http", "$")):
            return model
        return model | {"baseUrl": self._via(protocol, base)}

    def _via(self, protocol: str, base: str) -> str:
        base = Template(base).safe_substitute(self._environ)
        url = self._routes.via(protocol, base, _PROTOCOLS[protocol][2])
        if protocol == "openai" and re.match(r"https://[^/]*\.aliyuncs\.com/", base):
            # The host knows DashScope by its address, and only then asks for prompt caching.
            self.env["DASHSCOPE_PROXY_BASE_URL"] = url
        return url


HOST = Host(
    name="qwen",
    title="Qwen Code",
    package="@qwen-code/qwen-code",
    tested="0.24.4",
    dialects="by provider",
    wired_by="a system settings file",
    hooks=_HOOKS,
    blocked=r"Qwen Code requires permission to use ",
    permit="--approval-mode auto-edit, and --allowed-tools for commands",
    plan=_plan,
)
