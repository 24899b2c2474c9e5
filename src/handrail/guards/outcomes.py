"""What a tool's result says, once clocks, ids and Handrail's own words are set aside."""

import re

from msgspec import Struct

from handrail.core.calls import Action, Result

_LONG = 1 << 16
"""A longer result is compared by its words and its complaints, which is much quicker."""
_OPENING = 400
_EDGE_LINES = 6

_OURS = re.compile(r"\b([A-Z_]+) \(Handrail, step \d+\): (.{0,200})")
_ADVICE = ("LOOP", "AFTER_EDIT", "BASELINE", "NOT_DONE")
_WRAPPER = re.compile(r"(?:\s*<[\w -]{1,40}>)?\s*\Z")

# Every branch opens with a digit, which lets the scan skip ordinary text quickly.
_CLOCKS = re.compile(
    r"""[0-9](?:
        [0-9]{3}-[0-9]{2}-[0-9]{2}                            # a date
      | [0-9]?:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?               # a time of day
      | (?<![\w:.][0-9])[0-9]?:[0-9]{2}(?:\.[0-9]+)?(?![\w:]) # minutes and seconds
      | (?<![0-9]{2})[0-9]*+(?>\.[0-9]++)?+\ ?                # a duration
        (?:[nuµm]?s\b|(?:sec|(?:milli)?second|min|minute|hour)s?\b|[hm]\ ?(?=[0-9]))
      | x[0-9a-f]{6,}                                         # an address in memory
      | (?<![0-9.]1)(?<=1)[0-9]{9}(?:[0-9]{3})?(?:\.[0-9]+)?\b # seconds since 1970
      | (?<=\.[1-9][0-9]{2})[0-9]{4,}                         # the noise in a long fraction
    )""",
    re.VERBOSE,
)
_NAMED = re.compile(
    r"(?:pid|pgid|process(?: id)?|(?:chunk|request|trace)[ _-]?id|time|duration|elapsed|seed)"
    r"""(?:_[a-z]{1,9})?[\\"':=# ]{1,6}(?:[0-9a-f]{0,12}[0-9][0-9a-f.:-]*+|[a-f]{6}\b)"""
    r"|/tmp/(?:tmp[\w.]+|pytest-of-\w+/pytest-\d+)|: +\d+ (?=killed|segm|abort|termin)|===+"
)

_STATUS = re.compile(r"(?:exit(?:ed)?|return)(?: with)?[ _]?(?:code|status)\W{1,4}?(-?\d+)")
_HEADING = re.compile(r"\A(?:(?!.*error)(?:<[^<>\n]+>|[\w ]{1,40}:)\s*\n)+")
_COMPLAINT = re.compile(
    r"(?<![/_-])(?:errors?|exception|fail(?:ed|ure|s)?|fatal|panic|denied|refused|invalid"
    r"|cannot|can't|could not|couldn't|unable to|not found|no such|does not exist|timed out"
    r"|killed|malformed|rejected|unrecognized|not (?:allowed|permitted|valid)|did not|^usage(?=:))"
    r"\b(?![./_-]\w)"
)
_NO_COMPLAINT = re.compile(
    r"\b(?:0|no|without) (?:errors?|fail\w*)|(?:errors?|fail\w*)\W{1,3}(?:0|none|null|false)\b"
)
_QUOTED = re.compile(
    r"\d+\s*[:\t|→-]|\S+:\d+[:-]\s\s|[#+]|(?:raise|except|class|from|import|def) |warn"
)
"""A numbered line of a file, source code or a warning: none says that the call failed."""
_NAMES_ERROR = re.compile(r"(?i)(?:error|exception): \S")
_POSITION = re.compile(r"(?<=line )\d+|(?<=:)\d+(?=[:)])")


class Outcome(Struct, frozen=True):
    """A result, reduced to what the loop rules compare."""

    text: str
    """The result without Handrail's advice."""
    key: int
    """Equal for results that differ only in times, durations and process ids."""
    error: str = ""
    """The lines that say what went wrong. Empty for a success."""
    quote: str = ""
    """The most telling of those lines, as it was written."""
    refused: bool = False


