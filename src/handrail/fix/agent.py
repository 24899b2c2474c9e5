"""Hand a finding to an agent, supervised, and take its change off the disk again.

An agent works in the project itself, where its settings and its trust are. Whatever it did is
put back before the change is judged, so that it is a draft like any other.
"""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from handrail.core.checkpoints import Checkpoint
from handrail.core.errors import UsageError
from handrail.core.paths import is_cache, matches
from handrail.fix.branch import Branch
from handrail.fix.drafts import Drafts
from handrail.fix.findings import Edits, Finding
from handrail.fix.killed import BEFORE_AGENT
from handrail.fix.person import Person
from handrail.fix.recipes import finding_variables
from handrail.fix.rules import Failed, check_paths
from handrail.fix.sarif import one_line
from handrail.fix.signals import Clock, uninterrupted
from handrail.fix.task import confined, task
from handrail.guards.limits import GAVE_UP
from handrail.supervisor.halted import Halted
from handrail.supervisor.project import Project
from handrail.supervisor.session import Session
from handrail.verify.wording import some

PROMPT = "{prompt}"


def find_agent(argv: Sequence[str]) -> list[str]:
    """The command, as it can be started from the project's root."""
    if shutil.which(argv[0]) is None:
        raise UsageError(f"Cannot find the agent `{argv[0]}`. Install it, or give its full path.")
    return [os.path.abspath(argv[0]) if "/" in argv[0] else argv[0], *argv[1:]]


class AgentFixer:
    """Each finding gets a session of its own, on the run's journal and the run's budget."""

    def __init__(
        self,
        session: Session,
        project: Project,
        drafts: Drafts,
        branch: Branch,
        argv: Sequence[str],
        person: Person,
    ) -> None:
        self._session, self._project, self._drafts = session, project, drafts
        self._branch, self._argv, self._person = branch, argv, person
        self.name = f"agent:{one_line(os.path.basename(argv[0]), 60)}"

    def edits(self, finding: Finding, clock: Clock) -> Edits:
        """Raises Refused or Failed; Halted when the budget or the time is used up."""
        workspace, journal, seconds = self._project.workspace, self._session.journal, clock.left()
        name = f"{BEFORE_AGENT} {finding.id}"
        before = replace(workspace.checkpoint(name), name=name)
        seen = len(journal.report(live=True).interventions)
        with self._branch.kept(), self._person.paused(), self._ignored_files_watched():
            try:
                with _without_piped_input():
                    own, status = self._supervise(finding, before, seconds)
            finally:
                with uninterrupted():
                    contents = self._take_back(before, finding)
        if status is None:
            raise KeyboardInterrupt
        if own.halt and own.halt.code != GAVE_UP and own.halt.guard != "loop":
            self._session.halt = own.halt
            raise Halted(own.halt)
        contents = {
            path: content
            for path, content in contents.items()
            if not matches(own.policy.host_writes, f"{workspace.root}/{path}")
        }
        check_paths(own.policy, [self._drafts.target(path) for path in contents])
        if own.halt:
            ending = "gave up" if own.halt.code == GAVE_UP else "was halted"
            raise Failed(f"The agent {ending}: {one_line(own.halt.message, 300)}")
        if edits := self._drafts.edits_to(contents):
            return edits
        for refusal in journal.report(live=True).interventions[seen:]:
            if refusal.code == "PROTECTED":
                check_paths(own.policy, [self._drafts.target(path) for path in refusal.paths])
        ending = f" It exited with status {status}." if status else ""
        raise Failed(f"The agent gave no usable fix: it changed nothing.{ending}")

    def _supervise(
        self, finding: Finding, before: Checkpoint, seconds: float | None
    ) -> tuple[Session, int | None]:
        import uvloop

        from handrail.hooks.wiring import prepare
        from handrail.run.live import supervise

        run, root = self._session, Path(self._project.workspace.root)
        prompt = (
            f"{task(finding, self._drafts)} Do not commit. If there is no safe fix, run: "
            'handrail give-up "the reason"'
        )
        argv = self._argv if PROMPT in self._argv else [*self._argv, PROMPT]
        env = {**os.environ, **finding_variables(finding), "PWD": str(root)}
        with contextlib.chdir(root):
            filled = [prompt if word == PROMPT else word for word in argv]
            wiring = prepare(filled, env, root, run.settings.upstream)
            policy = replace(
                confined(run.policy, finding),
                exempt=(*run.policy.exempt, *wiring.exempt),
                sealed=(*run.policy.sealed, *wiring.sealed),
                host_writes=wiring.host_writes,
            )
            # With no check the agent is never sent back to it: a fix gets one attempt.
            settings = replace(run.settings, check=None, timeout=seconds)
            own = Session(settings, policy, run.journal, unattended=True, say=self._person.say)
            own.spend, own.model_calls = run.spend, run.model_calls
            own.project = Project(
                self._project.workspace, self._project.verifier, before, run.journal, own.notice
            )
            try:
                return own, uvloop.run(supervise(own, wiring, sys.stderr.fileno()))
            finally:
                run.model_calls = own.model_calls

    def _take_back(self, before: Checkpoint, finding: Finding) -> dict[str, bytes | None]:
        """Put the project back. Gives what the agent left in each file that it changed."""
        workspace = self._project.workspace
        after = self._project.checkpoint("after the agent", 0)
        paths = [change.path for change in workspace.changes(before, after)]
        if paths and (lost := workspace.restore(before, paths)):
            self._session.notice("NOT_PUT_BACK", f"{some(lost)} changed, and cannot be put back.")
        paths = self._drafts.without_by_products(paths)
        if others := [path for path in paths if path != finding.path]:
            self._session.notice(
                f"PUT_BACK_{after.id}",
                f"Put back {some(others)}, changed while the agent worked. If an edit was yours, "
                f"`handrail undo {after.id} --path FILE` brings it back.",
            )
        return {
            path: workspace.read(after, path) if self._drafts.source(path, after) else None
            for path in paths
        }

    @contextlib.contextmanager
    def _ignored_files_watched(self) -> Iterator[None]:
        """Checkpoints do not hold what git ignores, so all that we can do is to say so."""
        root = Path(self._project.workspace.root)
        ignored = self._project.workspace.ignored()
        before = {path: _stamp(root / path) for path in ignored if not is_cache(path)}
        try:
            yield
        finally:
            if paths := [path for path in before if _stamp(root / path) != before[path]]:
                self._session.notice(
                    "IGNORED_CHANGED",
                    f"The agent changed or removed {some(paths)}. Ignored files are not saved.",
                )


def _stamp(place: Path) -> int | bool:
    return place.stat().st_mtime_ns if place.is_file() else place.exists()


@contextlib.contextmanager
def _without_piped_input() -> Iterator[None]:
    """A pipe carries the person's answers, which an agent would read as part of its task."""
    with contextlib.ExitStack() as stack:
        if sys.stdin and not sys.stdin.isatty():
            stack.callback(os.close, saved := os.dup(0))
            stack.callback(os.dup2, saved, 0)
            os.dup2(stack.enter_context(open(os.devnull)).fileno(), 0)
        yield
