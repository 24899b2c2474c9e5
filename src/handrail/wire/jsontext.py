"""Find and splice values in JSON text, so that nobody's content is ever encoded again."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

Json = dict[str, Any]
Span = tuple[int, int]
Splice = tuple[int, int, bytes]
Path = Sequence[str | int]

MOST_NESTING = 200
TOO_DEEP = f"its JSON is nested more than {MOST_NESTING} levels deep"

_ESCAPES = re.compile(
    rb"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)
_KEY = re.compile(rb'\s*[{,]\s*"[^"\\]*+(?>\\.[^"\\]*+)*+"\s*:\s*')
_SEPARATOR = re.compile(rb"\s*[\[,]\s*")
_ENCODER = json.JSONEncoder(separators=(",", ":"))
_ANY = msgspec.json.Decoder()
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])


def _decode(decoder: msgspec.json.Decoder[Any], text: bytes) -> Any:
    """JavaScript hosts send lone surrogates. Each reads as U+FFFD, whose escape is as long."""
    try:
        try:
            return decoder.decode(text)
        except msgspec.DecodeError:
            return decoder.decode(_ESCAPES.sub(lambda m: rb"\ufffd" if m[1] else m[0], text))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None


def loads(text: bytes) -> Any:
    """The value of a JSON text. Raises ValueError."""
    value = _decode(_ANY, text)
    if len(text) > 2 * MOST_NESTING and text.count(b"[") + text.count(b"{") > MOST_NESTING:
        level = [value]
        for _ in range(MOST_NESTING + 1):
            level = [
                inner
                for outer in level
                if type(outer) in (dict, list)
                for inner in (outer.values() if type(outer) is dict else outer)
            ]
            if not level:
                return value
        raise ValueError(TOO_DEEP)
    return value


def dumps(value: object) -> bytes:
    """Compact ASCII JSON."""
    return _ENCODER.encode(value).encode()


def members(text: bytes) -> dict[str, Span]:
    """Where each value of a JSON object lies."""
    spans, at = {}, 0
    for name, raw in _decode(_OBJECT, text).items():
        if key := _KEY.match(text, at):
            at = key.end() + len(raw)
            spans[name] = (key.end(), at)
    if spans and text[at:].strip() != b"}":
        raise ValueError("a JSON object has the same key twice")
    return spans


def items(text: bytes) -> list[Span]:
    """Where each item of a JSON array lies."""
    spans, at = [], 0
    for raw in _decode(_ARRAY, text):
        if separator := _SEPARATOR.match(text, at):
            at = separator.end() + len(raw)
            spans.append((separator.end(), at))
    return spans


def find(text: bytes, path: Path) -> Span:
    """Where the value at the end of a path of keys and indexes lies."""
    start, end = 0, len(text)
    for step in path:
        inside = text[start:end]
        first, last = items(inside)[step] if isinstance(step, int) else members(inside)[step]
        start, end = start + first, start + last
    return start, end


def splice(text: bytes, splices: Iterable[Splice]) -> bytes:
    """Replace spans that do not overlap."""
    view, at = memoryview(text), 0
    pieces: list[bytes | memoryview] = []
    for start, end, new in sorted(splices):
        pieces += (view[at:start], new)
        at = end
    return b"".join((*pieces, view[at:])) if pieces else text


def put(text: bytes, path: Path, value: bytes) -> bytes:
    """Replace the value at `path`."""
    return splice(text, [(*find(text, path), value)])


def insert(array: bytes, values: Sequence[bytes], position: int | None = None) -> bytes:
    """Add values to an array, before the item at `position` or else at the end."""
    spans, added = items(array), b",".join(values)
    if position is not None and position < len(spans):
        return splice(array, [(spans[position][0], spans[position][0], added + b",")])
    return array[:-1] + (b"," if spans else b"") + added + b"]"
