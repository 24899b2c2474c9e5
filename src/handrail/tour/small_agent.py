"""The demo's agent: the smallest loop that speaks OpenAI chat. It knows nothing of Handrail."""

import contextlib
import http.client
import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from handrail.process.command import run_command

_TOOLS = {"bash": ["command"], "write_file": ["path", "content"]}


def _ask(messages: list[dict[str, Any]]) -> dict[str, Any]:
    tools = [
        {
            "type": "function",
            "function": {
                "name": name,
                "parameters": {
                    "type": "object",
                    "properties": {argument: {"type": "string"} for argument in arguments},
                    "required": arguments,
                },
            },
        }
        for name, arguments in _TOOLS.items()
    ]
    url = urlsplit(os.environ["OPENAI_BASE_URL"])
    body = json.dumps({"model": "scripted", "messages": messages, "tools": tools})
    headers = {"content-type": "application/json"}
    with contextlib.closing(http.client.HTTPConnection(url.netloc)) as connection:
        connection.request("POST", f"{url.path}/chat/completions", body, headers)
        answer = json.load(connection.getresponse())
    if "error" in answer:
        sys.exit(answer["error"]["message"])
    message: dict[str, Any] = answer["choices"][0]["message"]
    return message


def _act(name: str, arguments: dict[str, str]) -> str:
    if name == "write_file":
        Path(arguments["path"]).write_text(arguments["content"])
        return f"Wrote {arguments['path']}."
    done = run_command(arguments["command"], merge=True)
    return f"{done.tail()}\nExit code: {done.status}"


def main(task: str) -> None:
    """Call tools until the model has none left to call."""
    messages: list[dict[str, Any]] = [{"role": "user", "content": task}]
    while calls := (reply := _ask(messages)).get("tool_calls"):
        messages.append(reply)
        for call in calls:
            result = _act(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


if __name__ == "__main__":
    main(sys.argv[1])
