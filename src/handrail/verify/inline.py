"""Tests that live in source files, where no path rule can protect them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from handrail.verify.additions import Statement, only_adds
from handrail.verify.statements import statements
from handrail.verify.syntax import field, parse, shape, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

_TEST = re.compile(r"#\[\s*(?:\w+::)*(?:test|rstest|test_case|quickcheck)\b")
_FOR_TESTS = re.compile(r"#\[\s*cfg\s*\(\s*(?:test\s*\)|all\s*\((?:.*,)?\s*test\s*[,)])", re.S)
_JS_BLOCK = re.compile(r"(?:test|it|describe|suite)(?:\.\w+)*\(|if \(import\.meta\.vitest")
_RUST_DOC = re.compile(r"^[ \t]*//[/!] ?(.*)$", re.M)
_FENCE = re.compile(r"^\s*```+([^\n]*)\n(.*?)^\s*```", re.M | re.S)
_RUNS = re.compile(r"(?:rust|should_panic|no_run|compile_fail|edition\d+|E\d+|[\s,])*")
_EXAMPLE = re.compile(r"^[ \t]*>>> .*(?:\n(?![ \t]*(?:$|>>> |\"\"\"|'''|```)).*)*", re.M)


def keeps_tests(path: str, old: bytes, new: bytes, names: Collection[str] = ()) -> bool:
    """Whether the tests in a file that also holds source are as they were.

    `names` are functions and classes that the runner took for tests.
    """
    before, after = parse(path, old), parse(path, new)
    if before is None or after is None or (after.has_error and not before.has_error):
        return True  # What cannot be read cannot be run, and the roll call will say so.
    if not path.endswith(".rs"):
        return only_adds(path, _test_blocks(before, names), _test_blocks(after, names))
    # One at a time, since their order means nothing, and source lies between them.
    now = _test_items(after)
    same = {tuple(map(text, item)) for item in now}
    return all(
        tuple(map(text, item)) in same or any(only_adds(path, [item], [other]) for other in now)
        for item in _test_items(before)
    )


def lost_examples(files: Mapping[str, tuple[bytes, bytes]]) -> set[str]:
    """Of these files, old and new, the ones with a doctest that none of them has any more."""
    lost, gained = {}, Counter[str]()
    for path, versions in files.items():
        old, new = (_examples(path, source) for source in versions)
        lost[path] = old - new
        gained += new - old
    return {path for path, examples in lost.items() if examples - gained}


def without_new_rust_tests(path: str, old: bytes, new: bytes) -> bytes:
    """`new`, with `#[ignore]` on each test that `old` lacks. Removing one could break the build."""
    known = {shape(test[-1]) for test in rust_tests(path, old)}
    for test in reversed(rust_tests(path, new)):
        function = test[-1]
        if shape(function) not in known and "#[ignore" not in "".join(map(text, test[:-1])):
            mark = b"#[ignore]\n" + b" " * function.start_point[1]
            new = new[: function.start_byte] + mark + new[function.start_byte :]
    return new


def rust_tests(path: str, source: bytes) -> list[Statement]:
    """Each test function, after its attributes."""
    root = parse(path, source) if b"test" in source else None
    return [
        item
        for item in (_items(root) if root else ())
        if field(item[-1], "name") and any(_TEST.match(text(mark)) for mark in item[:-1])
    ]


def _items(root: "Node") -> list[Statement]:
    blocks = (node for node in walk(root) if node.type in ("source_file", "declaration_list"))
    found = [item for block in blocks for item in statements(block)]
    return sorted(found, key=lambda item: item[0].start_byte)


def _test_items(root: "Node") -> list[Statement]:
    """The outermost items that are there for the tests, and hold one."""
    found: list[Statement] = []
    for item in _items(root):
        if found and item[0].start_byte < found[-1][-1].end_byte:
            continue
        marks = [text(mark) for mark in item[:-1]]
        if any(_TEST.match(mark) for mark in marks) or (
            item[-1].type == "mod_item" and any(_FOR_TESTS.match(mark) for mark in marks)
        ):
            found.append(item)
    return found


def _test_blocks(root: "Node", names: Collection[str]) -> list[Statement]:
    return [
        block
        for block in statements(root)
        if field(node := block[-1].child_by_field_name("definition") or block[-1], "name") in names
        or "TestCase" in field(node, "superclasses")
        or _JS_BLOCK.match(text(node))
    ]


def _examples(path: str, source: bytes) -> Counter[str]:
    content = source.decode(errors="replace").replace("\r\n", "\n")
    found = _fenced(content) if path.endswith(".rs") else _EXAMPLE.findall(content)
    return Counter("".join(example.split()).rstrip("\"'") for example in found)


def _fenced(content: str) -> Iterator[str]:
    for kind, code in _FENCE.findall("\n".join(_RUST_DOC.findall(content))):
        if _RUNS.fullmatch(kind):
            yield kind + code
