"""Run the check on any checkpoint, in the clean copy, in surroundings that are watched."""

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from msgspec import Struct

from handrail import __version__
from handrail.core.checkpoints import Checkpoint
from handrail.core.paths import judge_kind
from handrail.core.verdict import CheckRun
from handrail.process.command import Completed, run_command
from handrail.verify import surroundings as s
from handrail.verify.copy import CleanCopy
from handrail.verify.disk import entries, next_moment
from handrail.verify.ignored import is_left_out, sort_ignored
from handrail.verify.instruments import Instruments, Plan
from handrail.verify.roll import Roll, read_junit, read_reports
from handrail.workspace.git import user_git
from handrail.workspace.workspace import Workspace

_NOT_FOUND = re.compile(
    r"\bError 12[67]$|^(?:\S*sh|\S+: (?:line )?\d+): .*: (?:command )?not found$"
    r"|^\S*python[\d.]*: No module named|Missing script:"
    r"|No rule to make target '\w+'\.|could not determine executable",
    re.M,
)
_USES_NODE = re.compile(r"\b(?:node|npm|npx|pnpm|yarn|jest|vitest|tsx)\b")
_READS_INDEX = re.compile(rb"\bgit +(?:diff|ls-files|grep)|pre-commit run")
_CODE = re.compile(r"^(?!.*/(?:coverage|lcov-report)/).*\.(?:[cm]?js|py|so|node|wasm|class|jar)$")
_PLAIN = Plan()


class Ran(Struct, frozen=True):
    """One run of the check."""

    check: CheckRun
    roll: Roll
    written: list[str]
    """The judge's files that it wrote or removed."""
    altered: list[str]
    """Those of them that it did not leave as they were."""


