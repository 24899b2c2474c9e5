"""The runs of the check behind one verdict."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from handrail.core.checkpoints import Checkpoint
from handrail.core.paths import is_test, judge_kind
from handrail.core.policy import Policy
from handrail.core.settings import Settings
from handrail.core.verdict import CheckRun, Evidence
from handrail.verify import rules
from handrail.verify import wording as say
from handrail.verify.baseline import take_baseline
from handrail.verify.bench import Bench
from handrail.verify.review import Review, is_unlocked, review_test_files
from handrail.verify.rollcall import call_roll
from handrail.verify.rules import Case
from handrail.verify.surroundings import Drift
from handrail.verify.syntax import language
from handrail.workspace.workspace import Workspace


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
        for rule in rules.RULES:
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

    def _run(self, policy: Policy, end: Checkpoint, review: Review, drift: Drift) -> Case:
        whole = self._workspace.overlay(end, self._start, review.left_out)
        tree = self._workspace.overlay(whole, self._start, review.new_tests)
        before, fresh = self.baseline, self._fresh
        declared = any(judge_kind(path) in ("manifest", "lockfile") for path in review.unlocked)
        if drift.installed and not (declared and before.check.outcome == "failed"):
            # Credit must not go to the source for what an installed package did.
            before, fresh = self._bench.run(self._start), True
        same = fresh and tree.tree == self._start.tree and not drift.edited
        after = before if same else self._bench.run(tree, review.without_new_tests)
        return Case(
            workspace=self._workspace,
            bench=self._bench,
            policy=policy,
            review=review,
            start=self._start,
            tree=tree,
            whole=whole,
            first=self.baseline.check,
            before=before,
            after=after,
        )

    def _count(self, case: Case) -> Evidence:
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

    def _rewritten(self, case: Case) -> set[str]:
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
