"""Open a session, and bring it to its verdict."""

import contextlib
import glob
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from handrail.actions.checks import check_files
from handrail.alerts import Alerts
from handrail.config.contract import find_contract, read_contract
from handrail.config.places import state_folder
from handrail.core import records
from handrail.core.checkpoints import Change
from handrail.core.contract import literal_glob
from handrail.core.errors import HandrailError
from handrail.core.policy import OnLoop, Policy
from handrail.core.report import Report
from handrail.core.settings import Settings
from handrail.core.verdict import Evidence
from handrail.guards.limits import GAVE_UP
from handrail.store.housekeeping import tidy
from handrail.store.store import open_store
from handrail.supervisor.journal import Journal
from handrail.supervisor.project import Project
from handrail.supervisor.session import Session
from handrail.verify.verifier import Verifier
from handrail.workspace.workspace import Workspace

_STOPPED = "The gateway has stopped."


def build_policy(
    settings: Settings,
    root: Path | None,
    *,
    unattended: bool = True,
    exempt: Sequence[str] = (),
    sealed: Sequence[str] = (),
) -> Policy:
    """The policy for these settings. `exempt` and `sealed` are the host's own."""
    temporary = {os.path.realpath(path) for path in (tempfile.gettempdir(), "/tmp", "/var/tmp")}
    default: OnLoop = "warn" if root is None else "halt" if unattended else "nudge"
    contract = None
    if root and settings.contract is not None:
        file = find_contract(settings.contract, root)
        contract = tuple(map(literal_glob, read_contract(file, root).files))
        sealed = (*sealed, glob.escape(str(file)))
    return Policy(
        root=str(root or ""),
        scope=settings.scope,
        contract=contract,
        protect=(*settings.protect, *check_files(settings.check or "", str(root or ""), _script)),
        unlock=settings.unlock,
        judged=bool(settings.check),
        exempt=(*(f"{glob.escape(path)}/**" for path in sorted(temporary)), "/dev/**", *exempt),
        sealed=(f"{glob.escape(str(state_folder()))}/**", *sealed),
        on_loop=settings.on_loop or default,
        loops=settings.loops,
        max_calls=settings.max_calls,
    )


@contextlib.contextmanager
def open_session(
    settings: Settings,
    policy: Policy,
    *,
    job: records.Job,
    say: Callable[[str], None],
    host: str = "",
    command: str = "",
    unattended: bool = True,
    base: str | None = None,
) -> Iterator[Session]:
    """Start the journal and, where the policy has a project, save the project as it is.

    With `base`, a commit of the user's repository, the run is judged against that instead.
    """
    run_id = f"{time.strftime('%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(open_store(state_folder(), settings.store))
        alerts = stack.enter_context(Alerts(settings, run_id, policy.root))
        journal = Journal(store, run_id, alerts)
        session = Session(settings, policy, journal, unattended=unattended, say=say)
        stack.callback(session.spend.close)
        alerts.on_failure = lambda message: session.notice("ALERT_FAILED", message)
        store.on_failure = say
        if policy.root:
            undoable = job not in ("verify", "plan")
            workspace = Workspace(policy, state_folder(), run_id, undoable=undoable)
            start = stack.enter_context(workspace).start()
            start = workspace.from_ref(base) if base else start
        started = records.RunStarted(
            at=time.time(),
            job=job,
            project=policy.root,
            host=host,
            command=journal.clean(command),
            check=settings.check and journal.clean(settings.check),
            scope=policy.scope if policy.contract is None else policy.contract,
            unlocked=policy.unlock,
            budget_usd=settings.budget,
            budget_name=settings.budget_name,
            budget_period=session.spend.period,
        )
        store.start_run(run_id, started)
        if policy.root:
            verifier = stack.enter_context(Verifier(workspace, start, settings, state_folder()))
            session.project = Project(workspace, verifier, start, journal, session.notice)
        yield session
        tidy(store, state_folder(), settings)


def take_baseline(session: Session) -> None:
    """Run the check on the project as it was at the start."""
    if session.project and (baseline := session.project.verifier.baseline()):
        session.baseline = baseline
        cleaned = session.journal.clean_check(baseline)
        session.journal.add(records.Baseline(at=time.time(), check=cleaned))


def conclude(
    session: Session, *, interrupted: bool = False, agent_exit_status: int | None = None
) -> Report:
    """Judge the disk and close the journal. Call it once the agent can no longer write."""
    ended: records.Ended = "exited"
    reason = "The agent ended by itself."
    if session.halt:
        ended = "gave_up" if session.halt.code == GAVE_UP else "halted"
        reason, agent_exit_status = session.halt.message, None
    try:
        evidence, changes = _judge_disk(session, run_check=not interrupted)
    except KeyboardInterrupt:
        interrupted = True
        evidence, changes = _judge_disk(session, run_check=False)
    if interrupted:
        ended, reason, agent_exit_status = "interrupted", "Interrupted.", None
    return close_journal(session, ended, reason, evidence, changes, agent_exit_status)


def close_journal(
    session: Session,
    ended: records.Ended,
    reason: str,
    evidence: Evidence,
    changes: Sequence[Change],
    agent_exit_status: int | None = None,
) -> Report:
    """Record how a run ended, send the last alert, and give the report."""
    journal = session.journal
    journal.add(
        records.RunEnded(
            at=time.time(),
            ended=ended,
            reason=journal.clean(reason),
            evidence=journal.clean_evidence(evidence),
            changes=tuple(changes),
            agent_exit_status=agent_exit_status,
        )
    )
    report = journal.report()
    journal.alerts.send("ended", _last_word(report) if session.project else _STOPPED)
    return report


def _last_word(report: Report) -> str:
    """A verdict alone would not say that the work was cut short."""
    how = {"halted": f"Halted: {report.reason}", "gave_up": f"Gave up: {report.reason}"}
    failed = f"The agent failed, with status {report.agent_exit_status}."
    ending = how.get(report.ended or "", failed if report.agent_exit_status else "")
    return f"{report.verdict}: {report.evidence.explanation} {ending}".rstrip()


def _judge_disk(session: Session, *, run_check: bool) -> tuple[Evidence, tuple[Change, ...]]:
    project = session.project
    if project is None:
        return Evidence(verdict="unchecked", explanation="No project was watched."), ()
    changes: tuple[Change, ...] = ()
    try:
        end = project.finish(session.steps)
        changes = tuple(project.workspace.changes(project.start, end))
        return project.verifier.verdict(session.policy, end, run_check=run_check), changes
    except (HandrailError, OSError) as error:
        explanation = f"The project could not be judged: {error}"
        return Evidence(verdict="inconclusive", explanation=explanation), changes


def _script(path: str) -> str:
    small = os.path.isfile(path) and os.path.getsize(path) < 1 << 18
    return Path(path).read_text(errors="replace") if small else ""
