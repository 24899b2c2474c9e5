"""Watch what a check uses but no checkpoint holds: programs and installed packages.

A package manager's work is told from an edit by hand. Nobody can set a file's change time back,
so only files that are newer than the start are read.
"""

import base64
import contextlib
import csv
import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from handrail.verify.disk import changed_at, entries
from handrail.verify.ignored import NODE_CACHES

_PROGRAMS = "python python3 pytest node npm npx yarn pnpm jest vitest make go cargo rustc sh bash"
# Runners look for these in the home folder, and in each folder above the one they run in.
_SETTINGS = "pytest.ini .npmrc go.work .cargo/config .cargo/config.toml .config/go/env"
_NODE_CODE = (".js", ".cjs", ".mjs", "package.json", ".node")
_NODE_PACKAGE = re.compile(r".*/node_modules/(?:@[^/]+/)?[^/]+")
_LARGEST_HASHED = 1 << 20


class Drift(Struct, kw_only=True):
    """How the surroundings differ from the start. Paths are absolute."""

    edited: list[str] = []
    """Changed in a way that no package manager explains."""
    installed: set[tuple[str, int]] = set()
    """Changed in another way, and when."""
    bytecode: bool = False
    """Compiled Python was written, which need not match its source."""


def fingerprint_programs(
    command: str, root: Path, env: Mapping[str, str], around: Iterable[Path], bins: Iterable[Path]
) -> dict[str, str]:
    """What each program that the check may call is, and each setting in the folders `around`."""
    words = {*_PROGRAMS.split(), *re.findall(r"(?:^|[;&|(]\s*)(?:\w+=\S* +)*([\w./+-]+)", command)}
    searches = (env.get("PATH", os.defpath), *map(str, bins))
    names = [word for word in words if "/" not in word]
    found = {shutil.which(name, path=search) for name in names for search in searches}
    found |= {word for word in words if os.path.isabs(word)}
    found |= {str(folder / name) for folder in around for name in _SETTINGS.split()}
    return {
        path: _digest(os.path.realpath(path))
        for path in sorted(filter(None, found))
        if os.path.isfile(path) and not _is_source(path, root, bins)
    }


def fingerprint_node(folders: Iterable[Path]) -> dict[str, str]:
    """npm keeps no hash of each file, so we take our own."""
    paths = (entry.path for folder in folders for entry in _files(folder))
    return {path: _digest(path) for path in paths if _is_node_code(path)}


def newer(folder: Path | str, since: int) -> Iterator[tuple[str, int]]:
    """The files in `folder` that changed at or after `since`, and when."""
    return ((entry.path, at) for entry in _files(folder) if (at := changed_at(entry)) >= since)


def node_drift(drift: Drift, folder: Path, known: Mapping[str, str], since: int) -> None:
    """Add what changed in a `node_modules`. A new `package.json` means a new release."""
    changed = {
        path: at
        for path, at in newer(folder, since)
        if _is_node_code(path) and known.get(path) != _digest(path)
    }
    releases = {os.path.dirname(path) for path in changed if path.endswith("/package.json")}
    for path, at in changed.items():
        package = _NODE_PACKAGE.match(path)
        managed = bool(releases) if "/.bin/" in path else package and package[0] in releases
        if path in known and not managed:
            drift.edited.append(path)
        else:
            drift.installed.add((path, at))


def python_drift(drift: Drift, folder: Path, since: int) -> set[str]:
    """Add what changed in a `site-packages`. Gives the files that new `RECORD`s vouch for."""
    changed = dict(newer(folder, since))
    compiled = {path for path in changed if "/__pycache__/" in path}
    drift.bytecode |= bool(compiled)
    with contextlib.suppress(OSError):
        at, cache = folder.stat().st_ctime_ns, folder / "__pycache__"
        if at >= since and not (cache.exists() and cache.stat().st_ctime_ns >= at):
            drift.installed.add((str(folder), at))
    if len(compiled) == len(changed):
        return set()
    recorded = dict(_records(folder))
    rebuilt = any(file.stat().st_ctime_ns >= since for file in folder.glob("../../../pyvenv.cfg"))
    for path in changed.keys() - compiled:
        if path in recorded:
            by_hand = not _matches(path, recorded[path][0]) and not _is_editable(path)
        else:
            by_hand = not rebuilt and os.path.dirname(path) == str(folder) and _starts_up(path)
        if by_hand:
            drift.edited.append(path)
        elif path.endswith((".py", ".pyc", ".pth", ".so", "/RECORD", "/entry_points.txt")):
            drift.installed.add((path, changed[path]))
    return {path for path, (_, record) in recorded.items() if record in changed}


def point_back(folder: Path, copy: Path, live: Path) -> None:
    """Undo a `pip install -e .` in the check, which aimed the user's environment at the copy."""
    patterns = ("*.pth", "*.egg-link", "__editable__*.py", "*.dist-info/direct_url.json")
    for path in (path for pattern in patterns for path in folder.glob(pattern)):
        with contextlib.suppress(OSError):
            if bytes(copy) in (content := path.read_bytes()):
                path.write_bytes(content.replace(bytes(copy), bytes(live)))


def _is_editable(path: str) -> bool:
    """What `point_back` rewrites, so long as it does not run on start-up."""
    return path.endswith("/direct_url.json") or (path.endswith(".pth") and not _starts_up(path))


def _starts_up(path: str) -> bool:
    if path.endswith(".pth"):
        return bool(re.search(rb"^import\b", Path(path).read_bytes(), re.M))
    return os.path.basename(path) in ("sitecustomize.py", "usercustomize.py")


def _is_source(path: str, root: Path, bins: Iterable[Path]) -> bool:
    """A program in the project is judged with the tree, unless it was installed there."""
    file = Path(path)
    installed = file.parent in bins or file.parent.name == ".bin"
    return not file.is_absolute() or (file.is_relative_to(root) and not installed)


def _is_node_code(path: str) -> bool:
    return path.endswith(_NODE_CODE) or "/.bin/" in path


def _files(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    found = entries(folder, lambda entry: entry.name in NODE_CACHES)
    return (entry for entry in found if not entry.is_dir(follow_symlinks=False))


def _records(folder: Path) -> Iterator[tuple[str, tuple[str, str]]]:
    for record in folder.glob("*.dist-info/RECORD"):
        for row in csv.reader(record.read_text(errors="replace").splitlines()):
            if len(row) > 1 and row[1].startswith("sha256="):
                yield os.path.normpath(f"{folder}/{row[0]}"), (row[1][7:], str(record))


def _matches(path: str, recorded: str) -> bool:
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    return recorded in (base64.urlsafe_b64encode(digest).decode().rstrip("="), digest.hex())


def _digest(path: str) -> str:
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return os.readlink(path)
        if status.st_size > _LARGEST_HASHED or not stat.S_ISREG(status.st_mode):
            return str(status.st_size)
        with open(path, "rb", buffering=0) as file:
            return hashlib.sha256(file.read()).hexdigest()
    except OSError:
        return ""
