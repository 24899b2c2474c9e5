"""Tell an edit that only adds tests from one that changes what the old tests mean.

The old file must survive, statement for statement and in order. What comes between may only
define things, under names that the old file never used, so that nothing is shadowed.
"""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from handrail.verify import statements as s
from handrail.verify.syntax import LARGEST_SOURCE, language, parse, parts, shape, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

Statement = list["Node"]

_DIRECTIVES = re.compile(rb"^//(?:go:build| \+build).*|@(?:jest|vitest)-environment.*", re.M)
_GO_OUTPUT = re.compile(rb"(?i)//\s*(?:unordered )?output:.*(?:\n\s*//.*)*")
_SNAPSHOT_ENTRY = re.compile(rb"^(?=exports\[`)", re.M)
_STANDARD_RUST = ("std::", "core::", "alloc::")


def only_adds_tests(path: str, old: bytes, new: bytes) -> bool:
    """Whether each test in `old` is in `new` as it was, with only tests and their helpers added."""
    old, new = (each.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n") for each in (old, new))
    if old == new:
        return True
    if path.endswith(".snap"):
        return _only_adds_snapshots(old, new)
    if path.endswith(".go") and _go_outputs(old) - _go_outputs(new):
        return False
    return _only_adds_code(path, old, new) or (
        path.endswith(".py") and _only_adds_code(path, _unformatted(old), _unformatted(new))
    )


def _go_outputs(source: bytes) -> Counter[bytes]:
    """What a Go example must print stands in a comment."""
    return Counter(b"".join(found.split()) for found in _GO_OUTPUT.findall(source))


def _unformatted(source: bytes) -> bytes:
    """Python in one spelling, whatever a formatter did to strings, numbers and docstrings."""
    if len(source) > LARGEST_SOURCE:
        return source
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(lone := node.value, ast.Constant):
                prose = isinstance(lone.value, str) and ">>>" not in lone.value
                lone.value = " ".join(str(lone.value).split()) if prose else lone.value
        return ast.unparse(tree).encode()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return source


def _only_adds_code(path: str, old: bytes, new: bytes) -> bool:
    before, after = parse(path, old), parse(path, new)
    if before is None or after is None or _DIRECTIVES.findall(old) != _DIRECTIVES.findall(new):
        return False
    if after.has_error and not before.has_error:
        return False
    return only_adds(path, s.statements(before), s.statements(after))


def only_adds(path: str, old: Sequence[Statement], new: Sequence[Statement]) -> bool:
    """The same question, of two lists of statements."""
    try:
        return _Comparison(language(path) or "").block(old, new)
    except RecursionError:
        return False


class _Comparison:
    def __init__(self, language: str) -> None:
        self._language = language

    def block(self, old: Sequence[Statement], new: Sequence[Statement]) -> bool:
        old_imports, old_code = _split(old)
        new_imports, new_code = _split(new)
        added, waiting = [], old_code[::-1]
        for statement in new_code:
            if waiting and self._all_grew(waiting[-1], statement):
                waiting.pop()
            else:
                added.append(statement)
        if waiting or not old_imports <= new_imports:
            return False
        if not added and old_imports == new_imports:
            return True
        taken = _names_in(old)
        titles = {known.title for each in old_code if (known := s.meaning(self._language, each))}
        return all(
            self._may_import(name, source, taken) for name, source in new_imports - old_imports
        ) and all(
            (known := s.meaning(self._language, statement))
            and taken.isdisjoint(known.names)
            and (known.title is None or known.title not in titles)
            for statement in added
        )

    def _may_import(self, name: str, source: str, taken: set[str]) -> bool:
        if self._language == "rust" and (name == "*" or source.startswith(_STANDARD_RUST)):
            return True  # A glob never shadows a name in Rust.
        if self._language == "javascript" and source.startswith(('"vitest"', '"@jest/globals"')):
            return source.endswith(f":{name}")
        if name in ("", "*"):
            return source == '"embed"'
        return name not in taken and name not in ("pytestmark", "pytest_plugins")

    def _all_grew(self, old: Sequence["Node"], new: Sequence["Node"]) -> bool:
        return len(old) == len(new) and all(map(self._grew, old, new))

    def _grew(self, old: "Node", new: "Node") -> bool:
        if old.type != new.type:
            return False
        if old.text == new.text and (old.start_point[1] == new.start_point[1]):
            return True
        if s.holds_tests(old):
            return self.block(s.statements(old), s.statements(new))
        if s.holds_cases(old):
            rows = map(shape, parts(new))
            return all(shape(row) in rows for row in parts(old))
        if old.child_count == 0 or "string" in old.type:
            return shape(old) == shape(new)
        return self._all_grew(parts(old), parts(new))


def _split(block: Sequence[Statement]) -> tuple[set[s.Import], list[Statement]]:
    """Imports are merged and sorted all the time, so they are compared as a set."""
    imported, code = set(), []
    for statement in block:
        if (found := s.imports(statement[-1])) is not None:
            marks = "".join(map(text, statement[:-1]))
            imported |= {(name, source + marks) for name, source in found}
        elif statement[-1].type != "pass_statement":
            code.append(statement)
    return imported, code


def _names_in(block: Sequence[Statement]) -> set[str]:
    """The names that a new definition in this block could take over."""
    names = set()
    for statement in block:
        root = statement[-1]
        in_class = root.parent is not None and root.parent.type == "block"
        for node in walk(root):
            owner = node.parent
            if "identifier" not in node.type or node.child_count or owner is None:
                continue
            if not _is_member(node, owner) or (in_class and text(owner).startswith("self.")):
                names.add(text(node))
    return names


def _is_member(node: "Node", owner: "Node") -> bool:
    """`calc.add`, a keyword and a method are not what a bare name refers to."""
    if node.type in ("property_identifier", "field_identifier"):
        return owner.type != "method_declaration"
    if owner.type == "attribute":
        return node == owner.child_by_field_name("attribute")
    named = owner.type in ("keyword_argument", "scoped_identifier")
    return named and node == owner.child_by_field_name("name")


def _only_adds_snapshots(old: bytes, new: bytes) -> bool:
    before, after = (
        [entry.strip() for entry in _SNAPSHOT_ENTRY.split(each)] for each in (old, new)
    )
    keys = {entry.partition(b"`] =")[0] for entry in after}
    return len(before) > 1 and set(before) <= set(after) and len(keys) == len(after)
