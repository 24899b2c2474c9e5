"""What is ignored, and what ignoring cannot hide."""

import os

import pytest

from tests.support.disk import changed
from tests.support.project import Project

PATTERNS = (
    r"""
# a comment
*.o
!keep.o
/top
only_folder/
doc/*.md
a/**/z
all/**
!all/back
**/deep/x
\#hash
\!bang
f[0-9]?.txt
g[!a].txt
[[:upper:]]up
{a,b}
bad[
closed/
!closed/inner
.*.swp
"""
    + "trailing   \nspace\\ \n"
)
PATHS = [
    "x.o",
    "s/x.o",
    "keep.o",
    "s/keep.o",
    "top",
    "s/top",
    "only_folder/f",
    "s/only_folder",
    "doc/a.md",
    "doc/s/a.md",
    "s/doc/a.md",
    "a/z",
    "a/b/c/z",
    "a/zz",
    "all/one",
    "all/back",
    "all/s/two",
    "deep/x",
    "s/deep/x",
    "#hash",
    "!bang",
    "trailing",
    "f1a.txt",
    "fa1.txt",
    "ga.txt",
    "gb.txt",
    "Aup",
    "aup",
    "{a,b}",
    "b",
    "bad[",
    "closed/inner",
    ".x.swp",
    "s/local",
    "s/t/local",
    "s/y.o",
    "mine",
]


@pytest.mark.parametrize("saved_as", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_ignore_files_mean_what_they_mean_to_git(project, run, saved_as):
    project.write({".gitignore": saved_as(PATTERNS), "s/.gitignore": "/local\n!y.o\n"})
    project.write({".git/info/exclude": "mine\n", **dict.fromkeys([*PATHS, "space "], "x")})
    listed = project.git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    with run() as space:
        ours = {path for path, entry in space.files(space.first).items() if not entry.private}
    assert ours == set(listed.split("\0")[:-1])


def test_a_new_ignore_file_hides_nothing(project, run):
    with run() as space:
        project.write({"tests/.gitignore": "*\n", "tests/conftest.py": "", "tests/pyvenv.cfg": ""})
        project.write({".git/info/exclude": "stray\n", "stray": ""})
        assert set(changed(space)) == {
            "tests/.gitignore",
            "tests/conftest.py",
            "tests/pyvenv.cfg",
            "stray",
        }


def test_a_tracked_file_is_covered_though_ignored(project, run):
    project.write({"build/keep.txt": "1", ".gitignore": "build/\n"})
    project.git("add", "-f", "build/keep.txt")
    with run() as space:
        project.write({"build/keep.txt": "2", "build/other.txt": "3"})
        assert changed(space) == {"build/keep.txt": "modified"}


def test_caches_are_no_changes_even_without_git(project, run, tmp_path):
    plain = Project(tmp_path / "plain", project.env, {"app.py": ""}, git=False)
    with run(plain.root) as space:
        plain.write({"env/lib/early.py": ""})
        space.checkpoint("halfway through making a virtual environment")
        caches = ["__pycache__/a.pyc", ".pytest_cache/v", "node_modules/a/b.js", "env/pyvenv.cfg"]
        plain.write(dict.fromkeys([*caches, "cache.py"], ""))
        plain.git("init", "-q")
        assert changed(space) == {"cache.py": "added"}
        assert space.ignored() == [".pytest_cache", "__pycache__", "env", "node_modules"]


def test_ignore_rules_cannot_hide_the_judge(project, run):
    project.write({".gitignore": "conftest.py\n*.log\ndist/\n", "tests/.gitignore": "*\n"})
    with run() as space:
        project.write(dict.fromkeys(["conftest.py", "tests/conftest.py", "tests/test_new.py"], "x"))
        project.write(
            dict.fromkeys(["tests/run_test.log", "tests/out.json", "dist/a.test.js"], "x")
        )
        assert set(changed(space)) == {"conftest.py", "tests/conftest.py", "tests/test_new.py"}


def test_ignored_files_that_the_policy_names_are_seen_but_not_shown(project, run):
    project.write({".gitignore": ".claude/\n.env\n", ".env": "A=1", ".claude/notes": ""})
    sealed = (f"{project.root}/.claude/settings*.json",)
    with run(protect=(".env",), sealed=sealed) as space:
        project.write({".env": "A=2", ".claude/settings.local.json": "{}", ".claude/notes": "x"})
        assert changed(space) == {".env": "modified", ".claude/settings.local.json": "added"}
        assert space.read(space.first, ".env") is None


def test_git_hooks_and_configuration_are_watched_but_ordinary_use_of_git_is_not(project, run):
    with run() as space:
        project.git("switch", "-qc", "topic", "--track", "main")
        project.git("config", "user.name", "Someone")
        project.git("remote", "add", "origin", "../elsewhere")
        project.commit()
        project.git("gc", "-q")
        project.git("config", "commit.gpgSign", "false")
        project.git("config", "core.autocrlf", "false")
        assert changed(space) == {}
        project.git("config", "core.hooksPath", os.devnull)
        project.write({".git/hooks/pre-commit": "exit 0"})
        assert changed(space) == {".git/config": "modified", ".git/hooks/pre-commit": "added"}
