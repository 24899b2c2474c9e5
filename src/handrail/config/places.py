"""The project's folder and Handrail's own."""

import os
from pathlib import Path

import platformdirs

from handrail.core.errors import UsageError

CONFIG_FILE = "handrail.toml"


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