def outcome_of(action: Action, result: Result) -> Outcome:
    """Read a call's result."""
    text = without_advice(result.text).strip()
    if "(Handrail, step " in text and (ours := _OURS.search(text)):
        refusal = f"{ours[1]}: {ours[2]}"
        return Outcome(refusal, hash(refusal), refusal, ours[1], refused=True)
    said = []
    if result.failed or (result.failed is None and _may_report_failure(action, text)):
        said = _complaints(text, bool(result.failed), searches=not action.may_write)
    error = _POSITION.sub("#", _steady("\n".join(said))) if said else ""
    quote = next(filter(_NAMES_ERROR.search, said), said[0]) if said else ""
    return Outcome(text, _key(action, text, error), error, quote)


def _may_report_failure(action: Action, text: str) -> bool:
    """A file may mention errors, and so may the code or the diagnostics after a successful edit."""
    if action.kind == "edit":
        opening = text[:_OPENING].lower()
        first = _HEADING.sub("", opening).partition("\n")[0]
        return _complains(first) or bool(_STATUS.search(opening))
    return action.may_write or len(text) <= _OPENING


def is_verdict(line: str) -> bool:
    """Whether a line gives an exit status, a complaint or Handrail's refusal."""
    return bool(_STATUS.search(line.lower()) or _OURS.search(line)) or _complains(line.lower())


def without_advice(text: str) -> str:
    """The text before our advice, less the tag or the heading that a host puts in front of it."""
    ours = _OURS.search(text) if "(Handrail, step " in text else None
    if not ours or (ours[1] not in _ADVICE and ours.start() < _OPENING):
        return text
    start = ours.start()
    line = text.rfind("\n", 0, start) + 1
    kept = text[: line if text[line:start].endswith(": ") else start]
    wrapper = _WRAPPER.search(kept, max(len(kept) - 60, 0))
    return kept[: wrapper.start()] if wrapper else kept


def _steady(text: str) -> str:
    text = text.lower()
    return _NAMED.sub("#", _CLOCKS.sub("#", text))


def _key(action: Action, text: str, error: str) -> int:
    """Finding clocks is the guard's main cost, so long results take a quicker way."""
    if len(text) >= _LONG:
        return hash((text.encode(errors="replace").translate(None, b"0123456789"), error))
    if len(text) > 2 * _OPENING and action.kind in ("read", "edit"):
        # Below the host's heading this is a file's text, where any change is a real one.
        *heading, content = text.split("\n", _EDGE_LINES)
        if len(heading) == _EDGE_LINES:
            return hash((_steady("\n".join(heading)), content))
    return hash(_steady(text))


def _complaints(text: str, failed: bool, *, searches: bool) -> list[str]:
    """The lines that say what went wrong. Programs put them at the start or at the end."""
    head = tail = text
    if len(text) > _OPENING:
        # Cut between words: half of a credential would not be known for one.
        head, tail = text[:_OPENING].rpartition(" ")[0], text[-_OPENING:].partition(" ")[2]
        start = text.rfind("\n", 0, len(text) - len(tail)) + 1
        if _QUOTED.match(text[start : start + _OPENING].lstrip()):
            tail = tail.partition("\n")[2]
    status = _STATUS.search(f"{head[:200]} {tail[-100:]}".lower())
    if status and not failed and int(status[1]) == 0:
        return []
    ending = tail.splitlines()[-_EDGE_LINES:]
    lines = dict.fromkeys(map(str.strip, head.splitlines()[:_EDGE_LINES] + ending))
    said = [line for line in lines if _complains(line.lower())]
    # A search that finds nothing also exits with 1.
    if not said and (failed or status) and not searches:
        return [" ".join(ending).strip() or text[-_OPENING:] or "no output"]
    return said


def _complains(line: str) -> bool:
    if not _COMPLAINT.search(line) or _QUOTED.match(line):
        return False
    return bool(_COMPLAINT.search(_NO_COMPLAINT.sub("", line)))
