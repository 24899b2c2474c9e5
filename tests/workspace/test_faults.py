"""Kills, a full disk, and housekeeping."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from handrail.core.errors import HandrailError
from handrail.core.policy import Policy
from handrail.workspace import shelf
from handrail.workspace.history import open_history
from handrail.workspace.housekeeping import delete_run, stored_runs
from handrail.workspace.workspace import Workspace
from tests.support.disk import age, picture, undo
from tests.support.project import BUGGY, CHECKOUT, FIXED

# The process kills itself at its nth call of anything that changes the disk.
DYING = """
import os, signal, sys
from pathlib import Path
from handrail.core.policy import Policy
from handrail.workspace.workspace import Workspace
from tests.support.disk import undo

root, state, left = Path(sys.argv[1]), Path(sys.argv[2]), [int(sys.argv[3])]

def arm():
    for name in ("fsync", "replace", "unlink", "write"):
        def counted(*args, real=getattr(os, name)):
            left[0] -= 1
            if left[0] < 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*args)
        setattr(os, name, counted)
"""
CHECKPOINTING = """
with Workspace(Policy(root=str(root)), state, "killed") as space:
    space.start()
    (root / "src/calc.py").write_text("one")
    print(space.checkpoint("one").id, flush=True)
    (root / "src/calc.py").write_text("two")
    (root / "new.py").write_text("two")
    (root / "README.md").unlink()
    while (space.folder / "alive").stat().st_mtime_ns < (root / "new.py").stat().st_ctime_ns:
        os.sched_yield()
    arm()
    space.checkpoint("two")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def die(project, script, calls):
    command = [sys.executable, "-c", DYING + script, project.root, project.home, str(calls)]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("calls", [0, 6, 9, 14, 99])
def test_killed_in_a_checkpoint(project, calls):
    before = picture(project.root)
    reported = die(project, CHECKPOINTING, calls)
    history = open_history(project.home, "killed")
    assert not history.live
    assert history.read(history.find(reported), "src/calc.py") == b"one"
    age(history.folder / "alive")
    project.write({"mine.txt": "written after the crash"})
    undo(project.home, project.root)
    (project.root / "mine.txt").unlink()
    assert picture(project.root) == before


@pytest.mark.parametrize("calls", [2, 13, 16, 19])
def test_killed_in_an_undo(project, run, calls):
    project.write({f"f{n}": "before" for n in range(8)})
    before = picture(project.root)
    with run():
        project.write({f"f{n}": "after" for n in range(10)})
    die(project, "arm()\nundo(state, root)", calls)
    assert {project.read(f"f{n}") for n in range(8)} <= {"before", "after"}
    plan, _ = undo(project.home, project.root)
    assert not plan.skipped and picture(project.root) == before


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk_fails_loudly_and_loses_nothing(project, run, monkeypatch):
    with run() as space:
        project.write({"src/calc.py": FIXED})
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", no_space)
            failed = space.checkpoint("in the background", wait=False)
            with pytest.raises(OSError, match="No space"):
                space.checkpoint("before the next call")
        with open(space.folder / "log", "ab") as log:
            log.write(b'\n{"commit": "cut sho')
        project.write({"src/calc.py": "later"})
    history = open_history(project.home, space.run_id)
    assert history.read(history.find(failed.id), "src/calc.py") == FIXED.encode()
    assert not list(space.folder.rglob("tmp_*"))
    with monkeypatch.context() as patch, pytest.raises(HandrailError, match="Nothing was changed"):
        patch.setattr(os, "fsync", no_space)
        undo(project.home, project.root)
    assert project.read("src/calc.py") == "later"
    undo(project.home, project.root)
    assert project.read("src/calc.py") == BUGGY


def test_a_full_disk_does_not_hide_what_a_run_changed(project, monkeypatch):
    with Workspace(Policy(root=str(project.root)), project.home, "run") as space:
        start = space.start()
        project.write({"src/calc.py": FIXED})
        space.pulse.touch()
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", no_space)
            assert [change.path for change in space.changes(start, space.finish())] == [
                "src/calc.py"
            ]
            assert "No space" in space.unstored
    undo(project.home, project.root)
    assert project.read("src/calc.py") == BUGGY


def test_a_first_checkpoint_that_fails_leaves_nothing(project, run, monkeypatch):
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(HandrailError, match="first checkpoint"), run():
        pass
    assert stored_runs(project.home) == []


def test_sizes_count_only_what_deleting_frees(project, run):
    project.write({"committed": os.urandom(2 << 20)})
    age(project.root / "committed")
    project.commit()
    project.git("gc", "-q")
    with run():
        pass
    project.write({"untracked": os.urandom(2 << 20)})
    age(project.root / "untracked")
    with run(), run():
        assert [stored.live for stored in stored_runs(project.home)] == [False, True, True]
        assert not delete_run(project.home, "run-1")
    assert [stored.size >> 20 for stored in stored_runs(project.home)] == [0, 0, 2]
    assert delete_run(project.home, "run-1") and not delete_run(project.home, "..")
    assert [stored.run_id for stored in stored_runs(project.home)] == ["run-0", "run-2"]


def test_a_half_made_or_half_deleted_run_can_be_pruned(project, run):
    with run() as space:
        pass
    (space.folder / "run.json").unlink()
    (space.folder / "alive").unlink()
    shutil.rmtree(space.folder / "objects")
    os.utime(space.folder, (time.time() - 3600,) * 2)
    assert [(s.run_id, s.live) for s in stored_runs(project.home)] == [("run-0", False)]
    assert delete_run(project.home, "run-0")


def test_checkpoints_stored_in_format_1_still_undo(project, tmp_path):
    """The sample is never made again: later releases must open what this one stored."""
    root = tmp_path.resolve() / "old"
    root.mkdir()
    folder = shelf.project_folder(project.home, root) / "sample"
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), folder)
    about = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(about | {"root": str(root)}))
    undo(project.home, root)
    assert picture(root) == {
        ".gitignore": (0o100644, b".env\n"),
        ".env": (0o100600, b"A=1\n"),
        "bin": (0o40750, None),
        "bin/tool": (0o100755, b"\xff\r\n"),
    }


def test_a_later_format_is_refused_by_name(project, run):
    with run() as space:
        pass
    about = json.loads((space.folder / "run.json").read_text())
    (space.folder / "run.json").write_text(json.dumps(about | {"format": shelf.FORMAT + 1}))
    with pytest.raises(HandrailError, match="later Handrail"):
        open_history(project.home, space.run_id)
