"""Growing agent conversations, and a provider that answers at once. For `benchmarks.gateway`."""

import asyncio
import hashlib
import json
import random
import sys
import sysconfig
from functools import cache
from pathlib import Path

import uvloop

from handrail.scripted import Reply, Request, ToolCall, anthropic, chat, gemini, responses

MODELS = {
    "chat": "gpt-4.1",
    "anthropic": "claude-sonnet-4-5",
    "responses": "gpt-4.1",
    "gemini": "gemini-2.5-pro",
}
SCHEMA = {
    "type": "object",
    "properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}},
    "required": ["command"],
}
NAMES = ["bash", *(f"tool_{n}" for n in range(9))]
COMMANDS = ["cat src/{}.py", "grep -rn {} src", "python -m pytest -q tests/test_{}.py"]
MARK, TAIL = "0123456789abcdef", 16_000


@cache
def prose():
    """Real source text, with its quotes and line breaks."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:60]
    return "".join(path.read_text(errors="replace") for path in files)


def encode(value):
    return json.dumps(value, separators=(",", ":")).encode()


def following(mark):
    """The mark and the command of the call after this one, which agent and provider both know."""
    digest = hashlib.blake2b(mark, digest_size=8).digest()
    return digest.hex().encode(), COMMANDS[digest[0] % len(COMMANDS)]


class Conversation:
    """Each request is the one before plus a step. `size` is in bytes."""

    def __init__(self, dialect, size, *, stream=False, calls=1, output=2000):
        self.dialect, self.stream, self.calls, self.output = dialect, stream, calls, output
        self.random = random.Random()
        self.mark = self.random.randbytes(8).hex().encode()
        task = self._text(1000)
        first = {"parts": [{"text": task}]} if dialect == "gemini" else {"content": task}
        self.items = [encode({"role": "user", **first})]
        self.head, self.tail = self._frame()
        while sum(map(len, self.items)) + len(self.tail) < size:
            self._step()

    @property
    def path(self):
        return {
            "chat": "/v1/chat/completions",
            "anthropic": "/v1/messages",
            "responses": "/v1/responses",
            "gemini": f"/v1beta/models/{MODELS['gemini']}:generateContent",
        }[self.dialect]

    def next(self):
        self._step()
        last = self.items[-1]
        if self.dialect == "anthropic":  # As Claude Code does, mark the newest block.
            last = last[:-3] + b',"cache_control":{"type":"ephemeral"}}]}'
        return self.head + b",".join([*self.items[:-1], last]) + self.tail

    @property
    def may_write(self):
        """Whether the last request's newest call, or the one in its reply, could change a file."""
        return COMMANDS[-1] in (self.command, following(self.mark)[1])

    def _text(self, size):
        start = self.random.randrange(len(prose()) - size)
        return prose()[start : start + size]

    def _frame(self):
        declared = [{"name": name, "description": self._text(300)} for name in NAMES]
        plain = [tool | {"parameters": SCHEMA} for tool in declared]
        field, tools = {
            "chat": ("messages", [{"type": "function", "function": tool} for tool in plain]),
            "anthropic": ("messages", [tool | {"input_schema": SCHEMA} for tool in declared]),
            "responses": ("input", [{"type": "function"} | tool for tool in plain]),
            "gemini": ("contents", [{"functionDeclarations": plain}]),
        }[self.dialect]
        rest = {"tools": tools, "max_tokens": 4096, "stream": self.stream}
        head = encode({"model": MODELS[self.dialect], field: []})[:-2]
        return head, b"]," + encode(rest)[1:]

    def _step(self):
        steps = []
        for _ in range(self.calls):
            self.mark, self.command = following(self.mark)
            id, arguments = (
                f"call_{self.mark.decode()}",
                {"command": self.command.format(self.mark.decode())},
            )
            steps.append((id, arguments, self._text(self.random.randrange(2 * self.output))))
        self.items += map(encode, _items(self.dialect, steps))


def _items(dialect, steps):
    if dialect == "chat":
        calls = [
            {"id": id, "type": "function", "function": {"name": "bash", "arguments": json.dumps(a)}}
            for id, a, _ in steps
        ]
        yield {"role": "assistant", "content": None, "tool_calls": calls}
        yield from ({"role": "tool", "tool_call_id": id, "content": t} for id, _, t in steps)
        return
    [(id, arguments, text)] = steps
    if dialect == "anthropic":
        call = {"type": "tool_use", "id": id, "name": "bash", "input": arguments}
        yield {"role": "assistant", "content": [call]}
        yield {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": id, "content": text}],
        }
    elif dialect == "responses":
        yield {
            "type": "function_call",
            "call_id": id,
            "name": "bash",
            "arguments": json.dumps(arguments),
        }
        yield {"type": "function_call_output", "call_id": id, "output": text}
    else:
        answer = {"id": id, "name": "bash", "response": {"output": text}}
        yield {
            "role": "model",
            "parts": [{"functionCall": {"id": id, "name": "bash", "args": arguments}}],
        }
        yield {"role": "user", "parts": [{"functionResponse": answer}]}


class Provider(asyncio.Protocol):
    """Reads only the head and the last call's id, so that its own time hides nobody's."""

    def __init__(self, stream):
        self.stream = stream

    def connection_made(self, transport):
        self.transport, self.head, self.tail, self.left = transport, b"", b"", None

    def data_received(self, data):
        if self.left is None:
            self.head, blank, data = (self.head + data).partition(b"\r\n\r\n")
            if not blank:
                return
            self.left = int(self.head.lower().partition(b"content-length:")[2].split(b"\r")[0] or 0)
        self.left -= len(data)
        self.tail = (self.tail + data[-TAIL:])[-TAIL:]
        if self.left <= 0:
            # Each reply's call is new, so that no cache of commands helps.
            mark, command = following(self.tail.rpartition(b'"call_')[2][: len(MARK)])
            for piece in _pieces(self.head.split()[1].decode(), self.stream, command):
                self.transport.write(piece.replace(MARK.encode(), mark))
            self.head, self.left = b"", None


@cache
def _pieces(path, stream, command):
    request = Request("POST", path, {}, b'{"stream_options":{"include_usage":true}}')
    dialect = request.dialect or "chat"
    script = {"chat": chat, "anthropic": anthropic, "responses": responses, "gemini": gemini}[
        dialect
    ]
    call = ToolCall("bash", {"command": command.format(MARK)}, id=f"call_{MARK}")
    reply = Reply(prose()[: 1200 if stream else 200], [call], model=MODELS[dialect], chunk=4)
    if not stream:
        body = encode(script.whole(reply, request, 1))
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
        return [head % len(body) + body]
    events = script.stream(reply, request, 1)
    frames = [b"data: %b\n\n" % (e.encode() if isinstance(e, str) else encode(e)) for e in events]
    head = (
        b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    )
    return [head, *(b"%x\r\n%b\r\n" % (len(frame), frame) for frame in frames), b"0\r\n\r\n"]


async def _serve(whole_port, stream_port):
    loop = asyncio.get_running_loop()
    await loop.create_server(lambda: Provider(True), "127.0.0.1", stream_port)
    await loop.create_server(lambda: Provider(False), "127.0.0.1", whole_port)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(_serve(*map(int, sys.argv[1:])))
