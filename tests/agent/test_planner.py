import pytest

from handrail import UsageError
from handrail.scripted import call
from tests.support.project import BUGGY, FIXED

PLAN = call("submit_plan", {"files_to_modify": ["src/calc.py"], "steps": ["Use plus."]})
FIX = call("write", {"path": "src/calc.py", "content": FIXED})
STRAY = call("write", {"path": "README.md", "content": "stray"})


def test_the_planner_cannot_write_and_the_worker_is_held_to_its_plan(work, project, provider):
    def still_untouched(_):
        assert project.git("status", "--porcelain") == ""
        return PLAN

    tries = [FIX, call("shell", {"command": "touch x"}), call("Edit", {"path": "src/calc.py"})]
    report, requests, _ = work([*tries, still_untouched, STRAY, FIX], provider, plan=True, yes=True)

    assert not {"write", "edit", "shell", "plan"} & set(requests[0].tools)
    assert [i.code for i in report.interventions] == ["UNKNOWN_TOOL"] * 3 + ["OUT_OF_SCOPE"]
    assert "Use plus." in requests[4].text and "UNKNOWN_TOOL" not in requests[4].text
    assert (report.changed_files, report.exit_status) == (("src/calc.py",), 0)


def test_the_plan_tool_locks_at_once_and_only_for_this_run(work, project):
    earlier = call("write", {"path": "src/notes.py", "content": ""})
    report, requests, _ = work([earlier, call("plan", {}), PLAN, STRAY, call("plan", {}), FIX])
    assert [i.code for i in report.interventions] == ["OUT_OF_SCOPE"]
    assert "already in force" in requests[-1].text
    assert (report.changed_files, report.exit_status) == (("src/calc.py", "src/notes.py"), 0)
    assert work([STRAY])[0].changed_files == ("README.md",)


def test_a_person_can_ask_for_another_plan_or_refuse(work, project):
    wide = call("submit_plan", {"files_to_modify": ["README.md"]})
    report, requests, screen = work(
        [wide, PLAN, FIX], plan=True, answers=["Not the README", "n"], scope="src/**"
    )
    assert "README.md is outside the scope" in screen and "Not the README" in requests[1].text
    assert (len(requests), report.exit_status, project.read("src/calc.py")) == (2, 130, BUGGY)
    with pytest.raises(UsageError, match="approve"):
        work([PLAN], plan=True)


def test_a_bad_plan_is_sent_back_and_no_plan_means_no_work(work):
    globbed = call("submit_plan", {"files_to_modify": ["**"]})
    report, requests, _ = work(
        [globbed, "So.", "So there.", "That is all.", FIX], plan=True, yes=True
    )
    assert "paths are literal" in requests[1].text
    assert "without handing in" in report.notices["AGENT_FAILED"]
    assert (report.exit_status, report.changed_files) == (1, ())
