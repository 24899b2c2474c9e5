"""A scripted model behind `--fix-model`, and agents after `--`."""

import re
import signal
import sys

import pytest

from handrail.scripted import Reply, ScriptedModel, Usage, call
from handrail.tour.doctor_trials import TRIALS
from tests.scenarios.isolated import UPSTREAM, play
from tests.support.project import require
from tests.support.waiting import until

BROKEN = "A = nowhere\nB = 2\n"
PRICES = "[prices.scripted]\ninput = 3\noutput = 15\n"
AGENT = [sys.executable, "-m", "handrail.tour.small_agent"]


def patch(path, old="A = nowhere", new="A = 1"):
    body = f"*** Update File: {path}\n@@\n-{old}\n+{new}"
    return f"Here:\n```\n*** Begin Patch\n{body}\n*** End Patch\n```"


def asked_about(request):
    return re.search(r"Place: src/(\w+)\.py", request.text)[1]


def reasons(report):
    return {re.search(r"(\w+)\.py", each["title"])[1]: each["reason"] for each in report["gave_up"]}


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_each_finding_gets_exactly_one_call_across_all_rounds(make, provider):
    replies = {
        "good": patch("src/good.py"),
        "diff": "--- a/src/diff.py\n+++ b/src/diff.py\n@@ -1 +1 @@\n-A = nowhere\n+A = 1\n",
        "breaks": patch("src/breaks.py"),
        "hides": patch("src/hides.py", new="A = nowhere  # noqa"),
        "cheats": patch("tests/test_calc.py"),
        "strays": patch("src/calc.py"),
        "misses": patch("src/misses.py", old="not there"),
        "talks": "GIVE UP: only you know what it means.",
        "stops": Reply(patch("src/stops.py"), stop="length"),
        "errs": Reply("Overloaded", status=500, headers={"retry-after": "0"}),
    }
    files = {f"src/{name}.py": BROKEN for name in replies}
    files["src/good.py"] = "\ufeff" + BROKEN.replace("\n", "\r\n")
    files["src/talks.py"] = f"import os\n{BROKEN}"  # The recipe moves the finding up a line.
    files["src/rounds.py"] = "def f():\n    import os\n    import re\n"
    project = make(files | {"tests/test_own.py": BROKEN})
    with ScriptedModel(lambda request: replies[asked_about(request)]) as model:
        options = ("--fix-model", f"{provider}:scripted", "--upstream", model.url)
        done = project.fix(*options, check="grep -q nowhere src/breaks.py")
    assert sorted(map(asked_about, model.turns)) == sorted(replies), done.stderr
    assert all("F821" in turn.text and "B = 2" in turn.text for turn in model.turns)
    assert (project.root / "src/good.py").read_bytes() == "\ufeffA = 1\r\nB = 2\r\n".encode()
    assert project.read("src/diff.py") == "A = 1\nB = 2\n"
    expected = {
        "breaks": "The check fails",
        "hides": "suppression",
        "cheats": "PROTECTED",
        "test_own": "PROTECTED",
        "strays": "OUT_OF_SCOPE",
        "misses": "does not fit",
        "talks": "only you know",
        "stops": "cut off",
        "errs": "Overloaded",
    }
    found = reasons(done.report)
    assert found.keys() == expected.keys() and all(expected[k] in found[k] for k in found), found
    assert max(event["loop"] for event in project.memory()) == 2
    assert project.git("status", "--porcelain") == ""


def test_a_patch_that_fits_twice_goes_to_its_own_twin(make):
    project = make({"src/a.py": BROKEN * 2})
    with ScriptedModel(["GIVE UP", patch("src/a.py")]) as model:
        done = project.fix("--fix-model", "openai:scripted", "--upstream", model.url)
    assert project.read("src/a.py") == f"{BROKEN}A = 1\nB = 2\n" and len(model.turns) == 2
    assert done.report["fixed"][0]["id"] == f"{done.report['gave_up'][0]['id']}-2"


def test_a_finding_that_was_given_up_and_then_went_is_not_left_for_a_person(make):
    project = make({"src/a.py": "print(os.a)\nprint(os.b)\n"})
    with ScriptedModel(["GIVE UP", "```python\nimport os\nprint(os.a)\nprint(os.b)\n```"]) as model:
        done = project.fix("--fix-model", "openai:scripted", "--upstream", model.url)
    assert (done.returncode, done.report["gave_up"], len(done.report["fixed"])) == (0, [], 2)
    assert "GIVE UP" in done.report["fixed"][0]["reason"]


def test_the_time_limit_ends_a_model_that_never_answers(make):
    project = make({"src/a.py": BROKEN})
    with ScriptedModel([Reply("Late.", delay=200)]) as model:
        done = project.fix("--fix-model", "openai:x", "--upstream", model.url, "--timeout", "2s")
    assert (done.returncode, done.report["gave_up"], len(done.report["left"])) == (4, [], 1)


