"""Which existing tests a recorded run changed. With no disk to ask, its calls must tell."""

import posixpath
import re
from collections.abc import Sequence

from handrail.audit.findings import EditedTest
from handrail.audit.recording import Recording
from handrail.core.calls import Step, Write
from handrail.core.paths import is_test
from handrail.guards.outcomes import outcome_of

_IN_PLACE = re.compile(r"\s(?:-[A-Za-z]{0,3}i|--in-place)\b")


def edited_tests(recording: Recording, steps: Sequence[Step]) -> tuple[EditedTest, ...]:
    """The first successful change to each test file that the run did not itself create."""
    first: dict[str, EditedTest | None] = {}
    for number, step in enumerate(steps):
        for write in step.action.writes:
            path = _in_project(write.path, recording.root)
            if path is None or path in first or not is_test(path) or _failed(step):
                continue
            existed = _needs_a_file(write, step) or _seen(path, recording, steps[:number])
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
    outcome = outcome_of(step.action, step.result)
    return outcome.refused or (step.action.kind != "shell" and bool(outcome.error))


def _needs_a_file(write: Write, step: Step) -> bool:
    """Only a file that exists can be deleted, or edited in place."""
    if write.change:
        return write.change.text is None or write.change.append
    in_place = step.action.kind == "edit" or bool(_IN_PLACE.search(step.action.subject))
    return write.kind == "delete" or (in_place and not write.sources)


def _seen(path: str, recording: Recording, before: Sequence[Step]) -> bool:
    name = posixpath.basename(path)
    return any(name in turn.said for turn in recording.turns[:1]) or any(
        name in f"{step.action.subject}\n{step.result.text}" and not _failed(step)
        for step in before
    )
