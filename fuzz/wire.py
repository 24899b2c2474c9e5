"""Fuzz the request and stream readers: `python fuzz/wire.py -max_total_time=60`. Needs atheris.

The first byte picks a dialect and a reader. The rest edits a valid sample, so that inputs get past
the JSON parser. Only the errors that the gateway turns into a clear refusal may be raised.
"""

import contextlib
import json
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["handrail.wire"]):
    from handrail.wire.dialects import ANTHROPIC, CHAT, GEMINI, RESPONSES, dialect_of
    from handrail.wire.request import Request
    from handrail.wire.stream import UNREADABLE

from handrail import scripted
from handrail.scripted import anthropic, chat, gemini, responses

CAPTURED = Path(__file__).parents[1] / "tests/wire/captured"
REPLY = scripted.call("bash", {"command": "ls"}, text="Hello", thinking="hm", model="m")
ASKED = scripted.Request("POST", "/", {}, b"{}")
SCRIPTS = {ANTHROPIC: anthropic, CHAT: chat, RESPONSES: responses, GEMINI: gemini}
PIECES = [b"", b"null", b"[]", b"{}", b'""', b"7", b"1e999", rb"\ud83d", b"\r", b"\n\n", b" , "]


def requests():
    for path in sorted(CAPTURED.glob("*.json")):
        captured = json.loads(path.read_text())
        dialect = dialect_of(captured["path"].partition("?")[0])
        yield dialect, json.dumps(captured["body"]).encode()


def streams():
    for dialect, script in SCRIPTS.items():
        texts = (e if isinstance(e, str) else json.dumps(e) for e in script.stream(REPLY, ASKED, 1))
        yield dialect, "".join(f"data: {text}\n\n" for text in texts).encode()


def edited(sample, data):
    while data.remaining_bytes():
        at = data.ConsumeIntInRange(0, len(sample))
        end = at + data.ConsumeIntInRange(0, 40)
        new = data.PickValueInList(PIECES) if data.ConsumeBool() else data.ConsumeBytes(2)
        sample = sample[:at] + new + sample[end:]
    return sample


def outline(dialect, body, earlier=None):
    try:
        request = Request(dialect, body, earlier)
    except UNREADABLE:
        return None
    list(request.results())
    return request.spans, request.keys, request.fields


def read_request(dialect, sample, data):
    """Reading from an earlier request's outline agrees with reading it all."""
    body = edited(sample, data)
    assert outline(dialect, body, Request(dialect, sample)) == outline(dialect, body)


def heard(dialect, *chunks):
    stream = dialect.stream()
    with contextlib.suppress(*UNREADABLE):
        passed = b"".join(map(stream.feed, chunks)) + stream.close()
        reply = dialect.reply(stream.whole())
        return passed, reply, stream.release(dict.fromkeys(range(len(reply.calls))))
    return None


def read_stream(dialect, sample, data):
    """Where a stream is split makes no difference."""
    at = data.ConsumeIntInRange(0, len(sample))
    raw = edited(sample, data)
    assert heard(dialect, raw[:at], raw[at:]) == heard(dialect, raw)


TARGETS = [(read_request, *one) for one in requests()] + [(read_stream, *one) for one in streams()]


def fuzz(raw):
    data = atheris.FuzzedDataProvider(raw)
    read, dialect, sample = data.PickValueInList(TARGETS)
    read(dialect, sample, data)


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz)
    atheris.Fuzz()