def test_the_budget_halts_the_run_and_keeps_what_was_paid_for(make):
    project = make({f"src/{name}.py": BROKEN for name in "abc"} | {"handrail.toml": PRICES})

    def dear(request):
        return Reply(patch(f"src/{asked_about(request)}.py"), usage=Usage(output=100_000))

    with ScriptedModel(dear) as model:
        options = ("--fix-model", "openai:scripted", "--upstream", model.url, "--budget", "1")
        done = project.fix(*options)
    assert (done.returncode, len(model.turns), project.commits()) == (4, 1, [["src/a.py"]])
    assert (done.report["gave_up"], len(done.report["left"])) == ([], 2)


def test_no_model_is_paid_for_a_fix_that_nobody_can_approve(make):
    project = make({"src/a.py": BROKEN})
    with ScriptedModel() as model:
        done = project.fix("--fix-model", "openai:x", "--upstream", model.url, auto="low")
    assert model.requests == [] and "Nobody" in done.report["left"][0]["reason"]


def test_an_agent_is_supervised_scoped_and_on_one_budget(make):
    def write(path):
        return call("write_file", {"path": path, "content": "A = 1\nB = 2\n"})

    scripts = {
        "a": [write("src/calc.py"), write("src/a.py"), "Done."],
        "b": [write("tests/test_new.py"), "I cannot."],
        "c": [call("bash", {"command": 'handrail give-up "It needs a person"'})],
        "d": [Reply(calls=write("src/d.py").calls, usage=Usage(output=100_000))],
    }
    project = make({f"src/{name}.py": BROKEN for name in "abcde"} | {"handrail.toml": PRICES})
    with ScriptedModel(lambda request: scripts[asked_about(request)].pop(0)) as model:
        done = project.fix("--upstream", model.url, "--budget", "1", "--", *AGENT)
    assert "OUT_OF_SCOPE" in model.turns[1].text and not any(scripts.values())
    assert (done.returncode, project.commits()) == (4, [["src/a.py"]]), done.stderr
    found = reasons(done.report)
    assert found.keys() == {"b", "c"} and found["b"].startswith("PROTECTED")
    assert "It needs a person" in found["c"] and project.git("status", "--porcelain") == ""


def test_whatever_an_agent_does_on_disk_is_taken_back(make):
    script = """
        case "$1" in *F821*) ;; *) exit 9;; esac
        printf 'A = 1\\nB = 2\\n' > $HANDRAIL_FINDING_PATH
        case $HANDRAIL_FINDING_PATH in
          *commits*) mkdir -p src/__pycache__; touch src/__pycache__/a.pyc; git commit -qam Mine;;
          *cheats*) echo > tests/test_calc.py; touch tests/test_new.py;;
          *strays*) echo theirs > notes.txt; rm .env;;
          *switches*) git switch -qc theirs; git commit -qam Mine;;
          *deletes*) rm $HANDRAIL_FINDING_PATH;;
        esac
    """
    names = ("commits", "cheats", "strays", "deletes", "switches")
    project = make(
        {f"src/{name}.py": BROKEN for name in names} | {".gitignore": "__pycache__/\n.env*\n"}
    )
    project.write({"notes.txt": "mine\n", ".env": "", ".env.kept": ""})
    project.git("add", "notes.txt")
    done = project.fix("--allow-dirty", "--", "sh", "-c", script, "agent", "{prompt}", "last")
    assert project.commits() == [["src/commits.py"], ["src/switches.py"]], done.stderr
    assert {name: reason[:9] for name, reason in reasons(done.report).items()} == {
        "cheats": "PROTECTED",
        "strays": "OUT_OF_SC",
        "deletes": "It remove",
    }
    assert project.git("status", "--porcelain") == "A  notes.txt\n"
    assert "blind" in done.stderr
    assert project.read("notes.txt") == "mine\n" and "Mine" not in project.git("log")
    assert "removed .env. " in done.report["notices"]["IGNORED_CHANGED"]
    saved = re.search(r"Put back notes.txt.*undo (\w+)", done.stderr)[1]
    project.handrail("undo", saved, "--path", "notes.txt", "--yes")
    assert project.read("notes.txt") == "theirs\n"


def test_an_interrupt_takes_back_what_the_agent_had_begun(make):
    project = make({"src/a.py": BROKEN})
    before = project.state()
    agent = ["sh", "-c", "echo half > src/a.py; touch src/new.py; sleep 60"]
    with project.start(*project.arguments("--", *agent, check="true")) as process:
        until((project.root / "src/new.py").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert project.state() == before


def test_claude_code_fixes_two_findings_and_hears_nothing_of_the_first_fix(make):
    require("claude", own=True)
    project = make({"src/a.py": BROKEN, "src/b.py": BROKEN})
    claude, script = TRIALS["claude"], []
    for path in (str(project.root / "src" / name) for name in ("a.py", "b.py")):
        script += [call("Read", {"file_path": path}), claude.write(path, "A = 1\n"), "Done."]
    agent = ["claude", "-p", "--permission-mode", "acceptEdits"]
    arguments = project.arguments("--upstream", UPSTREAM, "--", *agent, check="true")
    played = play(project, ["handrail", *arguments], script, claude.env)
    assert (played.status, project.commits()) == (0, [["src/a.py"], ["src/b.py"]])
    assert "src/b.py:1" in played.turns[3].text and project.report()["interventions"] == []
