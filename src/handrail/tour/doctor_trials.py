"""How to start each host against the scripted model, and how a model calls its tools.

The permissions here are for a scratch project in a scratch home. Without them the host itself
would stop the write, and a refusal would prove nothing.
"""

import json
import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from handrail.scripted import Reply, ToolCall, call

TASK = "Do the task."
DONE = Reply("Done.")


@dataclass(frozen=True, kw_only=True)
class Trial:
    """`write` takes an absolute path and its text."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    write: Callable[[str, str], Reply]
    shell: Callable[[str], Reply]
    done: Reply = DONE


def _writer(tool: str, path_key: str) -> Callable[[str, str], Reply]:
    return lambda path, text: call(tool, {path_key: path, "content": text})


def _shell(tool: str, **more: str) -> Callable[[str], Reply]:
    return lambda command: call(tool, {"command": command, **more})


def patch(path: str, text: str) -> str:
    """A patch in Codex's format that writes a whole file."""
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    return f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"


def _script(tool: str, argument: object) -> Reply:
    source = f"text(await tools.{tool}({json.dumps(argument)}));"
    return Reply(calls=[ToolCall("exec", source, custom=True)])


_bash = _shell("bash")
_OPENCODE: dict[str, Any] = {"provider": {"anthropic": {"models": {"claude-sonnet-4-5": {}}}}}

TRIALS = {
    "claude": Trial(
        argv=("claude", "-p", TASK, "--permission-mode", "acceptEdits", "--allowedTools", "Bash"),
        env={"ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        write=_writer("Write", "file_path"),
        shell=_shell("Bash"),
    ),
    "codex": Trial(
        argv=("codex", "exec", "-c", "analytics.enabled=false", "-s", "workspace-write", TASK),
        env={"CODEX_API_KEY": "dummy"},
        write=lambda path, text: _script("apply_patch", patch(path, text)),
        shell=lambda command: _script("exec_command", {"cmd": command, "login": False}),
    ),
    "gemini": Trial(
        argv=("gemini", "-m", "gemini-2.5-pro", "--approval-mode", "yolo", "-p", TASK),
        env={"GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"},
        write=_writer("write_file", "file_path"),
        shell=_shell("run_shell_command"),
    ),
    "qwen": Trial(
        argv=("qwen", "--auth-type", "openai", "-m", "gpt-4.1", "--approval-mode", "yolo", TASK),
        env={"OPENAI_API_KEY": "dummy"},
        write=_writer("write_file", "file_path"),
        shell=_shell("run_shell_command"),
    ),
    "opencode": Trial(
        argv=("opencode", "run", "-m", "anthropic/claude-sonnet-4-5", TASK),
        env={
            "ANTHROPIC_API_KEY": "dummy",
            "OPENCODE_CONFIG_CONTENT": json.dumps(_OPENCODE),
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
        },
        write=_writer("write", "filePath"),
        shell=_shell("bash", description="Run it"),
    ),
    "mini": Trial(
        argv=("mini", "-m", "openai/gpt-4.1", "-y", "--exit-immediately", "-t", TASK),
        env={
            "OPENAI_API_KEY": "dummy",
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        },
        write=lambda path, text: _bash(f"cat > {shlex.quote(path)} <<'END'\n{text}END"),
        shell=_bash,
        done=_bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
    ),
    "unknown": Trial(
        argv=(sys.executable, "-m", "handrail.tour.small_agent", TASK),
        write=_writer("write_file", "path"),
        shell=_bash,
    ),
}
