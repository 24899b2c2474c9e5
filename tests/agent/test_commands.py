"""`handrail agent` and `handrail plan`, as processes."""

import json
import signal
import subprocess

import pytest

from handrail.scripted import Reply, ScriptedModel, call
from tests.support.project import CHECK, FIXED, require
from tests.support.waiting import is_running, until

FIX = call("edit", {"path": "src/calc.py", "old_string": "a - b", "new_string": "a + b"})
SLEEP = "sleep 300 & echo $! > ../pid.new; mv ../pid.new ../pid; wait"


def options(model):
    return "Fix add.", "--model", "anthropic:claude-sonnet-4-6", "--upstream", model.url


def test_a_local_model_needs_no_key_and_its_text_stays_text(project):
    with ScriptedModel([FIX, Reply("Done \x1b]0;title\x07")]) as model:
        done = project.handrail("agent", *options(model), "--check", CHECK, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"], report["job"]) == (0, "verified", "agent")
    assert "--yes" in done.stderr.partition("\n")[0] and "> edit src/calc.py" in done.stderr
    assert r"Done \x1b]0;title\x07" in done.stderr and report["cost_usd"] > 0


@pytest.mark.parametrize(
    ("model", "cause"), [("openai:gpt-5", "set OPENAI_API_KEY"), ("gpt-5", "openai:NAME")]
)
def test_a_model_that_cannot_be_called_is_said_before_any_work(project, model, cause):
    done = project.handrail("agent", "Fix add.", "--model", model)
    assert (done.returncode, cause in done.stderr, project.home.exists()) == (2, True, False)


def test_a_saved_plan_is_no_change_and_arms_a_run(project):
    with ScriptedModel([call("submit_plan", {"files_to_modify": ["src/calc.py"]})]) as model:
        done = project.handrail("plan", *options(model))
    assert (done.returncode, done.stdout) == (0, "Files to modify:\n  - src/calc.py\n")
    (saved,) = project.home.glob("plans/*.json")
    assert str(saved) in done.stderr and project.git("status", "--porcelain") == ""
    assert project.handrail("run", "--contract", saved, "--", "touch", "x").returncode == 3


@pytest.mark.parametrize(
    ("end", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_signal_ends_the_running_command(project, end, status):
    pid = project.root.parent / "pid"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
    with (
        ScriptedModel([FIX, call("shell", {"command": SLEEP})]) as model,
        project.start("agent", *options(model), "--yes") as agent,
    ):
        until(pid.exists)
        agent.send_signal(end)
        assert (agent.wait(), "Traceback" in agent.stderr.read()) == (status, False)
    until(lambda: not is_running(int(pid.read_text())))
    assert project.read("src/calc.py") == FIXED


def test_a_halt_ends_the_running_command(work, project):
    hidden = "sleep 300 & echo $! > ../pid; echo 'handrail give-up Stuck.' > ../s; sh ../s; wait"
    report, _, _ = work([call("shell", {"command": hidden})], yes=True)
    assert (report.ended, report.reason) == ("gave_up", "Stuck.")
    assert not is_running(int(project.read("../pid")))
    report, _, _ = work([call("shell", {"command": "sleep 300"})], yes=True, timeout=0.5)
    assert [i.code for i in report.interventions] == ["TIMEOUT"]


def test_at_a_terminal(project, tmp_path_factory):
    socket = tmp_path_factory.mktemp("t") / "s"

    def tmux(*args):
        command = [require("tmux"), "-S", socket, *args]
        return subprocess.check_output(command, env=project.env, cwd=project.root, text=True)

    def when(expected):
        until(lambda: expected in tmux("capture-pane", "-pJ"))

    question = {"header": "Sign", "options": [{"label": "Plus"}, {"label": "Minus"}]}
    script = [
        call("submit_plan", {"files_to_modify": ["src/calc.py"]}),
        call("ask_user_question", {"questions": [question]}),
        call("shell", {"command": "touch __pycache__"}),
        call("write", {"path": "README.md", "content": "Allowed."}),
        call("read", {"path": "../elsewhere"}),
    ]
    with ScriptedModel(script) as model:
        tmux("new-session", "-d", "-x", "100", "-y", "60", "bash", "--norc")
        try:
            tmux("send-keys", f"handrail agent --plan {' '.join(options(model))}", "Enter")
            for prompt, answer in [("Work under this plan?", "y"), ("A number", "1")]:
                when(prompt)
                tmux("send-keys", answer, "Enter")
            when("Run it?")
            assert project.handrail("allow", "README.md").returncode == 0
            tmux("send-keys", "y", "Enter")
            when("outside the project?")
            tmux("send-keys", "C-c")
            when("Interrupted")
        finally:
            tmux("kill-server")
    assert "Sign -> Plus" in model.turns[-1].text and (project.root / "__pycache__").exists()
    assert project.read("README.md") == "Allowed."


def test_trimming_is_on_by_default(project):
    project.write({"long.txt": "".join(f"Line {n}\n" for n in range(500))})
    with ScriptedModel([call("read", {"path": "long.txt"}) for _ in range(2)]) as model:
        project.handrail("agent", *options(model))
    assert model.turns[-1].text.count("Line 250") == 1


def test_the_sdks_own_variables_choose_the_server_and_the_key(project):
    with ScriptedModel([]) as model:
        env = {"OPENAI_BASE_URL": f"{model.url}/compat", "OPENAI_API_KEY": "dummy"}
        done = project.handrail("agent", "Fix add.", "--model", "openai:qwen3:8b", env=env)
    (turn,) = model.turns
    assert (turn.path, turn.model) == ("/compat/chat/completions", "qwen3:8b")
    assert (turn.headers["authorization"], done.stdout) == ("Bearer dummy", "Done.\n")
