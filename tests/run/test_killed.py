"""`kill -9` of Handrail in the middle of a real run."""

import random
import signal
import sys
import threading
import time

import psutil
import pytest

from handrail.scripted import ScriptedModel, call
from tests.support.waiting import is_running, until


@pytest.mark.parametrize("seed", range(5))
def test_the_agent_stops_and_undo_takes_back_its_work(project, seed):
    choose = random.Random(seed)
    fatal_step, reached, steps = choose.randint(2, 8), threading.Event(), iter(range(10_000))

    def model(_):
        step = next(steps)
        if step == fatal_step:
            reached.set()
        return call("bash", {"command": f"echo {step} >> src/calc.py; echo > src/new{step}.py"})

    agent = [sys.executable, "-m", "handrail.tour.small_agent", "Edit."]
    with (
        ScriptedModel(model) as server,
        project.start("run", "--upstream", server.url, "--", *agent) as process,
    ):
        until(lambda: reached.is_set() or process.poll() is not None)
        assert reached.is_set(), process.stderr.read()
        family = psutil.Process(process.pid).children(recursive=True)
        time.sleep(choose.uniform(0, 0.03))  # Anywhere in a step: a hold, a checkpoint, a write.
        process.kill()
        until(lambda: not any(is_running(member.pid) for member in family))
    report = project.report()
    assert (report["ended"], report["verdict"]) == ("interrupted", "inconclusive")
    assert report["model_calls"] >= fatal_step
    assert "src/calc.py" in report["changed_files"]
    assert project.handrail("undo", "--yes").returncode == 0
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("option", ["--check", "--after-edit"])
@pytest.mark.parametrize("job", ["run", "agent"])
def test_ctrl_c_does_not_wait_for_a_command_that_the_agent_set_off(project, tmp_path, job, option):
    pid = tmp_path / "pid"
    command = f"test -e src/slow || exit 1; echo $$ > {pid}; exec sleep 300"
    tool, rest = {
        "run": ("write_file", ["--", sys.executable, "-m", "handrail.tour.small_agent"]),
        "agent": ("write", ["--model", "openai:scripted"]),
    }[job]
    with (
        ScriptedModel([call(tool, {"path": "src/slow", "content": ""})]) as server,
        project.start(job, option, command, "--upstream", server.url, *rest, "Edit.") as process,
    ):
        until(lambda: pid.exists() and pid.read_text())
        process.send_signal(signal.SIGINT)
        try:
            _, said = process.communicate(timeout=20)
        finally:
            process.kill()
    assert (process.returncode, "Traceback" in said) == (130, False)
    assert not is_running(int(pid.read_text()))
    assert project.report()["changed_files"] == ["src/slow"]
