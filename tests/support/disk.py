"""What is really on the disk, and undo without the command line."""

import os
import stat
import time

from handrail.workspace.history import choose
from handrail.workspace.selection import selector
from handrail.workspace.undo import open_undo


def picture(root, skip=(".git",)):
    """Each path's full mode, and its bytes or where it points."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in skip]
        for name in (*folders, *files):
            path = os.path.join(folder, name)
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, root)] = mode, content
    return found


def changed(workspace):
    """The kind of each change since the start."""
    now = workspace.checkpoint("now")
    return {change.path: change.kind for change in workspace.changes(workspace.first, now)}


def undo(state, root, checkpoint=None, paths=()):
    """Gives the plan, and the id of the checkpoint that takes the undo back."""
    history, target = choose(state, root, checkpoint=checkpoint)
    with open_undo(history, target) as opened:
        plan = opened.plan(selector(paths, history.root))
        saved, failed = opened.apply(plan)
    assert not failed
    return plan, saved.id


def age(*paths):
    """Wait until these files are old enough for their stamps to be trusted."""
    newest = max(os.lstat(path).st_ctime for path in paths)
    time.sleep(max(0, newest + 0.05 - time.time()))
