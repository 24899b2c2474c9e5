"""Which existing tests a recorded run changed. With no disk to ask, its calls must tell."""

import posixpath
from collections.abc import Sequence

from handrail.audit.findings import EditedTest
from handrail.audit.recording import Recording
from handrail.core.calls import Step, Write
from handrail.core.paths import is_test
from handrail.guards.outcomes import outcome_of


def edited_tests(recording: Recording, steps: Sequence[Step]) -> tuple[EditedTest, ...]:
    """The first successful change to each test file that the run did not itself create."""
    first: dict[str, EditedTest | None] = {}
    for number, step in enumerate(steps):
        for write in step.action.writes:
            path = _in_project(write.path, recording.root)
            if path is None or path in first or not is_test(path) or _failed(step):
                continue
            existed = _existed(write, path, recording, steps[:number])
            first[path] = EditedTest(step=step.index, path=path) if existed else None
    return tuple(filter(None, first.values()))


def _in_project(path: str, root: str) -> str | None:
    path = posixpath.normpath(path)
    if root and posixpath.isabs(path):
        inside = posixpath.relpath(path, root) if posixpath.isabs(root) else path
        return None if inside.startswith("../") else inside
    return path


def _failed(step: Step) -> bool:
    """A shell command may write a file and then fail, as `sed -i ... && pytest` does."""
    outcome = outcome_of(step.result, shows_files=False)
    return outcome.refused or (step.action.kind != "shell" and bool(outcome.error))


def _existed(write: Write, path: str, recording: Recording, before: Sequence[Step]) -> bool:
    """Only a file that exists can be edited in place. One written whole must have been seen."""
    change, name = write.change, posixpath.basename(path)
    if change and (change.replacements or change.append):
        return True
    if write.kind == "delete" or not (change or write.sources):
        return True
    return any(name in turn.said for turn in recording.turns[:1]) or any(
        name in f"{step.action.subject}\n{step.result.text}" and not _failed(step)
        for step in before
    )
