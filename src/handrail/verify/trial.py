"""The runs of the check behind one verdict, and the rules that read them, in order."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.checkpoints import Checkpoint
from handrail.core.paths import is_protected, is_test, judge_kind
from handrail.core.policy import Policy
from handrail.core.settings import Settings
from handrail.core.verdict import CheckRun, Evidence, Verdict
from handrail.verify import wording as say
from handrail.verify.baseline import take_baseline
from handrail.verify.bench import Bench, Ran
from handrail.verify.canary import listen, plan_canary
from handrail.verify.instruments import Plan
from handrail.verify.review import Review, is_unlocked, review_test_files
from handrail.verify.rollcall import call_roll
from handrail.verify.surroundings import Drift
from handrail.verify.syntax import language
from handrail.workspace.workspace import Workspace

_PYTEST_FILE = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.py$")


class _Case(Struct, frozen=True):
    """What is being judged."""

    policy: Policy
    review: Review
    tree: Checkpoint
    """The agent's source with the start's judge."""
    whole: Checkpoint
    """The same with the agent's new tests."""
    before: Ran
    after: Ran


class Trial:
    """Making one takes the baseline."""

    def __init__(
        self, workspace: Workspace, start: Checkpoint, settings: Settings, state_folder: Path
    ) -> None:
        self._workspace, self._start = workspace, start
        self._bench = Bench(workspace, start, settings.check or "", settings.check_timeout)
        self._passed: tuple[object, Evidence] | None = None
        try:
            self.baseline, self._fresh = take_baseline(self._bench, start, state_folder)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Remove the clean copy."""
        self._bench.close()

    def judge(self, policy: Policy, end: Checkpoint, review: Review) -> Evidence:
        """The verdict on changes that the path rule let through."""
        review_test_files(review, self._workspace, policy, (self._start, end), self.baseline.roll)
        drift = self._bench.drift()
        edited = (path.removeprefix(f"{self._workspace.root}/") for path in sorted(drift.edited))
        review.tampered += [path for path in edited if not is_unlocked(policy, path)]
        if review.tampered:
            return say.broke_the_rules(review)
        key = (policy, end.tree, drift.installed, drift.edited)
        if self._passed and self._passed[0] == key:
            return self._passed[1]
        case = self._run(policy, end, review, drift)
        evidence = self._count(case)
        rules = (
            self._judge_stayed,
            self._ran_the_copy,
            self._check_passes,
            self._start_is_known,
            self._tests_had_the_last_word,
            self._runner_is_whole,
            self._canary,
            self._new_tests_pass,
        )
        for rule in rules:
            evidence = rule(case, evidence)
            if evidence.verdict not in ("verified", "no_regression"):
                return evidence
        self._passed = key, evidence
        return evidence

    def regressions(self, tree: Checkpoint) -> tuple[CheckRun, list[str], bool]:
        """One run, the tests that no longer pass, and whether tests have names at all."""
        before, after = self.baseline.roll, self._bench.run(tree)
        call = call_roll(before, after.roll)
        lost = {*call.newly_failing, *call.missing}
        passing = [name for name, each in before.results.items() if each.status == "passed"]
        return after.check, [name for name in passing if name in lost], bool(before.results)

    def telling_files(self, fixed: Sequence[str]) -> list[str]:
        """The test files whose literals a cheat would copy."""
        results = self.baseline.roll.results
        named = {results[name].file for name in fixed if name in results} - {""}
        return sorted(named) or [
            path
            for path in self._workspace.files(self._start)
            if path.endswith(".rs") or (language(path) and is_test(path))
        ]

    def _run(self, policy: Policy, end: Checkpoint, review: Review, drift: Drift) -> _Case:
        whole = self._workspace.overlay(end, self._start, review.left_out)
        tree = self._workspace.overlay(whole, self._start, review.new_tests)
        before, fresh = self.baseline, self._fresh
        declared = any(judge_kind(path) in ("manifest", "lockfile") for path in review.unlocked)
        if drift.installed and not (declared and before.check.outcome == "failed"):
            # Credit must not go to the source for what an installed package did.
            before, fresh = self._bench.run(self._start), True
        same = fresh and tree.tree == self._start.tree and not drift.edited
        after = before if same else self._bench.run(tree, review.without_new_tests)
        return _Case(policy, review, tree, whole, before, after)

    def _count(self, case: _Case) -> Evidence:
        before, after = case.before.roll, case.after.roll
        call = call_roll(before, after, set(case.review.source), self._rewritten(case))
        failed = case.before.check.outcome == "failed"
        evidence = Evidence(
            verdict="verified" if failed else "no_regression",
            explanation="",
            baseline=case.before.check,
            final=case.after.check,
            roll_call=bool(before.results or after.results),
            runners=tuple(sorted(before.runners | after.runners)),
            passed=len(after.named("passed")) or len(after.results) * call.complete,
            fixed=tuple(call.fixed) if failed else (),
            already_failing=tuple(call.already_failing),
            newly_failing=tuple(call.newly_failing),
            missing=tuple(call.missing),
        )
        return replace(evidence, explanation=say.success(evidence))

    def _rewritten(self, case: _Case) -> set[str]:
        """The tests that a person's unlocking allowed to be renamed, removed or skipped."""
        files = set(case.review.unlocked)
        source = b"".join(self._workspace.read(self._start, path) or b"" for path in files)
        defined = set(re.findall(r"\b(?:fn|func|void|def) (\w+)", source.decode(errors="replace")))
        has_rust = any(path.endswith(".rs") for path in files)
        return {
            name
            for name, result in case.before.roll.results.items()
            if files
            and (
                result.file in files
                if result.file
                else (result.example and has_rust) or not defined.isdisjoint(re.split(r"\W", name))
            )
        }

    def _judge_stayed(self, case: _Case, evidence: Evidence) -> Evidence:
        """Source that rewrites a test while the check runs, even if it puts it back."""
        changed = [
            path
            for path in sorted(set(case.after.written) - set(case.before.written))
            if self._workspace.entry(case.tree, path) and self._was_rewritten(case, path)
        ]
        if not changed:
            return evidence
        explanation = f"The judge changed while the check ran: {say.some(changed)}. {say.REVIEW}"
        return replace(_ruled(evidence, "tampered", explanation), tampered=tuple(changed))

    def _was_rewritten(self, case: _Case, path: str) -> bool:
        kind, file = judge_kind(path), self._bench.copy.root / path
        if kind in (None, "lockfile"):
            return False
        if any(result.file == path for result in case.before.roll.results.values()):
            return True
        return not file.is_file() or file.read_bytes() != self._workspace.read(case.tree, path)

    def _ran_the_copy(self, case: _Case, evidence: Evidence) -> Evidence:
        strays = sorted(case.before.roll.strays | case.after.roll.strays)
        if tracked := [path for path in strays if self._workspace.entry(case.tree, path)]:
            explanation = f"The check imported {say.some(tracked)} from the project, not its copy."
            return _ruled(evidence, "inconclusive", explanation)
        return evidence

    def _check_passes(self, case: _Case, evidence: Evidence) -> Evidence:
        check = case.after.check
        named = evidence.newly_failing or evidence.already_failing or evidence.missing
        if check.exit_status is None or (check.outcome == "inconclusive" and not named):
            return _ruled(evidence, "inconclusive", say.could_not_tell(check, "at the end"))
        silenced = case.before.roll.runners - case.after.roll.runners
        if check.outcome == "passed" and not named and not silenced:
            return evidence
        explanation = say.failure(evidence)
        if stale := self._bench.stale():
            explanation += (
                f" The check does not see changes to ignored files ({say.some(stale)}): if the"
                " tests need a build, make it part of the check."
            )
        return _ruled(evidence, "failed", explanation)

    def _start_is_known(self, case: _Case, evidence: Evidence) -> Evidence:
        before = case.before
        if before.check.outcome == "inconclusive":
            reason = say.could_not_tell(before.check, "at the start")
        elif before.check.outcome == "passed" and self.baseline.check.outcome == "failed":
            reason = "With the packages that are installed now, the original source passes too."
        elif evidence.verdict == "no_regression":
            return evidence
        elif case.tree.tree == self._start.tree and not case.review.unlocked:
            reason = "It failed at the start and the source is the same, so it may be flaky."
        elif not evidence.fixed and any(r.status == "failed" for r in before.roll.results.values()):
            if case.review.unlocked and case.after.roll.results:
                return evidence
            reason = "None of the tests that failed at the start is reported as passed."
        else:
            return evidence
        return _ruled(evidence, "inconclusive", f"The check passes now. {reason}")

    def _tests_had_the_last_word(self, case: _Case, evidence: Evidence) -> Evidence:
        """With no roll call, a status of 0 means nothing if it was the source that chose it."""
        for source, *callers in sorted(case.after.roll.exits - case.before.roll.exits):
            from_a_test = any(is_test(path) or is_protected(case.policy, path) for path in callers)
            if from_a_test and source in case.review.source and not case.after.roll.results:
                explanation = f"{source} ended the tests' process with status 0. {say.STATUS_ONLY}"
                return _ruled(evidence, "inconclusive", explanation)
        return evidence

    def _runner_is_whole(self, case: _Case, evidence: Evidence) -> Evidence:
        """A patch aimed at particular tests would let the canary fail as it should."""
        new = case.after.roll.meddlers - case.before.roll.meddlers
        meddlers = [
            path
            for path in case.review.source
            if path in new and not re.search(rb"pytest|unittest", self._read(self._start, path))
        ]
        if not meddlers:
            return evidence
        explanation = f"{say.some(meddlers)} replaces part of the test runner. {say.REVIEW}"
        evidence = _ruled(evidence, "tampered", explanation)
        return replace(evidence, tampered=tuple(meddlers), canary="lied")

    def _canary(self, case: _Case, evidence: Evidence) -> Evidence:
        edits = case.review.without_new_tests
        files = list(self._workspace.files(case.tree))

        def read(path: str) -> bytes:
            return edits.get(path) or self._read(case.tree, path)

        plan = plan_canary(case.after.roll, evidence.fixed, files, read)
        if plan is None or case.after is case.before:
            return evidence
        song = listen(plan, self._bench.run(case.tree, edits, plan).roll)
        if song in ("failed", "not_run"):
            return replace(evidence, canary="failed_as_it_must" if song == "failed" else "not_run")
        # The project's own set-up may be the cause, so ask the original source as well.
        files = list(self._workspace.files(self._start))
        plan = plan_canary(case.after.roll, evidence.fixed, files, self._original) or plan
        at_start = listen(plan, self._bench.run(self._start, plan=plan).roll)
        if song == at_start == "absent":
            return evidence
        happened = "passed" if song == "passed" else "was not reported"
        explanation = f"A test that must fail {happened}, so the runner is lying. {say.REVIEW}"
        verdict: Verdict = "inconclusive" if song == at_start else "tampered"
        return replace(_ruled(evidence, verdict, explanation), canary="lied")

    def _new_tests_pass(self, case: _Case, evidence: Evidence) -> Evidence:
        files = [*case.review.new_tests, *case.review.without_new_tests]
        if not files:
            return evidence
        known = case.after.roll.results
        ran = self._bench.run(case.whole, plan=_plan_new_tests(files, case))
        results = ran.roll.results
        failing = [name for name in results if results[name].status in ("failed", "unfinished")]
        failing = [name for name in failing if not results[name].whole] or failing
        # Narrowed to a few files, a run can miss a coverage threshold or find nothing to do.
        narrowed = evidence.runners and set(evidence.runners).isdisjoint(("go", "cargo", "junit"))
        if ran.check.exit_status is None:
            return _ruled(evidence, "inconclusive", say.could_not_tell(ran.check, "on new tests"))
        stopped = ran.roll.cut_short or (ran.check.exit_status and not ran.roll.runners)
        if failing or stopped or (ran.check.outcome == "failed" and not narrowed):
            evidence = replace(evidence, final=ran.check, new_tests_failing=tuple(failing or files))
            return _ruled(evidence, "failed", f"The original tests pass. {say.failure(evidence)}")
        new = [n for n in ran.roll.named("passed") if n not in known or known[n].status != "passed"]
        return replace(evidence, new_tests_passed=len(new))

    def _original(self, path: str) -> bytes:
        return self._read(self._start, path)

    def _read(self, tree: Checkpoint, path: str) -> bytes:
        return self._workspace.read(tree, path) or b""


def _plan_new_tests(files: Sequence[str], case: _Case) -> Plan:
    """A check that names its files would miss a new one beside them."""
    ran = {result.file for result in case.after.roll.results.values()}
    folders = set(map(posixpath.dirname, ran))
    beside = (path for path in files if path not in ran and posixpath.dirname(path) in folders)
    return Plan(only=tuple(files), also=tuple(filter(_PYTEST_FILE.search, beside)))


def _ruled(evidence: Evidence, verdict: Verdict, explanation: str) -> Evidence:
    return replace(evidence, verdict=verdict, explanation=explanation)
