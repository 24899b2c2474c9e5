"""The project's folder and Handrail's own."""

import os
import shlex
from pathlib import Path

import platformdirs

from handrail.core.errors import UsageError

CONFIG_FILE = "handrail.toml"
_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml")


def state_folder() -> Path:
    """Where journals and checkpoints live: `HANDRAIL_HOME`, or the user's state folder."""
    chosen = os.environ.get("HANDRAIL_HOME") or platformdirs.user_state_dir("handrail")
    return Path(chosen).expanduser().resolve()


def project_root(start: Path | None = None) -> Path:
    """The nearest folder at or above `start` with a `handrail.toml` or a `.git`; else `start`.

    The home folder never counts from below, because people keep their dotfiles in git.
    """
    try:
        start = (start or Path.cwd()).resolve()
    except FileNotFoundError as error:
        raise UsageError("The current folder no longer exists.") from error
    home = Path.home().resolve()
    for folder in (start, *start.parents):
        if folder == home:
            break
        if (folder / CONFIG_FILE).is_file() or (folder / ".git").exists():
            return folder
    return start


def typed_command(command: str) -> str:
    """The command that does, from the project's root, what this one does where it was typed."""
    package = _package(project_root())
    if not (package and command.strip()):
        return command
    simple = not set(command) & set(";&|\n")
    return f"cd {shlex.quote(package)} {'&&' if simple else '|| exit;'} {command}"


def typed_glob(glob: str) -> str:
    """A glob that was typed inside a package counts from there, unless it only fits the root."""
    root = project_root()
    package, first = _package(root), glob.partition("/")[0]
    if not (package and first) or first[0] in "*~!":
        return glob
    if os.path.lexists(root / first) and not os.path.lexists(root / package / first):
        return glob
    return f"{package}/{glob}"


def _package(root: Path) -> str:
    """In a project of several packages, the one that holds the current folder. Else empty."""
    here = Path.cwd()
    inner = (folder for folder in (here, *here.parents) if root in folder.parents)
    found = (folder for folder in inner if any((folder / name).exists() for name in _MANIFESTS))
    return next((str(folder.relative_to(root)) for folder in found), "")
