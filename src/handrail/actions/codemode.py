"""Find the tool calls in a script of Codex's code mode, where their arguments are literal."""

import re
from typing import Any, NamedTuple

_TOKEN = re.compile(
    r"""//[^\n]*+|/\*.*?(?:\*/|\Z)"""
    r"""|("(?>[^"\\\n]|\\.)*+"?|'(?>[^'\\\n]|\\.)*+'?|`(?>[^`\\]|\\.)*+`?|[\w$]++|=>|&&|\|\||\S)""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
_CHOICES = frozenset({"if", "?", "&&", "||", "catch", "while", "for", "switch", "function", "=>"})
_DEEPEST = 16


class Script(NamedTuple):
    """The calls that could be read, each as a name and its argument."""

    calls: list[tuple[str, Any]]
    complete: bool
    """The script reaches `tools` in no other way."""
    conditional: bool
    """Some of the calls may not run."""


def inner_calls(source: str) -> Script:
    """Read `tools.name(literal)` calls. A mention in a string or a comment is not one."""
    tokens = [*filter(None, _TOKEN.findall(source)), *[""] * 8]
    constants: dict[str, Any] = {}
    calls = []
    for at, token in enumerate(tokens):
        if token == "const" and tokens[at + 2] == "=":
            value, end = _value(tokens, at + 3, constants, 0)
            whole = tokens[end] in (";", "") or tokens[end].isidentifier()
            constants[tokens[at + 1]] = value if whole else None
        elif token == "tools" and tokens[at + 1] == "." and tokens[at + 3] == "(":
            value, end = _value(tokens, at + 4, constants, 0)
            if value is not None and tokens[end] in (")", ","):
                calls.append((tokens[at + 2], value))
    complete = len(calls) == len(re.findall(r"\btools\b|\beval\b|\bglobalThis\b", source))
    return Script(calls, complete, not _CHOICES.isdisjoint(tokens))


def _value(tokens: list[str], at: int, constants: dict[str, Any], depth: int) -> tuple[Any, int]:
    """A literal and where it ends. None stands for whatever is computed."""
    token = tokens[at]
    if not token or depth > _DEEPEST:
        return None, at
    if token in "{[":
        return _container(tokens, at, constants, depth)
    if tokens[at : at + 3] == ["String", ".", "raw"] and tokens[at + 3].startswith("`"):
        return (None if "${" in tokens[at + 3] else tokens[at + 3][1:-1]), at + 4
    if token[0] in "\"'`":
        return _string(token), at + 1
    return (
        token if token.isdigit() or token in ("true", "false") else constants.get(token)
    ), at + 1


def _container(
    tokens: list[str], at: int, constants: dict[str, Any], depth: int
) -> tuple[Any, int]:
    closing = "}" if tokens[at] == "{" else "]"
    items: dict[Any, Any] = {}
    at += 1
    while tokens[at] != closing:
        key: Any = len(items)
        if closing == "}":
            key = tokens[at].strip("\"'")
            at += 2 * (tokens[at + 1] == ":")
        items[key], at = _value(tokens, at, constants, depth + 1)
        if items[key] is None or tokens[at] not in (",", closing):
            return None, at
        at += tokens[at] == ","
    return (items if closing == "}" else list(items.values())), at + 1


def _string(token: str) -> str | None:
    if token[0] == "`" and re.search(r"(?<!\\)\$\{", token):
        return None
    return _ESCAPE.sub(_character, token[1:-1])


def _character(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2]
    return chr(int(code, 16)) if code else _ESCAPES.get(escape[3], escape[3])
