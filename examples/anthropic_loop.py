"""A plain Anthropic loop under every guard. In a project: python anthropic_loop.py "fix the bug"

It reads ANTHROPIC_API_KEY, and ANTHROPIC_BASE_URL for another server.
"""

import subprocess
import sys

from anthropic import Anthropic

import handrail

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"name": "shell", "input_schema": SCHEMA}]
client = Anthropic()


def shell(command):
    """Runs whatever the model asks, as you."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=300)
    return handrail.Result(done.stdout + done.stderr, failed=done.returncode != 0)


def streamed(**request):
    """`ask` takes any function that ends in a whole reply."""
    with client.messages.stream(**request) as stream:
        for text in stream.text_stream:
            print(text, end="", file=sys.stderr, flush=True)
        return stream.get_final_message()


with handrail.Supervisor(check="python -m pytest -q", scope="src/**", budget=5, trim=True) as guard:
    messages = [{"role": "user", "content": guard.brief(sys.argv[1])}]
    while True:
        reply = guard.ask(
            streamed, model="claude-sonnet-4-6", max_tokens=8000, messages=messages, tools=TOOLS
        )
        messages.append({"role": "assistant", "content": reply.content})
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": guard.call(b, {"shell": shell})}
            for b in reply.content
            if b.type == "tool_use"
        ]
        if not (answer := results or guard.finishing()):
            break
        messages.append({"role": "user", "content": answer})

print(guard.report.verdict, guard.report.changed_files, guard.report.cost_usd)
sys.exit(guard.report.exit_status)
