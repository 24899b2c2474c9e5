"""A plain OpenAI loop under every guard. In a project: python openai_loop.py "fix the bug"

It reads OPENAI_API_KEY, and OPENAI_BASE_URL for another server.
"""

import subprocess
import sys

from openai import OpenAI

import handrail

PARAMETERS = {
    "type": "object",
    "properties": {"command": {"type": "string"}},
    "required": ["command"],
}
TOOLS = [{"type": "function", "function": {"name": "shell", "parameters": PARAMETERS}}]


def shell(command):
    """Runs whatever the model asks, as you."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=300)
    return handrail.Result(done.stdout + done.stderr, failed=done.returncode != 0)


create = OpenAI().chat.completions.create

with handrail.Supervisor(check="python -m pytest -q", scope="src/**", budget=5, trim=True) as guard:
    messages = [{"role": "user", "content": guard.brief(sys.argv[1])}]
    while True:
        reply = guard.ask(create, model="gpt-5", messages=messages, tools=TOOLS).choices[0].message
        messages.append(reply)
        for call in reply.tool_calls or ():
            result = guard.call(call, {"shell": shell})
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if not reply.tool_calls:
            if not (not_done := guard.finishing()):
                break
            messages.append({"role": "user", "content": not_done})

print(guard.report.verdict, guard.report.changed_files, guard.report.cost_usd)
sys.exit(guard.report.exit_status)
