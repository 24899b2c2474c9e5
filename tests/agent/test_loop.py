"""The loop: the shared scenarios, bad replies, and compaction."""

import json
import re

import msgspec
import pytest

from handrail.scripted import Reply, call
from handrail.wire.dialects import dialect_of
from tests.scenarios.expect import assert_as_expected
from tests.scenarios.suite import SCENARIOS
from tests.support.moves import script_for
from tests.support.project import BUGGY, FIXED

AT_ONCE = {"retry-after": "0"}
FIX = call("write", {"path": "src/calc.py", "content": FIXED})


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(work, project, name):
    scenario = SCENARIOS[name]
    project.write(scenario.files)
    provider = "anthropic" if name == "wayward" else "openai"
    report, requests, _ = work(script_for(scenario), provider, yes=True, **scenario.settings)
    as_json = json.loads(msgspec.json.encode(report))
    assert_as_expected(scenario, project.root, as_json, [request.text for request in requests])
    assert report.exit_status == scenario.exit_status


def test_bad_replies_are_retried(work, project, provider):
    script = [
        Reply("Slow down", status=429, headers=AT_ONCE),
        Reply("Broken", status=500, headers=AT_ONCE),
        Reply("A stream that dies " * 9, before_event=lambda event: b"dies" not in event),
        Reply(""),
        Reply("I was about to", stop="length"),
        call("read", {"path": "src/calc.py"}),
        call("teleport", '{"to": "nowhere"}'),
        call("write", '{"path": "README.md", "content": "cut of', stop="length"),
        FIX,
    ]
    report, requests, screen = work(script, provider)
    assert (report.exit_status, report.changed_files) == (0, ("src/calc.py",))
    for sign in ("was empty", "cut off at the output limit", "UNKNOWN_TOOL", "CUT_OFF"):
        assert sign in requests[-1].text
    assert "429: Slow down. Trying again" in screen and "broke off" in screen


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (Reply("Overloaded", status=529, headers=AT_ONCE), "529: Overloaded. Gave up after 6"),
        (Reply("Who are you", status=401), "Set OPENAI_API_KEY"),
        (Reply("No such model", status=404), "Check the model's name"),
        (Reply(""), "the last was empty"),
        (Reply(body=b"<html>A login page</html>"), "ended early"),
        (call("teleport", {}), "a tool that does not exist"),
    ],
)
def test_replies_that_stay_bad_end_clearly_with_the_work_kept(
    work, project, monkeypatch, line, cause
):
    monkeypatch.setattr("handrail.agent.client._WAITS", (0,) * 5)
    report, _, _ = work([FIX, *[line] * 9])
    assert cause in report.notices["AGENT_FAILED"] and not report.stuck
    assert (report.exit_status, report.changed_files) == (1, ("src/calc.py",))
    assert len(report.checkpoints) > 1 and project.read("src/calc.py") == FIXED


def test_calls_that_stay_broken_are_no_success(work, project):
    broken = [
        call("write", f'{{"path": "src/calc.py", "content": "{n}', stop="length") for n in range(20)
    ]
    report, _, _ = work(broken)
    assert report.exit_status in (1, 4) and project.read("src/calc.py") == BUGGY


def test_max_calls_halts(work):
    report, requests, _ = work([call("list", {}), FIX, FIX], max_calls=1)
    assert (report.exit_status, len(requests), report.changed_files) == (4, 1, ())


def reads(project, count, text=""):
    project.write({f"{n}.txt": f"File {n} holds this.\n" * 150 for n in range(count)})
    return [call("read", {"path": f"{n}.txt"}, text=text) for n in range(count)]


def assert_whole(requests, window):
    for request in requests:
        assert "Fix add." in request.text and len(request.raw) / 4 < window
        messages = [dialect_of(request.path).message(item) for item in request.body["messages"]]
        calls = [call.id for message in messages for call in message.calls]
        assert calls == [result.id for message in messages for result in message.results]


def test_masking_comes_first_and_a_masked_result_can_be_recalled(work, project, provider):
    def recall(request):
        return call("read", {"path": re.findall(r"handrail recall \w{16}", request.text)[0]})

    _, requests, _ = work([*reads(project, 8), recall], provider, window=6000)
    assert_whole(requests, 6000)
    assert not any(request.side for request in requests)
    assert "File 0 holds" not in requests[-2].text and "File 7 holds" in requests[-2].text
    assert "File 0 holds" in requests[-1].text


def test_the_model_summarises_when_masking_is_not_enough(work, project, provider):
    question = {"header": "Colour", "options": [{"label": "Mauve", "description": ""}]}
    script = [
        call("ask_user_question", {"questions": [question]}),
        *reads(project, 8, "Hm. " * 600),
    ]
    report, requests, _ = work(script, provider, window=6000, answers=["1"])
    assert_whole(requests, 6000)
    assert "A SUMMARY" in requests[-1].text and "Colour -> Mauve" in requests[-1].text
    assert report.exit_status == 0


def test_a_context_error_from_the_provider_brings_on_compaction(work, project):
    full = Reply("This model's maximum context length is 4096 tokens", status=400)
    report, requests, _ = work([*reads(project, 4), full])
    assert len(requests[-1].raw) < len(requests[-2].raw) and report.exit_status == 0
    assert_whole(requests, 100_000)
