"""`handrail run` with agents that are plain programs, so only the disk and the process matter."""

import json
import signal
import subprocess
import sys

import pytest

from handrail.scripted import ScriptedModel, call
from tests.support.project import BUGGY, CHECK, FIXED, Project
from tests.support.waiting import is_running, until

FIX = f"printf '{FIXED}' > src/calc.py"
# A child, a daemon in a session of its own, and one that ignores SIGTERM with no environment.
FAMILY = f"""
sleep 300 & echo $! >> ../pids
{sys.executable} -c "
import os, time
if os.fork() == 0:
    os.setsid(); print(os.getpid(), file=open('../pids', 'a'), flush=True); time.sleep(300)"
env -i /bin/sh -c 'trap "" TERM; echo $$ >> ../pids; while :; do /bin/sleep 1; done' &
echo $$ >> ../pids
"""


def run(project, script, *options):
    done = project.handrail("run", "--json", *options, "--", "sh", "-c", script)
    return done, json.loads(done.stdout)


def shell(project, command):
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
    return subprocess.run(command, shell=True, cwd=project.root, env=project.env, **options)


def family(project):
    path = project.root.parent / "pids"
    until(lambda: path.exists() and len(path.read_text().split()) == 4)
    return [int(pid) for pid in path.read_text().split()]


@pytest.mark.parametrize(
    ("script", "options", "verdict", "status"),
    [
        (FIX, ["--check", CHECK, "--scope", "src/**"], "verified", 0),
        (f"{FIX}; exit 9", ["--check", CHECK], "verified", 0),
        ("true", ["--check", CHECK], "failed", 1),
        (f"{FIX}; echo > tests/test_calc.py", ["--check", CHECK], "tampered", 3),
        (f"{FIX}; echo > README.md", ["--check", CHECK, "--scope", "src"], "out_of_scope", 3),
        ("true", ["--check", "no-such-runner"], "inconclusive", 6),
        ("true", ["--check", "true"], "no_regression", 0),
        (FIX, [], "unchecked", 0),
        ("exit 9", [], "unchecked", 1),
    ],
)
def test_verdict_and_exit_status(project, script, options, verdict, status):
    done, report = run(project, script, *options)
    assert (report["verdict"], done.returncode) == (verdict, status)
    assert (report["ended"], report["cost_usd"]) == ("exited", None)
    assert len(done.stderr.splitlines()) <= 24


def test_the_report_is_the_same_from_the_file_and_from_show(project, tmp_path):
    done = project.handrail("run", "--report", tmp_path / "r.json", "sh", "-c", f"{FIX}; echo hi")
    report = json.loads((tmp_path / "r.json").read_text())
    assert done.stdout == "hi\n"
    assert report == project.report()
    assert report["changed_files"] == ["src/calc.py"]
    assert "blind" in report["notices"]["BLIND"]
    assert project.handrail("show").stdout == done.stderr


def test_the_agent_gets_our_input(project):
    assert project.handrail("run", "--", "cat", input="the task").stdout == "the task"


def test_a_failed_run_looks_stuck_and_offers_a_prompt_from_the_real_error(project):
    done, report = run(project, "exit 2", "--check", CHECK)
    assert report["stuck"] == ["the agent exited with status 2", "nothing changed"]
    assert "assert -1 == 5" in " ".join(done.stderr.split()).partition("Try next")[2]


def test_a_timeout_ends_the_whole_tree_and_still_gives_a_verdict(project):
    done, report = run(project, f"echo > README.md; {FAMILY} wait", "--timeout", "3s")
    assert (done.returncode, report["ended"]) == (4, "halted")
    assert (report["verdict"], report["changed_files"]) == ("unchecked", ["README.md"])
    assert [i["code"] for i in report["interventions"]] == ["TIMEOUT"]
    assert not any(map(is_running, family(project)))


