"""One `handrail fix`, from the first scan to the report."""

import contextlib
import shlex
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from handrail.agent.model import Model, choose_model
from handrail.config.places import state_folder
from handrail.core import records
from handrail.core.errors import HandrailError, UsageError
from handrail.core.report import Report
from handrail.core.settings import Settings
from handrail.core.verdict import Evidence, Verdict
from handrail.fix.agent import AgentFixer, find_agent
from handrail.fix.branch import Branch
from handrail.fix.drafts import open_drafts
from handrail.fix.findings import identify
from handrail.fix.killed import after_a_kill
from handrail.fix.ledger import Ledger
from handrail.fix.loop import Auto, Fixer, Loop
from handrail.fix.memory import Memory
from handrail.fix.model import ModelFixer
from handrail.fix.person import Person
from handrail.fix.proof import Proof, Unverifiable
from handrail.fix.recipes import Recipes
from handrail.fix.rules import fix_policy
from handrail.fix.sarif import it_said
from handrail.fix.scanner import Scanner
from handrail.fix.signals import Clock, uninterrupted
from handrail.fix.worktree import JudgeChanged, Worktree
from handrail.supervisor.halted import Halted
from handrail.supervisor.lifetime import close_journal, open_session, take_baseline
from handrail.supervisor.project import Project
from handrail.supervisor.session import Session


class FixReport(Report, frozen=True, kw_only=True):
    """The run's report, with what only `fix` knows."""

    dry_run: bool
    branch: str | None
    """None if nothing was committed."""
    commits: int
    findings_before: int | None
    findings_after: int | None
    """Both are None if the first scan failed."""


def run_fix(
    settings: Settings,
    root: Path,
    person: Person,
    *,
    agent: Sequence[str] = (),
    auto: Auto = None,
    allow_dirty: bool = False,
    dry_run: bool = False,
    reset_memory: bool = False,
) -> FixReport:
    """Bad usage is raised. Whatever goes wrong later ends in a report."""
    if not (settings.fix.scan or "").strip():
        raise UsageError('Name the scanner, as in: --scan "ruff check --output-format sarif ."')
    wants_model = settings.fix.model and not agent
    model = choose_model(settings.fix.model or "", settings.upstream) if wants_model else None
    agent = find_agent(agent) if agent else ()
    branch = Branch(root)
    if news := after_a_kill(root, settings.store):
        person.say(news)
    if Path.cwd() != root:
        person.say(f"The scanner, recipes and check run at the project's root, {root}.")
    if not (allow_dirty or dry_run):
        branch.require_clean()
    with _opened(settings, root, branch, person, dry_run, reset_memory) as job:
        job.loop.auto, job.loop.fixer = auto, job.fixer(model, agent)
        return job.run()


@contextlib.contextmanager
def _opened(
    settings: Settings,
    root: Path,
    branch: Branch,
    person: Person,
    dry_run: bool,
    reset_memory: bool,
) -> Iterator["_Job"]:
    policy = fix_policy(settings, root)
    command = f"fix {'--dry-run ' * dry_run}--scan {shlex.quote(settings.fix.scan or '')}"
    # A dry run is a plan: it changes nothing, so `handrail undo` passes over it.
    job: records.Job = "plan" if dry_run else "fix"
    with open_session(settings, policy, job=job, say=person.say, command=command) as session:
        project = session.project
        assert project is not None
        with open_drafts(
            project.workspace, project.start, policy, settings.check_timeout
        ) as drafts:
            memory = _open_memory(session, reset_memory)
            loop = Loop(
                session=session,
                drafts=drafts,
                worktree=Worktree(project, drafts, branch),
                memory=memory,
                ledger=Ledger(session, None if dry_run else memory),
                person=person,
                recipes=Recipes(drafts, settings.fix.recipes),
                clock=Clock(session),
            )
            yield _Job(session, project, loop, dry_run)


def _open_memory(session: Session, reset: bool) -> Memory:
    store = session.journal.store
    ends = state_folder() / "store" / f"fix-{store.database.label}"
    memory = Memory(store.log, session.policy.root, ends, reset=reset)
    if reset:
        session.notice("MEMORY_RESET", "The fix memory starts afresh: no recipe is proven yet.")
    if memory.broken_at:
        session.notice(
            "MEMORY_BROKEN",
            f"The hash chain of this project's fix memory is broken at entry {memory.broken_at}, "
            "so recipe ranking and --auto low are switched off. --reset-memory starts afresh.",
        )
    return memory


