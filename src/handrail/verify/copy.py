"""The folder, outside the project, where checks run.

It is written whole once. Before each later run, whatever a check (or anyone) left, changed or
removed is put right and only the difference between the two trees is written.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from handrail.core.checkpoints import Checkpoint
from handrail.verify.disk import changed_at, entries, next_moment
from handrail.verify.ignored import Ignored, borrow_history, link_node_modules, set_aside
from handrail.workspace.workspace import Workspace

_MANIFESTS = ("Cargo.toml", "go.mod", "go.work", "package.json", "pyproject.toml")
_MOST_NEIGHBOURS = 200
_NEIGHBOUR = re.compile(rb"(?<![\w./])\.\./(\.?\w[\w.-]*)")


class CleanCopy:
    """`root` is the project's twin. In a larger repository, the rest of it is linked around."""

    def __init__(
        self,
        workspace: Workspace,
        scratch: Path,
        ignored: Ignored,
        hidden: Sequence[str] = (),
        command: str = "",
    ) -> None:
        """`hidden` are files of the checkpoints that the copy never gets."""
        self._hidden = hidden
        self._nothing = Checkpoint(id="", tree=workspace.trees.write({}).hex(), name="", at=0)
        self._workspace = workspace
        self._live = Path(workspace.root)
        top = _repository_around(self._live)
        twin = scratch / "copy.d" / (top.name or "project")
        self.root = twin / self._live.relative_to(top)
        self.kept = scratch / "kept"
        self._small = ignored.small
        self._holds: Checkpoint | None = None
        self._names: set[str] = set()
        self._shown_at = 0
        self._extras: list[str] = []
        if (top / ".git").exists():
            borrow_history(top, self.kept if top == self._live else twin)
        self.root.mkdir(parents=True, exist_ok=True)
        set_aside(self._live, ignored.small, self.kept)
        _link_neighbours(top, twin, command)
        for depth in range(len(self._live.relative_to(top).parts)):
            for entry in self._live.parents[depth].iterdir():
                if not (link := self.root.parents[depth] / entry.name).exists():
                    link.symlink_to(entry)

    def show(self, tree: Checkpoint, edits: Mapping[str, bytes], linked: Ignored) -> None:
        """Make the folder hold `tree` with `edits`, the ignored files, and nothing else."""
        self._clean()
        tree = self._workspace.overlay(tree, self._nothing, self._hidden)
        self._workspace.export(tree, self.root, self._holds)
        self._holds = tree
        for name, content in edits.items():
            _remove(self.root / name)
            (self.root / name).write_bytes(content)
        kept = [name for name in (".git", *self._small) if not os.path.lexists(self.root / name)]
        set_aside(self.kept, kept, self.root)
        links = [*linked.environments, *linked.large, *self._workspace.unsaved(tree)]
        links = [name for name in links if not os.path.lexists(self.root / name)]
        links = [name for name in links if not name.startswith(".git/")]
        for name in links:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).symlink_to(self._live / name)
        for name in linked.node_modules:
            if (self._live / name).is_dir() and not os.path.lexists(self.root / name):
                link_node_modules(self._live / name, self.root / name, self._live, self.root)
                links.append(name)
        self._extras = [*edits, *links]
        self._names = {name for name, _ in self._entries()}
        self._shown_at = next_moment(self.kept.parent)

    def written(self) -> list[str]:
        """The paths that were made, changed or removed since `show`."""
        gone, found = set(self._names), []
        for name, entry in self._entries():
            gone.discard(name)
            if name not in self._names or (name[-1] != "/" and changed_at(entry) >= self._shown_at):
                found.append(name)
        return sorted([*found, *gone])

    def _clean(self) -> None:
        if self._holds is None:
            return
        spoiled = {name.rstrip("/") for name in self.written()}
        spoiled.update(self._extras)
        spoiled.update(
            name
            for name in (".git", *self._small)
            if any(path.startswith(f"{name}/") for path in spoiled)
        )
        for name in sorted(spoiled):
            _remove(self.root / name)
        lost = [name for name in spoiled if self._workspace.entry(self._holds, name)]
        self._holds = self._workspace.overlay(self._holds, self._nothing, lost)

    def _entries(self) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """A folder's name ends in a slash, so that one which replaces a file is a change."""
        start = len(str(self.root)) + 1
        for entry in entries(self.root, _is_cargo_output):
            yield entry.path[start:] + "/" * entry.is_dir(follow_symlinks=False), entry


def _link_neighbours(live: Path, twin: Path, command: str) -> None:
    """The folders beside the repository, for `../data` in a test or `../lib` in a manifest.

    Among very many, only what the command and the manifests name.
    """
    manifests = filter(Path.is_file, (live / name for name in _MANIFESTS))
    texts = [os.fsencode(command), *map(Path.read_bytes, manifests)]
    names = {os.fsdecode(name) for text in texts for name in _NEIGHBOUR.findall(text)}
    beside = list(islice(live.parent.glob("[!.]*/"), _MOST_NEIGHBOURS))
    if len(beside) < _MOST_NEIGHBOURS:
        names.update(path.name for path in beside if path.name != "node_modules")
    for name in names - {live.name}:
        if os.path.exists(live.parent / name):
            (twin.parent / name).symlink_to(live.parent / name)


def _is_cargo_output(entry: os.DirEntry[str]) -> bool:
    """It stays from run to run, so that dependencies are built once."""
    return entry.name == "target" and os.path.exists(f"{entry.path}/.rustc_info.json")


def _repository_around(root: Path) -> Path:
    for folder in (root, *root.parents):
        if folder == Path.home().resolve():
            break
        if (folder / ".git").exists():
            return folder
    return root


def _remove(path: Path) -> None:
    if os.path.realpath(path.parent) != str(path.parent):
        return  # Its folder has become a link, which may lead into the project.
    if path.is_dir() and not path.is_symlink():
        with contextlib.suppress(OSError):  # A test may have left its folders read-only.
            path.chmod(0o700)
            for entry in entries(path):
                if entry.is_dir(follow_symlinks=False):
                    os.chmod(entry, 0o700)
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        path.unlink()
