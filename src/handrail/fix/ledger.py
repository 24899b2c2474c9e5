"""What has become of each finding, as told to the journal and the memory."""

import time
from collections.abc import Iterable, Sequence

from handrail.core import records
from handrail.core.rulings import Intervention, Ruling
from handrail.fix.findings import Finding, Fix
from handrail.fix.memory import Event, Memory
from handrail.fix.rules import Failed, Refused
from handrail.supervisor.session import Session


class Ledger:
    """A finding that is settled (fixed, given up, or left untried) is never planned again."""

    def __init__(self, session: Session, memory: Memory | None) -> None:
        """A dry run has no `memory` to write to."""
        self._session, self._memory = session, memory
        self.round = 0
        self.commits = 0
        self.findings: list[Finding] = []
        """What the scanner reports on the base."""
        self.fixed: set[str] = set()
        self.gave_up: dict[str, str] = {}
        self._passed_over: dict[str, str] = {}
        self._waiting: dict[str, str] = {}

    def reported(self) -> list[Finding]:
        """The findings that are there now, and not suppressed."""
        return [finding for finding in self.findings if not finding.suppressed]

    def open(self) -> list[Finding]:
        """The findings that may still be tried."""
        settled = self.gave_up.keys() | self._passed_over.keys()
        return [each for each in self.reported() if each.id not in settled]

    @property
    def settled(self) -> int:
        """How many findings need no more work."""
        return len(self.fixed) + len(self.gave_up) + len(self._passed_over)

    def pass_over(self, findings: Iterable[Finding], reason: str) -> None:
        """Leave these untried for the rest of the run."""
        self._passed_over |= {finding.id: reason for finding in findings}

    def postpone(self, findings: Iterable[Finding], reason: str) -> None:
        """Leave these for a later round. `reason` stands if none takes them."""
        self._waiting |= {finding.id: reason for finding in findings}

    def give_up(
        self, findings: Sequence[Finding], source: str, error: Exception, *, recipe: bool = False
    ) -> None:
        """A recipe's failure is held against it. A refusal is not."""
        reason = str(error)
        if recipe and isinstance(error, Failed):
            self._remember("fix_failed", findings[0], source, reason)
        if isinstance(error, Refused) and error.paths and self._memory:
            self._refused(error)
        for finding in findings:
            self.gave_up[finding.id] = reason
            self._remember("gave_up", finding, source, reason)
            self._journal(finding, reason, source, fixed=False)

    def landed(self, fixes: Sequence[Fix], commits: Sequence[str], now: list[Finding]) -> None:
        """These fixes are on the branch, and the scanner reports `now`."""
        remaining = {finding.id for finding in now}
        gone = {each.id: each for each in self.reported() if each.id not in remaining}
        self.findings, self.commits = now, self.commits + len(commits)
        self.fixed.update(gone)
        self._passed_over = {id: why for id, why in self._passed_over.items() if id not in gone}
        for fix, commit in zip(fixes, commits, strict=True):
            for finding in (gone.pop(each.id) for each in fix.findings if each.id in gone):
                self._journal(finding, f"Fixed in {commit[:10]}.", fix.source, commit=commit)
            self._remember("fixed", fix.findings[0], fix.source)
        for finding in gone.values():
            earlier = self.gave_up.pop(finding.id, "")
            own = earlier and f" Its own had been given up. {earlier}"
            self._journal(finding, f"It went with the fix of another finding.{own}", "")

    def left(self, otherwise: str) -> list[records.FindingOutcome]:
        """The findings that are still there, and that no fix was tried on."""
        reasons = self._waiting | self._passed_over
        return [
            self._outcome(finding, reasons.get(finding.id) or otherwise, "")
            for finding in self.reported()
            if finding.id not in self.gave_up
        ]

    def _refused(self, error: Refused) -> None:
        refusal = Intervention(
            guard="writes",
            code=str(error).partition(":")[0],
            step=0,
            message=self._clean(str(error)),
            effect="refuse",
            paths=error.paths,
        )
        self._session.journal.intervened(refusal)
        self._session.journal.delivered(Ruling((refusal,)))

    def _journal(
        self,
        finding: Finding,
        reason: str,
        source: str,
        *,
        commit: str | None = None,
        fixed: bool = True,
    ) -> None:
        outcome = self._outcome(finding, reason, source, commit)
        self._session.journal.add(records.Resolved(at=time.time(), finding=outcome, fixed=fixed))

    def _outcome(
        self, finding: Finding, reason: str, source: str, commit: str | None = None
    ) -> records.FindingOutcome:
        return records.FindingOutcome(
            id=finding.id,
            title=self._clean(finding.title),
            reason=self._clean(reason),
            source=source,
            commit=commit,
        )

    def _remember(self, kind: str, finding: Finding, source: str, reason: str = "") -> None:
        event = Event(
            kind=kind,
            id=finding.id,
            reason=self._clean(reason),
            source=source,
            loop=self.round,
            checked=bool(self._session.settings.check),
            run=self._session.journal.run_id,
        )
        if self._memory:
            self._memory.add(event)

    def _clean(self, text: str) -> str:
        return self._session.journal.clean(text.encode(errors="backslashreplace").decode())
