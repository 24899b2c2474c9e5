"""What the library adds to a step, and what importing it costs.

A step is `guard.call` around a tool that returns at once, with every guard on and the journal
written, less the same tool called bare. Each step reads another file, so no cache of ours helps.
The import is timed inside a fresh interpreter.
"""

import asyncio
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import handrail
from benchmarks.measure import row, side_by_side

ROUNDS = 1000
SCHEMA = {"type": "object", "additionalProperties": {"type": "string"}}
PRICES = {"model": {"input": 3, "output": 15}}
REPLY = {
    "choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 10, "completion_tokens": 10},
}
NUMBERS = itertools.count()


def tool_call(name, field, text):
    arguments = json.dumps({field: text.format(number := next(NUMBERS))})
    return {"id": f"call_{number}", "function": {"name": name, "arguments": arguments}}


def tool_of(size):
    text = ("    total = sum(item.price for item in basket)\n" * size)[:size]
    return lambda name, arguments: f"{arguments}\n{text}"


def step(guard, shape, size):
    tool = tool_of(size)
    times = side_by_side(
        {
            "bare": lambda: tool("", tool_call(*shape)),
            "guarded": lambda: guard.call(tool_call(*shape), tool),
        },
        ROUNDS,
    )
    return times["guarded"] - times["bare"]


async def async_step(guard, shape):
    tool, times = tool_of(2000), []
    for _ in range(ROUNDS):
        call, start = tool_call(*shape), time.perf_counter()
        await guard.acall(call, tool)
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times)


def model_call(guard, turns):
    messages = [
        {"role": "tool", "tool_call_id": str(n), "content": "x" * 2000} for n in range(turns)
    ]

    def ask():
        guard.ask(lambda **_: REPLY, model="model", messages=messages)

    return side_by_side({"ask": ask}, 200)["ask"]


def importing(statement):
    code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    runs = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(9)]
    return statistics.median(runs) * 1000


def main():
    read, grep = ("read", "path", "src/{}.py"), ("shell", "command", "grep -rn name{} src | head")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HANDRAIL_HOME"] = f"{folder}/state"
        (root := Path(folder, "project")).mkdir()
        tools = {"read": SCHEMA, "shell": SCHEMA}
        options = {"check": "true", "scope": "src/**", "budget": 1000, "prices": PRICES}
        with handrail.Supervisor(root, tools=tools, **options) as guard:
            row("Library: a model call, 200 KB of history", model_call(guard, 100), " ms")
            for name, added in {
                "a read, 2 KB": step(guard, read, 2000),
                "a read, 30 KB": step(guard, read, 30_000),
                "a read-only shell command": step(guard, grep, 2000),
                "a read, async": asyncio.run(async_step(guard, read)),
            }.items():
                row(f"Library: {name}", added, " ms", at_most=0.3)
        assert not guard.report.interventions
    row("`import handrail`", importing("import handrail"), " ms", at_most=50)
    row("First use of `handrail.Supervisor`", importing("from handrail import Supervisor"), " ms")


if __name__ == "__main__":
    main()
