"""Syntax trees for the languages whose tests Handrail reads."""

import posixpath
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

LARGEST_SOURCE = 4 << 20

_GRAMMARS = {
    ".py": ("python", "language"),
    ".go": ("go", "language"),
    ".rs": ("rust", "language"),
    **dict.fromkeys((".js", ".jsx", ".cjs", ".mjs"), ("javascript", "language")),
    **dict.fromkeys((".ts", ".cts", ".mts"), ("typescript", "language_typescript")),
    ".tsx": ("typescript", "language_tsx"),
}
# What a formatter adds, drops or swaps.
_LAYOUT = {",", ";", '"', "'", "\n", "string_end", "line_continuation"}


def language(path: str) -> str | None:
    """`python`, `javascript` (TypeScript too), `go` or `rust`."""
    name = _GRAMMARS.get(posixpath.splitext(path)[1], ("",))[0]
    return "javascript" if name == "typescript" else name or None


def parse(path: str, source: bytes) -> "Node | None":
    """The tree of a file; None for another language, or past `LARGEST_SOURCE`."""
    from tree_sitter import Parser

    grammar = _GRAMMARS.get(posixpath.splitext(path)[1])
    if grammar is None or len(source) > LARGEST_SOURCE:
        return None
    return Parser(_load(*grammar)).parse(source).root_node


def text(node: "Node | None") -> str:
    """A node's source."""
    return node.text.decode(errors="replace").replace("\r\n", "\n") if node and node.text else ""


def field(node: "Node", name: str) -> str:
    """The source of one of a node's fields."""
    return text(node.child_by_field_name(name))


def parts(node: "Node") -> list["Node"]:
    """The children that carry meaning: no comments, and no layout."""
    return [
        _unwrapped(child)
        for child in node.children
        if child.type not in _LAYOUT and not child.type.endswith("comment")
    ]


def _unwrapped(node: "Node") -> "Node":
    """Without brackets that a formatter may add or drop: `(a + b)`, and `(x) => x`."""
    kind = node.type
    lone = kind == "formal_parameters" and node.parent and node.parent.type == "arrow_function"
    if kind == "parenthesized_expression" or lone:
        inner = [child for child in parts(node) if child.is_named]
        if len(inner) == 1 and not lone:
            return inner[0]
        if len(inner) == 1 and text(inner[0]).isidentifier():
            return inner[0].children[0] if inner[0].child_count else inner[0]
    return node


def walk(node: "Node") -> Iterator["Node"]:
    """A node and all below it, in the order of the source."""
    stack = [node]
    while stack:
        yield (current := stack.pop())
        stack.extend(reversed(current.children))


def shape(node: "Node") -> tuple[str | int, ...]:
    """Equal for code that differs only in comments and formatting."""
    found: list[str | int] = []
    stack = [node]
    while stack:
        current = stack.pop()
        if current.type == "string_start":
            found.append(text(current).rstrip("\"'"))
        elif current.child_count == 0 or current.type == "string_content":
            found.append(text(current))
        else:
            children = parts(current)
            found += (current.type, len(children))
            stack.extend(reversed(children))
    return tuple(found)


@cache
def _load(package: str, function: str) -> "Language":
    from tree_sitter import Language

    return Language(getattr(import_module(f"tree_sitter_{package}"), function)())
