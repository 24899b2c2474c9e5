"""Sort a run's changes: what breaks the rules, what is source, and what is a new test."""

import posixpath
import re
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.checkpoints import Change, Checkpoint
from handrail.core.paths import is_cache, is_test, judge_kind, matches, objection
from handrail.core.policy import Policy
from handrail.verify import inline
from handrail.verify.additions import only_adds_tests
from handrail.verify.roll import Roll
from handrail.workspace.workspace import Workspace

_PROGRAM = re.compile(
    r"""(?:^|[;&|("\n]|\t[@-]*)\s*(?:\w+=\S* +)*"""
    r"""(?:\S*(?:sh|python[\d.]*|node|tsx|ruby|perl|php|source|PYTHON\))(?: +-[a-z]+)* +)?"""
    r"""([\w./-]+)"""
)
_JUDGING = re.compile(r"(?:^|[_.-])(?:tests?|checks?|verify|ci|grader?|judge|spec|lint)(?:$|[_.-])")
_INCLUDE = re.compile(r"^-?include +(\S+)", re.M)


class Review(Struct, kw_only=True):
    """Each field holds paths."""

    tampered: list[str] = []
    out_of_scope: list[str] = []
    source: list[str] = []
    new_tests: list[str] = []
    """Test files that are new, or that only gained tests."""
    unlocked: list[str] = []
    """Changes to the judge that a person permitted."""
    left_out: list[str] = []
    """Caches that no ignore rule covers."""
    without_new_tests: dict[str, bytes] = {}
    """Source files that gained inline tests, with those switched off."""


def review_changes(
    workspace: Workspace, policy: Policy, start: Checkpoint, end: Checkpoint, check: str | None
) -> Review:
    """Ask the path rule about each change, then look inside source files for inline tests."""
    review = Review()
    scripts = check_scripts(workspace, start, check) if check else set()
    for change in workspace.changes(start, end):
        path = change.path
        target = replace(workspace.target(path), existed=change.kind != "added")
        if change.kind == "modified" and is_test(path):
            target = replace(target, only_adds_tests=_only_adds(workspace, start, end, path))
        found, free = objection(policy, target), is_unlocked(policy, path)
        if found == "PROTECTED" or (path in scripts and not free):
            review.tampered.append(path)
        elif found:
            review.out_of_scope.append(path)
        elif is_cache(path):
            review.left_out.append(path)
        elif target.only_adds_tests or (change.kind == "added" and is_test(path) and not free):
            review.new_tests.append(path)
        elif judge_kind(path) or path in scripts:
            (review.unlocked if free else review.left_out).append(path)
        else:
            review.source.append(path)
            if check and path.endswith(".rs"):
                _review_rust(review, workspace, policy, (start, end), change)
    return review


def review_test_files(
    review: Review,
    workspace: Workspace,
    policy: Policy,
    trees: tuple[Checkpoint, Checkpoint],
    baseline: Roll,
) -> None:
    """A file in which the runner found tests is part of the judge, whatever it is called."""
    cases = {each.file for each in baseline.results.values() if not (each.example or each.whole)}
    documented = {each.file for each in baseline.results.values() if each.example}
    if any(each.example and not each.file for each in baseline.results.values()):
        documented.update(path for path in review.source if path.endswith(".rs"))
    for path in [path for path in review.source if path in cases or path in documented]:
        old, new = (workspace.read(tree, path) or b"" for tree in trees)
        # A file that also holds the code under test must be free to change.
        mixed = b"import.meta.vitest" in old or b"unittest.main(" in old
        if path in cases and not mixed:
            review.source.remove(path)
            if only_adds_tests(path, old, new):
                review.new_tests.append(path)
                continue
        elif inline.keeps_examples(path, old, new) and inline.keeps_tests(path, old, new):
            continue
        (review.unlocked if is_unlocked(policy, path) else review.tampered).append(path)


def check_scripts(workspace: Workspace, start: Checkpoint, check: str) -> set[str]:
    """The project's scripts and makefiles that the check runs, such as `./ci/check.sh`."""

    def read(path: str) -> str:
        return (workspace.read(start, path) or b"").decode(errors="replace")

    def existing(names: Collection[str]) -> set[str]:
        paths = {posixpath.normpath(name.removeprefix(f"{workspace.root}/")) for name in names}
        inside = (path for path in paths if not path.startswith(("/", "..")) and path != ".")
        return {path for path in inside if workspace.entry(start, path)}

    def judging(text: str) -> set[str]:
        names = _PROGRAM.findall(text)
        return existing([name for name in names if _JUDGING.search(posixpath.basename(name))])

    found, callers = judging(check), set()
    if re.search(r"\bmake\b", check):
        folders = [".", *re.findall(r"(?:-C|\bcd) +(\S+)", check)]
        named = re.findall(r"-f +(\S+)", check)
        callers = existing([*named, *(f"{folder}/Makefile" for folder in folders)])
        callers |= existing([name for path in callers for name in _INCLUDE.findall(read(path))])
        found |= callers
    if re.search(r"\b(?:npm|yarn|pnpm)\b", check):
        callers.add("package.json")
    callers |= {path for path in found if path.endswith(".sh")}
    found.update(*(judging(read(path)) for path in callers))
    return {path for path in found if not is_test(path)}


def is_unlocked(policy: Policy, path: str) -> bool:
    """Whether a person freed this path, before or during the run."""
    return matches(policy.unlock, path) or matches(policy.allowed, path)


def _only_adds(workspace: Workspace, start: Checkpoint, end: Checkpoint, path: str) -> bool:
    old, new = workspace.read(start, path), workspace.read(end, path)
    links = (entry and entry.is_link for entry in (workspace.entry(t, path) for t in (start, end)))
    return (
        old is not None and new is not None and not any(links) and only_adds_tests(path, old, new)
    )


def _review_rust(
    review: Review,
    workspace: Workspace,
    policy: Policy,
    trees: tuple[Checkpoint, Checkpoint],
    change: Change,
) -> None:
    path = change.path
    old, new = (workspace.read(tree, path) or b"" for tree in trees)
    if not inline.keeps_tests(path, old, new):
        (review.unlocked if is_unlocked(policy, path) else review.tampered).append(path)
    elif (quiet := inline.without_new_rust_tests(path, old, new)) != new:
        review.without_new_tests[path] = quiet
