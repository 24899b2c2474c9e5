"""A checkpoint holds what is on the disk, whatever wrote it."""

import mmap
import os
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from handrail.core.errors import HandrailError, UsageError
from handrail.core.policy import Policy
from handrail.workspace import content, recorder, scanner, watcher
from handrail.workspace.history import open_history
from handrail.workspace.workspace import Workspace
from tests.support.disk import age, changed, picture, undo
from tests.support.project import BUGGY, FIXED, Project


def test_nothing_changed_gives_the_same_checkpoint(project, run):
    with run() as space:
        project.write({"src/calc.py": BUGGY})
        assert space.checkpoint("again") == space.first
        project.write({"src/calc.py": FIXED})
        assert space.checkpoint("edited").name == "edited"


def test_untracked_staged_and_committed_changes_all_count(project, run):
    with run() as space:
        project.write({"committed": "1"})
        project.commit()
        project.write({"staged": "2", "untracked": "3"})
        project.git("add", "staged")
        project.git("rm", "-q", "README.md")
        assert changed(space) == {
            **dict.fromkeys(["committed", "staged", "untracked"], "added"),
            "README.md": "deleted",
        }


def test_git_can_read_the_shadow_repository(project, run):
    project.write({f"many/{n}.txt": str(n) * n for n in range(100)})
    with run() as space:
        project.write({"src/calc.py": FIXED})
        space.checkpoint("after the fix")
    shadow = f"--git-dir={space.folder}"
    project.git(shadow, "fsck", "--no-dangling")
    assert project.git(shadow, "log", "--format=%s").split("\n")[:3] == [
        "end",
        "after the fix",
        "start",
    ]
    assert project.git(shadow, "show", "main:src/calc.py") == FIXED
    assert project.git(shadow, "show", "main:many/7.txt") == "7" * 7


def test_the_users_repository_is_untouched_and_ours_is_private(project, run):
    before = picture(project.root / ".git", skip=())
    with run() as space:
        project.write({"src/calc.py": FIXED})
    undo(project.home, project.root)
    assert picture(project.root / ".git", skip=()) == before
    for folder in (space.folder, *space.folder.parents[:3]):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


@pytest.mark.parametrize("packed", [False, True])
def test_borrowed_objects_outlive_the_users_repository(project, run, packed):
    age(project.root / "README.md")
    project.git("status")
    if packed:
        project.git("gc", "-q")
    before = picture(project.root)
    with run() as space:
        assert not space._recorder.scanner.read
        shutil.rmtree(project.root / ".git")
        shutil.rmtree(project.root / "src")
    undo(project.home, project.root)
    assert picture(project.root) == before
    assert not (project.root / ".git").exists()


@pytest.mark.parametrize("version", ["2", "3", "4"])
@pytest.mark.parametrize("folder", ["", "app"])
def test_no_file_is_read_that_an_index_vouches_for(project, run, version, folder):
    names = [f"app/{'long' * 50}/\u00e9{'x' * n}" for n in range(9)] + ["app/z", "apple"]
    project.write({name: name for name in names})
    project.commit()
    project.write({"app/new": "new"})
    project.git("add", *(["-N"] if version != "2" else []), "app/new")  # -N sets extended flags.
    project.git("update-index", "--index-version", version)
    os.utime(project.root / ".git/index", (2**31 - 1, 2**31 - 1))
    with run(project.root / folder) as space:
        inside = [name.removeprefix(f"{folder}/") for name in names[:-1]]
        assert [space.read(space.first, name).decode() for name in inside] == names[:-1]
        assert space.read(space.first, "new" if folder else "app/new") == b"new"
        assert not space._recorder.scanner.read.keys() & set(inside)


@pytest.mark.parametrize("attribute", ["text=auto", "ident", "filter=rot", "filter=lfs"])
def test_filters_do_not_alter_what_is_saved(project, run, attribute):
    project.git("config", "filter.rot.clean", "tr a-z n-za-m")
    project.git("config", "filter.lfs.clean", "echo version https://git-lfs.github.com/spec/v1")
    raw = b"one $Id: abc $\r\ntwo\r\n"
    project.write({".gitattributes": f"*.dat {attribute}\n", "a.dat": raw})
    age(project.root / "a.dat")
    project.commit()
    with run() as space:
        assert space.read(space.first, "a.dat") == raw
        assert space.changes(space.from_ref("HEAD"), space.first) == []


def test_an_edit_that_git_is_told_to_overlook_is_saved(project, run):
    project.git("update-index", "--assume-unchanged", "src/calc.py")
    project.write({"src/calc.py": FIXED})
    with run() as space:
        assert space.read(space.first, "src/calc.py") == FIXED.encode()


