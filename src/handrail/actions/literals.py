"""Read JSON or a Python literal with nothing lost: a number keeps the spelling that it came in."""

import ast
import json
import math
import re
from typing import Any

from msgspec import Struct

DEEPEST = 64

_NUMBER = r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?"
_ESCAPE = r"""\\(?:[\\'"nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"""
_STRING = rf"""(?:'(?>[^'\\\n]|{_ESCAPE})*+'|"(?>[^"\\\n]|{_ESCAPE})*+")"""
_NAMES = {"true": True, "false": False, "null": None}
# Python reads more than this, but only by guessing: `'a' 'b'`, `'C:\dir'`, `0x10`, a comment.
_CERTAIN = (
    rf"(?>[\s,:\[\]{{}}()]|(?:{_STRING}|{_NUMBER}|True|False|None|true|false|null)"
    r"(?=\s*+(?:[,:\]})]|\Z)))++"
)
_BRACKETS = r""""(?>[^"\\]|\\.)*+(")?|'(?>[^'\\]|\\.)*+(')?|[\[\]{}]"""
_SURROGATE = re.compile("[\ud800-\udfff]")


class Number(Struct, frozen=True):
    """A number as it was written."""

    text: str


def read(text: str) -> tuple[Any, str]:
    """The value, and the notation that it was in. ValueError says why there is none."""
    try:
        value, notation = _read(text)
    except (RecursionError, MemoryError) as error:
        raise ValueError(f"it is nested more than {DEEPEST} deep") from error
    plain(value)
    return value, notation


def _read(text: str) -> tuple[Any, str]:
    try:
        return _json(text, strict=True), "JSON"
    except json.JSONDecodeError as error:
        try:
            if error.msg.startswith("Invalid control"):
                return _json(text, strict=False), "JSON with raw line breaks"
            return _python(text.strip()), "a Python literal"
        except (ValueError, SyntaxError):
            raise ValueError(f"{error.msg.removesuffix(' at')} at character {error.pos}") from None


def _json(text: str, *, strict: bool) -> Any:
    return json.loads(
        text,
        strict=strict,
        parse_int=Number,
        parse_float=Number,
        parse_constant=Number,
        object_pairs_hook=_object,
    )


def _object(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    if not all(isinstance(key, str) for key, _ in pairs):
        raise ValueError("a key is not a string")
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice")
    return found


def _python(text: str) -> Any:
    if not re.fullmatch(_CERTAIN, text):
        raise ValueError("not a literal")
    root = ast.parse(f"[{text}\n]", mode="eval").body
    if not isinstance(root, ast.List) or len(root.elts) != 1 or text.endswith(","):
        raise ValueError("not one literal")
    return _literal(root.elts[0], f"[{text}".encode().splitlines())


def _literal(node: ast.expr | None, lines: list[bytes]) -> Any:
    match node:
        case ast.Constant(value=str() | bool() | None as value):
            return value
        case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
            return Number(lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode())
        case ast.Name(id=name):
            return _NAMES[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item, lines) for item in items]
        case ast.Dict(keys=keys, values=values):
            pairs = zip(keys, values, strict=True)
            return _object([(_literal(key, lines), _literal(item, lines)) for key, item in pairs])
    raise ValueError("not a literal")


def is_unfinished(text: str) -> bool:
    """Whether the text stops inside a string or with a bracket open."""
    depth = 0
    for token in re.finditer(_BRACKETS, text, re.DOTALL):
        if token[0][0] not in "\"'":
            depth += 1 if token[0] in "[{" else -1
        elif not (token[1] or token[2]):
            return depth > 0
    return depth > 0


def plain(value: Any, depth: int = 0) -> Any:
    """The value as a validator takes it: real numbers, and no lone surrogates."""
    if depth > DEEPEST:
        raise ValueError(f"it is nested more than {DEEPEST} deep")
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {plain(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, Number):
        if not math.isfinite(float(value.text)):
            raise ValueError("a number is not finite")
        return json.loads(value.text)
    return value


def written(value: Any, indent: str | None = None) -> str:
    """JSON text, on one line unless `indent` is given. It can always be encoded as UTF-8."""
    if isinstance(value, Number):
        return value.text
    if not (value and isinstance(value, list | dict)):
        text = json.dumps(value, ensure_ascii=False)
        return _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    deeper = None if indent is None else f"{indent}  "
    if isinstance(value, list):
        ends, items = "[]", [written(item, deeper) for item in value]
    else:
        ends, items = "{}", [f"{written(k)}: {written(v, deeper)}" for k, v in value.items()]
    if indent is None:
        return ends[0] + ", ".join(items) + ends[1]
    return f"{ends[0]}\n{deeper}" + f",\n{deeper}".join(items) + f"\n{indent}{ends[1]}"
