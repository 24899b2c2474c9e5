"""From a predicted write to the paths that it would change."""

import os

import pytest

from handrail.actions.describe import describe
from handrail.core.calls import Call, Target, Write
from handrail.core.paths import objection
from handrail.core.policy import Policy


@pytest.fixture
def space(project, run):
    project.write({".gitignore": ".env\nout/\n", ".env": "", "out/old": "", "src/more.py": ""})
    os.utime(project.root / "out/old", (1, 1))
    (project.root / "link").symlink_to("tests/test_calc.py")
    (project.root / "door").symlink_to("tests")
    with run() as space:
        yield space


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (Write(path="src/../README.md"), ["README.md"]),
        (Write(path="link"), ["tests/test_calc.py"]),
        (Write(path="link", kind="delete"), ["link"]),
        (Write(path="link", kind="entry"), ["link"]),
        (Write(path="door/new.py"), ["tests/new.py"]),
        (Write(path="door/../x"), ["x"]),
        (Write(path="door", kind="delete", recursive=True), ["door"]),
        (Write(path="door/", kind="delete", recursive=True), ["tests/test_calc.py"]),
        (Write(path="missing", kind="delete"), []),
        (Write(path="src", kind="delete"), []),
        (Write(path="src", kind="delete", recursive=True), ["src/calc.py", "src/more.py"]),
        (Write(path="src/*.py", kind="delete", pattern=True), ["src/calc.py", "src/more.py"]),
        (Write(path="src/*.js", kind="delete", pattern=True), []),
        (Write(path="src/[id].ts"), ["src/[id].ts"]),
        (Write(path="tests", sources=("src/c*.py",)), ["tests/calc.py"]),
        (Write(path="copy.py", sources=("src/calc.py",)), ["copy.py"]),
        (Write(path="lib", kind="entry", sources=("tests",)), ["lib/test_calc.py"]),
        (Write(path="src", sources=("tests",), recursive=True), ["src/tests/test_calc.py"]),
        (Write(path="src", sources=("tests/.",), recursive=True), ["src/test_calc.py"]),
        (Write(path="a\0b"), []),
    ],
)
def test_paths(space, write, expected):
    assert [target.path for target in space.locate(write)] == expected


def test_home_is_outside(space, environment):
    home = os.path.realpath(environment["HOME"])
    assert space.locate(Write(path="~/.bashrc")) == [Target(path=f"{home}/.bashrc", existed=False)]


def test_existed_means_at_the_start(project, space):
    project.write({"new.py": "", "out/new": ""})
    (project.root / "README.md").unlink()
    paths = ["new.py", "README.md", ".env", "out/old", "out/new"]
    assert [(t.existed, t.ignored) for t in map(space.target, paths)] == [
        (False, False),
        (True, False),
        (True, True),
        (True, True),
        (False, True),
    ]


def test_a_large_ignored_folder_is_one_target(project, space):
    project.write({f"node_modules/p{n}/index.js": "" for n in range(300)})
    found = space.locate(Write(path="node_modules", kind="delete", recursive=True))
    assert found == [Target(path="node_modules", existed=False, ignored=True)]


def test_a_hard_link_leads_to_the_file_that_it_shares(project, space, tmp_path):
    os.link(project.root / "tests/test_calc.py", tmp_path / "innocent")
    write = Write(path=str(tmp_path / "innocent"))
    assert "tests/test_calc.py" in [target.path for target in space.locate(write)]
    assert len(space.locate(Write(path=write.path, kind="delete"))) == 1


@pytest.mark.parametrize(
    ("path", "existed"),
    [("TESTS/Test_calc.py", True), ("tests/test_calc.py.", True), ("TESTS/test_new.py", False)],
)
def test_another_spelling_of_a_test_is_not_a_new_test(space, path, existed):
    assert [target.existed for target in space.locate(Write(path=path))] == [existed]


@pytest.mark.parametrize("path", ["\ud83d", "x" * 5000, "a/" * 3000 + "b"])
def test_a_path_that_cannot_exist_raises_nothing(space, path):
    assert space.checkpoint("before", space.locate(Write(path=path))) == space.first


@pytest.mark.parametrize(
    ("command", "restored"),
    [
        ("git checkout -- README.md", True),
        ("git restore --source=HEAD README.md", True),
        ("echo '# Calc' > README.md", True),
        ("echo '# Other' > README.md", False),
        ("git checkout HEAD~1 -- README.md", False),
        ("git checkout -- src/calc.py", False),
    ],
)
def test_taking_a_change_back_is_no_new_change(project, run, command, restored):
    project.write({"README.md": "older"})
    project.commit()
    project.write({"README.md": "# Calc\n"})
    project.commit()
    project.write({"src/calc.py": "the user's own edit"})
    with run(scope=("docs",)) as space:
        project.write({"README.md": "strayed"})
        (write,) = describe(Call("1", "bash", {"command": command}), space.root).writes
        (target,) = space.locate(write)
    assert (objection(Policy(scope=("docs",)), target, named=True) is None) == restored
