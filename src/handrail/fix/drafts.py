"""The project as fixes see it: the last accepted tree, and trees that might follow it."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from handrail.core.calls import Target
from handrail.core.checkpoints import Checkpoint
from handrail.core.paths import is_cache
from handrail.core.policy import Policy
from handrail.fix.findings import Edits, Fix, combined
from handrail.fix.rules import Failed, check_paths, is_judge
from handrail.fix.text import Source, applied, decoded, edits_between, encoded
from handrail.process.command import Completed, run_command
from handrail.verify.copy import CleanCopy
from handrail.verify.ignored import sort_ignored
from handrail.verify.instruments import Instruments
from handrail.workspace.history import top
from handrail.workspace.trees import PLAIN_FILE, Entry
from handrail.workspace.workspace import Workspace


class Drafts:
    """Nothing here writes to the project. Commands run in a copy of it."""

    def __init__(
        self, workspace: Workspace, base: Checkpoint, policy: Policy, scratch: Path, limit: float
    ) -> None:
        self.workspace, self.base, self.policy = workspace, base, policy
        root = Path(workspace.root)
        self._ignored = sort_ignored(root, workspace.ignored())
        self.copy = CleanCopy(workspace, scratch, self._ignored)
        self._instruments = Instruments(scratch, root, self.copy.root, node=False)
        self._limit = limit
        self._sources: dict[bytes, Source] = {}

    def source(self, path: str, tree: Checkpoint | None = None) -> Source | None:
        """A file's text, by default in the base. None unless it is a file that was saved."""
        entry = None if path.startswith("/") else self.workspace.entry(tree or self.base, path)
        if entry is None or entry.is_link or entry.private or not entry.saved:
            return None
        if entry.oid not in self._sources:
            self._sources[entry.oid] = Source(decoded(self.workspace.objects.get(entry.oid)))
        return self._sources[entry.oid]

    def text(self, path: str) -> str:
        """A file's text in the base; empty for a new file."""
        return source.text if (source := self.source(path)) else ""

    def advance(self, tree: Checkpoint) -> None:
        """Make `tree` the base."""
        self.base, self._sources = tree, {}

    def tree(self, fixes: Sequence[Fix]) -> Checkpoint:
        """The base with these fixes."""
        entries = {}
        for path, edits in combined(fixes).items():
            content = encoded(applied(self.text(path), edits))
            was = self.workspace.entry(self.base, path)
            oid = self.workspace.objects.put(b"blob", content)
            entries[path] = Entry(was.mode if was else PLAIN_FILE, oid)
        tree = self.workspace.trees.edit(top(self.base.tree), entries).oid.hex()
        return replace(self.base, id=tree[:10], tree=tree)

    def target(self, path: str) -> Target:
        """What the path rule needs to know. A name inside the copy stands for the project's."""
        place = os.path.normpath(os.path.join(self.workspace.root, path))
        return self.workspace.target(place.removeprefix(f"{self.copy.root}/"))

    def edits_to(self, contents: Mapping[str, bytes | None]) -> Edits:
        """The edits that give files these contents. None stands for what is no longer a file."""
        check_paths(self.policy, [self.target(path) for path in contents])
        for path, content in contents.items():
            if content is None:
                raise Failed(f"It removes {path}, or leaves something there that is not a file.")
        edits = {
            path: edits_between(self.text(path), decoded(new)) for path, new in contents.items()
        }
        return {path: own for path, own in edits.items() if own}

    def without_by_products(self, paths: Iterable[str]) -> list[str]:
        """Caches and ignored output are no part of a change, unless they are part of the judge."""
        targets = (self.target(path) for path in paths if not is_cache(path))
        return [
            target.path
            for target in targets
            if target.path != ".git/index" and (is_judge(self.policy, target) or not target.ignored)
        ]

    def run(self, command: str, tree: Checkpoint, env: Mapping[str, str] = {}) -> Completed:
        """Run a shell command in a clean copy of `tree`."""
        self.copy.show(tree, {}, self._ignored)
        linked, aim = self._ignored.linked, self._instruments.in_copy
        variables = {name: aim(value, linked) for name, value in self._instruments.env.items()}
        # A sync would aim the user's environment at the copy.
        variables |= {"PWD": str(self.copy.root), "UV_NO_SYNC": "1", **env}
        return run_command(
            aim(command, linked), cwd=self.copy.root, env=variables, timeout=self._limit
        )

    def written(self, tree: Checkpoint) -> dict[str, bytes | None]:
        """The files that the last command, run on `tree`, really changed."""
        contents = {}
        for path in self.without_by_products(self.copy.written()):
            file = self.copy.root / path
            content = file.read_bytes() if file.is_file() and not file.is_symlink() else None
            if content is None or content != self.workspace.read(tree, path):
                contents[path] = content
        return contents


@contextlib.contextmanager
def open_drafts(
    workspace: Workspace, base: Checkpoint, policy: Policy, limit: float
) -> Iterator[Drafts]:
    """`limit` is the most seconds that a command may take."""
    outside = "/tmp" if Path(tempfile.gettempdir()).resolve().is_relative_to(policy.root) else None
    with tempfile.TemporaryDirectory(
        prefix="handrail-fix-", dir=outside, ignore_cleanup_errors=True
    ) as scratch:
        yield Drafts(workspace, base, policy, Path(scratch).resolve(), limit)
