"""What it costs to understand and repair a tool call, and to apply the path rule.

    python -m benchmarks.actions [RUNS.jsonl.xz]

Each figure is a median, with the contenders taking turns in one process. Every call and every
path differs from the others, so no cache of answers helps. With a file of recorded runs (one a
line, `messages` in OpenAI chat form), all of their calls are described as well.
"""

import json
import lzma
import sys
import time

from benchmarks.measure import row, side_by_side
from handrail.actions.describe import describe
from handrail.actions.repair import Toolset
from handrail.core.calls import Call, Target
from handrail.core.paths import judge_kind, objection
from handrail.core.policy import Policy

COUNT = 200
SOURCE = "def add(a, b):\n    return a + b  # sum\n" * 50
CALLS = {
    "an edit tool": ("Write", "content", SOURCE),
    "a reading pipeline": ("Bash", "command", "cd src && grep -rn 'add(' . | head -"),
    "a 2 KB heredoc": ("Bash", "command", f"cat > a.py <<'EOF'\n{SOURCE}EOF\npython a.py "),
}
TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "properties": {"path": TEXT, "content": TEXT, "tags": {"type": "array", "items": TEXT}},
    "required": ["path", "content"],
    "additionalProperties": False,
}


def describing():
    for label, (tool, key, text) in CALLS.items():
        calls = [Call("1", tool, {"path": "a.py", key: f"{text}{n}"}) for n in range(COUNT)]
        taken = side_by_side({"": lambda calls=calls: [describe(c, "/p") for c in calls]}, 9)
        row(f"Describe {label}", taken[""] / COUNT, " ms", at_most=0.2)


def repairing():
    tools = Toolset({"write": SCHEMA})
    valid, broken = (
        [json.dumps({"path": f"{n}.py", "content": SOURCE, "tags": tags}) for n in range(COUNT)]
        for tags in (["a"], '["a"]')
    )
    taken = side_by_side(
        {
            "valid": lambda: [tools.repair("write", text) for text in valid],
            "broken": lambda: [tools.repair("write", text) for text in broken],
            "parse": lambda: [json.loads(text) for text in valid],
        },
        9,
    )
    ratio = f"{taken['valid'] / taken['parse']:.1f}x a bare json.loads"
    row("Validate a 2 KB call", taken["valid"] / COUNT, " ms", at_most=0.1, detail=ratio)
    row("Repair a 2 KB call", taken["broken"] / COUNT, " ms")


def ruling():
    paths = [f"src/pkg{n // 100}/file_{n}.py" for n in range(80_000)]
    targets = [Target(path=path, existed=True) for path in paths]
    policy = Policy(root="/p", scope=("src/**",), judged=True, sealed=("/state/**",))
    contenders = {
        "Find the judge among 80,000 paths": lambda: [judge_kind(path) for path in paths],
        "Apply the path rule to 80,000 paths": lambda: [objection(policy, t) for t in targets],
    }
    for label, taken in side_by_side(contenders, 3, warm=0).items():
        row(label, taken, " ms")


def recorded(path):
    with lzma.open(path) as lines:
        functions = [
            call["function"]
            for line in lines
            for message in json.loads(line)["messages"]
            for call in message.get("tool_calls") or ()
        ]
    calls = [Call("1", each["name"], json.loads(each["arguments"])) for each in functions]
    start = time.process_time()
    for call in calls:
        describe(call, "/p")
    mean = (time.process_time() - start) * 1000 / len(calls)
    row("Describe a recorded call", mean, " ms", at_most=0.2, detail=f"mean CPU of {len(calls):,}")


def main(runs=None):
    describing()
    repairing()
    ruling()
    if runs:
        recorded(runs)


if __name__ == "__main__":
    main(*sys.argv[1:2])
