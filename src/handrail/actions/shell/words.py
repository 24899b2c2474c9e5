"""Expand a shell word as far as the command's own text allows.

A word is a plain string. Control characters stand for what only the shell could supply: a part
that is unknown, the home folder, and the characters that were special because they were unquoted.
"""

import glob
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

UNKNOWN = "\0"
HOME = "\x01"
_WILD = "\x02\x03\x04"
_OPEN, _COMMA, _CLOSE, _GAP = "\x05\x06\x0e\x0f"
HEREDOC, HERESTRING = "\x10", "\x11"
RESERVED = re.compile("[\0-\x06\x0e-\x11]")
_MOST_WORDS = 256
_LONGEST_VALUE = 1 << 16

_UNQUOTED = str.maketrans("*?[{,}", f"{_WILD}{_OPEN}{_COMMA}{_CLOSE}")
_EXPANDED = str.maketrans("*?[ \t\n", f"{_WILD}{_GAP * 3}")
SPELLED = str.maketrans(f"{_WILD}{HOME}", "*?[~")
_NO_BRACES = str.maketrans(f"{_OPEN}{_COMMA}{_CLOSE}", "{,}")
_ALTERNATIVES = re.compile(
    f"{_OPEN}([^{_OPEN}{_CLOSE}{_COMMA}]*{_COMMA}[^{_OPEN}{_CLOSE}]*){_CLOSE}"
)
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}


def text_of(node: "Node") -> str:
    """A node's source."""
    return (node.text or b"").decode(errors="replace")


def spelled(word: str) -> tuple[str, bool]:
    """A word as a path, and whether that path is a pattern."""
    if any(mark in word for mark in _WILD):
        return glob.escape(word).translate(SPELLED), True
    return word.translate(SPELLED), False


def unescaped(text: str) -> str:
    """The backslash escapes that `printf`, `echo -e` and `$'...'` share."""
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], UNKNOWN), text)


def unquoted(text: str) -> str:
    """A word that has no quotes and no expansions."""
    if text.startswith("~"):
        text = (HOME if text[1:2] in "/" else UNKNOWN) + text[1:]
    if "\\" not in text:
        return text.translate(_UNQUOTED)
    parts = re.split(r"\\(.)", text.replace("\\\n", ""))
    return "".join(part if i % 2 else part.translate(_UNQUOTED) for i, part in enumerate(parts))


def fields(word: str) -> list[str]:
    """The arguments that one word becomes."""
    if word.isprintable():
        return [word]
    words: list[str] = []
    pending = [word]
    for _ in range(_MOST_WORDS):
        word = pending.pop()
        if found := _ALTERNATIVES.search(word):
            before, after = word[: found.start()], word[found.end() :]
            choices = found[1].split(_COMMA, _MOST_WORDS)
            pending += [before + choice + after for choice in reversed(choices)]
        else:
            word = re.sub(rf"{_OPEN}\w+\.\.[\w.]+{_CLOSE}", UNKNOWN, word).translate(_NO_BRACES)
            words += filter(None, word.split(_GAP)) if _GAP in word else [word]
        if not pending:
            return words
    return [UNKNOWN]


def assigned(word: str) -> str:
    """What a variable holds when given a word: nothing in it is split or matched."""
    value = word.translate(_NO_BRACES).translate(str.maketrans(f"{_WILD}{_GAP}", "*?[ "))
    return value if len(value) <= _LONGEST_VALUE else UNKNOWN


class Expander:
    """Turns nodes into words. `run` is given whatever in them could hold a command."""

    def __init__(self, variables: Mapping[str, str], run: Callable[["Node"], str]) -> None:
        self._variables = variables
        self._run = run

    def word(self, node: "Node") -> str:
        """One node outside quotes."""
        kind = node.type
        if kind in ("word", "number"):
            return unquoted(text_of(node))
        if kind == "raw_string":
            return text_of(node)[1:-1]
        if kind == "string":
            return self._quoted(node)
        if kind in ("concatenation", "command_name"):
            return "".join(map(self.word, node.children))
        if kind == "ansi_c_string":
            return unescaped(text_of(node)[2:-1])
        return self._expansion(node).translate(_EXPANDED)

    def _quoted(self, node: "Node") -> str:
        source, start = node.text or b"", node.start_byte
        parts, at = [], 1
        for child in node.named_children:
            if child.type != "string_content":
                own = child.text or b""
                begins = child.end_byte - start - len(own.lstrip())  # a node may take the space
                parts += [_within_quotes(source[at:begins]), self._expansion(child)]
                at = child.end_byte - start
        return "".join([*parts, _within_quotes(source[at:-1])])

    def _expansion(self, node: "Node") -> str:
        if found := _VARIABLE.fullmatch(text_of(node).strip()):
            return self._variables.get(found[1] or found[2], UNKNOWN)
        return self._run(node)


def _within_quotes(source: bytes) -> str:
    text = source.decode(errors="replace")
    return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", text) if "\\" in text else text
