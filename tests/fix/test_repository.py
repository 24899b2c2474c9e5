"""The user's work, index and branches, whatever happens."""

import os
import re
import signal

import pytest

from tests.fix.conftest import TEST
from tests.support.waiting import until

UNUSED = "import os\nA = 1\n"


def test_dirty_work_survives_exactly_and_is_never_committed(make):
    project = make({f"src/{name}.py": UNUSED for name in ("clean", "edited", "staged", "hidden")})
    project.write({"src/staged.py": f"{UNUSED}B = 1\n", "src/added.py": UNUSED})
    project.git("add", "src")
    project.git("update-index", "--assume-unchanged", "src/hidden.py")
    mine = {
        "src/staged.py": UNUSED,
        "src/edited.py": f"{UNUSED}B = 2\n",
        "src/hidden.py": f"{UNUSED}B = 3\n",
        "src/untracked.py": UNUSED,
        "tests/test_calc.py": f"{TEST}\n# mine\n",
    }
    project.write(mine)
    views = [("status", "--porcelain"), ("diff",), ("diff", "--cached")]
    before = [project.git(*view) for view in views]
    refused = project.fix()
    assert refused.returncode == 2 and "--allow-dirty" in refused.stderr
    done = project.fix("--allow-dirty", check="grep -q mine tests/test_calc.py")
    assert project.commits() == [["src/clean.py"]] and done.returncode == 0
    assert [project.git(*view) for view in views] == before
    assert {name: project.read(name) for name in mine} == mine
    assert [each["reason"][:5] for each in done.report["left"]] == ["DIRTY"] * 5


def test_a_diff_that_reaches_a_dirty_file_is_refused(make):
    project = make({"src/a.py": UNUSED}, {"F401": "echo A = 1 | tee {path} notes.txt"})
    project.write({"notes.txt": "mine\n"})
    before = project.state()
    assert project.fix().report["gave_up"][0]["reason"].startswith("DIRTY: notes.txt")
    assert project.state() == before


def test_an_edit_made_during_the_check_is_kept(make, tmp_path):
    project = make({"src/a.py": UNUSED, "src/b.py": UNUSED})
    (tmp_path / "live").symlink_to(project.root)
    project.fix(check=f"grep -q import src/a.py || echo MINE = 1 > {tmp_path}/live/src/a.py")
    assert project.commits() == [["src/b.py"]] and project.read("src/a.py") == "MINE = 1\n"


def test_no_identity_a_detached_head_hooks_line_ends_and_a_subfolder(make, tmp_path):
    project = make({".gitattributes": "*.py text eol=crlf\n", "app/handrail.toml": ""})
    project.write({"app/a.py": UNUSED.replace("\n", "\r\n")})
    (project.root / "app/a.py").chmod(0o755)
    project.commit()
    project.git("switch", "-q", "--detach")
    project.git("config", "user.useConfigOnly", "true")
    for hook in ("pre-commit", "post-commit", "reference-transaction"):
        project.write({f".git/hooks/{hook}": f"#!/bin/sh\ntouch {tmp_path}/hooked\nexit 1\n"})
        (project.root / ".git/hooks" / hook).chmod(0o755)
    project.env = {k: v for k, v in project.env.items() if not k.startswith(("GIT_A", "GIT_COM"))}
    done = project.fix(cwd=project.root / "app")
    assert project.commits() == [["app/a.py"]] and "NO_IDENTITY" in done.report["notices"]
    assert (project.root / "app/a.py").read_bytes() == b"A = 1\r\n"
    assert project.git("cat-file", "-s", "HEAD:app/a.py") == "6\n"
    assert project.git("status", "--porcelain") == "" and not (tmp_path / "hooked").exists()
    assert "refs/handrail" not in project.git("show-ref")


def test_a_locked_index_leaves_everything_as_it_was(make):
    project = make({"src/a.py": UNUSED})
    project.write({".git/index.lock": ""})
    before = project.state()
    done = project.fix()
    assert (done.returncode, done.report["fixed"]) == (1, []) and project.state() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_during_the_check_leaves_everything_as_it_was(make, tmp_path, number):
    project = make({"src/a.py": UNUSED})
    before, mark = project.state(), tmp_path / "checking"
    check = f"grep -q import src/a.py || {{ echo $$ > {mark}; exec sleep 60; }}"
    with project.start(*project.arguments(check=check), env={"TMPDIR": str(tmp_path)}) as process:
        until(lambda: mark.exists() and mark.read_text())
        process.send_signal(number)
        assert process.wait() == (130 if number == signal.SIGINT else -9)
    if number == signal.SIGKILL:
        os.kill(int(mark.read_text()), signal.SIGKILL)
    assert project.state() == before and project.report()["ended"] == "interrupted"
    again = project.fix()
    assert project.commits() == [["src/a.py"]]
    told = "was killed. It had committed nothing. Nothing unverified"
    assert (told in again.stderr) == (number == signal.SIGKILL)


def test_after_a_kill_the_next_run_tells_the_agents_edits_from_the_persons(make, tmp_path):
    project = make({"src/a.py": UNUSED, "src/b.py": "B = nowhere\n", "notes.txt": "mine\n"})
    agent = ["sh", "-c", f"echo half > src/b.py; rm notes.txt; touch {tmp_path}/begun; sleep 60"]
    arguments = project.arguments("--", *agent, check="true")
    with project.start(*arguments, env={"TMPDIR": str(tmp_path)}) as process:
        until((tmp_path / "begun").exists)
        process.kill()
    said = project.fix().stderr
    assert "commits (1) stand" in said and "never verified: notes.txt, src/b.py." in said
    project.handrail(*re.search(r"`handrail (undo \w+)`", said)[1].split(), "--yes")
    assert project.git("status", "--porcelain") == "" and project.commits() == [["src/a.py"]]


@pytest.mark.parametrize("slow", ["scan", "recipe", "check"])
def test_the_time_limit_breaks_off_whatever_is_running(make, slow):
    project = make({"src/a.py": UNUSED}, {"F401": "sleep 600"} if slow == "recipe" else None)
    before = project.state()
    commands = {"scan": "sleep 600", "check": "grep -q import src/a.py || sleep 600"}
    done = project.fix("--timeout", "1s", **{k: v for k, v in commands.items() if k == slow})
    assert (done.returncode, done.report["gave_up"], project.memory()) == (4, [], [])
    assert project.state() == before and "time limit" in done.stderr


def test_a_commit_made_during_the_run_is_not_taken_for_an_agents(make, tmp_path):
    project = make({"src/a.py": "A = nowhere\n"})
    (tmp_path / "live").symlink_to(project.root)
    commit = "-c user.name=a -c user.email=a@example.com commit -q --allow-empty -m Mine"
    done = project.fix("--", "true", check=f"git -C {tmp_path}/live {commit}")
    assert "HEAD moved" in done.stderr and "Mine" in project.git("log", "main")


def test_a_branch_named_handrail_and_a_time_limit_that_is_not_reached(make):
    project = make({"src/a.py": UNUSED})
    project.git("branch", "handrail")
    done = project.fix("--timeout", "1h")
    assert done.report["branch"].startswith("handrail-fix-") and done.returncode == 0


def test_bad_usage(make):
    project = make({"src/a.py": UNUSED})
    done = project.fix(scan=None)
    assert done.returncode == 2 and "--scan" in done.stderr
    project.write({".git/MERGE_HEAD": project.git("rev-parse", "HEAD")})
    done = project.fix()
    assert done.returncode == 2 and "merge" in done.stderr
