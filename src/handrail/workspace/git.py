"""Run git on the user's repository."""

import os
from collections.abc import Mapping
from pathlib import Path

from handrail.core.errors import HandrailError
from handrail.process.command import Completed, run_command

# Any other GIT_ variable may point at another repository: git sets several for its hooks.
_KEPT = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_", "GIT_CEILING_", "GIT_EXEC_PATH")
_QUIET = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
_OPTIONS = ("--no-pager", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")


def user_git(
    root: Path | str,
    *args: str,
    input: bytes = b"",
    env: Mapping[str, str] | None = None,
    check: bool = True,
) -> Completed:
    """Run git in `root` with the user's configuration, but no hooks, prompts or optional writes."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_KEPT)
    }
    variables = {**inherited, **_QUIET, **(env or {})}
    done = run_command(["git", *_OPTIONS, *args], cwd=root, env=variables, input=input)
    if check and done.status != 0:
        raise HandrailError(f"git {args[0]} failed: {done.tail(5)}")
    return done


def answer(root: Path | str, *args: str) -> str | None:
    """What git prints, without the last line end. None if it fails."""
    done = user_git(root, *args, check=False)
    return os.fsdecode(done.stdout).removesuffix("\n") if done.status == 0 else None


def head(root: Path | str) -> str | None:
    """The commit that is checked out. None with no repository, or before its first commit."""
    return answer(root, "rev-parse", "--quiet", "--verify", "HEAD")