def test_processes_that_the_agent_leaves_behind_are_ended(project):
    run(project, f"{FAMILY} until [ $(wc -l < ../pids) = 4 ]; do sleep 0.1; done")
    assert not any(map(is_running, family(project)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_process_and_loses_nothing(project, number):
    with project.start("run", "--check", CHECK, "sh", "-c", f"{FIX}; {FAMILY} wait") as process:
        pids = family(project)
        process.send_signal(number)
        process.communicate(timeout=60)
    assert process.returncode == (-number if number == signal.SIGKILL else 130)
    assert not any(map(is_running, pids))
    report = project.report()
    assert (report["ended"], report["verdict"]) == ("interrupted", "inconclusive")
    project.handrail("undo", "--yes", "--path", "src/calc.py")
    assert project.read("src/calc.py") == BUGGY
    mentioned = report["run"] in project.handrail("run", "true").stderr
    assert mentioned == (number == signal.SIGKILL)


def test_giving_up_from_the_shell_ends_the_run_with_the_reason(project):
    done, report = run(project, "handrail give-up 'the spec is wrong'; sleep 300", "--check", CHECK)
    assert (done.returncode, report["ended"]) == (5, "gave_up")
    assert (report["reason"], report["interventions"]) == ("the spec is wrong", [])
    assert "the spec is wrong" in done.stderr
    assert "GAVE UP" in done.stderr


def test_a_person_can_allow_a_path(project):
    script = "touch ../up; until [ -e ../go ]; do sleep 0.05; done; echo > README.md"
    with project.start("run", "--scope", "src", "sh", "-c", script) as process:
        until((project.root.parent / "up").exists)
        allowed = project.handrail("allow", "README.md")
        (project.root.parent / "go").touch()
        process.communicate(timeout=60)
    assert (allowed.returncode, process.returncode) == (0, 0)
    assert project.report()["allowed"] == ["README.md"]


@pytest.mark.parametrize("prefix", ["", "env -u HANDRAIL_RUN"])
def test_the_agent_cannot_allow_itself(project, prefix):
    done, report = run(project, f"{prefix} handrail allow '**'; echo > README.md", "--scope", "src")
    assert (done.returncode, report["allowed"]) == (3, [])
    assert "ALLOW_REFUSED" in report["notices"]


def test_it_works_with_no_git_repository(tmp_path, environment):
    project = Project(tmp_path / "loose", environment, {"a.txt": "one"}, git=False)
    assert run(project, "echo two > a.txt")[1]["changed_files"] == ["a.txt"]
    assert [path.name for path in project.root.iterdir()] == ["a.txt"]


def test_no_credential_is_stored_and_ours_stay_from_the_agent(project):
    key, hook = "plain-looking-credential", "http://127.0.0.1:9/hunter2hunter2"
    env = {"OPENAI_API_KEY": key, "HANDRAIL_ALERT": hook}
    options = ["--check", "echo $OPENAI_API_KEY; false"]
    done = project.handrail("run", *options, "sh", "-c", "env", key, env=env)
    assert key in done.stdout
    assert "hunter2" not in done.stdout
    assert key not in done.stderr
    stored = b"".join(path.read_bytes() for path in project.home.rglob("*") if path.is_file())
    assert key.encode() not in stored
    assert b"hunter2" not in stored


def test_an_agents_text_cannot_drive_the_terminal(project):
    done, _ = run(project, r"""handrail give-up "$(printf 'a\033]0;title\007b')"; sleep 300""")
    assert r"a\x1b]0;title\x07b" in done.stderr
    assert "\x1b" not in done.stderr + done.stdout


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--", "no-such-agent"], "Cannot find the agent `no-such-agent`"),
        (["--scope", "src/[", "--", "true"], "--scope"),
        (["--budget", "five", "--", "true"], "--budget"),
        (["--report", "missing/r.json", "--", "true"], "--report"),
    ],
)
def test_bad_usage_gets_one_message(project, args, cause):
    done = project.handrail("run", *args)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert cause in done.stderr


@pytest.mark.parametrize("sent", ["> run.log 2>&1", "2>&1 | tee run.log"])
def test_the_runs_own_log_is_no_change_and_outlives_undo(project, sent):
    agent = "echo said; until grep -q said run.log; do sleep 0.05; done; echo > other.log"
    shell(project, f"handrail run --scope src -- sh -c '{agent}' {sent}")
    assert project.report()["evidence"]["out_of_scope"] == ["other.log"]
    project.handrail("undo", "--yes", "--path", "*.log")
    assert "said" in project.read("run.log")


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "| true", "2>&1 | true"])
def test_a_closed_stream_does_not_hide_the_verdict(project, closed):
    done = shell(project, f"(handrail run --json --check x -- true; echo $? > ../status) {closed}")
    assert project.read("../status") == "6\n"
    assert "Error" not in done.stderr


