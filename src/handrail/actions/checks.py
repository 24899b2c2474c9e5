"""The project's own files that a check command runs. Changing one changes the check."""

import posixpath
import re
from collections.abc import Sequence

from handrail.actions.shell.options import split
from handrail.actions.shell.script import commands_in
from handrail.actions.shell.wrappers import INTERPRETER, SHELLS
from handrail.core.judge import is_cache

_SCRIPT = re.compile(r".*\.(?:ba|z)?sh|(?:\./)?(?:scripts?|\.?ci|tools)/[^.]+")
_JUDGES = re.compile(
    r"(?:.*[/_.-])?(?:tests?|checks?|verify|validate|grade|lint|ci)(?:[_.-][^/]*)?"
    r"\.(?:py|[cm]?[jt]s|rb|php|pl)"
)


def check_files(check: str, root: str) -> tuple[str, ...]:
    """Paths, relative to `root`, of the scripts and makefiles that `check` names.

    A program that could be the work itself (`python app.py`, `./a.out`) is left out.
    """
    paths = (
        posixpath.normpath(posixpath.join(cwd, word))
        for words, cwd in commands_in(check, root)
        for word in _named(words[0], words[1:])
    )
    inside = (path.removeprefix(f"{root}/") for path in paths if path.startswith(f"{root}/"))
    return tuple(dict.fromkeys(p for p in inside if p.isprintable() and not is_cache(p)))


def _named(name: str, words: Sequence[str]) -> list[str]:
    if name in ("make", "gmake"):
        found = split(words, "f C file directory")
        makefile = found.value("f", "file") or "Makefile"
        return [posixpath.join(found.value("C", "directory") or "", makefile)]
    if name in SHELLS or name in (".", "source"):
        found = split(words, "o", in_order=True)
        sourced = [word for word in found.operands[:1] if not word.endswith("activate")]
        return [] if found.has("c", "n") else sourced
    if INTERPRETER.fullmatch(name):
        return [
            word for word in split(words, in_order=True).operands[:1] if _JUDGES.fullmatch(word)
        ]
    return [name] if "/" in name and (_SCRIPT.fullmatch(name) or _JUDGES.fullmatch(name)) else []
