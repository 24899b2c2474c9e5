"""What a check needs that no checkpoint holds: installed packages, generated files and git.

Installed packages are too large to copy, so they are linked, and `surroundings` watches them.
Other ignored files are set aside at the start, so that a later edit to one cannot reach the check.
"""

import contextlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from handrail.core.judge import is_cache, judge_kind, looks_built
from handrail.verify.disk import entries
from handrail.workspace.git import user_git

NODE_CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")

# Files and bytes. Output gets more room, because the check would write through a link to it.
_ROOM = (1_000, 100 << 20)
_ROOM_FOR_OUTPUT = (20_000, 1 << 30)


class Ignored(Struct, kw_only=True):
    """Ignored paths, by how they reach the clean copy."""

    environments: list[str] = []
    node_modules: list[str] = []
    large: list[str] = []
    small: list[str] = []

    @property
    def linked(self) -> list[str]:
        """Paths in the copy that lead back to the project."""
        return [*self.environments, *self.node_modules, *self.large]


def sort_ignored(root: Path, paths: Sequence[str]) -> Ignored:
    """Caches are left out."""
    found = Ignored()
    for name in dict.fromkeys(_environment_of(root, path.rstrip("/")) for path in sorted(paths)):
        path = root / name
        if _is_environment(path):
            found.environments.append(name)
        elif path.name == "node_modules":
            found.node_modules.append(name)
        elif _is_disposable(name, path) or is_left_out(name):
            continue
        elif looks_built(name) and path.name != "vendor":
            found.small += [name] if _fits(path, *_ROOM_FOR_OUTPUT) else []
        else:
            (found.small if _fits(path, *_ROOM) else found.large).append(name)
    return found


def is_left_out(name: str) -> bool:
    """Runner configuration that git ignores: nobody can review it, or tell who put it there."""
    generated = looks_built(os.path.dirname(name)) or name.endswith(".json")
    return judge_kind(name) == "runner configuration" and not generated


def set_aside(root: Path, names: Sequence[str], folder: Path) -> None:
    """Copy these paths into `folder`, keeping their times, so that `make` sees them as old."""
    for name in names:
        source, kept = root / name, folder / name
        kept.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir() and not source.is_symlink():
            skip = shutil.ignore_patterns("__pycache__")
            with contextlib.suppress(shutil.Error):  # What we cannot read, the check cannot either.
                shutil.copytree(source, kept, True, skip, _copy_file, dirs_exist_ok=True)
        else:
            _copy_file(source, kept)


def borrow_history(top: Path, folder: Path) -> None:
    """Give `folder` a repository of its own, with the history and tags of the one in `top`."""
    clone = ("clone", "-q", "--shared", "--no-checkout", "--template=", str(top), str(folder))
    if user_git(top, *clone, check=False).status != 0:
        return
    user_git(folder, "read-tree", "HEAD", check=False)
    # A test that pushes must not reach the project, nor its real remote.
    origin = user_git(top, "remote", "get-url", "origin", check=False).stdout.decode().strip()
    user_git(folder, "config", "remote.origin.url", origin or os.devnull)
    user_git(folder, "config", "remote.origin.pushurl", os.devnull)


def link_node_modules(live: Path, twin: Path, root: Path, copy: Path) -> None:
    """Link each package apart, so that a workspace's own packages resolve inside the copy."""
    twin.mkdir(parents=True, exist_ok=True)
    for entry in list(os.scandir(live)):
        if entry.name in NODE_CACHES:
            continue
        if entry.name == ".bin" or entry.name.startswith("@"):
            if entry.is_dir():
                link_node_modules(Path(entry), twin / entry.name, root, copy)
            continue
        target = os.path.realpath(entry) if entry.is_symlink() else entry.path
        inner = target.removeprefix(str(root))
        if inner != target and inner[:1] in ("", "/") and "/node_modules/" not in inner:
            target = f"{copy}{inner}"
        os.symlink(target, f"{twin}/{entry.name}")


def _environment_of(root: Path, name: str) -> str:
    """A virtual environment that ignores its own content is listed piece by piece."""
    parent = os.path.dirname(name)
    return parent if parent and _is_environment(root / parent) else name


def _is_environment(path: Path) -> bool:
    return os.path.exists(path / "pyvenv.cfg") or os.path.exists(path / "conda-meta")


def _is_disposable(name: str, path: Path) -> bool:
    tagged = os.path.exists(path / "CACHEDIR.TAG") or os.path.exists(path / ".rustc_info.json")
    return tagged or (is_cache(name) and not name.endswith(".egg-info"))


def _fits(path: Path, files: int, size: int) -> bool:
    if path.is_symlink() or not path.is_dir():
        return os.path.lexists(path) and path.lstat().st_size <= size
    for entry in entries(path):
        files, size = files - 1, size - entry.stat(follow_symlinks=False).st_size
        if files < 0 or size < 0:
            return False
    return True


def _copy_file(source: Path | str, target: Path | str) -> None:
    if os.path.islink(source) or (os.path.isfile(source) and os.access(source, os.R_OK)):
        shutil.copy2(source, target, follow_symlinks=False)
