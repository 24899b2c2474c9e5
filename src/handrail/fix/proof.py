"""Decide which fixes of a batch hold: first by the scanner, then by the check."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from handrail.core.errors import HandrailError
from handrail.core.verdict import Evidence
from handrail.fix.drafts import Drafts
from handrail.fix.findings import Finding, Fix, combined, follow
from handrail.fix.rules import breaks_syntax
from handrail.fix.sarif import ScanFailed, it_said, one_line
from handrail.fix.scanner import Scanner
from handrail.fix.sift import sift, sift_groups
from handrail.fix.worktree import Worktree
from handrail.verify.verifier import Verifier
from handrail.verify.wording import some

_ANYWHERE = "/"
_SCANS_KEPT = 4


class Unverifiable(HandrailError):
    """Without any fix, the check gives nothing to hold one against."""


class Proved(Struct, kw_only=True):
    """`passed` were scanned and checked together, exactly as they stand."""

    passed: list[Fix]
    failed: dict[Fix, str]
    findings: list[Finding]
    """What the scanner reports once `passed` are made."""


class Proof:
    """`verifier` is None where there is no check."""

    def __init__(
        self,
        drafts: Drafts,
        scanner: Scanner,
        verifier: Verifier | None,
        worktree: Worktree,
        doing: Callable[[str], None],
    ) -> None:
        self._drafts, self._scanner, self._verifier = drafts, scanner, verifier
        self._worktree, self._doing = worktree, doing
        self._before: Sequence[Finding] = ()
        self._scans: dict[str, list[Finding]] = {}
        self._check_faults: dict[str, str] = {}
        self.evidence: Evidence | None = None
        """The last full verdict. After `prove`, it is the one on the fixes that passed."""

    def prove(self, fixes: Sequence[Fix], before: Sequence[Finding]) -> Proved:
        """A recipe that is in neither list only failed beside another, and may be tried again."""
        self._before, self._scans = before, {}
        proved = Proved(passed=list(fixes), failed={}, findings=list(before))
        while proved.passed:
            if bad := self._sift_by_scanner(proved.passed):
                proved.failed |= self._at_fault_alone(bad, proved.passed)
            elif bad := self._sift_by_check(proved.passed):
                proved.failed |= bad
            else:
                proved.findings = self._scan(proved.passed)
                break
            proved.passed = [fix for fix in proved.passed if fix not in bad]
        return proved

    def _sift_by_scanner(self, fixes: list[Fix]) -> dict[Fix, str]:
        """Most scanners read one file at a time, so the files are bisected side by side."""
        if not (faults := self._scan_faults(fixes)):
            return {}
        files = _by_file(fixes)
        if faults.keys() <= files.keys() and all(map(_stays_in_its_file, fixes)):
            suspects = {path: files[path] for path in faults}
            if bad := sift_groups(suspects, self._scan_faults):
                return bad
        return sift(fixes, lambda chosen: next(iter(self._scan_faults(chosen).values()), ""))

    def _at_fault_alone(self, bad: dict[Fix, str], batch: list[Fix]) -> dict[Fix, str]:
        """Two good recipes can clash: each removes one of a block's two statements."""
        files = _by_file(batch)
        doubted = [fix for fix in bad if fix.recipe and files[fix.findings[0].path][0] is not fix]
        cleared = set()
        waiting = list(_by_file(doubted).values())
        while wave := [own.pop() for own in waiting if own]:
            faults = self._scan_faults(wave).keys()
            if faults <= (files := _by_file(wave)).keys():
                cleared |= {own[0] for path, own in files.items() if path not in faults}
        return {fix: fault for fix, fault in bad.items() if fix not in cleared}

    def _scan_faults(self, fixes: list[Fix]) -> dict[str, str]:
        """What is wrong, for each file where something is."""
        try:
            after = self._scan(fixes)
        except ScanFailed as error:
            self._scanner.scan(self._drafts.base)  # If this fails too, no fix is to blame.
            return self._broken(fixes) or {_ANYWHERE: str(error)}
        still = {finding.id: finding for finding in after}
        faults = {
            finding.path: f"It brings a new finding: {finding.title}"
            for finding in reversed(after)
            if not finding.id
        }
        for fix in fixes:
            if all(finding.id in still for finding in fix.findings):
                silenced = still[fix.findings[0].id].suppressed
                fault = "It suppresses the finding." if silenced else "The finding is still there."
                faults[fix.findings[0].path] = fault
        return faults | self._broken(fixes)

    def _broken(self, fixes: list[Fix]) -> dict[str, str]:
        read, trees = self._drafts.workspace.read, (self._drafts.base, self._drafts.tree(fixes))
        return {
            path: f"It breaks the syntax of {path}."
            for path in combined(fixes)
            if breaks_syntax(path, *(read(tree, path) or b"" for tree in trees))
        }

    def _scan(self, fixes: list[Fix]) -> list[Finding]:
        tree = self._drafts.tree(fixes)
        if tree.tree not in self._scans:
            self._doing(f"scanning {len(fixes)} of the fixes")
            self._scans = dict(list(self._scans.items())[-_SCANS_KEPT:])
            self._scans[tree.tree] = self._scanner.scan(tree)
        return follow(self._before, self._scans[tree.tree], fixes)

    def _sift_by_check(self, fixes: list[Fix]) -> dict[Fix, str]:
        """A plain failure is bisected with one run a step. A pass always has the full verdict."""
        if not self._check_fault(fixes, thorough=True):
            return {}
        plain = bool(self.evidence and self.evidence.verdict == "failed")
        if not plain:
            self._require_a_sound_base(thorough=True)
        bad = sift(fixes, lambda chosen: self._check_fault(chosen, thorough=not plain))
        if plain and len(bad) == len(fixes) > 1:
            self._require_a_sound_base(thorough=False)
        return bad

    def _require_a_sound_base(self, *, thorough: bool) -> None:
        """A database that went down must not cost every recipe its record."""
        if fault := self._check_fault([], thorough=thorough):
            raise Unverifiable(f"The check now goes wrong without any fix too. {fault}")

    def _check_fault(self, fixes: list[Fix], *, thorough: bool) -> str:
        self._worktree.look()
        tree = self._drafts.tree(fixes)
        if self._verifier is None or tree.tree in self._check_faults:
            return self._check_faults.get(tree.tree, "")
        self._doing(f"checking {len(fixes)} of the fixes")
        if thorough:
            self.evidence = self._verifier.verdict(self._drafts.policy, tree)
            fault = _verdict_fault(self.evidence)
        else:
            found = self._verifier.regressions(tree)
            fault = _lost(found.tests, found.check.tail) if found.worse else ""
        self._worktree.look()
        if fault:
            self._check_faults[tree.tree] = fault
        return fault


def _verdict_fault(evidence: Evidence) -> str:
    """Tests that failed at the start may go on failing."""
    if evidence.verdict in ("verified", "no_regression"):
        return ""
    if evidence.verdict == "tampered":
        return f"PROTECTED: {evidence.explanation}"
    if evidence.verdict != "failed" or not (evidence.baseline and evidence.final):
        return evidence.explanation
    lost = (*evidence.newly_failing, *evidence.missing)
    no_worse = evidence.baseline.outcome == "failed" and evidence.already_failing and not lost
    return "" if no_worse else _lost(lost, evidence.final.tail)


def _lost(tests: Sequence[str], output: str) -> str:
    if not tests:
        last = output.strip().rpartition("\n")[2]
        return f"The check fails.{it_said(last, 200)}"
    return f"A test stops passing: {one_line(some(tests, 1), 300)}."


def _by_file(fixes: Sequence[Fix]) -> dict[str, list[Fix]]:
    files = defaultdict(list)
    for fix in fixes:
        files[fix.findings[0].path].append(fix)
    return dict(files)


def _stays_in_its_file(fix: Fix) -> bool:
    return len({*fix.edits, *(finding.path for finding in fix.findings)}) == 1
