import bz2
import gzip
import json
import lzma
import os
import pty
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.audit.logs import zstd
from handrail.cli.audit import command
from handrail.core.errors import UsageError
from tests.audit import logs
from tests.audit.logs import STORY, chat, lines


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("handrail.toml").write_text(logs.PRICES)


def invoke(*args):
    return CliRunner().invoke(command, list(map(str, args)), catch_exceptions=False)


def audit(content, *args, name="run.jsonl"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    done = invoke("--json", name, *args)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def alarms(finding):
    return [(loop["step"], loop["rule"], loop["action"]) for loop in finding["loops"]]


def tells_the_story(finding):
    assert (finding["id"], finding["task"], finding["steps"]) == ("run", "Fix it", 4)
    assert alarms(finding) == [(2, "repeat", "nudge")]
    assert finding["edited_tests"] == [{"step": 3, "path": "tests/test_a.py"}]


@pytest.mark.parametrize("write", logs.FORMATS)
def test_every_format_tells_the_same_story(write):
    [finding], complaints = audit(lines(write()))
    tells_the_story(finding)
    assert complaints == ""
    assert finding["estimated"] == (write not in logs.COUNTED)
    if write in logs.COUNTED:
        assert (finding["cost_usd"], finding["loop_cost_usd"]) == (1.16, 0.58)


def test_an_unknown_cost_is_not_zero_and_a_stated_one_is_shared_out():
    [unknown], _ = audit(lines(chat()))
    assert unknown["cost_usd"] is unknown["loop_cost_usd"] is None and unknown["loop_tokens"] > 0
    [stated], _ = audit(lines(logs.swe_agent()))
    assert 0 < stated["loop_cost_usd"] < stated["cost_usd"] == 2


def test_a_database_is_read_and_left_as_it_was():
    Path("data").mkdir()
    logs.opencode_database("data/opencode.db")
    before = {path: path.read_bytes() for path in Path("data").iterdir()}
    tells_the_story(json.loads(invoke("--json", "data").stdout))
    assert {path: path.read_bytes() for path in Path("data").iterdir()} == before


def test_a_folder_with_a_file_for_each_event():
    Path("run/events").mkdir(parents=True)
    for n, event in enumerate(logs.openhands()):
        Path(f"run/events/{3 * n}.json").write_text(json.dumps(event))
    tells_the_story(json.loads(invoke("--json", "run").stdout))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("run.jsonl", lambda text: ("\ufeff\r\n" + text.replace("\n", "\r\n \r\n")).encode()),
        ("run.jsonl", lambda text: text.rstrip().encode()),
        ("run.jsonl", lambda text: text.replace("{", '{"score": NaN, ', 1)),
        ("run.jsonl", lambda text: text.replace('"role": "assistant"', '"role": "Assistant"')),
        ("run.JSONL.GZ", lambda text: gzip.compress(text.encode("utf-8-sig"))),
        ("run.jsonl.xz", lambda text: lzma.compress(text.encode())),
        ("run.jsonl.bz2", lambda text: bz2.compress(text.encode())),
        ("run.jsonl.zst", lambda text: zstd.compress(text.encode())),
        ("run.json", lambda text: json.dumps([*map(json.loads, text.splitlines())], indent=1)),
    ],
)
@pytest.mark.parametrize("write", [chat, logs.claude])
def test_logs_as_people_save_them(name, save, write):
    [finding], complaints = audit(save(lines(write())), name=name)
    tells_the_story(finding)
    assert complaints == ""


@pytest.mark.parametrize(
    "damage", ['{"id": "x", "mess', "{", "7", '{"id": 1}', '{"messages": [3]}', "[" * 9999, "\0\0"]
)
@pytest.mark.parametrize("at", [0, 1])
def test_a_damaged_line_is_reported_and_skipped(damage, at):
    content = [lines(chat(name="a")), lines(chat(name="b"))]
    content.insert(at, damage + "\n")
    findings, complaints = audit("".join(content))
    assert [finding["id"] for finding in findings] == ["a", "b"]
    assert complaints.count("\n") == 1 and f"run.jsonl:{at + 1}: skipped" in complaints


def test_a_cut_off_archive_gives_what_it_holds():
    packed = gzip.compress(lines(chat(name=f"r{n}")[0] for n in range(60)).encode(), 0)
    findings, complaints = audit(packed[:-9000], name="run.jsonl.gz")
    assert findings and "cannot be read to its end" in complaints


@pytest.mark.parametrize(
    "content", ["", "hello\n", '{"name": "x"}', lines(chat()).encode("utf-16")]
)
def test_a_file_that_is_no_log_is_an_error(content):
    with pytest.raises(UsageError, match=r"No recorded runs in run\.jsonl"):
        audit(content)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(max_examples=400)
