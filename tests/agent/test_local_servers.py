"""Servers that leave out what the official ones always send."""

import ast
import json
from pathlib import Path

import pytest

import handrail.agent
from handrail import BrokenReply, ReplyReader
from handrail.scripted import Reply

DONE = b"data: [DONE]\n\n"


def writing(name, **more):
    arguments = {"path": name, "content": "x"}
    return {"function": {"name": "write", "arguments": arguments}, **more}


def event(**delta):
    return (
        b"data: %b\n\n" % json.dumps({"choices": [{"delta": delta}]}, ensure_ascii=False).encode()
    )


def streamed(**delta):
    return Reply(body=event(**delta) + DONE, headers={"content-type": "text/event-stream"})


def plain(**message):
    return Reply(body=json.dumps({"choices": [{"message": message}]}).encode())


@pytest.mark.parametrize("send", [streamed, plain])
@pytest.mark.parametrize("id", [{}, {"id": "call_0"}])
def test_no_finish_reason_no_usage_and_no_ids_of_their_own(work, send, id):
    calls = [writing("a.txt", index=0, **id), writing("b.txt", index=1, **id)]
    report, requests, screen = work([send(tool_calls=calls), send(content="All done.")])
    assert (report.exit_status, report.changed_files) == (0, ("a.txt", "b.txt"))
    assert len(requests) == 2 and screen.count("All done.") == 1 and report.cost_usd is None
    reply, *results = requests[-1].body["messages"][2:]
    ids = [call["id"] for call in reply["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in results] and len(set(ids)) == 2
    assert all(isinstance(call["function"]["arguments"], str) for call in reply["tool_calls"])


def test_an_error_with_status_200_is_quoted(work):
    error = Reply(body=b'{"error": {"message": "The model is still loading"}}')
    report, _, screen = work([error, plain(content="Done.")])
    assert "still loading" in screen and report.exit_status == 0


def test_text_is_shown_once_however_the_bytes_are_split():
    reader, body = ReplyReader("openai"), event(content="a\u2028") + event(content="é") + DONE
    shown = "".join(reader.feed(bytes([byte])) for byte in body)
    rest, reply, _ = reader.finish()
    assert shown + rest == reply.text == "a\u2028é"


def test_a_stream_that_just_stops_is_not_a_reply():
    reader = ReplyReader("openai")
    reader.feed(event(content="I will now"))
    with pytest.raises(BrokenReply, match="ended early"):
        reader.finish()


def test_the_agent_stands_on_the_public_library_and_the_gateway():
    joins_the_gateway = {"gateway.server", "supervisor.session"}
    besides = {
        "client.py": joins_the_gateway,
        "shell.py": {"process.tree", "run.live"},
        "files.py": {"core.paths"},
    }
    for file in Path(handrail.agent.__file__).parent.glob("*.py"):
        nodes = ast.walk(ast.parse(text := file.read_text()))
        modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        inner = {m.partition(".")[2] for m in modules if m.startswith("handrail.")}
        assert {m for m in inner if not m.startswith("agent")} <= besides.get(file.name, set())
        assert "guard.session." not in text
