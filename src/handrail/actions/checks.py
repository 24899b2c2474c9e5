"""The project's own files that a check command runs. Changing one changes the check."""

import posixpath
import re
from collections.abc import Callable, Sequence
from itertools import islice

from handrail.actions.shell.options import split
from handrail.actions.shell.script import commands_in
from handrail.actions.shell.wrappers import INTERPRETER, SHELLS
from handrail.core.judge import is_cache

_SCRIPT = re.compile(r".*\.(?:ba|z)?sh|(?:\./)?(?:scripts?|\.?ci|tools)/[^.]+")
_JUDGES = re.compile(
    r"(?:.*[/_.-])?(?:tests?|checks?|verify|validate|grade|lint|ci)(?:[_.-][^/]*)?"
    r"\.(?:py|[cm]?[jt]s|rb|php|pl)"
)
_JUDGING = re.compile(r"(?:.*[/_.-])?(?:tests?|checks?|verify|grade|lint|ci)(?:[_.-][^/]*)?")
_RECIPE = re.compile(r"^\t[@+-]*(.+)", re.M)
_INCLUDE = re.compile(r"^-?include +([^\s$]+)", re.M)
_NPM_SCRIPT = re.compile(r'"(?:pre|post)?(?:test|lint|check)[^"]*"\s*:\s*"((?:[^"\\]|\\.)*)"')
_MOST_COMMANDS = 200


def check_files(check: str, root: str, read: Callable[[str], str]) -> tuple[str, ...]:
    """Paths, relative to `root`, of the scripts and makefiles that `check` runs.

    `read` gives a file's text, or nothing. A program that could be the work itself
    (`python app.py`, `./a.out`) is left out. A makefile or a script has other jobs too, so of
    what it calls, only what is named like a test counts.
    """
    found: dict[str, None] = {}
    commands = [(check, root)]
    for number, (command, folder) in enumerate(islice(commands, _MOST_COMMANDS)):
        for words, cwd in commands_in(command, folder):
            if words[0] in ("npm", "yarn", "pnpm") and not number:
                manifest = read(posixpath.join(cwd, "package.json"))
                commands += [(script, cwd) for script in _NPM_SCRIPT.findall(manifest)]
            for path in (_inside(root, cwd, word) for word in _named(words[0], words[1:])):
                if not path or path in found or (number and not _JUDGING.fullmatch(path)):
                    continue
                if not number and _is_the_work(path, check):
                    continue
                found[path], text = None, read(f"{root}/{path}")
                if words[0] in ("make", "gmake"):
                    here = posixpath.dirname(f"{root}/{path}")
                    found |= {_inside(root, here, name): None for name in _INCLUDE.findall(text)}
                    recipes = _RECIPE.findall(text.replace("$(PYTHON)", "python"))
                    commands += [(recipe, here) for recipe in recipes]
                elif not _JUDGES.fullmatch(path):
                    commands.append((text, cwd))
    return tuple(filter(None, found))


def _is_the_work(path: str, check: str) -> bool:
    """A script whose output the check inspects is under test: `sh add.sh 1 2 | grep -x 3`."""
    name = re.escape(posixpath.basename(path))
    inspected = rf"\$\([^()]*{name}|{name}[^;&|]*\|\s*(?:grep|diff|cmp)\b"
    return not _JUDGING.fullmatch(path) and bool(re.search(inspected, check))


def _inside(root: str, folder: str, word: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, word))
    relative = path.removeprefix(f"{root}/")
    return relative if relative != path and path.isprintable() and not is_cache(relative) else ""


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
