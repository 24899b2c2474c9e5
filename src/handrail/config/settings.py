"""Merge flags, `HANDRAIL_*` variables and `handrail.toml`, in that order of precedence."""

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from handrail.config.places import CONFIG_FILE
from handrail.core.errors import UsageError
from handrail.core.paths import checked_glob
from handrail.core.settings import Settings
from handrail.core.usage import Price

_TABLES = ("loops", "prices", "fix")
_GLOBS = ("scope", "protect", "unlock")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = r"(\d+(?:\.\d+)?)\s*(?:([smhd])(?:(?:econd|ec|inute|in|our|r|ay)s?)?)?\s*"
_TYPES = {field.name: field.type for field in msgspec.structs.fields(Settings)}


def load_settings(root: Path, flags: Mapping[str, Any] | None = None) -> Settings:
    """The settings for a project. A flag that is None or empty was not given."""
    return Settings(
        **{
            **file_settings(read_text(root / CONFIG_FILE), root),
            **variable_settings(root),
            **flag_settings(flags or {}, root),
        }
    )


def read_text(path: Path) -> str:
    """A file that a person wrote; empty if there is none."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError as error:
        raise UsageError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error


def file_settings(text: str, root: Path) -> dict[str, Any]:
    """The values in the text of a `handrail.toml`. Keys may use `-` or `_`, in either case."""
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{CONFIG_FILE} is not valid TOML: {error}.") from error
    values = {}
    for key, value in table.items():
        name = _field_name(key)
        if name not in _TYPES:
            close = difflib.get_close_matches(name, _TYPES, 1)
            advice = f"Did you mean `{close[0]}`?" if close else f"Keys: {', '.join(_TYPES)}."
            raise UsageError(f"{CONFIG_FILE} has an unknown key `{key}`. {advice}")
        if name in values:
            raise UsageError(f"{CONFIG_FILE} sets `{name}` twice.")
        if name == "prices" and isinstance(value, dict):
            value = {model: _price(model, table) for model, table in value.items()}
        elif name in _TABLES and isinstance(value, dict):
            value = {_field_name(inner): item for inner, item in value.items()}
        values[name] = _value(name, value, f"`{key}` in {CONFIG_FILE}", root)
    return values


def variable_settings(root: Path) -> dict[str, Any]:
    """The values in the environment. Lists are separated by commas."""
    values = {}
    for name in _TYPES:
        variable = f"HANDRAIL_{name.upper()}"
        value: Any = os.environ.get(variable, "").strip()
        if value and name not in _TABLES:
            if name in (*_GLOBS, "alert"):
                value = [item for item in re.split(r"\s*,\s*(?![^{]*\})", value) if item]
            values[name] = _value(name, value, variable, root)
    return values


def flag_settings(flags: Mapping[str, Any], root: Path) -> dict[str, Any]:
    """The values of flags, or of the library's keyword arguments."""
    if unknown := flags.keys() - _TYPES.keys():
        raise UsageError(f"Unknown setting: {', '.join(sorted(unknown))}.")
    return {
        name: _value(name, value, f"--{name.replace('_', '-')}", root)
        for name, value in flags.items()
        if value is not None and value != ()
    }


def _field_name(key: str) -> str:
    return key.lower().replace("-", "_")


def _price(model: str, table: Any) -> Price:
    source = f"`[prices.{model}]` in {CONFIG_FILE}"
    if isinstance(table, dict):
        if any(isinstance(value, dict) for value in table.values()):
            raise UsageError(f'{source}: quote a name that has a dot, as in [prices."gpt-4.1"].')
        table = {_field_name(key): value for key, value in table.items()}
    try:
        return msgspec.convert(table, Price, strict=False)
    except ValueError as error:
        raise UsageError(f"{source}: {error}.") from error


def _glob(glob: str, root: Path) -> str:
    """`$PWD/src` can reach the project through a link."""
    return checked_glob(os.path.realpath(glob) if os.path.isabs(glob) else glob, str(root))


def _value(name: str, value: Any, source: str, root: Path) -> Any:
    try:
        if name in (*_GLOBS, "alert") and isinstance(value, str):
            value = [value]
        elif name in ("timeout", "check_timeout"):
            value = _seconds(str(value))
        elif isinstance(value, str) and name in _TIDY:
            value = _TIDY[name](value)
        value = msgspec.convert(value, _TYPES[name], strict=False)
        return tuple(_glob(glob, root) for glob in value) if name in _GLOBS else value
    except (ValueError, UsageError) as error:
        raise UsageError(f"{source}: {str(error).rstrip('.')}.") from error


def _seconds(text: str) -> float:
    text = text.strip().lower()
    if re.fullmatch(f"(?>{_DURATION})+", text):
        parts = re.findall(_DURATION, text)
        if seconds := sum(float(amount) * _SECONDS[unit] for amount, unit in parts):
            return float(seconds)
    raise ValueError(f"{text!r} is not a length of time, such as 90s, 30m or 2h")


def _dollars(text: str) -> str:
    amount = text.strip().removeprefix("$")
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", amount):
        raise ValueError(f"{text!r} is not an amount in dollars, such as 5 or 0.50")
    return str(float(amount))


def _on_loop(text: str) -> str:
    if text.lower() not in ("off", "warn", "nudge", "halt"):
        raise ValueError(f"{text!r} is not one of off, warn, nudge and halt")
    return text.lower()


def _upstream(text: str) -> str:
    parts = urlsplit(text.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL that starts with http:// or https://")
    return text.strip()


def _command(text: str) -> str:
    if not text.strip():
        raise ValueError("the command is empty")
    return text


_TIDY: dict[str, Callable[[str], str]] = {
    "budget": _dollars,
    "budget_period": str.lower,
    "on_loop": _on_loop,
    "upstream": _upstream,
    "check": _command,
    "after_edit": _command,
    "trim": lambda text: {"yes": "1", "on": "1", "no": "0", "off": "0"}.get(text.lower(), text),
}
