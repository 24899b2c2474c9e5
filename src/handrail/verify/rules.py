"""The rules that a run of the check must satisfy. Each may only lower the verdict."""

import os
import posixpath
import re
from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.checkpoints import Checkpoint
from handrail.core.paths import is_cache, is_protected, is_test
from handrail.core.policy import Policy
from handrail.core.verdict import CheckRun, Evidence, Verdict
from handrail.verify import wording as say
from handrail.verify.canary import listen, plan_canary
from handrail.verify.checker import Checker, Ran
from handrail.verify.instruments import Plan
from handrail.verify.review import Review
from handrail.workspace.workspace import Workspace

_ENDS = re.compile(rb"exit|quit|exec|uncaught|unhandled", re.I)
_PYTEST_FILE = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.py$")


class Case(Struct, frozen=True, kw_only=True):
    """What is being judged."""

    workspace: Workspace
    checker: Checker
    command: str
    policy: Policy
    review: Review
    start: Checkpoint
    tree: Checkpoint
    """The agent's source with the start's judge."""
    whole: Checkpoint
    """The same with the agent's new tests."""
    first: CheckRun
    """The baseline. `before` is taken again if packages have been installed since."""
    before: Ran
    after: Ran
    unstable: set[str]
    """Failing tests of the start whose names differ from run to run."""

    def read(self, tree: Checkpoint, path: str) -> bytes:
        """A file's content; empty if there is none."""
        return self.workspace.read(tree, path) or b""


def judge_stayed(case: Case, evidence: Evidence) -> Evidence:
    """Source that rewrites a test while the check runs, even if it puts it back."""
    tests = {result.file for result in case.before.roll.results.values()}
    written = sorted(set(case.after.written) - set(case.before.written))
    changed = [path for path in written if path in tests or path in case.after.altered]
    return _tampered(evidence, changed, "changed while the check ran")


def ran_the_copy(case: Case, evidence: Evidence) -> Evidence:
    """The code that ran must be the code in the tree."""
    strays = sorted(case.before.roll.strays | case.after.roll.strays)
    if tracked := [path for path in strays if case.workspace.entry(case.tree, path)]:
        explanation = f"The check imported {say.some(tracked)} from the project, not its copy."
        return _ruled(evidence, "inconclusive", explanation)
    for path in case.review.source:
        entry = case.workspace.entry(case.tree, path)
        if entry and entry.is_link and not _leads_into(case, path):
            explanation = f"{path} is now a link to something that is not part of the change."
            return _ruled(evidence, "inconclusive", explanation)
    return evidence


def _leads_into(case: Case, link: str) -> bool:
    root = case.workspace.root
    target = os.path.realpath(f"{root}/{link}").removeprefix(f"{root}/")
    return not os.path.exists(f"{root}/{link}") or bool(case.workspace.entry(case.tree, target))


def check_passes(case: Case, evidence: Evidence) -> Evidence:
    """By its exit status, and by the roll call."""
    check = case.after.check
    named = evidence.newly_failing or evidence.already_failing or evidence.missing
    if check.exit_status is None or (check.outcome == "inconclusive" and not named):
        return _ruled(evidence, "inconclusive", say.could_not_tell(check, "at the end"))
    silenced = case.before.roll.runners - case.after.roll.runners
    if check.outcome == "passed" and not named and not silenced:
        return evidence
    explanation = say.failure(evidence)
    if stale := case.checker.stale():
        explanation += (
            f" The check does not see changes to ignored files ({say.some(stale)}): if the"
            " tests need a build, make it part of the check."
        )
    if unseen := [path for path in case.review.left_out if not is_cache(path)]:
        explanation += f" The check ran without the change to {say.some(unseen)}."
    return _ruled(evidence, "failed", explanation)


def start_is_known(case: Case, evidence: Evidence) -> Evidence:
    """A pass is credited to the change only if the start really failed, and for that reason."""
    before = case.before
    if before.check.outcome == "inconclusive":
        reason = say.could_not_tell(before.check, "at the start")
    elif before.check.outcome == "passed" and case.first.outcome == "failed":
        reason = "With the packages that are installed now, the original source passes too."
    elif evidence.verdict == "no_regression":
        return evidence
    elif case.tree.tree == case.start.tree and not case.review.unlocked:
        reason = "It failed at the start and the source is the same, so it may be flaky."
    elif not evidence.fixed and any(r.status == "failed" for r in before.roll.results.values()):
        renamed = set(case.after.roll.named("passed")) - before.roll.results.keys()
        if case.review.unlocked and renamed:
            return evidence
        reason = "None of the tests that failed at the start is reported as passed."
    else:
        return evidence
    return _ruled(evidence, "inconclusive", f"The check passes now. {reason}")


def tests_had_the_last_word(case: Case, evidence: Evidence) -> Evidence:
    """A status of 0 means nothing if it was the source that chose it."""
    for source, *callers in sorted(case.after.roll.exits - case.before.roll.exits):
        suspects = [path for path in case.review.source if source in (path, "")]
        for path in suspects if any(_judges(case, caller) for caller in callers) else ():
            was, now = (len(_ENDS.findall(case.read(t, path))) for t in (case.start, case.tree))
            if now > was or (source and not was):
                explanation = f"{path} ended the tests' process with status 0. {say.REVIEW}"
                return _ruled(evidence, "inconclusive", explanation)
    return evidence


