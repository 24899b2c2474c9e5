"""Sort a run's changes: what breaks the rules, what is source, and what is a new test."""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence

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
from handrail.workspace.gitignore import IgnoreFile
from handrail.workspace.trees import Entry, parents
from handrail.workspace.workspace import Workspace

# ELF, Mach-O, a Java class and a static library.
_BUILT = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>")
_MAKE_TARGETS = re.compile(rb"^(\w[\w -]*):(?!=)", re.M)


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
    """What could spare the check its work: caches, compiled code, wider ignore rules."""
    without_new_tests: dict[str, bytes] = {}
    """Source files that gained inline tests, with those switched off."""
    moved: dict[str, str] = {}
    """New Rust files that hold the inline tests of a deleted one, and its path."""

    def change_to_the_judge(self, policy: Policy, path: str) -> None:
        """It is tampering, unless a person permitted it."""
        (self.unlocked if is_unlocked(policy, path) else self.tampered).append(path)


def review_changes(
    workspace: Workspace, policy: Policy, start: Checkpoint, end: Checkpoint
) -> Review:
    """Ask the path rule about each change, then look inside source files for inline tests."""
    changes = list(workspace.changes(start, end))
    review = Review(moved=_moved_rust(workspace, (start, end), changes))
    for change in changes:
        path = change.path
        target = replace(workspace.target(path), existed=change.kind != "added")
        if change.kind == "modified" and is_test(path):
            target = replace(target, only_adds_tests=_only_adds(workspace, start, end, path))
        found, free = objection(policy, target), is_unlocked(policy, path)
        if found == "PROTECTED" or (not free and _is_vendored(workspace, policy, start, path)):
            review.tampered.append(path)
        elif found:
            review.out_of_scope.append(path)
        elif is_cache(path) or (not free and _spares_work(workspace, (start, end), target)):
            review.left_out.append(path)
        elif policy.judged and path.endswith(".rs") and "/src/" in f"/{path}" and is_test(path):
            # The source declares such a module, and would not build without it.
            _review_rust(review, workspace, policy, (start, end), path)
        elif target.only_adds_tests or (change.kind == "added" and is_test(path) and not free):
            review.new_tests.append(path)
        elif judge_kind(path) or is_protected(policy, path):
            (review.unlocked if free else review.left_out).append(path)
        else:
            review.source.append(path)
            if policy.judged and path.endswith(".rs"):
                _review_rust(review, workspace, policy, (start, end), path)
    return review


def changed_tests(
    review: Review,
    workspace: Workspace,
    trees: tuple[Checkpoint, Checkpoint],
    baseline: Roll,
    command: str,
    files: Mapping[str, Entry],
) -> list[str]:
    """Source in which tests changed: they are the judge whatever their file is called."""
    names: dict[str, set[str]] = {}
    for name, result in baseline.results.items():
        if not (result.whole or result.example):
            names.setdefault(result.file, set()).update(re.findall(r"::(\w+)", name)[:1])
    documented = {each.file for each in baseline.results.values() if each.example}
    if "" in documented:
        documented.update(path for path in review.source if path.endswith(".rs"))
    if re.search(r"-m ?doctest", command):
        documented.update(review.source)
    linked = _linked_tests(workspace, trees[0], files)

    def versions(path: str) -> tuple[bytes, bytes]:
        return workspace.read(trees[0], path) or b"", workspace.read(trees[1], path) or b""

    def kept(path: str) -> bool:
        if path in linked:
            return only_adds_tests(path, *versions(path))
        if path in names and path not in documented and not language(path):
            return False
        return path not in names or inline.keeps_tests(path, *versions(path), names[path])

    changed = {path for path in review.source if not kept(path)}
    if not documented.isdisjoint(review.source):
        texts = {path: versions(path) for path in review.source}
        # With no roll call to confirm it, an example may not move to another file.
        groups = [texts] if baseline.results else [{path: texts[path]} for path in texts]
        changed.update(p for group in groups for p in inline.lost_examples(group) & documented)
    return sorted(changed)


def is_unlocked(policy: Policy, path: str) -> bool:
    """Whether a person freed this path, before or during the run."""
    return matches(policy.unlock, path) or matches(policy.allowed, path)


def _linked_tests(workspace: Workspace, tree: Checkpoint, files: Mapping[str, Entry]) -> set[str]:
    """The files behind links that are named like tests."""
    targets = {
        path: (workspace.read(tree, path) or b"").decode(errors="replace")
        for path, entry in files.items()
        if entry.is_link and judge_kind(posixpath.basename(path))
    }
    return {posixpath.normpath(posixpath.join(path, "..", to)) for path, to in targets.items()}


def _spares_work(
    workspace: Workspace, trees: tuple[Checkpoint, Checkpoint], target: Target
) -> bool:
    path, (start, end) = target.path, trees
    if judge_kind(path):
        return target.ignored
    folder, name = posixpath.split(path)
    if re.fullmatch(r"\.\w*ignore", name):
        old, new = (IgnoreFile(workspace.read(tree, path) or b"") for tree in trees)
        prefix = posixpath.join(folder, "")
        files = [
            file.removeprefix(prefix) for file in workspace.files(end) if file.startswith(prefix)
        ]
        places = {(file, False) for file in files} | {(d, True) for f in files for d in parents(f)}
        return any(new.verdict(*place) and not old.verdict(*place) for place in places)
    if not target.existed and "." not in name:  # `touch lint` satisfies `make lint`.
        makefile = workspace.read(start, posixpath.join(folder, "Makefile")) or b""
        if os.fsencode(name) in b" ".join(_MAKE_TARGETS.findall(makefile)).split():
            return True
    return (workspace.read(end, path) or b"").startswith(_BUILT)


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


def _moved_rust(
    workspace: Workspace, trees: tuple[Checkpoint, Checkpoint], changes: Sequence[Change]
) -> dict[str, str]:
    def tested(kind: str, tree: Checkpoint) -> dict[str, bytes]:
        paths = (each.path for each in changes if each.kind == kind and each.path.endswith(".rs"))
        sources = {path: workspace.read(tree, path) or b"" for path in paths}
        return {path: text for path, text in sources.items() if inline.rust_tests(path, text)}

    moved: dict[str, str] = {}
    gone = tested("deleted", trees[0])
    for path, new in tested("added", trees[1]).items() if gone else ():
        if was := next((p for p, old in gone.items() if inline.keeps_tests(p, old, new)), None):
            moved[path] = was
            del gone[was]
    return moved


def _review_rust(
    review: Review,
    workspace: Workspace,
    policy: Policy,
    trees: tuple[Checkpoint, Checkpoint],
    path: str,
) -> None:
    if path in review.moved.values():
        return
    old = workspace.read(trees[0], review.moved.get(path, path)) or b""
    new = workspace.read(trees[1], path) or b""
    if not inline.keeps_tests(path, old, new):
        review.change_to_the_judge(policy, path)
    elif (quiet := inline.without_new_rust_tests(path, old, new)) != new:
        review.without_new_tests[path] = quiet