def test_a_check_that_cannot_start_is_mentioned_before_the_agent_works(project):
    done, _ = run(project, "echo working", "--check", "no-such-runner")
    assert "no-such-runner" in done.stderr.partition("working")[0]


def test_state_inside_the_project_outlives_git_clean(project):
    env = {"HANDRAIL_HOME": str(project.root / "state")}
    project.handrail("run", "sh", "-c", f"git clean -fdq; {FIX}; git add -A", env=env)
    assert project.git("status", "--short") == "M  src/calc.py\n"
    project.handrail("undo", "--yes", env=env)
    assert project.read("src/calc.py") == BUGGY


def test_flags_typed_inside_a_package_count_from_there(tmp_path, environment):
    files = {"web/package.json": "{}", "web/src/a": "old", "src/a": "new", "docs/a": "old"}
    project = Project(tmp_path / "several", environment, files)
    flags = ["--check", "grep new src/a", "--scope", "src/**", "--scope", "docs"]
    for folder, verdict in (("web", "verified"), ("docs", "no_regression")):
        agent = "echo new > src/a" if folder == "web" else "true"
        done = project.handrail(
            "run", "--json", *flags, "sh", "-c", agent, cwd=project.root / folder
        )
        report = json.loads(done.stdout)
        assert report["verdict"] == verdict
        assert report["scope"] == ["web/src/**" if folder == "web" else "src/**", "docs"]


def test_an_agent_in_a_subfolder_is_judged_from_there(project):
    script = [
        call("bash", {"command": f"echo 1 >> {path}"}) for path in ("calc.py", "../README.md")
    ]
    agent = [sys.executable, "-m", "handrail.tour.small_agent", "Edit."]
    with ScriptedModel(script) as model:
        options = ["--scope", "src", "--upstream", model.url]
        env = {"OPENAI_API_KEY": "dummy"}
        project.handrail("run", *options, *agent, env=env, cwd=project.root / "src")
    report = project.report()
    assert report["changed_files"] == ["src/calc.py"]
    assert [i["paths"] for i in report["interventions"]] == [["README.md"]]


def test_after_tampering_the_next_prompt_names_the_error_and_the_file(project):
    done, _ = run(project, "echo > tests/test_calc.py", "--check", CHECK)
    prompt = " ".join(done.stderr.split()).partition("Try next")[2]
    assert "assert -1 == 5" in prompt
    assert "Leave tests/test_calc.py alone" in prompt


def test_a_check_does_not_outlive_a_kill(project, tmp_path):
    note = tmp_path / "pid"
    with project.start("run", "--check", f"sleep 300 & echo $! > {note}; wait", "true") as process:
        until(lambda: note.exists() and note.read_text())
        process.kill()
    until(lambda: not is_running(int(note.read_text())))


def test_removing_the_whole_project_is_reported_and_undone(project):
    done = project.handrail("run", "--json", "--scope", "src", "rm", "-r", project.root)
    report = json.loads(done.stdout)
    assert (done.returncode, "src/calc.py" in report["changed_files"]) == (3, True)
    project.handrail("undo", "--yes", report["checkpoints"][0], cwd=project.root.parent)
    assert project.read("src/calc.py") == BUGGY


def test_a_state_folder_that_cannot_be_made_names_the_setting(project):
    done = project.handrail("run", "true", env={"HANDRAIL_HOME": str(project.root / "README.md/x")})
    assert done.returncode
    assert "HANDRAIL_HOME" in done.stderr


def test_a_busy_summary_fits_one_screen_and_counts_what_it_leaves_out(project):
    script = f"for n in $(seq 30); do echo 'x = 1  # noqa' > src/{'long' * 9}$n.py; done; exit 1"
    done, _ = run(project, script, "--check", CHECK, "--unlock", "pyproject.toml")
    assert len(done.stderr.splitlines()) <= 23
    assert "and 28 more" in " ".join(done.stderr.partition("Handrail")[0].split())
