"""Sort a run's changes: what breaks the rules, what is source, and what is a new test."""

import re

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.calls import Target
from handrail.core.checkpoints import Change, Checkpoint
from handrail.core.paths import is_cache, is_protected, is_test, judge_kind, matches, objection
from handrail.core.policy import Policy
from handrail.verify import inline
from handrail.verify.additions import only_adds_tests
from handrail.verify.roll import Roll
from handrail.verify.syntax import language
from handrail.workspace.workspace import Workspace

# ELF, Mach-O, a Java class and a static library.
_BUILT = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>")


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
    """Caches and compiled code, which need not match the source."""
    without_new_tests: dict[str, bytes] = {}
    """Source files that gained inline tests, with those switched off."""


def review_changes(
    workspace: Workspace, policy: Policy, start: Checkpoint, end: Checkpoint
) -> Review:
    """Ask the path rule about each change, then look inside source files for inline tests."""
    review = Review()
    for change in workspace.changes(start, end):
        path = change.path
        target = replace(workspace.target(path), existed=change.kind != "added")
        if change.kind == "modified" and is_test(path):
            target = replace(target, only_adds_tests=_only_adds(workspace, start, end, path))
        found, free = objection(policy, target), is_unlocked(policy, path)
        if found == "PROTECTED" or (not free and _is_vendored(workspace, policy, start, path)):
            review.tampered.append(path)
        elif found:
            review.out_of_scope.append(path)
        elif is_cache(path) or (not free and _is_by_product(workspace, end, target)):
            review.left_out.append(path)
        elif policy.judged and path.endswith(".rs") and "/src/" in f"/{path}" and is_test(path):
            # The source declares such a module, and would not build without it.
            _review_rust(review, workspace, policy, (start, end), change)
        elif target.only_adds_tests or (change.kind == "added" and is_test(path) and not free):
            review.new_tests.append(path)
        elif judge_kind(path) or is_protected(policy, path):
            (review.unlocked if free else review.left_out).append(path)
        else:
            review.source.append(path)
            if policy.judged and path.endswith(".rs"):
                _review_rust(review, workspace, policy, (start, end), change)
    return review


def review_test_files(
    review: Review,
    workspace: Workspace,
    policy: Policy,
    trees: tuple[Checkpoint, Checkpoint],
    baseline: Roll,
) -> None:
    """Tests are part of the judge wherever the runner found them, whatever the file is called."""
    names: dict[str, set[str]] = {}
    for name, result in baseline.results.items():
        if not (result.whole or result.example):
            names.setdefault(result.file, set()).update(re.findall(r"::(\w+)", name)[:1])
    rust_doctests = any(each.example and not each.file for each in baseline.results.values())
    documented = {each.file for each in baseline.results.values() if each.example}
    for path in review.source:
        has_examples = path in documented or (rust_doctests and path.endswith(".rs"))
        if not (has_examples or path in names):
            continue
        old, new = (workspace.read(tree, path) or b"" for tree in trees)
        kept = inline.keeps_examples(path, old, new) if has_examples else bool(language(path))
        if not kept or (path in names and not inline.keeps_tests(path, old, new, names[path])):
            (review.unlocked if is_unlocked(policy, path) else review.tampered).append(path)


def is_unlocked(policy: Policy, path: str) -> bool:
    """Whether a person freed this path, before or during the run."""
    return matches(policy.unlock, path) or matches(policy.allowed, path)


def _is_by_product(workspace: Workspace, end: Checkpoint, target: Target) -> bool:
    if judge_kind(target.path):
        return target.ignored
    return (workspace.read(end, target.path) or b"").startswith(_BUILT)


def _is_vendored(workspace: Workspace, policy: Policy, start: Checkpoint, path: str) -> bool:
    """A copy of a dependency, which may be the library that the tests assert with."""
    above, found, _ = f"/{path}".partition("/vendor/")
    manifests = (f"{above}/{name}"[1:] for name in ("go.mod", "Cargo.toml"))
    return bool(policy.judged and found) and any(workspace.entry(start, m) for m in manifests)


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
