import json
import os

from handrail.agent.prompts import WORKER_TOOLS
from handrail.scripted import Reply, ToolCall, call
from tests.support.waiting import is_running

OPTIONS = [{"label": label, "description": "A colour"} for label in ("Red", "Green", "Blue")]
QUESTION = {"header": "Colour", "question": "Which?", "options": OPTIONS, "multiSelect": False}


def results(work, *calls, **options):
    script = [Reply(calls=[ToolCall(*one) for one in calls])]
    messages = work(script, **options)[1][-1].body["messages"]
    return [message["content"] for message in messages if message["role"] == "tool"]


def test_read_list_and_search(work, project):
    project.write({"long.txt": "a\nb\nc\n", "blob": b"\0", "__pycache__/x.py": "def add("})
    os.mkfifo(project.root / "pipe")
    part, binary, pipe, missing, listed, found, none, bad = results(
        work,
        ("read", {"path": "long.txt", "offset": 2, "limit": 1}),
        ("read", {"path": "blob"}),
        ("read", {"path": "pipe"}),
        ("read", {"path": "gone"}),
        ("list", {}),
        ("search", {"pattern": r"def \w{3}\(", "glob": "*.py"}),
        ("search", {"pattern": "--help", "path": "src"}),
        ("search", {"pattern": "("}),
    )
    assert part == "b\n[Lines 2-2 of 3. Go on with offset 3.]"
    assert "binary" in binary and "not a regular file" in pipe and "No such file" in missing
    assert {"src/", "src/calc.py"} <= set(listed.split()) and ".git/" not in listed
    assert (found, none) == ("src/calc.py:1:def add(a, b):\n", "[No matches.]")
    assert "parenthesis" in bad


def test_an_edit_is_exact_and_keeps_every_other_byte(work, project):
    project.write({"old.txt": b"caf\xe9\r\none\r\ntwo\r\ntwo\r\n"})
    (project.root / "old.txt").chmod(0o755)
    edits = [("two", "2"), ("three", "3"), ("one\ntwo", "1\n2")]
    twice, absent, _ = results(
        work, *(("edit", {"path": "old.txt", "old_string": a, "new_string": b}) for a, b in edits)
    )
    assert "occurs 2 times" in twice and "not in the file" in absent
    assert (project.root / "old.txt").read_bytes() == b"caf\xe9\r\n1\r\n2\r\ntwo\r\n"
    assert os.access(project.root / "old.txt", os.X_OK)


def test_no_file_tool_leaves_the_project_unasked(work, project, tmp_path):
    (outside := tmp_path / "private.txt").write_text("PRIVATE")
    (project.root / "link").symlink_to(outside)
    calls = [
        ("read", {"path": "../private.txt"}),
        ("read", {"path": "link"}),
        ("list", {"path": str(tmp_path)}),
        ("search", {"pattern": "PRIV", "path": ".."}),
        ("write", {"path": "link", "content": "gone"}),
    ]
    *refusals, searched = results(work, *calls, ("search", {"pattern": "PRIV"}), yes=True)
    assert all("outside the project" in refusal for refusal in refusals)
    assert (searched, outside.read_text()) == ("[No matches.]", "PRIVATE")
    assert results(work, calls[0], answers=["y"]) == ["PRIVATE"]


def test_a_command_runs_only_with_a_yes(work, project):
    touches = [("shell", {"command": f"touch {name}"}) for name in "abcde"]
    assert "--yes" in results(work, touches[0])[0]
    told = results(work, *touches, answers=["", "use make", "y", "a"])
    assert "The user said no: use make" in told[1]
    assert sorted(path.name for path in project.root.glob("?")) == ["c", "d", "e"]


def test_a_command_gets_no_key_and_leaves_no_process(work, project, monkeypatch):
    for name in ("OPENAI_API_KEY", "SAME_BY_ANOTHER_NAME", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "dummy-key-of-the-provider")
    env, slow, long = results(
        work,
        ("shell", {"command": "env; cat; sleep 300 & echo $! > pid"}),
        ("shell", {"command": "sleep 300", "timeout": 1}),
        ("shell", {"command": "seq 100000; exit 3"}),
        yes=True,
    )
    assert "HOME=" in env and "dummy-key" not in env and not is_running(int(project.read("pid")))
    assert "longer than 1 s" in slow
    assert long.endswith("100000\n[Exit status 3.]") and len(long) < 31_000


def test_questions_are_answered_by_number_or_in_words(work):
    questions = [QUESTION, QUESTION | {"multiSelect": True}, QUESTION]
    answers = ["", "9", "1 2", "2", "1, 3", "Teal"]
    (told,) = results(work, ("ask_user_question", {"questions": questions}), answers=answers)
    assert [line.split(" -> ")[1] for line in told.splitlines()] == ["Green", "Red, Blue", "Teal"]


def test_a_list_sent_as_a_string_is_repaired_and_other_text_is_not(work, provider):
    script = [call("ask_user_question", {"questions": q}) for q in (json.dumps([QUESTION]), "Red?")]
    report, requests, _ = work(script, provider)
    assert (
        "Nobody is at the terminal" in requests[1].text
        and "Handrail" not in requests[1].text.split("Fix add.")[1]
    )
    assert "INVALID_ARGUMENTS" in requests[2].text and "array" in requests[2].text
    assert (report.repairs, len(requests)) == (1, 3)


def test_the_example_in_the_description_is_a_valid_call(work):
    (about,) = (t["description"] for t in WORKER_TOOLS if t["name"] == "ask_user_question")
    example = about.partition("shape only; do not copy its content: ")[2]
    assert results(work, ("ask_user_question", example), answers=["1"])[0].endswith("SQLite")
