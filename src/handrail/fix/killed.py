"""How things stand after a run that was killed."""

from pathlib import Path

from handrail.config.places import state_folder
from handrail.core import records
from handrail.store.store import open_store
from handrail.verify.wording import some
from handrail.workspace.history import open_history
from handrail.workspace.trees import as_file
from handrail.workspace.undo import open_undo

BEFORE_AGENT = "before finding"
AFTER_COMMIT = "after commit"
"""With the start, the checkpoints at which the project holds nothing unverified."""


def after_a_kill(root: Path, store_url: str | None) -> str:
    """What to tell the person if the project's last run was killed; otherwise empty."""
    with open_store(state_folder(), store_url) as store:
        last = next(iter(store.runs(root, live=False, limit=1)), None)
        if last is None or not last.killed:
            return ""
        journal = store.records(last.id)
    if last.job != "fix":
        return f"Run {last.id} was killed. See `handrail show {last.id}`."
    commits = {each.finding.commit for each in journal if isinstance(each, records.Resolved)}
    made = len(commits - {None})
    kept = f"Its verified commits ({made}) stand." if made else "It had committed nothing."
    saved = [each for each in journal if isinstance(each, records.Checkpointed)]
    sound = saved[:1] + [
        each for each in saved if each.name.startswith((BEFORE_AGENT, AFTER_COMMIT))
    ]
    left = _left_behind(last.id, sound[-1].id) if sound else ""
    return f"Run {last.id} was killed. {kept} {left}".rstrip()


def _left_behind(run: str, checkpoint: str) -> str:
    history = open_history(state_folder(), run)
    found = [r for r in history.records() if r.checkpoint.id == checkpoint] if history else []
    if not (history and found):
        return "Its checkpoints are not here, so look at `git status`."
    with open_undo(history, found[-1]) as undo:
        paths = [path for path, now, then in undo.plan(None).steps if as_file(now) or as_file(then)]
    if not paths:
        return "Nothing unverified of it is in your files."
    return (
        f"It left changes that were never verified: {some(paths)}. Review them, or take them "
        f"back with `handrail undo {checkpoint}`."
    )