class _Job:
    def __init__(self, session: Session, project: Project, loop: Loop, dry_run: bool) -> None:
        self.loop = loop
        self._session, self._project, self._dry_run = session, project, dry_run
        self._branch = loop.worktree.branch
        self._scanner = Scanner(loop.drafts, session.settings.fix.scan or "")
        verifier = project.verifier if session.settings.check else None
        self._proof = Proof(loop.drafts, self._scanner, verifier, loop.worktree, loop.doing)
        self._scanned = False

    def fixer(self, model: Model | None, agent: Sequence[str]) -> Fixer | None:
        session, drafts, person = self._session, self.loop.drafts, self.loop.person
        if agent:
            return AgentFixer(session, self._project, drafts, self._branch, agent, person)
        return ModelFixer(session, drafts, model, person.say) if model else None

    def run(self) -> FixReport:
        stop: BaseException | None = None
        try:
            self._work()
        except (HandrailError, OSError, KeyboardInterrupt) as error:
            stop = error
        with contextlib.suppress(KeyboardInterrupt), uninterrupted():
            report = self._conclude(stop)
        if isinstance(stop, UsageError):
            raise stop
        return report

    def _work(self) -> None:
        loop, ledger = self.loop, self.loop.ledger
        loop.doing("scanning")
        with loop.clock.watched():
            ledger.findings = identify(self._scanner.scan(loop.drafts.base))
        loop.total, self._scanned = len(ledger.open()), True
        if self._dry_run:
            loop.preview()
            return
        if not any(loop.fixer or loop.recipes.offered(finding) for finding in ledger.open()):
            loop.plan()
            return
        if loop.auto is None and not loop.person.present:
            raise UsageError(
                "Each fix needs approval, and nobody is at the terminal. Add --auto all, or "
                "--auto low for proven recipes only; --dry-run shows the plan."
            )
        if self._branch.anonymous:
            message = "Git has no user.name and user.email here, so commits are by Handrail."
            self._session.notice("NO_IDENTITY", message)
        with loop.clock.watched():
            self._take_baseline()
        loop.run(self._proof)

    def _take_baseline(self) -> None:
        self.loop.doing("starting")
        take_baseline(self._session)
        check = self._session.baseline
        if check is None or check.outcome == "passed":
            return
        start = self._project.start
        evidence = self._project.verifier.verdict(self._session.policy, start)
        if check.outcome == "inconclusive" or not (evidence.already_failing and evidence.passed):
            raise Unverifiable(
                "The check does not pass before any fix, and names no test that does, so it could "
                f"not tell a good fix from a bad one.{it_said(check.tail, 300)}"
            )
        self._session.notice(
            "ALREADY_FAILING",
            f"Tests that fail before any fix ({len(evidence.already_failing)}) count against none.",
        )

    def _conclude(self, stop: BaseException | None) -> FixReport:
        journal, ledger = self._session.journal, self.loop.ledger
        left = ledger.left("You quit." if self.loop.quitting else "The run ended first.")
        journal.add(records.Untried(at=time.time(), findings=tuple(left)))
        ended, reason = self._ending(stop)
        with contextlib.suppress(HandrailError, OSError):
            self._project.finish(0)
        changes = self._project.workspace.changes(self._project.start, self.loop.drafts.base)
        report = close_journal(self._session, ended, reason, self._evidence(stop), changes)
        return FixReport(
            **asdict(report),
            dry_run=self._dry_run,
            branch=self._branch.name,
            commits=ledger.commits,
            findings_before=self.loop.total if self._scanned else None,
            findings_after=len(ledger.reported()) if self._scanned else None,
        )

    def _ending(self, stop: BaseException | None) -> tuple[records.Ended, str]:
        if isinstance(stop, KeyboardInterrupt):
            return "interrupted", "Interrupted."
        if stop:
            return "halted" if isinstance(stop, Halted) else "exited", str(stop)
        if (count := len(self.loop.ledger.gave_up)) and not self._dry_run:
            return "gave_up", f"{count} given up: not retried, and to be fixed by hand."
        return "exited", "Nothing was left to try."

    def _evidence(self, stop: BaseException | None) -> Evidence:
        """The branch only ever holds what passed, so its verdict is that of the last batch."""
        ledger, journal = self.loop.ledger, self._session.journal
        if isinstance(stop, JudgeChanged):
            evidence = Evidence(verdict="tampered", explanation=str(stop), tampered=stop.paths)
        elif stop and not isinstance(stop, Halted | KeyboardInterrupt):
            verdict: Verdict = "inconclusive" if isinstance(stop, Unverifiable) else "failed"
            evidence = Evidence(verdict=verdict, explanation=str(stop))
        elif (passed := self.loop.evidence) and passed.final:
            evidence = replace(
                passed,
                verdict="no_regression",
                explanation="No test that passed at the start stopped passing.",
                baseline=None,
                final=journal.clean_check(passed.final),
            )
        else:
            unchecked = "There was no --check, so no test was run." if ledger.commits else ""
            evidence = Evidence(verdict="unchecked", explanation=unchecked)
        told = f"{self._headline()} {evidence.explanation}".strip() or str(stop) or "Interrupted."
        return replace(evidence, explanation=journal.clean(told))

    def _headline(self) -> str:
        total = self.loop.total
        if not total:
            return "The scanner found nothing." if self._scanned else ""
        findings = f"{total:,} finding{'s' * (total > 1)}"
        if self._dry_run:
            return f"Dry run: {findings}. Nothing was changed."
        where = f", on the branch {self._branch.name}" if self._branch.name else ""
        return f"Fixed {len(self.loop.ledger.fixed):,} of {findings}{where}."