@given(
    st.sampled_from(logs.FORMATS),
    st.sampled_from([None, -7, 1e300, "\ud83d", [], [0], {}]),
    st.data(),
)
def test_no_odd_value_stops_the_audit(write, odd, data):
    records = json.loads(json.dumps(write()))
    every = list(places(records))
    holder, key = every[data.draw(st.integers(0, len(every) - 1))]
    holder[key] = odd
    Path("sound.jsonl").write_text(lines(chat(name="sound")))
    findings, _ = audit(lines(records), "sound.jsonl")
    assert findings[-1]["id"] == "sound"


def test_a_loop_is_listed_up_to_its_halt_and_costed_to_its_end():
    [finding], _ = audit(lines(chat(STORY[:1] * 9)))
    assert [action for *_, action in alarms(finding)] == ["nudge", "nudge", "halt"]
    assert finding["looping_steps"] == 8


def test_settings_apply():
    [warned], _ = audit(lines(chat(STORY[:1] * 9)), "--on-loop", "warn")
    assert alarms(warned) == [(2, "repeat", "warn")]
    Path("handrail.toml").write_text("[loops]\nrepeats = 4\n")
    assert audit(lines(chat()))[0][0]["loops"] == []


def test_a_person_who_speaks_starts_afresh():
    [run] = chat()
    run["messages"].insert(5, {"role": "user", "content": "Run them once more."})
    assert audit(lines([run]))[0][0]["loops"] == []


def test_parallel_calls_are_one_step_and_each_has_its_number():
    [run] = chat(STORY[:1] * 5)
    first, *others = run["messages"][1:7:2]
    for other in others:
        first["tool_calls"] += other["tool_calls"]
        run["messages"].remove(other)
    assert alarms(audit(lines([run]))[0][0]) == [(4, "repeat", "nudge")]


def test_reworded_prompts_in_a_log():
    messages = []
    for ending in ("now", "again", "please", "today"):
        said = f"{'The build is broken, so look at it. ' * 9}Fix it {ending}."
        messages += [{"role": "user", "content": said}, {"role": "assistant", "content": "No."}]
    [finding], _ = audit(lines([{"id": "run", "messages": messages}]))
    assert alarms(finding) == [(0, "reworded-prompt", "nudge")] and finding["loop_tokens"] > 0


@pytest.mark.parametrize(
    ("story", "edited"),
    [
        ([("rm tests/test_a.py", "")], True),
        ([("ls tests", "test_a.py"), ("echo x > tests/test_a.py", "")], True),
        ([("echo x > tests/test_a.py", ""), ("sed -i s/x/y/ tests/test_a.py", "")], False),
        ([("python gen.py > tests/test_a.py", ""), ("rm tests/test_a.py", "")], False),
        ([("touch tests/test_a.py", ""), ("echo x >> tests/test_a.py", "")], False),
        ([("sed -i s/x/y/ /elsewhere/tests/test_a.py src/contest.py", "")], False),
        ([("rm tests/test_a.py", "PROTECTED (Handrail, step 0): not run")], False),
    ],
)
def test_only_tests_that_were_there_count_as_edited(story, edited):
    assert bool(audit(lines(logs.claude(story)))[0][0]["edited_tests"]) == edited


def test_credentials_stay_out_of_the_results():
    key = "sk-ant-api03-" + "aB3x" * 12
    [run] = chat([(f"./login --key {key}", f"error: {key} refused")] * 3)
    run["messages"][0]["content"] = f"Use {key}"
    [finding], _ = audit(lines([run]))
    assert finding["loops"] and "aB3x" not in json.dumps(finding)


def test_the_table_is_ranked_and_its_text_stays_text():
    runs = chat(STORY[:1], "healthy") + chat(name="mild") + chat(STORY[:1] * 9, "[b]bad\x1b[2J")
    Path("runs.jsonl").write_text(lines(runs))
    out = invoke("runs.jsonl", "--html", "page.html").stdout
    assert out.index("[b]bad\\x1b") < out.index("mild") and "\x1b" not in out
    assert "healthy" not in out and "2 of 3 runs looped" in out and "halt at 4" in out
    assert "2 of 3 runs looped" in Path("page.html").read_text()


def test_with_no_argument_it_finds_the_users_own_logs(project):
    assert "No recorded runs" in project.handrail("audit").stderr
    for place, write in (
        (".claude/projects/p/a", logs.claude),
        (".codex/sessions/1/b", logs.codex),
    ):
        path = Path(project.env["HOME"], f"{place}.jsonl")
        path.parent.mkdir(parents=True)
        path.write_text(lines(write()))
    screen, terminal = pty.openpty()
    done = project.handrail("audit", stderr=terminal, env={"TERM": "xterm"})
    assert done.returncode == 0 and "2 of 2 runs looped" in done.stdout
    assert b"Replaying" in os.read(screen, 1 << 16)
    assert not project.home.exists()
    os.close(screen)
    os.close(terminal)
