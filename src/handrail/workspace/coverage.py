"""Which paths a checkpoint holds. The rules are learnt in the first scan and then stand."""

import contextlib
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from msgspec import Struct

from handrail.core.judge import looks_built
from handrail.core.paths import is_cache, is_protected, is_sealed, judge_kind
from handrail.core.policy import Policy
from handrail.workspace.borrow import tracked_files
from handrail.workspace.gitignore import IgnoreFile
from handrail.workspace.trees import join, parents

Cover = Literal["public", "private"] | None

# A folder that holds one of these is a virtual environment or a cache, whatever its name.
MARKERS = frozenset({"pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"})
UNDO_SCRATCH = ".handrail-undo.tmp"
_GIT_FILES = re.compile(r"\.git(?:/config|/hooks(?:/.*(?<!\.sample))?)?", re.DOTALL)
# What `git push -u`, `git remote add` and their like write: it runs nothing.
_ROUTINE_CONFIG = re.compile(
    rb"^\[(?:branch|remote|user|submodule|lfs|gc|maintenance|pull|push|fetch|commit|tag|init"
    rb"|advice|color|safe|rerere|gui)\b[^\]\n]*\][ \t]*\n"
    rb"(?:\t(?!update|uploadpack|receivepack|templatedir)[\w.-]+ = .*\n)*(?=\[|\Z)"
    rb"|^\t(?:autocrlf|filemode|ignorecase|quotepath|longpaths) = \w+\n",
    re.MULTILINE | re.IGNORECASE,
)


class Rules(Struct, kw_only=True):
    """What the first scan learnt. A stored format, so paths are bytes."""

    outer: list[tuple[bytes, bytes]] = []
    """Ignore files from outside the project, weakest first: its path from there, and the text."""
    inner: dict[bytes, bytes] = {}
    """The ignore file of each folder that has one."""
    repositories: list[bytes] = []
    left_out: dict[bytes, int] = {}
    """The inode of each topmost ignored path."""
    marked: list[bytes] = []
    protect: list[bytes] = []
    sealed: list[bytes] = []
    logs: list[bytes] = []
    """The files that the run's own output goes to."""


