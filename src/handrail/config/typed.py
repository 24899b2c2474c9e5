"""Flags that were typed in a subfolder, restated from the project's root."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from handrail.config.places import project_root
from handrail.core.judge import judge_kind

_OWN_BUILD = ("Makefile", "setup.py", "pytest.ini", "tox.ini")


def typed_command(command: str) -> str:
    """The command that does, from the project's root, what this one was meant to do."""
    paths = [word.partition("::")[0] for word in command.split() if re.search(r"\w[./]\w|/$", word)]
    folder = _meant_folder(project_root(), paths)
    if not (folder and command.strip()):
        return command
    simple = not set(command) & set(";&|\n")
    return f"cd {shlex.quote(folder)} {'&&' if simple else '|| exit;'} {command}"


def typed_glob(glob: str) -> str:
    """The same for a glob. One that starts with a wildcard is left as it is."""
    root, text = project_root(), glob.strip()
    if text[:1] in "/*~!'\"":
        return glob
    folder = _meant_folder(root, [text.removeprefix("./").partition("/")[0]])
    return f"{folder}/{text}" if folder else glob


def _meant_folder(root: Path, paths: Sequence[str]) -> str:
    """The nearest folder that holds one of `paths`, or else that has tests or a build."""
    here = Path.cwd()
    inner = [folder for folder in (here, *here.parents) if root in folder.parents]
    named = (f for f in (*inner, root) if any(os.path.lexists(f"{f}/{path}") for path in paths))
    folder = next(named, None) or next(filter(_is_package, inner), root)
    return "" if folder == root else str(folder.relative_to(root))


def _is_package(folder: Path) -> bool:
    names = os.listdir(folder)
    return any(name in _OWN_BUILD or judge_kind(name) in ("manifest", "test") for name in names)
