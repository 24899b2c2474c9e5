"""The user's own files. Only a fix that has passed is written to them."""

from collections.abc import Callable, Sequence

from handrail.core.errors import HandrailError
from handrail.fix.branch import Branch, Commit
from handrail.fix.drafts import Drafts
from handrail.fix.findings import Fix, combined
from handrail.fix.killed import AFTER_COMMIT
from handrail.fix.rules import is_judge
from handrail.fix.sarif import one_line
from handrail.fix.text import Edit, applied, encoded
from handrail.supervisor.project import Project
from handrail.verify.wording import some
from handrail.workspace.trees import parents


class JudgeChanged(HandrailError):
    """The judge on disk is no longer the one that was recorded at the start."""

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(
            f"PROTECTED: the judge changed during the run ({some(paths)}), so nothing "
            "more can be verified. Review that change by hand."
        )
        self.paths = tuple(paths)


class Worktree:
    """Knows which files hold a person's uncommitted work, from the start or since."""

    def __init__(self, project: Project, drafts: Drafts, branch: Branch) -> None:
        self._project, self._drafts, self.branch = project, drafts, branch
        workspace = project.workspace
        # By content, since `git status` overlooks a file that is marked as unchanged.
        changes = workspace.changes(workspace.from_ref("HEAD"), project.start)
        edited = (change.path for change in changes if change.kind != "added")
        self.dirty = {*edited, *branch.staged()}

    def obstacle(self, path: str, name: str) -> str:
        """Why no fix may be committed to this path, which is called `name`; empty if one may."""
        drafts, workspace = self._drafts, self._project.workspace
        if path.startswith("/"):
            return f"{name} is outside the project."
        if self.branch.in_submodule(path):
            return f"{name} is in a submodule."
        if workspace.target(path).ignored:
            return f"{name} is ignored by git."
        exists = workspace.entry(drafts.base, path)
        if path in self.dirty or (exists and not self.branch.tracks(path)):
            return f"DIRTY: {name} has uncommitted changes of yours, which a fix never touches."
        linked = any(workspace.entry(drafts.base, folder) for folder in parents(path))
        if linked or (exists and not drafts.source(path)):
            return f"{name} is reached through a link, or is too large to save."
        return ""

    def look(self) -> None:
        """Compare the disk with the base. Raises JudgeChanged; other changes are a person's."""
        drafts, workspace = self._drafts, self._project.workspace
        now = workspace.checkpoint("while fixing", wait=False)
        # Editors note a new branch in git's configuration, which no copy of the project shares.
        changes = workspace.changes(drafts.base, now)
        paths = [change.path for change in changes if change.path != ".git/config"]
        if judge := [path for path in paths if is_judge(drafts.policy, drafts.target(path))]:
            raise JudgeChanged(judge)
        self.dirty.update(paths)

    def prepare(self, fixes: Sequence[Fix], clean: Callable[[str], str]) -> list[str]:
        """Write a commit for each fix. `clean` removes secrets from their messages."""
        made: dict[str, list[Edit]] = {}
        commits = []
        for fix in fixes:
            for path, edits in fix.edits.items():
                made.setdefault(path, []).extend(edits)
            files = {p: encoded(applied(self._drafts.text(p), made[p])) for p in fix.edits}
            commits.append(Commit(_message(fix, clean), files))
        return self.branch.prepare(commits)

    def land(self, fixes: Sequence[Fix], tip: str, run: str) -> None:
        """Bring the files, the index and the branch to `tip`: all of them, or none."""
        drafts, workspace = self._drafts, self._project.workspace
        tree, paths = drafts.tree(fixes), list(combined(fixes))
        self.look()
        if edited := sorted(self.dirty.intersection(paths)):
            raise HandrailError(f"{edited[0]} was edited just as its fix was to be committed.")
        try:
            if lost := workspace.restore(tree, paths):
                raise HandrailError(f"Cannot write {lost[0]}.")
            self.branch.advance(tip, paths, run)
        except BaseException:
            workspace.restore(drafts.base, paths)
            raise
        drafts.advance(tree)
        self._project.checkpoint(f"{AFTER_COMMIT} {tip[:10]}", 0)


def _message(fix: Fix, clean: Callable[[str], str]) -> str:
    rules = list(dict.fromkeys(finding.rule for finding in fix.findings))
    subject = one_line(f"Fix {some(rules, 2)} in {some(sorted(fix.edits), 1)}", 100)
    titles = "\n".join(f"- {clean(finding.title)}" for finding in fix.findings)
    trailers = "".join(f"Handrail-Finding: {finding.id}\n" for finding in fix.findings)
    return f"{subject}\n\n{titles}\n\n{trailers}Handrail-Source: {fix.source}\n"
