"""`undo`, `diff` and `checkpoints`, mostly through the real command line."""

import json
import os
import re
import shutil

import pytest

from handrail.core.calls import Write
from handrail.workspace.history import choose
from handrail.workspace.undo import open_undo
from tests.support.disk import picture, undo
from tests.support.project import BUGGY, FIXED

ODD = ["sp ace", "new\nline", "-dash", "é", "[id].ts", "a*b", 'q"\\', "\x1b[31m", "a{b"]
ODD += [".handrail-extras", "x" * 255]


def name(space, path, **how):
    space.checkpoint("before a call", space.locate(Write(path=path, **how)))


def test_undo_previews_asks_and_can_be_undone(project, run):
    project.write({"notes.txt": "mine, and not committed"})
    before = picture(project.root)
    with run():
        project.write({"src/calc.py": FIXED, "new/file.py": ""})
        (project.root / "notes.txt").unlink()
    after = picture(project.root)
    refused = project.handrail("undo")
    assert (refused.returncode, picture(project.root)) == (1, after)
    assert refused.stdout.splitlines()[1:4] == [
        "  delete   new/file.py",
        "  recreate notes.txt",
        "  restore  src/calc.py",
    ]
    done = project.handrail("undo", input="y\n")
    assert picture(project.root) == before
    assert "Nothing to undo" in project.handrail("undo").stdout
    project.handrail("undo", re.search(r"handrail undo (\w+)", done.stdout)[1], "--yes")
    assert picture(project.root) == after


def test_later_changes_stay_unless_named(project, run):
    with run():
        project.write({"src/calc.py": FIXED, "README.md": "agent", "made/a": "agent"})
    project.write({"README.md": "mine", "made/b": "mine", "src/own.py": "mine"})
    plan, _ = undo(project.home, project.root)
    assert list(plan.skipped) == ["README.md"]
    assert (project.read("src/calc.py"), project.read("README.md")) == (BUGGY, "mine")
    assert os.listdir(project.root / "made") == ["b"]
    assert list(undo(project.home, project.root)[0].skipped) == ["README.md"]
    _, back = undo(project.home, project.root, paths=["README.md", "src/**"])
    assert (project.read("README.md"), project.read("src/own.py")) == ("# Calc\n", "mine")
    undo(project.home, project.root, back)
    assert project.read("README.md") == "mine"


def test_a_file_edited_while_the_question_waits_is_kept(project, run):
    with run():
        project.write({"src/calc.py": FIXED})
    with open_undo(*choose(project.home, project.root)) as opened:
        plan = opened.plan()
        project.write({"src/calc.py": "mine"})
        assert list(opened.apply(plan)[1]) == ["src/calc.py"]
    assert project.read("src/calc.py") == "mine"


def test_a_live_agent_can_restore_one_path_from_anywhere(project, run, tmp_path):
    with run() as space:
        project.write({"src/calc.py": FIXED, "stray/file": ""})
        assert "stray/file" in project.handrail("diff", "--stat").stdout
        done = project.handrail(
            "undo", space.first.id, "--path", "stray/file", "--yes", cwd=tmp_path
        )
        assert done.returncode == 0, done.stderr
        assert [c.path for c in space.changes(space.first, space.checkpoint("x"))] == [
            "src/calc.py"
        ]
    assert not (project.root / "stray").exists()
    undo(project.home, project.root)
    assert project.read("src/calc.py") == BUGGY


def test_head_stays_and_undo_says_so(project, run):
    with run():
        project.write({"src/calc.py": FIXED})
        project.commit()
    head = project.git("rev-parse", "HEAD")
    assert "HEAD has not moved" in project.handrail("undo", "--yes").stdout
    assert (project.git("rev-parse", "HEAD"), project.read("src/calc.py")) == (head, BUGGY)


def test_a_run_that_only_verifies_is_not_the_last_run(project, run):
    with run():
        project.write({"src/calc.py": FIXED})
    with run(undoable=False):
        pass
    undo(project.home, project.root)
    assert project.read("src/calc.py") == BUGGY


def test_odd_names(project, run):
    names = ODD + ([os.fsdecode(b"\xff\xfe")] if os.uname().sysname == "Linux" else [])
    project.write(dict.fromkeys(names, b"\xff\r\n"))
    before = picture(project.root)
    with run():
        project.write(dict.fromkeys(names, "\x1b]0;title\x07"))
    for command in (["diff"], ["checkpoints"], ["undo", "-n"]):
        done = project.handrail(*command)
        assert done.returncode == 0 and "\x1b" not in done.stdout
    for path in names:
        assert [step[0] for step in undo(project.home, project.root, paths=[path])[0].steps] == [
            path
        ]
    assert picture(project.root) == before


def test_a_named_ignored_file_comes_back_and_is_never_shown(project, run):
    project.write(
        {".gitignore": ".env\nkeys/\n*.log\n", ".env": "KEY=hunter2\n", "keys/a": "hunter3"}
    )
    (project.root / ".env").chmod(0o600)
    (project.root / "keys").chmod(0o700)
    before = picture(project.root)
    with run() as space:
        name(space, ".env", kind="delete")
        (project.root / ".env").rename(project.root / "leak.txt")
        name(space, "keys", kind="delete", recursive=True)
        shutil.rmtree(project.root / "keys")
        project.write({"own.log": "the agent's"})
        name(space, "own.log")
    shown = project.handrail("diff").stdout + project.handrail("diff", "--json").stdout
    assert "leak.txt" in shown and "hunter" not in shown
    assert not project.git(f"--git-dir={space.folder}", "log", "-Shunter3", "--format=%s")
    undo(project.home, project.root)
    assert picture(project.root) == before


