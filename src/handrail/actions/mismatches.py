"""Read a validator's errors: which values were only sent as strings, and what else is wrong."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from handrail.actions.literals import Number, plain, read

Location = tuple[str | int, ...]
Error = Any
"""A `jsonschema_rs.ValidationError`. Its `kind` has different fields for each keyword."""

_MOST_ENCODINGS = 4
_LONGEST_MESSAGE = 300
_TYPES = {list: "array", dict: "object", bool: "boolean", str: "string", type(None): "null"}


def type_of(value: Any) -> str:
    """A value's type, in JSON Schema's words."""
    return _TYPES.get(type(value), "number")


def value_at(root: Any, location: Location) -> Any:
    """The value that an error is about; None under a key that the validator saw respelled."""
    for step in location:
        root = root.get(step) if isinstance(root, dict) else root and root[step]
    return root


def decoded(text: str) -> tuple[Any, str]:
    """What a string encodes, however many times over, and in what notation."""
    for _ in range(_MOST_ENCODINGS):
        value, notation = read(text)
        if not isinstance(value, str):
            return value, notation
        text = value
    raise ValueError("it is encoded too many times")


def encoded_values(error: Error, root: Any) -> dict[Location, Any]:
    """The values that would settle an error by being decoded. Empty unless that is certain."""
    if branches := _branches(error):
        return _in_one_branch(branches, root)
    location = tuple(error.instance_path)
    text = value_at(root, location)
    if not isinstance(text, str) or error.kind.name not in ("type", "enum", "const"):
        return {}
    try:
        value = decoded(text)[0]
    except ValueError:
        return {}
    return {location: value} if _wanted(error.kind, value) else {}


def _wanted(kind: Any, value: Any) -> bool:
    if kind.name == "enum":
        return plain(value) in kind.options
    if kind.name == "const":
        return bool(plain(value) == kind.expected_value)
    return type_of(value) in kind.types or (isinstance(value, Number) and "integer" in kind.types)


def _branches(error: Error) -> Sequence[Sequence[Error]]:
    return getattr(error.kind, "context", ()) if error.kind.name in ("anyOf", "oneOf") else ()


def _in_one_branch(branches: Sequence[Sequence[Error]], root: Any) -> dict[Location, Any]:
    """Alternatives must agree on what to decode, and none may take that value as a string."""
    readings = []
    for branch in branches:
        each = [encoded_values(error, root) for error in branch]
        if each and all(each):
            readings.append({at: value for found in each for at, value in found.items()})
    if not readings or any(reading.keys() != readings[0].keys() for reading in readings):
        return {}
    as_strings = (
        tuple(error.instance_path)
        for branch in branches
        for error in branch
        if error.kind.name in ("pattern", "minLength", "maxLength")
    )
    return readings[0] if readings[0].keys().isdisjoint(as_strings) else {}


def named(location: Iterable[str | int]) -> str:
    """A place in the arguments, as in `questions[0].options`."""
    text = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
    return f"`{text.removeprefix('.')[:120]}`" if text else "the arguments"


def as_real(location: Iterable[str | int], wanted: str) -> str:
    """The advice for a value that was sent as a string."""
    encoded = "JSON-encoded " if "array" in wanted or "object" in wanted else ""
    return f"pass {named(location)} as a real {wanted}, not a {encoded}string"


def advice(error: Error) -> str:
    """What to change. It quotes the schema, and never the value, which may be a whole file."""
    kind, location = error.kind, error.instance_path
    if branches := _branches(error):
        return _for_alternatives(error, branches)
    if kind.name == "type":
        return _for_type(error, kind.types)
    if kind.name == "required":
        return f"add {named([*location, kind.property])}, which is required"
    if unexpected := getattr(kind, "unexpected", None):
        names = ", ".join(named([*location, str(key)]) for key in unexpected[:8])
        return f"remove {names}, which the tool does not take"
    rule = json.dumps(next(iter(kind.as_dict().values()), ""), default=str)[:_LONGEST_MESSAGE]
    if kind.name == "enum":
        return f"set {named(location)} to one of {rule}"
    return f"make {named(location)} meet the schema's `{kind.name}`: {rule}"


def _for_type(error: Error, types: Iterable[str]) -> str:
    wanted = " or ".join(sorted(set(types)))
    if isinstance(error.instance, str):
        return as_real(error.instance_path, wanted)
    return f"pass {named(error.instance_path)} as {wanted}, not {type_of(error.instance)}"


def _for_alternatives(error: Error, branches: Sequence[Sequence[Error]]) -> str:
    """Speak of the alternative that came nearest, among those of the right type."""
    types: list[str] = []
    near = []
    for branch in branches:
        own = [
            e for e in branch if e.kind.name == "type" and e.instance_path == error.instance_path
        ]
        types += [name for wrong in own for name in wrong.kind.types]
        if not own:
            near.append(branch)
    if not near:
        return _for_type(error, types)
    nearest = min(
        near, key=lambda branch: (any(e.kind.name == "const" for e in branch), len(branch))
    )
    return advice(nearest[0]) if nearest else f"make {named(error.instance_path)} fit only one form"