class Coverage:
    """Tracked files are always covered. Ignored ones are covered privately if they are guarded."""

    def __init__(self, root: str, state: Path, rules: Rules) -> None:
        self.rules = rules
        self.learning = False
        self._root = root
        self._state = os.path.relpath(state, root)
        self._policy = Policy(
            root=root,
            protect=tuple(map(os.fsdecode, rules.protect)),
            sealed=tuple(map(os.fsdecode, rules.sealed)),
        )
        inside = (*self._policy.protect, *(g.removeprefix(f"{root}/") for g in self._policy.sealed))
        self._guarded = [re.split(r"/?[^/]*[*?\[{]", glob)[0] for glob in inside]
        self.learn_outer(rules.outer)
        self._inner = {os.fsdecode(path): IgnoreFile(text) for path, text in rules.inner.items()}
        self._repositories = set(map(os.fsdecode, rules.repositories))
        self._marked = set(map(os.fsdecode, rules.marked))
        self._logs = {os.path.relpath(os.fsdecode(path), root) for path in rules.logs}
        self.tracked: set[str] = set()
        self._tracked_folders: set[str] = set()
        self._start_folders: set[str] = set()
        self._ignored_folders = {"": False}

    def learn_outer(self, files: list[tuple[bytes, bytes]]) -> None:
        """Apply the ignore files from outside the project."""
        self.rules.outer = files
        self._outer = [(os.fsdecode(path), IgnoreFile(text)) for path, text in reversed(files)]

    def track(self, files: Collection[str]) -> None:
        """These files are covered whatever the ignore files say."""
        if not self._state.startswith("../"):
            files = [path for path in files if not path.startswith(f"{self._state}/")]
        self.tracked.update(files)
        folders = {path.rpartition("/")[0] for path in files}
        self._tracked_folders.update(folders, *map(parents, folders))

    def settle(self, folders: Collection[str]) -> None:
        """The start held these folders, so a marker put there later hides nothing."""
        self._start_folders = set(folders)
        self.learning = False

    def enter(self, folder: str, names: Collection[str]) -> bool:
        """Take note of what a folder holds. False if that shows it to be a cache."""
        if folder and folder not in self._start_folders and not MARKERS.isdisjoint(names):
            self._marked.add(folder)
            self._ignored_folders[folder] = True
            if self.learning:
                self.rules.marked.append(os.fsencode(folder))
            return folder in self._tracked_folders
        if self.learning and ".gitignore" in names:
            text = read_ignore_file(Path(self._root, folder, ".gitignore"))
            self.rules.inner[os.fsencode(folder)] = text
            self._inner[folder] = IgnoreFile(text)
        if self.learning and ".git" in names:
            self.rules.repositories.append(os.fsencode(folder))
            self._repositories.add(folder)
            if folder:
                self.track([join(folder, p) for p in tracked_files(Path(self._root, folder))])
        return True

    def cover(self, path: str, is_folder: bool) -> Cover:
        """How a path is held, given that its folder is."""
        if path in (self._tracked_folders if is_folder else self.tracked):
            return "public"
        name = path.rpartition("/")[2]
        if name == ".git" or path.startswith(".git/"):
            return "private" if "" in self._repositories and _GIT_FILES.fullmatch(path) else None
        if name == UNDO_SCRATCH or path == self._state or path in self._logs:
            return None
        if not self._ignored(path, is_folder):
            return "public"
        guarded = self._leads_to_guarded(path) if is_folder else self._is_guarded(path)
        return "private" if guarded and not is_cache(path) else None

    def holds(self, path: str, is_folder: bool) -> bool:
        """Whether scans reach a path at all."""
        return bool(self.cover(path, is_folder)) and all(self.cover(p, True) for p in parents(path))

    def ignores(self, path: str, is_folder: bool) -> bool:
        """Whether the rules leave out a path, which need not exist."""
        if path in (self._tracked_folders if is_folder else self.tracked):
            return False
        return self._ignored(path, is_folder)

    def _ignored(self, path: str, is_folder: bool) -> bool:
        folder = path.rpartition("/")[0]
        if folder not in self._ignored_folders:
            for above in reversed(list(parents(path))):
                if above not in self._ignored_folders:
                    self._ignored_folders[above] = self._ignored(above, True)
        if self._ignored_folders[folder] or (is_folder and path in self._marked):
            return True
        return is_cache(path) or self._matched(path, is_folder)

    def _matched(self, path: str, is_folder: bool) -> bool:
        """The nearest ignore file with an opinion decides. A nested repository starts afresh."""
        for folder in (*parents(path), ""):
            if file := self._inner.get(folder):
                verdict = file.verdict(path[len(folder) :].lstrip("/"), is_folder)
                if verdict is not None:
                    return verdict
            if folder and folder in self._repositories:
                return False
        verdicts = (file.verdict(prefix + path, is_folder) for prefix, file in self._outer)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _is_guarded(self, path: str) -> bool:
        """The judge, less what running the tests or a build writes under a judge's name."""
        if is_protected(self._policy, path) or is_sealed(self._policy, path):
            return True
        folder, _, name = path.rpartition("/")
        kind = judge_kind(path)
        if kind in ("test", "snapshot"):
            return judge_kind(name) == "test" and not looks_built(path)
        return kind not in (None, "lockfile") and not looks_built(folder)

    def _leads_to_guarded(self, folder: str) -> bool:
        for start in filter(None, self._guarded):
            if f"{start}/".startswith(f"{folder}/") or folder.startswith(f"{start}/"):
                return True
        kind = judge_kind(f"{folder.rpartition('/')[2]}/file")
        return kind in ("test", "git hook") and not looks_built(folder)


def without_routine(config: bytes) -> bytes:
    """Git's configuration, less the sections that ordinary use of git rewrites."""
    return _ROUTINE_CONFIG.sub(b"", config)


def read_ignore_file(path: Path) -> bytes:
    """Its text; nothing if git would not read it either."""
    with contextlib.suppress(OSError):
        if path.is_file():
            return path.read_bytes()
    return b""
