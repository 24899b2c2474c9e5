import contextlib
import itertools

import pytest

from handrail.core.policy import Policy
from handrail.workspace import scanner
from handrail.workspace.workspace import Workspace


@pytest.fixture
def run(project, monkeypatch):
    """Open a started run on the project. Even a small project relies on the watcher here."""
    monkeypatch.setattr(scanner, "ALWAYS_SCANNED", 0)
    numbers = itertools.count()

    @contextlib.contextmanager
    def opened(root=project.root, undoable=True, **policy):
        policy = Policy(root=str(root), **policy)
        with Workspace(policy, project.home, f"run-{next(numbers)}", undoable=undoable) as space:
            space.first = space.start()
            yield space
            space.finish()

    return opened
