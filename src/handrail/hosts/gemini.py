"""Gemini CLI."""

import json
from pathlib import PurePosixPath

from handrail.hosts.hookformat import HookFormat
from handrail.hosts.host import DAY, Doors, Host, Plan
from handrail.hosts.invocation import Invocation, Json, dig, merged, under
from handrail.hosts.layers import env_files, folder_is_trusted
from handrail.hosts.routes import GEMINI, Routes

# What AfterTool adds is lost when the tool fails, so results are left to the gateway.
_HOOKS = HookFormat(
    transport="command",
    events={"BeforeAgent": "prompt", "BeforeTool": "call", "AfterAgent": "stop"},
    plain_deny=True,
)
_CODE_ASSIST = "https://cloudcode-pa.googleapis.com"


def _plan(run: Invocation, doors: Doors) -> Plan:
    """Hooks can only come from a settings file in the home folder, so the host gets a mirror."""
    home = run.folder("GEMINI_CLI_HOME", "")
    folder = home / ".gemini"
    user = run.settings(folder / "settings.json", strict=True)
    local = _trusted(run, folder, user) and not dig(user, "advanced", "ignoreLocalEnv")
    environ = run.dotenv(*env_files(run, folder, ".gemini", local)) | run.environ
    ours: Json = {"hooks": doors.command_hooks(_HOOKS, DAY * 1000)}
    login = dig(user, "security", "auth", "selectedType")
    if not login and (login := _login_from(environ)):
        # Otherwise the base URL variable selects a kind of login that the host then rejects.
        ours["security"] = {"auth": {"selectedType": login}}
    return Plan(
        args=run.args,
        env={"GEMINI_CLI_HOME": f"{doors.folder}/home", **_base_urls(environ, doors.routes, login)},
        headless=run.has("-p", "--prompt"),
        files={"home/.gemini/settings.json": json.dumps(merged(user, ours, join=True))},
        mirrors={"home": str(home), "home/.gemini": str(folder)},
        exempt=under(folder, "tmp/**", "GEMINI.md"),
        sealed=(*under(folder, "settings.json"), *run.in_project(".gemini/settings.json")),
    )


def _trusted(run: Invocation, folder: PurePosixPath, user: Json) -> bool:
    rules = run.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or folder / "trustedFolders.json"
    return (
        run.has("--skip-trust")
        or run.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true"
        or dig(user, "security", "folderTrust", "enabled") is False
        or folder_is_trusted(run, run.settings(run.cwd / rules))
    )


def _login_from(environ: dict[str, str]) -> str | None:
    if "true" in map(environ.get, ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI")):
        return "oauth-personal" if environ.get("GOOGLE_GENAI_USE_GCA") == "true" else "vertex-ai"
    return "gemini-api-key" if environ.get("GEMINI_API_KEY") else None


def _base_urls(environ: dict[str, str], routes: Routes, login: str | None) -> dict[str, str]:
    defaults = {"GOOGLE_GEMINI_BASE_URL": GEMINI, "CODE_ASSIST_ENDPOINT": _CODE_ASSIST}
    if login == "vertex-ai":
        defaults["GOOGLE_VERTEX_BASE_URL"] = _vertex(environ)
    return {name: routes.via("gemini", environ.get(name) or url) for name, url in defaults.items()}


def _vertex(environ: dict[str, str]) -> str:
    location = environ.get("GOOGLE_CLOUD_LOCATION") or "global"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    regional = location != "global" and not environ.get("GOOGLE_API_KEY")
    return f"https://{f'{location}-' if regional else ''}aiplatform.googleapis.com"


HOST = Host(
    name="gemini",
    title="Gemini CLI",
    package="@google/gemini-cli",
    tested="0.72.0",
    dialects="Gemini",
    wired_by="a mirror of `~/.gemini`",
    hooks=_HOOKS,
    blocked=r'.*(Tool \\?"(write_file|replace|run_shell_command)\\?" not found|denied by policy)',
    permit="--approval-mode auto_edit, and a policy for commands",
    plan=_plan,
)