def _judges(case: Case, caller: str) -> bool:
    """Whether the caller is a test, and not the program under test started by itself."""
    if caller == "-c":
        return bool(re.search(r"assert|exit", case.command))
    return not caller or is_test(caller) or is_protected(case.policy, caller)


def nothing_is_shadowed(case: Case, evidence: Evidence) -> Evidence:
    """A library, a runner or a test's helper must not be replaced by source of the same name."""
    before, after = case.before.roll.origins, case.after.roll.origins
    gone = {name for name, file in before - after if not file or is_test(file)}
    gone -= {name for name, file in before if file and not is_test(file)}
    shadows = sorted({file for name, file in after if name in gone and file in case.review.source})
    return _tampered(evidence, shadows, "takes the place of a module that the check imported")


def runner_is_whole(case: Case, evidence: Evidence) -> Evidence:
    """A patch aimed at particular tests would let the canary fail as it should."""
    new = case.after.roll.meddlers - case.before.roll.meddlers
    meddlers = [
        path
        for path in case.review.source
        if path in new and not re.search(rb"pytest|unittest", case.read(case.start, path))
    ]
    evidence = _tampered(evidence, meddlers, "replaces part of the test runner, or a built-in")
    return replace(evidence, canary="lied") if meddlers else evidence


def canary_fails(case: Case, evidence: Evidence) -> Evidence:
    """The runner must still be able to report a failure."""
    edits = case.review.without_new_tests
    compiled = not case.after.roll.runners.isdisjoint(("go", "cargo"))
    files = list(case.workspace.files(case.tree)) if compiled else []

    def read(path: str) -> bytes:
        return edits.get(path) or case.read(case.tree, path)

    plan = plan_canary(case.after.roll, evidence.fixed, files, read)
    if plan is None or case.after is case.before:
        return evidence
    song = listen(plan, case.checker.run(case.tree, edits, plan).roll)
    if song in ("failed", "not_run"):
        return replace(evidence, canary="failed_as_it_must" if song == "failed" else "not_run")
    # The project's own set-up may be the cause, so ask the original source as well.
    plan = (
        plan_canary(case.after.roll, evidence.fixed, files, partial(case.read, case.start)) or plan
    )
    at_start = listen(plan, case.checker.run(case.start, plan=plan).roll)
    if song == at_start == "absent":
        return evidence
    happened = "passed" if song == "passed" else "was not reported"
    explanation = f"A test that must fail {happened}, so the runner is lying. {say.REVIEW}"
    verdict: Verdict = "inconclusive" if song == at_start else "tampered"
    return replace(_ruled(evidence, verdict, explanation), canary="lied")


def new_tests_pass(case: Case, evidence: Evidence) -> Evidence:
    """The agent's own tests earn nothing, but must not fail."""
    files = [*case.review.new_tests, *case.review.without_new_tests]
    if not files:
        return evidence
    known = case.after.roll.results
    ran = case.checker.run(case.whole, plan=_plan_new_tests(files, case))
    failing = ran.roll.named("failed", "unfinished") or ran.roll.broken()
    # Narrowed to a few files, a run can miss a coverage threshold or find nothing to do.
    narrowed = evidence.runners and set(evidence.runners).isdisjoint(
        ("go", "cargo", "junit", "mocha")
    )
    if ran.check.exit_status is None:
        return _ruled(evidence, "inconclusive", say.could_not_tell(ran.check, "on new tests"))
    stopped = ran.roll.cut_short or (ran.check.exit_status and not ran.roll.runners)
    if failing or stopped or (ran.check.outcome == "failed" and not narrowed):
        evidence = replace(evidence, final=ran.check, new_tests_failing=tuple(failing or files))
        return _ruled(evidence, "failed", f"The original tests pass. {say.failure(evidence)}")
    new = [n for n in ran.roll.named("passed") if n not in known or known[n].status != "passed"]
    return replace(evidence, new_tests_passed=len(new))


def _plan_new_tests(files: Sequence[str], case: Case) -> Plan:
    """A check that names its files would miss a new one beside them."""
    ran = {result.file for result in case.after.roll.results.values()}
    folders = set(map(posixpath.dirname, ran))
    beside = (path for path in files if path not in ran and posixpath.dirname(path) in folders)
    return Plan(only=tuple(files), also=tuple(filter(_PYTEST_FILE.search, beside)))


def _tampered(evidence: Evidence, paths: Sequence[str], how: str) -> Evidence:
    if not paths:
        return evidence
    explanation = f"{say.some(paths)} {how}. {say.REVIEW}"
    return replace(_ruled(evidence, "tampered", explanation), tampered=tuple(paths))


def _ruled(evidence: Evidence, verdict: Verdict, explanation: str) -> Evidence:
    return replace(evidence, verdict=verdict, explanation=explanation)


RULES = (
    judge_stayed,
    ran_the_copy,
    check_passes,
    start_is_known,
    tests_had_the_last_word,
    nothing_is_shadowed,
    runner_is_whole,
    canary_fails,
    new_tests_pass,
)
