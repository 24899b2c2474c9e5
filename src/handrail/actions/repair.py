"""Repair a tool call that fails its own schema, where the repair is certain and loses nothing.

The validator says where the call is wrong, so a value that the schema accepts is never looked at.
"""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from handrail.actions import files, literals, mismatches
from handrail.actions.mismatches import Error, Location, named, type_of, value_at
from handrail.actions.schemas import compiled

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_MOST_ROUNDS = 16
_MOST_TOLD = 8
_DECORATION = re.compile(r"^(?:functions?|tools?|default_api|proxy|mcp)[.:/_](?!_)|<\|.*")


class Repaired(Struct, frozen=True):
    """The call as it should run, and as it should be replayed."""

    name: str
    arguments: str
    """JSON text."""
    repairs: tuple[str, ...]
    """What was done. These name arguments, and never hold their values."""


class Unrepairable(Struct, frozen=True):
    """A call that must not run."""

    error: str
    """What to tell the model."""
    code: Literal["CUT_OFF", "INVALID_ARGUMENTS", "UNKNOWN_TOOL"]


class Toolset:
    """The tools that a request declares. Keep it: each schema is compiled once, on first use."""

    def __init__(self, schemas: Mapping[str, Any]) -> None:
        """A tool whose schema is None takes free text."""
        self._schemas = schemas
        self._validators: dict[str, Validator] = {}

    def repair(
        self, name: str, arguments: str, cut_off: bool = False
    ) -> Repaired | Unrepairable | None:
        """None if the call should go on unchanged.

        `cut_off` says that the reply hit its output limit in this call. Even arguments that look
        whole are then refused, because some servers close the brackets themselves.
        """
        if cut_off:
            return _cut_off(name)
        tool = name if name in self._schemas else _one_match(name, self._schemas)
        if tool is None:
            return _unknown(name, self._schemas)
        outcome = None
        if self._schemas[tool] is not None and not self._valid(tool, arguments):
            outcome = _mended(tool, arguments, self._validators[tool])
        if tool == name or isinstance(outcome, Unrepairable):
            return outcome
        outcome = outcome or Repaired(tool, arguments if arguments.strip() else "{}", ())
        renamed = f"tool name `{name[:100]}` read as `{tool}`"
        return Repaired(tool, outcome.arguments, (renamed, *outcome.repairs))

    def _valid(self, tool: str, arguments: str) -> bool:
        if tool not in self._validators:
            self._validators[tool] = compiled(self._schemas[tool])
        try:
            value = msgspec.json.decode(arguments or "{}")
            return isinstance(value, dict) and self._validators[tool].is_valid(value)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return False


def _one_match(name: str, declared: Iterable[str]) -> str | None:
    """The only tool that differs in case or separators, or by a known prefix. Never a near miss."""
    for wanted in (_folded(name), _folded(_DECORATION.sub("", name))):
        if found := [tool for tool in declared if wanted and _folded(tool) == wanted]:
            return found[0] if len(found) == 1 else None
    found = [tool for tool in declared if name and tool.endswith((f"__{name}", f".{name}"))]
    return found[0] if len(found) == 1 else None


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _mended(tool: str, text: str, validator: "Validator") -> Repaired | Unrepairable | None:
    try:
        value, notation = literals.read(text.strip() or "{}")
    except ValueError as error:
        if literals.is_unfinished(text):
            return _cut_off(tool)
        return _invalid(tool, [f"send the arguments as one valid JSON object ({error})"])
    repairs = [] if notation == "JSON" else [f"arguments read as {notation}"]
    decoded: dict[Location, str] = {}
    try:
        value, errors = _settled(_unwrapped(value, repairs), validator, decoded)
    except ValueError as error:
        return _invalid(tool, [f"send the arguments as one valid JSON object ({error})"])
    if errors:
        sent_as_strings = (
            mismatches.as_real(*each) for each in decoded.items() if each[1] != "text"
        )
        told = [*map(mismatches.advice, errors[:_MOST_TOLD]), *sent_as_strings]
        return _invalid(tool, told)
    repairs += [
        f"{named(at)} written out as JSON text"
        if kind == "text"
        else f"{named(at)} decoded from a string to {kind}"
        for at, kind in list(decoded.items())[:100]
    ]
    return Repaired(tool, literals.written(value), tuple(repairs)) if repairs else None


def _unwrapped(value: Any, repairs: list[str]) -> Any:
    """Arguments are an object in every dialect, whether or not the schema says so."""
    if isinstance(value, str):
        try:
            inner = mismatches.decoded(value)[0]
        except ValueError:
            return value
        if isinstance(inner, dict):
            repairs.append("arguments were encoded twice")
            return inner
    return value


def _settled(
    value: Any, validator: "Validator", decoded: dict[Location, str]
) -> tuple[Any, list[Error]]:
    """Decode until nothing more is certain. Each round can uncover another layer of strings."""
    for _ in range(_MOST_ROUNDS):
        found = validator.iter_errors(literals.plain(value))
        errors = [error for error in found if not _undecided(error)]
        changes: dict[Location, Any] = {}
        for error in errors:
            changes |= mismatches.encoded_values(error, value) or _json_file(error, value)
        changes.pop((), None)
        if not changes:
            break
        for location, new in sorted(changes.items(), key=lambda change: -len(change[0])):
            value_at(value, location[:-1])[location[-1]] = new
            decoded[location] = "text" if isinstance(new, str) else type_of(new)
    return value, errors


def _undecided(error: Error) -> bool:
    """A pattern too slow to run is the schema's fault."""
    return bool(error.kind.name == "pattern" and "error" in error.kind.as_dict())


def _json_file(error: Error, root: Any) -> dict[Location, str]:
    """An object given as the content of a `.json` file can only mean its JSON text."""
    location = tuple(error.instance_path)
    if error.kind.name != "type" or "string" not in error.kind.types or len(location) != 1:
        return {}
    content = value_at(root, location)
    if not isinstance(root, dict) or not isinstance(content, dict | list):
        return {}
    path = files.first_text(files.folded(root), files.PATH) or ""
    is_content = not files.folded({location[0]: None}).keys().isdisjoint(files.TEXT)
    if is_content and path.lower().endswith(".json"):
        return {location: f"{literals.written(content, '')}\n"}
    return {}


def _invalid(tool: str, changes: list[str]) -> Unrepairable:
    told = "; ".join(list(dict.fromkeys(changes))[:_MOST_TOLD])
    error = f"`{tool}` was not run: its arguments do not fit its schema. Call it again, and {told}."
    return Unrepairable(literals.plain(error), "INVALID_ARGUMENTS")


def _cut_off(name: str) -> Unrepairable:
    error = (
        f"`{name[:100]}` was not run: the call was cut off before its end, and part of a call is "
        "never run. Send it again in full. If it was long, split the work into smaller calls."
    )
    return Unrepairable(literals.plain(error), "CUT_OFF")


def _unknown(name: str, declared: Iterable[str]) -> Unrepairable:
    nearest = difflib.get_close_matches(name[:100], list(declared), 20, 0)
    error = f"There is no tool named `{name[:100]}`. Use one of: {', '.join(nearest) or 'none'}."
    return Unrepairable(literals.plain(error), "UNKNOWN_TOOL")