class Checker:
    """Made at the start, which fixes the environment and the ignored files."""

    def __init__(self, workspace: Workspace, start: Checkpoint, command: str, limit: float) -> None:
        self._workspace, self._command, self._limit = workspace, command, limit
        self._root = root = Path(workspace.root)
        outside = "/tmp" if Path(tempfile.gettempdir()).resolve().is_relative_to(root) else None
        self._folder = tempfile.TemporaryDirectory(
            prefix="handrail-check-", dir=outside, ignore_cleanup_errors=True
        )
        self._scratch = Path(self._folder.name).resolve()
        self._ignored = sort_ignored(root, workspace.ignored())
        self.files = files = workspace.files(start)
        hidden = [name for name, entry in files.items() if entry.private and is_left_out(name)]
        self.copy = CleanCopy(workspace, self._scratch, self._ignored, hidden, command)
        recipes = (workspace.read(start, name) or b"" for name in ("Makefile", "package.json"))
        self._stages = any(map(_READS_INDEX.search, (os.fsencode(command), *recipes)))
        node = bool(_USES_NODE.search(command)) or any(
            name.endswith(("package.json", ".js", ".mjs", ".cjs")) for name in files
        )
        self._instruments = Instruments(self._scratch, root, self.copy.root, node=node)
        self._libraries: set[str] = set()
        self._bytecode = False
        self._since = next_moment(self._scratch)
        self._programs = self._fingerprint_programs()
        self._pool = ThreadPoolExecutor(1)
        self._node_files: Future[dict[str, str]] | None = None

    def close(self) -> None:
        """Remove the copy."""
        self._pool.shutdown(wait=False)
        self._folder.cleanup()

    def run(self, tree: Checkpoint, edits: Mapping[str, bytes] = {}, plan: Plan = _PLAIN) -> Ran:
        """Run the check on `tree`, with `edits` in place of some of its files."""
        self.copy.show(tree, edits, self._ignored)
        if self._stages and (self.copy.root / ".git").is_dir():
            # So that `generate && git diff --exit-code` sees only its own changes.
            user_git(self.copy.root, "add", "--all", ".", check=False)
        linked = self._ignored.linked
        env = self._instruments.prepare(plan, linked, bytecode=self._bytecode)
        command = self._instruments.in_copy(self._command, linked)
        began = next_moment(self._scratch)
        self._node_hashes()
        try:
            done = run_command(
                command, cwd=self.copy.root, env=env, timeout=self._limit, merge=True, keep=1 << 16
            )
        finally:
            roll = read_reports(self._instruments.reports, self._scratch)
            self._libraries.update(map(os.path.realpath, roll.libraries))
            for folder in self._python_folders():
                s.point_back(folder, self.copy.root, self._root)
        written = [] if plan.canary else self.copy.written()
        if not roll.runners and (reports := self._xml_files(command, written, began)):
            roll = read_junit(reports)
        roll.libraries = set(self._libraries)
        tail = done.tail().replace(str(self.copy.root), str(self._root))
        outcome, seconds = _outcome(done, roll), round(done.seconds, 3)
        check = CheckRun(outcome=outcome, exit_status=done.status, seconds=seconds, tail=tail)
        judge = [
            path
            for path in written
            if judge_kind(path) not in (None, "lockfile") and self._workspace.entry(tree, path)
        ]
        return Ran(check, roll, judge, [path for path in judge if self._differs(tree, path)])

    def key(self, tree: Checkpoint) -> str:
        """Differs when a run on `tree` could, installed packages aside: see `unchanged_since`."""
        kept = [
            (entry.path[len(str(self.copy.kept)) :], status.st_mtime_ns, status.st_size)
            for entry in entries(self.copy.kept, lambda entry: entry.name == ".git")
            if not entry.is_dir() and (status := entry.stat(follow_symlinks=False))
        ]
        places = (str(self._root), self._workspace.head, self._ignored.linked, sorted(kept))
        env = sorted(self._instruments.env.items())
        inputs = (__version__, tree.tree, self._command, env, self._programs, places)
        return hashlib.sha256(ascii(inputs).encode()).hexdigest()

    def unchanged_since(self, moment: int, libraries: set[str]) -> bool:
        """Whether nothing that is installed has changed since `moment`."""
        self._libraries |= libraries
        large = (self._root / name for name in self._ignored.large)
        return not any(
            "/__pycache__/" not in path
            for folder in (*self._python_folders(), *self._node_modules(), *large)
            for path, _ in s.newer(folder, moment)
        ) and all(folder.stat().st_ctime_ns < moment for folder in self._python_folders())

    def watch(self) -> int:
        """From now on, changes to the surroundings are the agent's. Gives the moment."""
        self._node_hashes().result()
        self._since = next_moment(self._scratch)
        return self._since

    def drift(self) -> s.Drift:
        """How the surroundings have changed. Later runs use the packages that are there now."""
        self._ignored = sort_ignored(self._root, self._workspace.ignored())
        drift, vouched = s.Drift(), set[str]()
        drift.edited += [path for path, _ in s.newer(self.copy.kept, self._since)]
        for folder in self._python_folders():
            vouched |= s.python_drift(drift, folder, self._since)
        for folder in self._node_modules():
            s.node_drift(drift, folder, self._node_hashes().result(), self._since)
        for name in self._ignored.large:
            drift.installed.update(s.newer(self._root / name, self._since))
        known = {os.path.basename(path) for path in self._programs}
        for path, _ in self._fingerprint_programs().items() - self._programs.items():
            managed = path in vouched or "/node_modules/" in path
            shadows = os.access(path, os.X_OK) and os.path.basename(path) in known
            if shadows and not managed and not self._in_new_environment(path):
                drift.edited.append(path)
            else:
                drift.installed.add((path, os.stat(path).st_ctime_ns))
        self._bytecode = drift.bytecode
        return drift

    def stale(self) -> list[str]:
        """Ignored folders whose code changed since the start, which the check did not see."""
        return [
            name
            for name in self._ignored.small
            if any(_CODE.search(path) for path, _ in s.newer(self._root / name, self._since))
        ]

    def _node_hashes(self) -> Future[dict[str, str]]:
        """Taken once, while we would only be waiting for the first check."""
        if self._node_files is None:
            self._node_files = self._pool.submit(s.fingerprint_node, self._node_modules())
        return self._node_files

    def _differs(self, tree: Checkpoint, path: str) -> bool:
        file = self.copy.root / path
        return not file.is_file() or file.read_bytes() != self._workspace.read(tree, path)

    def _in_new_environment(self, path: str) -> bool:
        settings = Path(path).parents[1] / "pyvenv.cfg"
        return settings.exists() and settings.stat().st_ctime_ns >= self._since

    def _fingerprint_programs(self) -> dict[str, str]:
        around = [Path.home(), *self._scratch.parents]
        bins = [self._root / name / "bin" for name in self._ignored.environments]
        return s.fingerprint_programs(
            self._command, self._root, self._instruments.env, around, bins
        )

    def _node_modules(self) -> list[Path]:
        folders = [self._root / name for name in self._ignored.node_modules]
        return [folder.resolve() for folder in folders]

    def _python_folders(self) -> list[Path]:
        found = set(map(Path, self._libraries))
        for name in self._ignored.environments:
            found.update(map(Path.resolve, (self._root / name).glob("lib/python*/site-packages")))
        return sorted(filter(Path.is_dir, found))

    def _xml_files(self, command: str, written: list[str], began: int) -> list[Path]:
        """Only what this run wrote, so that an old report counts for nothing."""
        named = map(Path, re.findall(r"(?<![\w.])/[^\s\"'=]+\.xml\b", command))
        files = {*named, *(self.copy.root / name for name in written if name.endswith(".xml"))}
        return sorted(file for file in files if file.is_file() and file.stat().st_ctime_ns >= began)


def _outcome(done: Completed, roll: Roll) -> Literal["passed", "failed", "inconclusive"]:
    if done.status is None:
        return "inconclusive"
    if roll.broken():
        return "failed"
    ran = any(
        result.status == "passed" and (not result.whole or "node" in roll.runners)
        for result in roll.results.values()
    )
    if roll.runners and not roll.cut_short and not ran and done.status in (0, 4, 5):
        return "inconclusive"
    if done.status == 0:
        return "failed" if roll.cut_short else "passed"
    lost = done.status in (126, 127) or (not roll.results and _NOT_FOUND.search(done.tail(8)))
    return "inconclusive" if lost else "failed"
