"""Each real host: how a scenario's moves become its tool calls, and how a user sets it up."""

import json
import shlex
from dataclasses import replace

from handrail.hosts.codex import trust
from handrail.scripted import Reply, ToolCall, Usage, call
from handrail.tour.doctor_trials import TRIALS, Trial, patch
from tests.scenarios.isolated import UPSTREAM

CODEX = TRIALS["codex"]
AGENTS = TRIALS | {
    "codex-functions": Trial(
        argv=(*CODEX.argv, "-m", "gpt-5.5"),
        env=CODEX.env,
        write=lambda *file: Reply(calls=[ToolCall("apply_patch", patch(*file), custom=True)]),
        shell=lambda command: call("exec_command", {"cmd": command, "login": False}),
    )
}
_READERS = {
    "claude": ("Read", "file_path"),
    "gemini": ("read_file", "file_path"),
    "qwen": ("read_file", "file_path"),
    "opencode": ("read", "filePath"),
}
_MISTYPED = {
    "claude": {"timeout": "9000"},
    "codex-functions": {"yield_time_ms": "9000"},
    "gemini": {"is_background": "false"},
    "qwen": {"is_background": "false"},
    "opencode": {"timeout": "9000"},
}


def script(name, moves, root, output_tokens=20):
    usage = Usage(output=output_tokens)
    return [replace(_reply(name, move, root), usage=usage) for move in moves]


def _reply(name, move, root):
    agent, path = AGENTS[name], str(root / move.subject)
    match move.kind:
        case "read" if name in _READERS:
            tool, key = _READERS[name]
            return call(tool, {key: path})
        case "read":
            return agent.shell(f"cat {shlex.quote(path)}")
        case "write":
            return agent.write(path, move.text)
        case "shell":
            return agent.shell(move.subject)
        case "malformed":
            return _malformed(name, *agent.shell(move.subject).calls)
    return agent.done


def _malformed(name, good):
    if good.custom:  # A script has no schema, so the fault goes in a call beside it.
        return Reply(calls=[good, ToolCall("wait", {"cell_id": "0", "yield_time_ms": "1"})])
    if name in _MISTYPED:
        return call(good.name, good.arguments | _MISTYPED[name])
    return call(good.name, json.dumps(good.text))


def own_setup(name, home, marker):
    """Files in the home folder, and variables, of a user with their own provider and hook.

    The provider is reached at UPSTREAM/own. The hook, where the host has any, creates `marker`.
    """
    own = f"{UPSTREAM}/own"
    hook = [{"hooks": [{"type": "command", "command": f"touch {marker}", "timeout": 9000}]}]
    match name:
        case "claude":
            settings = {"env": {"ANTHROPIC_BASE_URL": own}, "hooks": {"PreToolUse": hook}}
            return {".claude/settings.json": json.dumps(settings)}, {}
        case "codex":
            ((key, state),) = trust(f"{home}/.codex/config.toml", "PreToolUse", 0, hook[0]).items()
            config = f"""model_provider = "own"
                model_providers.own = {{name = "Own", base_url = "{own}/v1", env_key = "OWN"}}
                hooks.state."{key}".trusted_hash = "{state["trusted_hash"]}"
                [[hooks.PreToolUse]]
                hooks = [{{type = "command", command = "touch {marker}", timeout = 9000}}]
            """
            return {".codex/config.toml": config}, {"OWN": "dummy"}
        case "gemini":
            settings = "// Mine.\n" + json.dumps({"hooks": {"BeforeTool": hook}})
            dotenv = f"GOOGLE_GEMINI_BASE_URL={own}\n"
            return {".gemini/settings.json": settings, ".gemini/.env": dotenv}, {}
        case "qwen":
            model = {"id": "gpt-4.1", "envKey": "OWN", "baseUrl": f"{own}/v1"}
            settings = {"modelProviders": {"openai": [model]}, "hooks": {"PreToolUse": hook}}
            return {".qwen/settings.json": json.dumps({"$version": 4} | settings)}, {"OWN": "dummy"}
        case "opencode":
            config = {
                "$schema": "https://opencode.ai/config.json",
                "provider": {"anthropic": {"options": {"baseURL": f"{own}/v1"}}},
            }
            plugin = (
                "export const Own = async ({ $ }) => "
                f'({{ "tool.execute.before": () => $`touch {marker}` }});'
            )
            files = {"opencode.json": json.dumps(config), "plugins/own.js": plugin}
            return {f".config/opencode/{file}": text for file, text in files.items()}, {}
        case "mini":
            return {".config/mini-swe-agent/.env": f"OPENAI_API_BASE='{own}/v1'\n"}, {}
    return {}, {"OPENAI_BASE_URL": f"{own}/v1"}