def test_what_was_ignored_at_the_start_is_never_deleted(project, run):
    project.write({".gitignore": "data/\n*.db\n", "data/set": "1", "app.db": "2", "other.db": "3"})
    for path in ("data/set", "app.db"):
        os.utime(project.root / path, (1, 1))
    with run():
        (project.root / ".gitignore").unlink()
        (project.root / "data").rename(project.root / "moved")
        (project.root / "app.db").rename(project.root / "app.bak")
    plan, _ = undo(project.home, project.root)
    assert set(plan.skipped) == {"app.bak", "moved/set"}
    assert [project.read(path) for path in ("moved/set", "app.bak", "other.db")] == ["1", "2", "3"]


def test_nothing_is_written_through_a_link(project, run, tmp_path):
    (tmp_path / "outside").mkdir()
    with run():
        project.write({"src/calc.py": FIXED})
    shutil.rmtree(project.root / "src")
    (project.root / "src").symlink_to(tmp_path / "outside")
    done = project.handrail("undo", "--path", "src/calc.py", "--yes")
    assert done.returncode == 1 and "now a link" in done.stdout
    assert not os.listdir(tmp_path / "outside")


def test_closed_folders_and_unreadable_files(project, run):
    project.write({"closed/mine": "1", "fixed/a": "2", "secret": "3"})
    modes = {"closed": 0o000, "fixed": 0o555, "secret": 0o200}
    for path, mode in modes.items():
        (project.root / path).chmod(mode)
    if os.access(project.root / "secret", os.R_OK):
        pytest.skip("This user can read anything")
    with run() as space:
        assert space.unsaved(space.first) == ["closed", "secret"]
        (project.root / "closed").chmod(0o755)
        (project.root / "fixed/a").write_text("changed")
        (project.root / "src/calc.py").write_text(FIXED)
        (project.root / "src").chmod(0)
    assert "src/calc.py" in undo(project.home, project.root)[0].skipped
    undo(project.home, project.root, paths=["src"])
    assert [project.read(p) for p in ("closed/mine", "fixed/a", "src/calc.py")] == ["1", "2", BUGGY]
    assert (project.root / "fixed").stat().st_mode & 0o777 == 0o555


def test_a_project_that_was_removed_whole_comes_back(project, run, tmp_path):
    before = picture(project.root)
    with run() as space:
        shutil.rmtree(project.root)
    assert project.handrail("undo", space.first.id, "--yes", cwd=tmp_path).returncode == 0
    assert picture(project.root) == before


def test_undo_works_from_a_subfolder_without_git(project, run):
    shutil.rmtree(project.root / ".git")
    with run():
        project.write({"src/calc.py": FIXED, "README.md": "kept"})
    project.handrail("undo", "--path", "./calc.py", "--yes", cwd=project.root / "src")
    assert (project.read("src/calc.py"), project.read("README.md")) == (BUGGY, "kept")


def test_git_hooks_are_restored_only_by_name(project, run):
    with run():
        project.write({".git/hooks/pre-commit": "exit 0"})
    assert list(undo(project.home, project.root)[0].skipped) == [".git/hooks/pre-commit"]
    undo(project.home, project.root, paths=[".git/hooks/pre-commit"])
    assert not (project.root / ".git/hooks/pre-commit").exists()


def test_diff_is_a_patch_that_git_applies(project, run, tmp_path):
    project.write({"dos.txt": b"a\r\nb\r\n", "tool": "x\n"})
    before = picture(project.root)
    with run() as space:
        project.write({"src/calc.py": FIXED})
        middle = space.checkpoint("middle")
        project.write(
            {"dos.txt": b"a\r\nc\r\n", "sp ace": "no line end", "é\t": "1\n", "empty": ""}
        )
        (project.root / "tool").chmod(0o755)
        (project.root / "README.md").unlink()
    with open(tmp_path / "patch", "wb") as file:
        project.start("diff", stdout=file).communicate()
    part = json.loads(project.handrail("diff", space.first.id, middle.id[:6], "--json").stdout)
    assert [(diff["path"], diff["added"], diff["removed"]) for diff in part] == [
        ("src/calc.py", 1, 1)
    ]
    project.git("apply", "--reverse", str(tmp_path / "patch"))
    assert picture(project.root) == before
    rows = json.loads(project.handrail("checkpoints", "--json").stdout)
    assert [row["name"] for row in rows] == ["start", "middle", "end"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["undo", "beefbeef"], "There is no checkpoint"),
        (["diff", "--run", "nope"], "No run"),
        (["undo", "--path", "src/***"], "not a usable glob"),
        (["undo", "--path", "../other"], "outside the project"),
    ],
)
def test_bad_input(project, run, args, message):
    with run():
        pass
    done = project.handrail(*args)
    assert done.returncode == 2 and message in done.stderr
