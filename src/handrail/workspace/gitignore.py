"""One ignore file, by the rules of gitignore(5)."""

import itertools
import re
from functools import cached_property

_TRAILING_SPACES = re.compile(r"(?<!\\) +\Z")
_UNCLOSED = re.compile(r"(?<!\\)\[[^\]]*\Z")
_WILDCARD = re.compile(r"[*?\[\\]")


class IgnoreFile:
    """Patterns are compiled on first use: a project of tracked files never needs them."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """Whether it ignores a path below its own folder. None if no pattern matches."""
        end = "/" if is_folder else ""
        name = path.rpartition("/")[2] + end
        for ignores, by_name, by_path in self._groups:
            if by_name.match(name) or by_path.match(path + end):
                return ignores
        return None

    @cached_property
    def _groups(self) -> list[tuple[bool, re.Pattern[str], re.Pattern[str]]]:
        """Runs of patterns with the same effect, last first, because the last match wins."""
        text = self._content.decode("utf-8-sig", "surrogateescape")
        lines = (_TRAILING_SPACES.sub("", line) for line in re.split(r"\r?\n", text))
        wanted = [line for line in lines if line.strip("!/") and not line.startswith("#")]
        groups = []
        for negated, run in itertools.groupby(reversed(wanted), lambda line: line[0] == "!"):
            patterns = [line[1:] if negated else line for line in run]
            names = [p for p in patterns if "/" not in p.rstrip("/")]
            paths = [p.removeprefix("/") for p in patterns if "/" in p.rstrip("/")]
            groups.append((not negated, _any_of(names), _any_of(paths)))
        return groups


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{_expression(p)})" for p in patterns) or "(?!)")


def _expression(pattern: str) -> str:
    if not _WILDCARD.search(pattern):
        return rf"{re.escape(pattern)}/?\Z"
    if _UNCLOSED.search(pattern):
        return "(?!)"
    from wcmatch import glob

    # For git, `a/**` is what is inside `a`. For wcmatch it is `a` too.
    pattern = re.sub(r"/\*\*(/?)\Z", r"/**/*\1", pattern)
    found = glob.translate(pattern, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX)[0]
    return found[0] if found else "(?!)"
