"""The user's repository: which files a fix may commit, and the branch that it commits to."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from handrail.core.errors import HandrailError, UsageError
from handrail.verify.wording import some
from handrail.workspace.git import answer, head, user_git
from handrail.workspace.trees import parents

_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_SCRATCH = b"refs/handrail/scratch"
_SUBMODULE = "160000"


class Commit(Struct, frozen=True):
    """A commit to make: its message, and the content of each file that it changes."""

    message: str
    files: Mapping[str, bytes]


class Branch:
    """It is made, and checked out, with its first commit. Paths are relative to the project."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._prefix = answer(root, "rev-parse", "--show-prefix")
        self.tip = head(root) or ""
        if not self.tip:
            said = user_git(root, "log", "-1", check=False).stderr.decode(errors="replace").strip()
            raise UsageError(f"`handrail fix` needs a git repository with a commit. Git: {said}")
        self._folder = Path(answer(root, "rev-parse", "--absolute-git-dir") or "")
        if any((self._folder / name).exists() for name in _UNDER_WAY):
            raise UsageError("A merge, rebase or cherry-pick is under way. Finish it first.")
        self._ref = self._checked_out()
        self._origin = (self._ref or self.tip[:10]).removeprefix("refs/heads/")
        self.name: str | None = None
        rows = (row.split("\t", 1) for row in self._list("ls-files", "--stage", "-z"))
        self._modes = {path: details.split()[0] for details, path in rows}
        self._identities = [self._identity(role) for role in ("AUTHOR", "COMMITTER")]

    @property
    def anonymous(self) -> bool:
        """Whether git has no name and address to put on a commit."""
        return None in self._identities

    def require_clean(self) -> None:
        """Untracked files need no permission. They are never touched either."""
        options = ("--porcelain", "-z", "-uno", "--no-renames", "--ignore-submodules=dirty")
        if paths := [row[3:] for row in self._list("status", *options, ".")]:
            raise UsageError(
                f"There are uncommitted changes ({some(paths)}). Commit them, or add "
                "--allow-dirty: no fix will touch or commit those files."
            )

    def tracks(self, path: str) -> bool:
        """Whether the index holds this file."""
        return path in self._modes

    def in_submodule(self, path: str) -> bool:
        """Whether a commit of this repository cannot hold the path."""
        return any(self._modes.get(folder) == _SUBMODULE for folder in parents(path))

    def staged(self) -> list[str]:
        """The files that differ between the index and HEAD."""
        options = ("--cached", "--name-only", "--relative", "--no-renames", "-z")
        return self._list("diff-index", *options, "HEAD", "--")

    def prepare(self, commits: Sequence[Commit]) -> list[str]:
        """Write the commits, one after another, where nothing refers to them yet."""
        self._require_unmoved()
        stream = [self._entry(number, commit) for number, commit in enumerate(commits, 1)]
        stream.append(b"reset %s\n" % _SCRATCH)
        done = user_git(self._root, "fast-import", "--quiet", input=b"".join(stream))
        return done.stdout.decode().split()

    def advance(self, tip: str, paths: Sequence[str], run: str) -> None:
        """Move to `tip`, whose `paths` are in the work tree. Other staged work stays staged."""
        name = self.name or self._new_name(run)
        ref = f"refs/heads/{name}"
        with self.kept(only_on_failure=True):
            listed = b"\0".join(map(os.fsencode, paths)) + b"\0"
            user_git(self._root, "update-index", "--add", "-z", "--stdin", input=listed)
            was = self.tip if self.name else ""
            user_git(self._root, "update-ref", "-m", "handrail fix", ref, tip, was)
            if not self.name:
                moving = f"checkout: moving from {self._origin} to {name}"  # For `git switch -`.
                user_git(self._root, "symbolic-ref", "-m", moving, "HEAD", ref)
        self.tip, self._ref, self.name = tip, ref, name
        self._modes = dict.fromkeys(paths, "100644") | self._modes

    @contextlib.contextmanager
    def kept(self, *, only_on_failure: bool = False) -> Iterator[None]:
        """Put the index and HEAD back afterwards. Some agents commit, or switch branches."""
        self._require_unmoved()  # Or else a commit of the person's would be taken back.
        index = self._folder / "index"
        saved = index.read_bytes()
        with contextlib.ExitStack() as stack:
            stack.callback(self._put_back, index, saved)
            yield
            if only_on_failure:
                stack.pop_all()

    def _put_back(self, index: Path, saved: bytes) -> None:
        if index.read_bytes() != saved:
            with (lock := index.with_suffix(".lock")).open("xb") as file:
                file.write(saved)
            lock.replace(index)
        if self._moved():
            why = ("-m", "handrail fix: take back")
            user_git(self._root, "update-ref", "--no-deref", *why, self._ref or "HEAD", self.tip)
            if self._ref:
                user_git(self._root, "symbolic-ref", "HEAD", self._ref)

    def _moved(self) -> bool:
        return head(self._root) != self.tip or self._checked_out() != self._ref

    def _require_unmoved(self) -> None:
        if self._moved():
            raise HandrailError("HEAD moved while `handrail fix` ran, so it stopped.")

    def _new_name(self, run: str) -> str:
        """Git cannot have a branch `handrail` beside `handrail/...`."""
        taken = answer(self._root, "rev-parse", "--verify", "--quiet", "refs/heads/handrail")
        return f"handrail{'-' if taken else '/'}fix-{run}"

    def _entry(self, number: int, commit: Commit) -> bytes:
        """One commit, in the language of `git fast-import`."""
        when = f"{int(time.time())} {time.strftime('%z')}"
        author, committer = (each or "Handrail <handrail@localhost>" for each in self._identities)
        message = commit.message.encode(errors="replace")
        lines = [
            b"commit %s\nmark :%d" % (_SCRATCH, number),
            os.fsencode(f"author {author} {when}\ncommitter {committer} {when}"),
            b"data %d\n%s" % (len(message), message),
            *([f"from {self.tip}".encode()] if number == 1 else []),
        ]
        for path, content in commit.files.items():
            # Git's own line-end conversion and filters apply, as they would for `git add`.
            stored = ("hash-object", "-w", "--stdin", f"--path={path}")
            blob = user_git(self._root, *stored, input=content).stdout.decode().strip()
            quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(f"{self._prefix}{path}"))
            lines.append(f'M {self._modes.get(path, "100644")} {blob} "{quoted}"'.encode())
        return b"\n".join([*lines, b"\nget-mark :%d\n" % number])

    def _identity(self, role: str) -> str | None:
        found = answer(self._root, "var", f"GIT_{role}_IDENT")
        return found and found.rsplit(" ", 2)[0]

    def _checked_out(self) -> str | None:
        return answer(self._root, "symbolic-ref", "--quiet", "HEAD")

    def _list(self, *args: str) -> list[str]:
        return os.fsdecode(user_git(self._root, *args).stdout).split("\0")[:-1]
