"""Fuzz SARIF and its regions: `python fuzz/sarif.py -max_total_time=60`. Needs atheris."""

import json
import sys

import atheris

with atheris.instrument_imports(include=["handrail.fix"]):
    from handrail.fix.sarif import ScanFailed, read_sarif
    from handrail.fix.text import Shift, Source, applied, collide, edits_between

FILE = {"uri": "a.py", "uriBaseId": "B", "index": 0}
REGION = {"startLine": 1, "startColumn": 2, "endLine": 2, "endColumn": 3}
REGION |= {"charOffset": 1, "charLength": 2, "byteOffset": 1, "byteLength": 2}
CHANGE = {"artifactLocation": FILE, "replacements": [{"deletedRegion": REGION}]}
RESULT = {
    "ruleIndex": 0,
    "message": {"id": "m", "arguments": ["x"]},
    "locations": [{"physicalLocation": {"artifactLocation": FILE, "region": REGION}}],
    "fixes": [{"artifactChanges": [CHANGE]}],
}
RUN = {
    "tool": {
        "driver": {"name": "t", "rules": [{"id": "R", "messageStrings": {"m": {"text": ""}}}]}
    },
    "originalUriBaseIds": {"B": {"uri": "file:///p/", "uriBaseId": "B"}},
    "artifacts": [{"location": FILE}],
    "invocations": [{"toolExecutionNotifications": [RESULT | {"level": "error"}]}],
    "results": [RESULT],
}
LOG = json.dumps({"version": "2.1.0", "runs": [RUN]})
ODD = [None, -1, 0, 3, 10**30, 1.5, True, "", "\ud83d", "//[", "file://h/%ff%00", "{0}", [], {}]
TEXT = Source("\ufeff😀a\udcff\r\n\rb😀\n\nc")


def slots(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from slots(value[key])


def spoiled(data):
    """A valid log, with a few values replaced."""
    log = json.loads(LOG)
    places = list(slots(log))
    for where, what in zip(data[:12:2], data[1:12:2], strict=False):
        holder, key = places[where % len(places)]
        holder[key] = ODD[what % len(ODD)] if what < 200 else data[12:].decode("latin-1")
    return json.dumps(log).encode()


def check(data):
    for output in (data, spoiled(data), LOG.encode() + data):
        try:
            results = read_sarif(output)
        except ScanFailed:
            continue
        for result in results:
            assert (result.rule + result.message).isprintable() and "\0" not in result.path
            for region in (result.region, *(piece.region for piece in result.fix)):
                for span in filter(None, (TEXT.span(region, True), TEXT.span(region, False))):
                    assert 0 <= span[0] <= span[1] <= len(TEXT.text)
    old, _, new = data.decode(errors="surrogateescape").partition("|")
    edits = edits_between(old, new)
    assert applied(old, edits) == new and not collide(edits)
    start, end, touched = Shift(edits)(len(old) // 2, len(old) // 2 + 1)
    assert touched or not old or new[start:end] == old[len(old) // 2]


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
