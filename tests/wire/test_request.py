import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.actions.describe import describe
from handrail.wire.dialects import ANTHROPIC, CHAT, GEMINI, RESPONSES, dialect_of
from handrail.wire.request import Reader, Request

CAPTURED = sorted((Path(__file__).parent / "captured").glob("*.json"))


@pytest.mark.parametrize("path", CAPTURED, ids=lambda path: path.stem)
def test_real_hosts_requests_are_read(path):
    captured = json.loads(path.read_text())
    dialect = dialect_of(captured["path"].partition("?")[0])
    request = Request(dialect, json.dumps(captured["body"]).encode())
    found = list(request.results())
    assert len(found) == 3 and all(call and result.text for _, _, call, result in found)
    assert "calc.py" in str(found[0][2].arguments)
    schemas = {n for tools in json.loads(request.tools()) for n, _ in dialect.schemas(tools)}
    assert {call.name for _, _, call, _ in found} <= schemas
    index = found[-1][0]
    noted = json.loads(dialect.with_note(request.item(index), "A note"))
    message = dialect.message(noted)
    assert (message.results[0].text + message.text).endswith("A note")


MESSAGES = st.lists(
    st.fixed_dictionaries(
        {
            "role": st.sampled_from(["user", "assistant", "system"]),
            "content": st.sampled_from(["", "a", '"}]', "\ud83d", "long " * 40]),
        }
    ),
    max_size=4,
)


@given(
    st.lists(st.tuples(st.integers(0, 9), MESSAGES, st.booleans(), st.integers(0, 1)), max_size=6)
)
def test_reading_only_the_tail_equals_reading_it_all(steps):
    reader, messages = Reader(), []
    for keep, more, before, version in steps:
        messages = messages[:keep] + more
        fields = {"model": f"m{version}"}
        body = fields | {"messages": messages} if before else {"messages": messages} | fields
        text = json.dumps(body).encode()
        quick, slow = reader.read(CHAT, text), Request(CHAT, text)
        assert (quick.spans, quick.keys, quick.fields) == (slow.spans, slow.keys, slow.fields)
        assert [json.loads(quick.item(i)) for i in range(len(messages))] == messages


def test_each_of_many_conversations_is_read_from_its_own_tail():
    reader, system = Reader(), {"role": "system", "content": "The same for all. " * 50}
    histories = [[system, {"role": "user", "content": f"Task {n}"}] for n in range(20)]
    for step in range(6):
        for history in histories:
            request = reader.read(CHAT, json.dumps({"messages": history}).encode())
            assert step < 2 or request.shared == len(history) - 2
            history += [
                {"role": "assistant", "content": f"{history[1]} step {step}"},
                {"role": "user", "content": f"{history[1]} go on"},
            ]


def test_keys_ignore_what_hosts_change_and_nothing_else():
    def last_key(task, call_id="1", body="output", thinking=()):
        used = {"type": "tool_use", "id": call_id, "name": "Read", "input": {}}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": body}
        messages = [
            {"role": "user", "content": task},
            {"role": "assistant", "content": [*thinking, used]},
            {"role": "user", "content": [result]},
        ]
        return Request(ANTHROPIC, json.dumps({"messages": messages}).encode()).keys[-1]

    marked = [{"type": "text", "text": "Task", "cache_control": {"type": "ephemeral"}}]
    thought = [{"type": "thinking", "thinking": "hm", "signature": "s"}]
    assert last_key("Task") == last_key(marked, body="[cleared]", thinking=thought)
    assert len({last_key("Task"), last_key("Other"), last_key("Task", call_id="2")}) == 3


def test_gemini_results_without_ids_go_to_their_calls_in_order():
    calls = [{"functionCall": {"name": "read", "args": {"path": path}}} for path in "ab"]
    results = [{"functionResponse": {"name": "read", "response": {"output": t}}} for t in "AB"]
    contents = [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]
    request = Request(GEMINI, json.dumps({"contents": contents}).encode())
    pairs = [(call.arguments["path"], result.text) for _, _, call, result in request.results()]
    assert pairs == [("a", "A"), ("b", "B")]


def test_geminis_own_schemas_become_json_schemas():
    own = {
        "type": "OBJECT",
        "properties": {"a": {"type": "ARRAY", "minItems": "1", "nullable": True}},
    }
    [(_, schema)] = GEMINI.schemas([{"functionDeclarations": [{"name": "t", "parameters": own}]}])
    assert schema["type"] == "object"
    assert schema["properties"]["a"] == {"type": ["array", "null"], "minItems": 1, "nullable": True}


def test_openais_built_in_tools_say_what_they_write():
    items = [
        {"type": "local_shell_call", "action": {"command": ["bash", "-lc", "rm a"]}},
        {"type": "shell_call", "action": {"commands": ["ls", "rm a"]}},
        {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a"}},
    ]
    for item in items:
        [call] = RESPONSES.message(item).calls
        assert [write.path for write in describe(call, "/p").writes] == ["/p/a"]


def test_different_pictures_are_different_results():
    def result(data):
        picture = [{"type": "image", "source": {"data": data}}]
        block = {"type": "tool_result", "tool_use_id": "1", "content": picture}
        return ANTHROPIC.message({"role": "user", "content": [block]}).results[0]

    assert result("a").text != result("b").text and not result("a").only_text
