"""Run one agent under one session, from the first checkpoint to the verdict."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import uvloop
from msgspec.structs import replace

from handrail.core.errors import UsageError
from handrail.core.report import Report
from handrail.core.settings import Settings
from handrail.hooks.wiring import prepare
from handrail.run.live import supervise
from handrail.run.shell_folder import ShellFolder
from handrail.supervisor.lifetime import build_policy, conclude, open_session, take_baseline
from handrail.supervisor.session import Session


def run_agent(
    argv: Sequence[str],
    settings: Settings,
    root: Path,
    *,
    say: Callable[[str], None],
    stdout: int | None = None,
) -> Report:
    """Supervise `argv`. `stdout` is a descriptor for the agent's output, in place of ours."""
    _require(argv[0])
    wiring = prepare(argv, os.environ, root, settings.upstream)
    unattended = wiring.headless or not (sys.stdin.isatty() and sys.stdout.isatty())
    policy = build_policy(
        settings, root, unattended=unattended, exempt=wiring.exempt, sealed=wiring.sealed
    )
    policy = replace(policy, host_writes=wiring.host_writes, first_lockfiles=True)
    with open_session(
        settings,
        policy,
        job="run",
        say=say,
        host=wiring.host,
        command=shlex.join(argv),
        unattended=unattended,
    ) as session:
        session.cwd = os.getcwd()
        session.interpret = ShellFolder(session.cwd).describe
        _mention_a_killed_run(session, say)
        try:
            take_baseline(session)
            _mention_a_broken_check(session, say)
            status = uvloop.run(supervise(session, wiring, stdout))
        except KeyboardInterrupt:
            status = None
        report = conclude(session, interrupted=status is None, agent_exit_status=status)
        if session.project and (reason := session.project.workspace.unstored):
            say(f"The last checkpoint was not stored: {reason}. Fix that before you undo.")
        return report


def _require(program: str) -> None:
    if shutil.which(program):
        return
    if os.path.isfile(program):
        advice = f"Give it as ./{program}." if os.access(program, os.X_OK) else "It needs chmod +x."
        raise UsageError(f"Cannot run the agent `{program}`. {advice}")
    quoted = " " in program and shutil.which(program.partition(" ")[0])
    advice = "Put no quotes around the whole command" if quoted else "Install it, or give its path"
    raise UsageError(f"Cannot find the agent `{program}`. {advice}.")


def _mention_a_broken_check(session: Session, say: Callable[[str], None]) -> None:
    """Now, and not after an hour's work that nothing can judge."""
    if session.baseline and session.baseline.outcome == "inconclusive":
        last = session.journal.clean(session.baseline.tail).strip().rpartition("\n")[2]
        say(f"The check gave no result at the start, so the verdict may be inconclusive: {last}")


def _mention_a_killed_run(session: Session, say: Callable[[str], None]) -> None:
    for run in session.journal.store.runs(session.policy.root, live=False, limit=1):
        if run.killed:
            say(f"Run {run.id} was killed before its verdict. See `handrail show {run.id}`.")
