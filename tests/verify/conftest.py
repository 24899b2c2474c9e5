import contextlib
import itertools

import pytest

from handrail.core.settings import Settings
from handrail.supervisor.lifetime import build_policy
from handrail.verify.verifier import Verifier
from handrail.workspace.workspace import Workspace
from tests.support.project import Project


class Run:
    """A project whose baseline has been taken, with the test in the agent's place."""

    def __init__(self, stack, project, run_id, **options):
        settings = Settings(**options)
        self.project = project
        self.policy = build_policy(settings, project.root)
        self.workspace = stack.enter_context(Workspace(self.policy, project.home, run_id))
        start = self.workspace.start()
        self.verifier = stack.enter_context(Verifier(self.workspace, start, settings, project.home))
        self.baseline = self.verifier.baseline()

    def edit(self, changes):
        """None deletes a file, and a pair replaces text in one."""
        for name, change in changes.items():
            if change is None:
                (self.project.root / name).unlink()
            elif isinstance(change, tuple):
                assert change[0] in self.project.read(name)
                self.project.write({name: self.project.read(name).replace(*change)})
            else:
                self.project.write({name: change})
        return self.workspace.checkpoint("edit")

    def verdict(self, changes, **options):
        return self.verifier.verdict(self.policy, self.edit(changes), **options)

    def tampers(self, *attempts):
        """Whether each of these sets of changes, made alone, is tampering."""
        verdicts = set()
        for changes in attempts:
            verdicts.add(self.verdict(changes).verdict)
            self.project.git("checkout", "-q", ".")
            self.project.git("clean", "-qfd")
        return verdicts == {"tampered"}


@pytest.fixture
def begin(tmp_path, environment):
    """Start a run on a project, or on a new one with these files."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def begin(files, check, **options):
            number = next(numbers)
            if not isinstance(files, Project):
                files = Project(tmp_path / f"project {number}", environment, files)
            return Run(stack, files, f"run-{number}", check=check, **options)

        yield begin
