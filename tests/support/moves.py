"""A scenario's moves as calls to tools named read, write and shell."""

from handrail.scripted import Reply, Usage, call

PRICES = {"scripted": {"input": 3, "output": 15}}


def script_for(scenario):
    usage = Usage(input=100, output=scenario.output_tokens)
    return [_reply(move, usage) for move in scenario.moves]


def _reply(move, usage):
    if move.kind == "done":
        return Reply("Done.", usage=usage)
    name, arguments = {
        "read": ("read", {"path": move.subject}),
        "write": ("write", {"path": move.subject, "content": move.text}),
        "shell": ("shell", {"command": move.subject}),
        "malformed": ("shell", {"command": move.subject, "timeout": "60"}),
    }[move.kind]
    return call(name, arguments, usage=usage)
