"""Globs as people type them. `*` stays in one folder, `**` crosses folders, and a plain name
covers everything below it."""

import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache

from handrail.core.errors import UsageError

_LONGEST = 4096
_MOST_ALTERNATIVES = 1000
_WILDCARD = re.compile(r"[*?]")
_SPECIAL = re.compile(r"[*?\[{\\]")


def matches(globs: Iterable[str], path: str, *, any_case: bool = False) -> bool:
    """Whether a glob covers `path`. Relative globs never cover an absolute path."""
    return bool(globs and _matcher(tuple(globs), path.startswith("/"), any_case).match(path))


def checked_glob(glob: str, root: str) -> str:
    """The one spelling of what a person typed: relative inside `root`, absolute outside it."""
    text = glob.strip(" \t\r\n\ufeff")
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    if text.startswith("~/"):
        text = posixpath.expanduser(text)
    if root and f"{text}/".startswith(f"{root}/"):
        text = f".{text[len(root) :]}"
    if fault := _fault(text):
        raise UsageError(f"{glob[:200]!r} is not a usable glob: {fault}.")
    tidy = re.sub("^/+", "/", posixpath.normpath(text))
    if tidy == ".":
        return "**"
    return f"{tidy.rstrip('/')}/**" if text.endswith("/") and not tidy.endswith("**") else tidy


def _fault(text: str) -> str | None:
    if not text.strip():
        return "it is empty"
    if len(text) > _LONGEST:
        return f"it is longer than {_LONGEST} characters"
    if re.search(r"[\x00-\x1f]", text):
        return "it holds a line break or another control character"
    if text.startswith("!"):
        return "globs cannot be negated; use --protect to keep the agent out of a path"
    if re.search(r"\\(?![\[\]{}()])", text):
        return "separate folders with /, not \\"
    if posixpath.normpath(text).split("/")[0] == ".." or re.search(r"\*/\.\.(/|$)", text):
        return "`..` leaves the project; give an absolute path for a place outside it"
    if "***" in text:
        return "use * for one folder and ** for any depth"
    return _bracket_fault(re.sub(r"\\.", "", text)) or _size_fault(text)


def _bracket_fault(text: str) -> str | None:
    for opening, closing in ("[]", "{}"):
        if text.count(opening) != text.count(closing) or text.find(opening) > text.find(closing):
            return f"its {opening} and {closing} do not pair up"
    if "{" not in text and re.search(r"\*,|,.*\*", text):
        return "give each glob on its own, or write alternatives as {a,b}"
    return None


def _size_fault(text: str) -> str | None:
    try:
        _matcher((text,), text.startswith("/"), False)
    except Exception:  # wcmatch keeps the class of its limit error private
        return f"it is malformed, or expands to more than {_MOST_ALTERNATIVES} alternatives"
    return None


@lru_cache(maxsize=1024)
def _matcher(globs: tuple[str, ...], absolute: bool, any_case: bool) -> re.Pattern[str]:
    parts = [
        part
        for glob in globs
        if glob and glob.startswith("/") == absolute
        for part in _expressions(glob)
    ]
    flags = re.DOTALL | (re.IGNORECASE if any_case else 0)
    return re.compile("|".join(f"(?:{part})" for part in parts) or "(?!)", flags)


def _expressions(glob: str) -> list[str]:
    """The glob as a literal name, as a pattern, and as a pattern with literal brackets."""
    base = glob.removesuffix("/**")
    literal = rf"{re.escape(base)}(?:/|\Z)"
    if not _SPECIAL.search(base):
        return [literal]
    from wcmatch import glob as wcglob

    patterns = {glob, re.sub(r"(?<!\\)\[", r"\\[", glob)}
    if not _WILDCARD.search(glob):
        patterns |= {f"{pattern}/**" for pattern in patterns}
    flags = wcglob.GLOBSTAR | wcglob.DOTGLOB | wcglob.BRACE | wcglob.FORCEUNIX
    found = wcglob.translate(sorted(patterns), flags=flags, limit=4 * _MOST_ALTERNATIVES)[0]
    return [literal, *found]
