"""Fuzz argument repair: `python fuzz/repair.py -max_total_time=60`. Needs atheris."""

import json
import sys

import atheris

with atheris.instrument_imports(include=["handrail"]):
    from handrail.actions.describe import describe
    from handrail.actions.repair import Repaired, Toolset
    from handrail.core.calls import Call

LIST = {"type": "array", "items": {"anyOf": [{"type": "integer"}, {"$ref": "#"}]}}
PROPERTIES = {"a": LIST, "content": {"type": "string"}, "e": {"enum": [1, None, [True]]}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "additionalProperties": {"type": "number"}}
TOOLS = Toolset({"edit": SCHEMA})
PIECES = [
    r'{"a":',
    r"{'a':",
    r'"content":',
    r'"e":',
    r'"path":"f.json",',
    r'"command":',
    r'"edits":',
    r'"1"',
    r'"[1]"',
    r"'[1,]'",
    r'"{}"',
    r"[]",
    r"{}",
    r"True",
    r"null",
    r"1.0",
    r"-1e5",
    r"\"",
    r"\ud83d",
    r'"\ud83d":',
    r"\U0001f600",
    r"é",
    r"}]",
    r'"}',
    r"('a',)",
]


def check(data):
    text = "".join(chr(byte) if byte < 128 else PIECES[byte % len(PIECES)] for byte in data)
    for arguments in (text, f'{{"a": {text}}}', json.dumps({"a": text}), f"{{{text}}}"):
        outcome = TOOLS.repair("edit", arguments)
        if isinstance(outcome, Repaired):
            assert TOOLS.repair("edit", outcome.arguments) is None
            describe(Call("1", "edit", json.loads(outcome.arguments.encode())), "/p")


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
