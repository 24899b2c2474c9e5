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
from handrail.verify.checker import Checker, Ran
from handrail.verify.review import Review, changed_tests, is_unlocked
from handrail.verify.roll import Roll
from handrail.verify.rollcall import after_a_move, call_roll, replaceable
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
        self._command = settings.check or ""
        self._checker = Checker(workspace, start, self._command, settings.check_timeout)
        self._passed: tuple[object, Evidence] | None = None
        try:
            self.baseline, self._fresh = take_baseline(self._checker, start, state_folder)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Remove the clean copy."""
        self._checker.close()

    def judge(self, policy: Policy, end: Checkpoint, review: Review) -> Evidence:
        """The verdict on changes that the path rule let through."""
        trees, roll, files = (self._start, end), self.baseline.roll, self._checker.files
        for path in changed_tests(review, self._workspace, trees, roll, self._command, files):
            review.change_to_the_judge(policy, path)
        drift = self._checker.drift()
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
        before, after = self.baseline.roll, self._checker.run(tree)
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
            for path in self._checker.files
            if path.endswith(".rs") or (language(path) and is_test(path))
        ]

    def _run(self, policy: Policy, end: Checkpoint, review: Review, drift: Drift) -> Case:
        whole = self._workspace.overlay(end, self._start, review.left_out)
        tree = self._workspace.overlay(whole, self._start, review.new_tests)
        before, fresh = self.baseline, self._fresh
        declared = any(judge_kind(path) in ("manifest", "lockfile") for path in review.unlocked)
        if drift.installed and not (declared and before.check.outcome == "failed"):
            # Credit must not go to the source for what an installed package did.
            before, fresh = self._checker.run(self._start), True
        same = fresh and tree.tree == self._start.tree and not drift.edited
        after = before if same else self._checker.run(tree, review.without_new_tests)
        if (review.new_tests or review.without_new_tests) and _lacks_only_coverage(before, after):
            # New source is covered by the new tests, which the roll call still leaves out.
            after = replace(after, check=self._checker.run(whole).check)
        if not fresh and _needs_an_excuse(after.roll, review):
            before = self._checker.run(self._start)
        if review.moved:
            before = replace(before, roll=after_a_move(before.roll, after.roll))
        if unstable := replaceable(before.roll, after.roll):
            unstable -= self._checker.run(self._start).roll.results.keys()
        return Case(
            command=self._command,
            unstable=unstable,
            workspace=self._workspace,
            checker=self._checker,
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
        call = call_roll(
            before, after, set(case.review.source), self._rewritten(case), case.unstable
        )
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


def _needs_an_excuse(roll: Roll, review: Review) -> bool:
    """Changed source did what only the baseline can excuse, and anyone can write a stored one."""
    skipped = {result.by for result in roll.results.values() if result.status == "skipped"}
    acted = {*skipped, *roll.meddlers, *(stack[0] for stack in roll.exits)}
    return not acted.isdisjoint(review.source)


def _lacks_only_coverage(before: Ran, after: Ran) -> bool:
    """Not where coverage was all that failed at the start: new tests would then earn the pass."""
    return (
        after.check.outcome == "failed"
        and bool(re.search(r"(?i)coverage.*(?:threshold|not reached|fail.under)", after.check.tail))
        and bool(after.roll.named("passed"))
        and not after.roll.broken()
        and (before.check.outcome == "passed" or bool(before.roll.broken()))
    )
