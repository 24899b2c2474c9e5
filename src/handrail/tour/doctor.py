"""Prove a refusal end to end: the installed host, the real `run`, a scripted model."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from handrail.core.report import Report
from handrail.hosts.host import Host
from handrail.process.command import run_command
from handrail.scripted import Request, ScriptedModel
from handrail.tour.doctor_trials import TRIALS, Trial

_SECONDS = 120
# Only what it takes to find and start a program. No key, login or setting of the user's.
_KEPT = ("PATH", "LANG", "TMPDIR", "PYTHONPATH", "VOLTA_HOME", "ASDF_DATA_DIR", "MISE_DATA_DIR")


class Diagnosis(msgspec.Struct, frozen=True, kw_only=True):
    """What one host proved."""

    host: str
    ok: bool
    proofs: dict[str, bool]
    output: str = ""
    """The end of the run's output, when something was not proved."""


def is_installed(host: Host) -> bool:
    """Whether the host's program is on the PATH."""
    return shutil.which(TRIALS[host.name].argv[0]) is not None


def examine(host: Host) -> Diagnosis:
    """Have the model write inside the scope, then outside it by tool and by shell."""
    trial = TRIALS[host.name]
    with tempfile.TemporaryDirectory(prefix="handrail-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        project = folder / "project"
        allowed, by_tool, by_shell = project / "src/a.txt", project / "b.txt", project / "c.txt"
        script = [
            trial.write(str(allowed), "allowed\n"),
            trial.write(str(by_tool), "refused\n"),
            trial.shell(f"echo refused > {by_shell.name}"),
        ]
        with ScriptedModel(script, then=trial.done, side="Title") as model:
            report, output = _run(trial, folder, project, model.url)
        proofs = {
            "model calls pass through the gateway": bool(report and report.model_calls),
            "a write in scope goes ahead": allowed.exists(),
            "a write out of scope is refused": _heard(model.turns, by_tool)
            and not by_tool.exists(),
            "so is one from the shell": _heard(model.turns, by_shell) and not by_shell.exists(),
        }
    if host.hooks:
        proofs["hooks arrive"] = bool(report and report.steps and "NO_HOOKS" not in report.notices)
    ok = all(proofs.values())
    return Diagnosis(host=host.name, ok=ok, proofs=proofs, output="" if ok else output)


def _run(trial: Trial, folder: Path, project: Path, upstream: str) -> tuple[Report | None, str]:
    for needed in (project / "src", folder / "home"):
        needed.mkdir(parents=True)
    env = {name: os.environ[name] for name in _KEPT if name in os.environ}
    env |= {"HOME": str(folder / "home"), "HANDRAIL_HOME": str(folder / "state"), **trial.env}
    # The scripted server is no proxy, so a host's telemetry and update checks end there.
    env["HTTPS_PROXY"] = upstream
    run_command(["git", "init", "-q"], cwd=project, env=env)
    file = folder / "report.json"
    options = ["--scope=src/**", f"--upstream={upstream}", f"--report={file}"]
    command = [sys.executable, "-m", "handrail", "run", f"--timeout={_SECONDS}s", *options]
    done = run_command(
        [*command, "--", *trial.argv], cwd=project, env=env, timeout=2 * _SECONDS, merge=True
    )
    text = file.read_bytes() if file.exists() else b""
    return msgspec.json.decode(text, type=Report) if text else None, done.tail(20)


def _heard(turns: Sequence[Request], path: Path) -> bool:
    """Whether a refusal that names the file reached the model."""
    lines = turns[-1].text.splitlines() if turns else []
    return any(path.name in line.partition("OUT_OF_SCOPE")[2] for line in lines)
