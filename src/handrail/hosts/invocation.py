"""The user's command, with the settings that the host would have read."""

import glob
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from handrail.core.errors import UsageError

Json = dict[str, Any]

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])')


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """The disk is behind `read` and `ask`, so that a host's rules stay pure."""

    args: tuple[str, ...]
    """What follows the program's name."""
    environ: dict[str, str]
    home: PurePosixPath
    cwd: PurePosixPath
    root: PurePosixPath
    read: Callable[[PurePosixPath], str | None]
    """A file's text, or None if it cannot be read."""
    ask: Callable[[Sequence[str]], str]
    """What the host prints when run with these arguments."""

    def has(self, *words: str) -> bool:
        """Whether a flag or a subcommand was given."""
        return any(arg.partition("=")[0] in words for arg in self._options)

    def values(self, *flags: str) -> list[str]:
        """The values of a flag, in order."""
        return [value for _, value in self.places(*flags)]

    def value(self, *flags: str) -> str | None:
        """The value of a flag; the last one wins."""
        return next(reversed(self.values(*flags)), None)

    def without(self, *flags: str) -> tuple[str, ...]:
        """The arguments, less a flag and its values."""
        dropped = {index for span, _ in self.places(*flags) for index in span}
        return tuple(arg for index, arg in enumerate(self.args) if index not in dropped)

    def places(self, *flags: str) -> Iterator[tuple[range, str]]:
        """Where each use of a flag stands, and its value."""
        options = self._options
        for index, arg in enumerate(options):
            flag, equals, value = arg.partition("=")
            if flag in flags and equals:
                yield range(index, index + 1), value
            elif flag in flags and index + 1 < len(options):
                yield range(index, index + 2), options[index + 1]

    def folder(self, variable: str, default: str) -> PurePosixPath:
        """The folder that a variable names, or else `default` in the home folder."""
        named = self.environ.get(variable)
        return self.cwd / named if named else self.home / default

    def settings(self, path: PurePosixPath, *, strict: bool = False) -> Json:
        """A JSON settings file. Be `strict` with one that ours replaces: no host will see it."""
        try:
            return parse_settings(self.read(path) or "", str(path))
        except UsageError:
            if strict:
                raise
            return {}

    def dotenv(self, *paths: PurePosixPath) -> dict[str, str]:
        """The variables in the first of these files that exists."""
        text = next((text for text in map(self.read, paths) if text is not None), None)
        if not text:
            return {}
        from dotenv.parser import parse_stream

        return {b.key: b.value for b in parse_stream(io.StringIO(text)) if b.key and b.value}

    def in_project(self, *patterns: str) -> tuple[str, ...]:
        """Globs for settings that a host looks for where it starts and at the project's root."""
        places = dict.fromkeys((self.root, self.cwd))
        return tuple(found for place in places for found in under(place, *patterns))

    @property
    def _options(self) -> tuple[str, ...]:
        return self.args[: self.args.index("--")] if "--" in self.args else self.args


def parse_settings(text: str, source: str) -> Json:
    """A JSON object, which may have comments and trailing commas."""
    bare = _STRING_OR_LAST_COMMA.sub(r"\1", _STRING_OR_COMMENT.sub(r"\1", text))
    try:
        parsed = json.loads(bare.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} is not valid JSON: {error}.") from error
    if not isinstance(parsed, dict):
        raise UsageError(f"{source} must hold a JSON object.")
    return parsed


def dig(settings: object, *keys: str) -> Any:
    """A nested setting, or None."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings


def variables(settings: Json) -> dict[str, str]:
    """The `env` setting."""
    env = settings.get("env")
    entries = env.items() if isinstance(env, dict) else ()
    return {name: str(value) for name, value in entries if value is not None}


def merged(*layers: Json, join: bool = False) -> Json:
    """Later layers win, key by key. With `join`, lists are joined."""
    result: Json = {}
    for layer in layers:
        for key, value in layer.items():
            before = result.get(key)
            if isinstance(before, dict) and isinstance(value, dict):
                value = merged(before, value, join=join)
            elif join and isinstance(before, list) and isinstance(value, list):
                value = before + value
            result[key] = value
    return result


def under(folder: PurePosixPath | str, *patterns: str) -> tuple[str, ...]:
    """Absolute globs."""
    return tuple(f"{glob.escape(str(folder))}/{pattern}" for pattern in patterns)
