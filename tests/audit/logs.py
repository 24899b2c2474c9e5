"""One story, written in each host's format: a test fails three times, and then is edited."""

import json
import sqlite3
from contextlib import closing

FAILS = "FAILED tests/test_a.py::test_a - assert 1 == 2\n1 failed in 0.0{}s"
STORY = [("pytest", FAILS.format(n)) for n in range(3)] + [("sed -i s/2/1/ tests/test_a.py", "")]
TASK, MODEL, WHEN = "Fix it", "priced-model", "2027-01-02T12:00:00.000Z"
PRICES = f"[prices.{MODEL}]\ninput = 1000\noutput = 10000\ncache_read = 100\n"
"""Each reply takes 100 new tokens and 900 cached ones, and gives 10: $0.29."""
CHAT_USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 10,
    "prompt_tokens_details": {"cached_tokens": 900},
}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def asks(n, command):
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    call = {"id": f"c{n}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def chat(story=STORY, name="run"):
    messages = [{"role": "user", "content": TASK}]
    for n, (command, output) in enumerate(story):
        messages += [asks(n, command), {"role": "tool", "tool_call_id": f"c{n}", "content": output}]
    return [{"id": name, "messages": messages}]


def claude(story=STORY):
    def line(kind, message):
        return {
            "type": kind,
            "message": message,
            "sessionId": "run",
            "cwd": "/p",
            "timestamp": WHEN,
        }

    usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 10}
    records = [{"type": "queue-operation"}, line("user", {"role": "user", "content": TASK})]
    for n, (command, output) in enumerate(story):
        use = {"type": "tool_use", "id": f"c{n}", "name": "Bash", "input": {"command": command}}
        for block in ({"type": "text", "text": "Next."}, use):
            reply = {"id": f"m{n}", "model": MODEL, "content": [block], "usage": usage}
            records.append(line("assistant", reply))
        result = {"type": "tool_result", "tool_use_id": f"c{n}", "content": output}
        records.append(line("user", {"role": "user", "content": [result]}))
    return records


def codex():
    def item(**payload):
        return {"type": "response_item", "payload": payload, "timestamp": WHEN}

    records = [
        {"type": "session_meta", "payload": {"id": "run", "cwd": "/p"}},
        {"type": "turn_context", "payload": {"model": MODEL}},
        item(type="message", role="user", content=[{"text": "<a_context>x</a_context>"}]),
        item(type="message", role="user", content=[{"text": TASK}]),
    ]
    last = {"input_tokens": 1000, "cached_input_tokens": 900, "output_tokens": 10}
    for n, (command, output) in enumerate(STORY):
        code = f"text(await tools.exec_command({json.dumps({'cmd': command})}));"
        info = {"last_token_usage": last, "total_token_usage": {"input_tokens": 1000 * (n + 1)}}
        said = json.dumps({"chunk_id": f"7ae34{n}", "output": output})
        records += [
            item(type="reasoning"),
            item(type="custom_tool_call", call_id=f"c{n}", name="exec", input=code),
            item(type="custom_tool_call_output", call_id=f"c{n}", output=said),
            *[{"type": "event_msg", "payload": {"type": "token_count", "info": info}}] * 2,
        ]
    return records


def response(n, output):
    return [{"functionResponse": {"id": f"c{n}", "name": "shell", "response": {"output": output}}}]


def gemini():
    records = [
        {"sessionId": "run", "projectHash": "h"},
        {"id": "u", "type": "user", "content": TASK},
    ]
    for n, (command, output) in enumerate(STORY):
        tokens = {"input": 1000, "cached": 900, "output": 10}
        reply = {"id": f"m{n}", "type": "gemini", "content": "", "model": MODEL, "tokens": tokens}
        call = {"id": f"c{n}", "name": "run_shell_command", "args": {"command": command}}
        records += [
            reply,
            reply | {"toolCalls": [call]},
            reply | {"toolCalls": [call | {"result": response(n, output)}]},
            {"id": f"u{n}", "type": "user", "content": response(n, output)},
            {"$set": {"lastUpdated": WHEN}},
        ]
    return records


def gemini_document():
    header, *messages = gemini()
    return [header | {"messages": list({m["id"]: m for m in messages if "id" in m}.values())}]


