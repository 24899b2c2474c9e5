"""What a tool's result says, once clocks, ids and Handrail's own words are set aside."""

import re

from msgspec import Struct

from handrail.core.calls import Result

_END = 2048
"""Of a long result, this much at each end is read closely."""
_OPENING = 400
_EDGE_LINES = 6

_OURS = re.compile(r"\b([A-Z_]+) \(Handrail, step \d+\): (.{0,200})")
_ADVICE = ("LOOP", "AFTER_EDIT", "BASELINE", "NOT_DONE")
_WRAPPER = re.compile(r"(?:\s*<[\w -]{1,40}>)?\s*\Z")

# Every branch opens with a digit, which lets the scan skip ordinary text quickly.
_CLOCKS = re.compile(
    r"""[0-9](?:
        [0-9]{3}-[0-9]{2}-[0-9]{2}
      | [0-9]?:[0-9]{2}(?::[0-9]{2})?(?:[.,][0-9]+)?\b
      | [0-9]{0,9}+(?:\.[0-9]{1,20}+)?+\ ?(?:[nuµm]?s|secs?|(?:milli)?seconds?|mins?|minutes?|m(?=\ ?[0-9]))\b
      | [0-9]?m[0-9.]{1,9}s\b
      | x[0-9a-f]{6,}
      | (?<![0-9.]1)(?<=1)[0-9]{9}(?:[0-9]{3})?(?:\.[0-9]+)?\b
      | [0-9a-f]{0,7}+-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}
    )""",
    re.VERBOSE,
)
_NAMED = re.compile(
    r"(?:pid|pgid|process(?: id)?|(?:chunk|request|trace)[ _-]?id|time|duration|elapsed|seed)"
    r"""(?:_[a-z]{1,9})?[\\"':=# ]{1,6}[0-9a-f]{0,12}[0-9][0-9a-f.e-]*"""
    r"""|chunk[ _]id[\\"': ]{1,6}\w+|/tmp/(?:tmp\w+|pytest-of-\w+/pytest-\d+)"""
)
_NAMES = ("pid", "pgid", "process", "_id", " id", "time", "duration", "elapsed", "seed", "/tmp/")
_DIGITS = dict.fromkeys(range(ord("0"), ord("9") + 1))

_STATUS = re.compile(r"(?:exit(?:ed)?|return)(?: with)?[ _]?(?:code|status)\W{1,4}?(-?\d+)")
_COMPLAINT = re.compile(
    r"(?:errors?|exception|fail(?:ed|ure|s)?|fatal|panic|denied|refused|invalid|cannot|can't"
    r"|could not|couldn't|unable to|not found|no such|does not exist|timed out|killed)\b(?![./_]\w)"
)
_NO_COMPLAINT = re.compile(r"\b(?:0|no|without) (?:errors?|fail\w*)|(?:errors?|fail\w*)\W{1,3}0\b")
_QUOTED = re.compile(
    r"""\s*(?:\d+\s*[:\t|→-]|\S+:\d+[:-]\s{2}|[#+]|(?:raise|except|class|from|import|def) )"""
)
_POSITION = re.compile(r"(?<=line )\d+|(?<=:)\d+(?=[:)])")


class Outcome(Struct, frozen=True):
    """A result, reduced to what the loop rules compare."""

    text: str
    """The result without Handrail's advice."""
    key: int
    """Equal for results that differ only in times, durations and process ids."""
    error: str = ""
    """The lines that say what went wrong. Empty for a success."""
    refused: bool = False


def outcome_of(result: Result, *, shows_files: bool) -> Outcome:
    """Read a result. If the call `shows_files`, a long text that mentions errors is no failure."""
    text = result.text
    if "(Handrail, step " in text and (ours := _OURS.search(text)):
        if ours[1] not in _ADVICE and ours.start() < _OPENING:
            refusal = f"{ours[1]}: {ours[2]}"
            return Outcome(refusal, hash(refusal), refusal, refused=True)
        text = _before(text, ours.start())
    text = text.strip()
    middle = ""
    steady = text
    if len(text) > 2 * _END:
        middle = text[_END:-_END].translate(_DIGITS)
        steady = f"{text[:_END]}\n{text[-_END:]}"
    steady = _steady(steady)
    unsure = result.failed is None and not (shows_files and len(text) > _OPENING)
    error = _error(steady, bool(result.failed)) if result.failed or unsure else ""
    return Outcome(text, hash((steady, middle)), error)


def _before(text: str, start: int) -> str:
    """The text before our advice, less the tag or the heading that a host puts in front of it."""
    line = text.rfind("\n", 0, start) + 1
    kept = text[: line if text[line:start].endswith(": ") else start]
    wrapper = _WRAPPER.search(kept, max(len(kept) - 60, 0))
    return kept[: wrapper.start()] if wrapper else kept


def _steady(text: str) -> str:
    text = text.lower()
    if any(name in text for name in _NAMES):
        text = _NAMED.sub("#", text)
    return _CLOCKS.sub("#", text)


def _error(text: str, failed: bool) -> str:
    """Programs complain at the start or at the end of their output."""
    if "\\n" in text and text.endswith("}"):
        text = text.replace("\\n", "\n")
    status = _STATUS.search(text[:_OPENING]) or _STATUS.search(text[-_OPENING // 4 :])
    if status and not failed and int(status[1]) == 0:
        return ""
    head = text[:_OPENING].splitlines()[:_EDGE_LINES]
    tail = text[-_OPENING:].splitlines()[-_EDGE_LINES:]
    said = [line.strip() for line in dict.fromkeys(head + tail) if _complains(line)]
    if not said and (failed or status):
        said = [" ".join(" ".join(tail).split()) or "no output"]
    return _POSITION.sub("#", "\n".join(said))


def _complains(line: str) -> bool:
    if _QUOTED.match(line) or not _COMPLAINT.search(line):
        return False
    return bool(_COMPLAINT.search(_NO_COMPLAINT.sub("", line)))