def test_a_second_run_reads_only_what_changed(project, run, tmp_path, monkeypatch):
    plain = Project(
        tmp_path / "plain", project.env, {f"f{n}": str(n) for n in range(50)}, git=False
    )
    age(*plain.root.iterdir())
    with run(plain.root) as first:
        pass
    plain.write({"f1": "x"})
    read, original = [], content._read
    monkeypatch.setattr(content, "_read", lambda path, *a: read.append(path) or original(path, *a))
    with run(plain.root) as space:
        assert read == [f"{plain.root}/f1"]
    shutil.rmtree(first.folder)
    history = open_history(project.home, space.run_id)
    assert [history.read(space.first, name) for name in ("f1", "f2")] == [b"x", b"2"]


def test_links_that_cannot_be_made_only_cost_time(project, run, monkeypatch):
    def across_devices(*_):
        raise OSError(18, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", across_devices)
    with run() as space:
        pass
    assert (
        open_history(project.home, space.run_id).read(space.first, "src/calc.py") == BUGGY.encode()
    )


@pytest.mark.parametrize("watching", ["on", "off", "overflowing"])
def test_no_finished_write_is_missed(project, run, tmp_path, monkeypatch, watching):
    if watching == "off":
        monkeypatch.setattr(watcher, "_LOCAL", set())
    if watching == "overflowing":
        monkeypatch.setattr(watcher, "_MOST_NAMES", 0)
    path = project.root / "src/calc.py"
    os.link(project.root / "README.md", tmp_path / "outside")
    with run() as space:
        for digit in b"0123456789":
            status = path.stat()
            with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
                mapped[0] = digit
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            assert space.read(space.checkpoint("step"), "src/calc.py")[0] == digit
        (tmp_path / "outside").write_text("through a link")
        assert space.read(space.checkpoint("step"), "README.md") == b"through a link"
        (project.root / "src").rename(project.root / "lib")
        space.checkpoint("moved")
        project.write({"lib/calc.py": "moved", "lib/a/b/c.py": "deep"})
        now = space.checkpoint("step")
        assert [space.read(now, p) for p in ("lib/calc.py", "lib/a/b/c.py")] == [b"moved", b"deep"]


def test_the_last_checkpoint_does_not_rely_on_the_watcher(project, run, monkeypatch):
    monkeypatch.setattr(watcher.Watcher, "take", lambda self: set())
    with run() as space:
        project.write({"src/calc.py": FIXED})
        assert space.read(space.finish(), "src/calc.py") == FIXED.encode()


def test_parallel_calls_each_find_their_write_saved(project, run):
    with run() as space, ThreadPoolExecutor(8) as pool:

        def step(n):
            project.write({f"f{n}": str(n)})
            return space.checkpoint(f"step {n}", wait=n % 2 == 0)

        saved = list(pool.map(step, range(40)))
    history = open_history(project.home, space.run_id)
    assert [history.read(c, f"f{n}") for n, c in enumerate(saved)] == [b"%d" % n for n in range(40)]
    assert set(saved) <= set(history.checkpoints())


def test_two_runs_in_one_project(project, run):
    with run() as one:
        project.write({"a": "1"})
        with run() as two:
            project.write({"b": "2"})
            assert changed(two) == {"b": "added"}
        assert changed(one) == {"a": "added", "b": "added"}


def test_nested_repositories_and_submodules(project, run, tmp_path):
    library = Project(tmp_path / "library", project.env, {"lib.py": "1", "kept.log": "log"})
    project.git(
        "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library.root), "sub"
    )
    project.write({".gitignore": "*.log\n", "nested/own.py": "2"})
    project.git("-C", "nested", "init", "-q")
    project.git("commit", "-qam", "Add a submodule")
    before = picture(project.root)
    with run() as space:
        project.write({"sub/kept.log": "x", "sub/lib.py": "x", "nested/own.py": "x"})
        assert set(changed(space)) == {"sub/kept.log", "sub/lib.py", "nested/own.py"}
        base = space.from_ref("HEAD")
        assert [c.path for c in space.changes(base, space.first)] == ["nested/own.py"]
    undo(project.home, project.root)
    assert picture(project.root) == before
    assert (project.root / "nested/.git/HEAD").exists()


def test_a_worktree_and_a_subfolder(project, run, tmp_path):
    project.write({".gitignore": "/src/made.txt\n"})
    project.commit()
    project.git("worktree", "add", "-q", str(tmp_path / "tree"))
    root = (tmp_path / "tree/src").resolve()
    with run(root) as space:
        (root / "calc.py").write_text(FIXED)
        (root / "made.txt").write_text("ignored from above")
        assert changed(space) == {"calc.py": "modified"}
        assert space.from_ref("main").tree == space.first.tree


def test_a_huge_file_is_listed_seen_to_change_and_never_deleted(project, run):
    huge = project.root / "data.bin"
    with open(huge, "wb") as file:
        file.truncate(5 << 30)
    with run() as space:
        assert space.unsaved(space.first) == ["data.bin"]
        assert changed(space) == {}
        with open(huge, "r+b") as file:
            file.write(b"x")
        with open(project.root / "new.bin", "wb") as file:
            file.truncate(5 << 30)
        assert changed(space) == {"data.bin": "modified", "new.bin": "added"}
    plan, _ = undo(project.home, project.root)
    assert set(plan.skipped) == {"data.bin", "new.bin"}
    assert huge.exists() and (project.root / "new.bin").exists()
    assert "not saved (too large or unreadable): data.bin" in project.handrail("checkpoints").stdout


def test_the_largest_files_give_way_when_there_are_too_many_bytes(project, run, monkeypatch):
    monkeypatch.setattr(content, "MOST_BYTES", 4 << 20)
    project.write({"two": b"2" * (2 << 20), "three": b"3" * (3 << 20)})
    with run() as space:
        assert space.unsaved(space.first) == ["three"]
        monkeypatch.setattr(content, "LARGEST_FILE", 1 << 20)
        os.utime(project.root / "two")
        assert changed(space) == {}
        monkeypatch.setattr(content, "MOST_BYTES", 9 << 20)
        monkeypatch.setattr(content, "LARGEST_FILE", 5 << 20)
        open(project.root / "three", "ab").close()
        assert changed(space) == {}


def test_too_many_bytes_in_small_files_are_refused(project, run, monkeypatch):
    monkeypatch.setattr(content, "MOST_BYTES_IN_SMALL_FILES", 1 << 20)
    project.write({f"data/{n}": b"x" * (200 << 10) for n in range(6)})
    with pytest.raises(HandrailError, match="would copy 1 MB"), run():
        pass


@pytest.mark.parametrize(
    ("init", "then"),
    [
        (["--object-format=sha256"], ["gc", "-q"]),
        ([], ["update-index", "--index-version=4"]),
        ([], ["update-index", "--split-index"]),
        ([], ["sparse-checkout", "set", "--sparse-index", "kept"]),
    ],
)
def test_other_kinds_of_repository(project, run, tmp_path, init, then):
    other = Project(tmp_path / "other", project.env, {"kept/a": "1", "far/b": "2"}, git=False)
    other.git("init", "-q", *init)
    age(other.root / "far/b")
    other.commit()
    other.git(*then)
    before = picture(other.root)
    with run(other.root) as space:
        assert space.changes(space.from_ref("HEAD"), space.first) == []
        shutil.rmtree(other.root / "kept")
    undo(project.home, other.root)
    assert picture(other.root) == before


def test_a_ref_differs_from_the_work_tree_as_git_says(project, run):
    project.write({"src/calc.py": FIXED, "new/file": "", ".gitignore": "conftest.py\n"})
    project.git("rm", "-rq", "tests")
    project.commit()
    (project.root / "README.md").chmod(0o755)
    project.write({"conftest.py": "ignored, and the user's own"})
    with run() as space:
        base = space.from_ref("HEAD~1")
        expected = project.git("diff", "--name-only", "--no-renames", "HEAD~1").split()
        assert [change.path for change in space.changes(base, space.first)] == expected
        mixed = space.overlay(space.first, base, ["tests/test_calc.py", "new/file"])
        assert [change.kind for change in space.changes(space.first, mixed)] == ["deleted", "added"]
        assert space.restore(base, ["src/calc.py", "new/file"]) == []
        assert project.read("src/calc.py") == BUGGY and not (project.root / "new").exists()
        with pytest.raises(UsageError, match="not a commit"):
            space.from_ref("--help")


def test_pipes_and_very_deep_folders_do_not_stop_a_scan(project, run):
    os.mkfifo(project.root / "pipe")
    script = "import os\nfor _ in range(300): os.mkdir('d' * 20); os.chdir('d' * 20)"
    subprocess.run(["python", "-c", script], cwd=project.root, check=True)
    with run() as space:
        project.write({"src/calc.py": FIXED})
        assert changed(space) == {"src/calc.py": "modified"}
        assert len(space.unsaved(space.first)) == 1


@pytest.mark.parametrize("module", [scanner, recorder])
def test_too_many_files_are_refused_before_any_is_read(project, run, monkeypatch, module):
    monkeypatch.setattr(module, "MOST_FILES", 3)
    monkeypatch.setattr(content, "_read", lambda *_: pytest.fail("A file was read"))
    with pytest.raises(UsageError, match="holds more than"), run():
        pass
    assert not list(project.home.glob("checkpoints/*/*"))


def test_home_and_root_are_refused(project, environment):
    for root in ("/", environment["HOME"], os.path.dirname(environment["HOME"])):
        with pytest.raises(UsageError, match="too wide"):
            Workspace(Policy(root=os.path.realpath(root)), project.home, "run")


def test_state_inside_the_project_is_left_out(project):
    state = project.root / "state"
    policy = Policy(root=str(project.root), sealed=(f"{state}/**",))
    with Workspace(policy, state, "run") as space:
        start = space.start()
        assert space.changes(start, space.finish()) == []


def test_inherited_git_variables_are_not_followed(project, run, tmp_path, monkeypatch):
    other = Project(tmp_path / "other", project.env, {"elsewhere": "1"})
    monkeypatch.setenv("GIT_DIR", str(other.root / ".git"))
    with run() as space:
        assert space.head == project.git("rev-parse", "HEAD").strip()