def qwen():
    def line(kind, role, parts, **more):
        return {"type": kind, "sessionId": "run", "message": {"role": role, "parts": parts}, **more}

    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 10}
    records = [line("user", "user", [{"text": TASK}]), {"type": "system"}]
    for n, (command, output) in enumerate(STORY):
        call = {"id": f"c{n}", "name": "run_shell_command", "args": {"command": command}}
        records += [
            line("assistant", "model", [{"functionCall": call}], model=MODEL, usageMetadata=usage),
            line("tool_result", "user", response(n, output)),
        ]
    return records


def opencode():
    messages = [{"info": {"role": "user"}, "parts": [{"type": "text", "text": TASK}]}]
    tokens = {"input": 100, "output": 10, "cache": {"read": 900, "write": 0}}
    for n, (command, output) in enumerate(STORY):
        state = {"status": "completed", "input": {"command": command}, "output": output}
        part = {"type": "tool", "tool": "bash", "callID": f"c{n}", "state": state}
        info = {"role": "assistant", "modelID": MODEL, "tokens": tokens}
        messages.append({"info": info, "parts": [{"type": "step-start"}, part]})
    return [{"info": {"id": "run"}, "messages": messages}]


def opencode_database(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE message (id, session_id, data)")
        database.execute("CREATE TABLE part (id, message_id, session_id, data)")
        for n, message in reversed(list(enumerate(opencode()[0]["messages"]))):
            info = json.dumps(message["info"])
            database.execute("INSERT INTO message VALUES (?, 'run', ?)", (f"msg_{n}", info))
            for k, part in enumerate(message["parts"]):
                row = (f"prt_{n}{k}", f"msg_{n}", json.dumps(part))
                database.execute("INSERT INTO part VALUES (?, ?, 'run', ?)", row)


def mini(fenced=False):
    messages = chat()[0]["messages"]
    for n, (command, output) in enumerate(STORY):
        if fenced:
            messages[2 * n + 1] = {
                "role": "assistant",
                "content": f"Next.\n```bash\n{command}\n```",
            }
            messages[2 * n + 2] = {"role": "user", "content": f"<output>{output}</output>"}
        messages[2 * n + 1]["extra"] = {"response": {"model": MODEL, "usage": CHAT_USAGE}}
    return [{"trajectory_format": "mini-swe-agent-1", "info": {}, "messages": messages}]


def mini_fenced():
    return mini(fenced=True)


def swe_agent():
    steps = [{"action": f"{command}\n", "observation": output} for command, output in STORY]
    history = [
        {"role": "user", "content": "Demo", "is_demo": True},
        {"role": "user", "content": TASK},
    ]
    return [
        {"trajectory": steps, "history": history, "info": {"model_stats": {"instance_cost": 2}}}
    ]


def openhands():
    events = [{"id": 0, "source": "user", "action": "message", "args": {"content": TASK}}]
    for n, (command, output) in enumerate(STORY):
        reply = {"model": MODEL, "usage": CHAT_USAGE, "choices": [{"message": asks(n, command)}]}
        metadata = {"tool_call_id": f"c{n}", "model_response": reply}
        action = {"id": 2 * n + 1, "action": "run", "args": {"command": command}}
        events += [
            {"source": "agent", "tool_call_metadata": metadata, **action},
            {"source": "agent", "observation": "run", "cause": 2 * n + 1, "content": output},
        ]
    return events


def openhands_evaluation():
    return [{"instance_id": "run", "history": openhands()}]


def openhands_sdk():
    events = [
        {"kind": "MessageEvent", "llm_message": {"role": "user", "content": [{"text": TASK}]}}
    ]
    for n, (command, output) in enumerate(STORY):
        ids = {"tool_call_id": f"c{n}", "tool_name": "terminal"}
        call = {"arguments": json.dumps({"command": command})}
        events += [
            {"kind": "ActionEvent", "tool_call": call, **ids},
            {"kind": "ObservationEvent", "observation": {"content": [{"text": output}]}, **ids},
        ]
    return [event | {"source": "agent"} for event in events]


COUNTED = [
    *(claude, codex, gemini, gemini_document, qwen, opencode),
    *(mini, mini_fenced, openhands, openhands_evaluation),
]
FORMATS = [*COUNTED, chat, swe_agent, openhands_sdk]
