import json

import pytest

from handrail import scripted
from handrail.core.calls import Call
from handrail.scripted import anthropic, chat, gemini, responses
from handrail.wire.dialects import ANTHROPIC, CHAT, GEMINI, RESPONSES

SCRIPTS = {ANTHROPIC: anthropic, CHAT: chat, RESPONSES: responses, GEMINI: gemini}
CALLS = [scripted.ToolCall("bash", {"command": f"echo é{n}"}, id=f"id{n}") for n in range(2)]
REPLY = scripted.Reply("Héllo 😀\u2028", CALLS, thinking="hm", chunk=9, model="m")
REQUEST = scripted.Request("POST", "/", {}, b'{"stream_options": {"include_usage": true}}')
each_dialect = pytest.mark.parametrize("dialect", SCRIPTS, ids=lambda dialect: dialect.name)


def encoded(events, newline="\n"):
    texts = (e if isinstance(e, str) else json.dumps(e, ensure_ascii=False) for e in events)
    return "".join(f"data: {text}{newline * 2}" for text in texts).encode()


def read(dialect, *chunks):
    stream = dialect.stream()
    return b"".join(map(stream.feed, chunks)) + stream.close(), stream


@each_dialect
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_stream_may_be_split_at_any_byte(dialect, newline):
    raw = encoded(SCRIPTS[dialect].stream(REPLY, REQUEST, 1), newline)
    expected = dialect.reply(SCRIPTS[dialect].whole(REPLY, REQUEST, 1))
    assert (expected.text, len(expected.calls)) == (REPLY.text, 2)
    one_by_one = [raw[at : at + 1] for at in range(len(raw))]
    for chunks in [one_by_one, *([raw[:at], raw[at:]] for at in range(len(raw)))]:
        passed, stream = read(dialect, *chunks)
        assert "😀".encode() in passed and b"bash" not in passed
        assert passed + stream.release({}) == raw
        assert dialect.reply(stream.whole()) == expected


@each_dialect
def test_a_stream_cut_at_any_byte_never_shows_a_call(dialect):
    raw = encoded(SCRIPTS[dialect].stream(REPLY, REQUEST, 1))
    for at in range(len(raw)):
        passed, stream = read(dialect, raw[:at])
        assert b"bash" not in passed
        if stream.complete:
            assert [c.arguments for c in dialect.reply(stream.whole()).calls] == [
                c.arguments for c in CALLS
            ]


@each_dialect
def test_an_amended_stream_says_what_the_amended_reply_says(dialect):
    passed, stream = read(dialect, encoded(SCRIPTS[dialect].stream(REPLY, REQUEST, 1)))
    kept = dialect.reply(stream.whole()).calls[1]
    changes = {0: None, 1: Call(kept.id, "Bash", {"command": "ls", "n": 10**30})}
    expected = dialect.reply(dialect.amend(stream.whole(), changes))
    _, again = read(dialect, passed, stream.keep_alive(), stream.release(changes))
    assert again.complete and dialect.reply(again.whole()) == expected
    assert (expected.calls, expected.text) == ((changes[1],), REPLY.text)


def test_chat_calls_that_share_an_index_stay_apart():
    pieces = [{"index": 0, "id": id, "function": {"name": "t", "arguments": "{}"}} for id in "ab"]
    events = [{"choices": [{"delta": {"tool_calls": [piece]}}]} for piece in pieces]
    _, stream = read(CHAT, encoded([*events, "[DONE]"]))
    assert CHAT.reply(stream.whole()).calls == (Call("a", "t", {}), Call("b", "t", {}))


def test_responses_items_may_come_only_at_the_end_or_only_before_it():
    item = {"type": "function_call", "id": "f", "call_id": "c", "name": "t", "arguments": "{}"}
    late = [{"type": "response.completed", "response": {"output": [item]}}]
    early = [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"output": []}},
    ]
    for events in (late, early):
        passed, stream = read(RESPONSES, encoded(events))
        assert (passed, RESPONSES.reply(stream.whole()).calls) == (b"", (Call("c", "t", {}),))
        assert b"function_call" not in stream.release({0: None})


def test_geminis_signature_moves_to_the_first_call_that_is_left():
    parts = [
        {"functionCall": {"name": "a"}, "thoughtSignature": "s"},
        {"functionCall": {"name": "b"}},
    ]
    amended = GEMINI.amend({"candidates": [{"content": {"parts": parts}}]}, {0: None})
    assert GEMINI.replay(amended)[0]["parts"] == [parts[1] | {"thoughtSignature": "s"}]


@each_dialect
def test_comments_and_unknown_events_pass(dialect):
    raw = b': ping\n\nevent: new\ndata: {"type": "new"}\n\ndata: not json\n\n'
    assert read(dialect, raw)[0] == raw
