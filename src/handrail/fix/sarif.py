"""Read SARIF 2.1: the few fields that `fix` needs, out of whatever else a command printed."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import msgspec
from msgspec import Struct

from handrail.core.errors import HandrailError
from handrail.fix.text import Region

MOST_BYTES = 256 << 20
UNREADABLE_FILE = "scan-error"
"""The rule of a result that stands for a file which the scanner says it could not read."""

_OPENING = re.compile(r'\s*(\{)|(?s:.*?)^[ \t]*(\{)(?=\s*")', re.M)
_LONGEST_MESSAGE = 2000


class ScanFailed(HandrailError):
    """The scanner's output does not say what the findings are."""


class Replacement(Struct, frozen=True):
    """One piece of a fix. `path` is absolute, or relative to where the scanner ran."""

    path: str
    region: Region
    text: str


class Result(Struct, frozen=True, kw_only=True):
    """One result. `path` is empty if it has no file."""

    tool: str
    rule: str
    message: str
    path: str
    region: Region
    utf16: bool | None
    """Whether columns count UTF-16 code units. None if the run does not say."""
    suppressed: bool = False
    fix: tuple[Replacement, ...] = ()


class _Object(Struct, rename="camel"):
    pass


class _Text(_Object):
    text: str | None = None
    markdown: str = ""
    id: str = ""
    arguments: list[str] = []


class _File(_Object):
    uri: str = ""
    uri_base_id: str = ""
    index: int = -1


class _Physical(_Object):
    artifact_location: _File = msgspec.field(default_factory=_File)
    region: Region = Region()


class _Location(_Object):
    physical_location: _Physical | None = None


class _Replacement(_Object):
    deleted_region: Region
    inserted_content: _Text = msgspec.field(default_factory=_Text)


class _Change(_Object):
    artifact_location: _File
    replacements: list[_Replacement]


class _Fix(_Object):
    artifact_changes: list[_Change] = []


class _Rule(_Object):
    id: str = ""
    index: int = -1
    message_strings: dict[str, _Text] = {}


class _Suppression(_Object):
    status: str = "accepted"


class _Result(_Object):
    """A notification has the same shape."""

    message: _Text | str = ""
    rule_id: str = ""
    rule_index: int = -1
    rule: _Rule = msgspec.field(default_factory=_Rule)
    kind: str = "fail"
    level: str = "warning"
    baseline_state: str = ""
    locations: list[_Location] = []
    fixes: list[_Fix] = []
    suppressions: list[_Suppression] = []


class _Invocation(_Object):
    execution_successful: bool = True
    tool_execution_notifications: list[_Result] = []
    tool_configuration_notifications: list[_Result] = []


class _Driver(_Object):
    name: str = "scanner"
    rules: list[_Rule] = []


class _Tool(_Object):
    driver: _Driver = msgspec.field(default_factory=_Driver)


class _Artifact(_Object):
    location: _File = msgspec.field(default_factory=_File)


class _Run(_Object):
    results: list[_Result] | None = None
    tool: _Tool = msgspec.field(default_factory=_Tool)
    invocations: list[_Invocation] = []
    artifacts: list[_Artifact] = []
    original_uri_base_ids: dict[str, _File] = {}
    column_kind: str = ""


class _Log(_Object):
    runs: list[_Run]
    version: str = "2.1.0"


def read_sarif(output: bytes) -> list[Result]:
    """The results of every log in `output`. Raises ScanFailed if the scan did not complete."""
    if len(output) > MOST_BYTES:
        raise ScanFailed(f"its output is over the limit of {MOST_BYTES >> 20} MiB")
    try:
        logs = list(_logs(output.decode(json.detect_encoding(output), errors="replace")))
        runs = [run for log in logs for run in log.runs]
        results = [result for run in runs for result in _results(run)]
    except (ValueError, RecursionError) as error:
        raise ScanFailed(f"its output is not valid SARIF ({error})") from error
    if not runs:
        raise ScanFailed("its SARIF has no runs" if logs else "it printed no SARIF on stdout")
    return results


def _logs(text: str) -> Iterator[_Log]:
    """`npm run` and progress bars print before the log, and `a; b` prints two logs."""
    decoder, at = json.JSONDecoder(object_pairs_hook=_without_nulls), 0
    while opening := _OPENING.match(text, at):
        value, at = decoder.raw_decode(text, opening.end() - 1)
        if "runs" in value or "version" in value:
            if not (version := str(value.get("version", "2.1"))).startswith("2.1"):
                raise ScanFailed(f"its output has the version {version[:20]!r}, not SARIF 2.1")
            yield msgspec.convert(value, _Log, strict=False)


def _without_nulls(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Many writers spell an absent field as null."""
    return {key: value for key, value in pairs if value is not None}


def _results(run: _Run) -> Iterator[Result]:
    for invocation in run.invocations:
        notes = invocation.tool_execution_notifications
        errors = [
            _result(run, note, UNREADABLE_FILE)
            for note in (*notes, *invocation.tool_configuration_notifications)
            if note.level.lower() == "error"
        ]
        if not invocation.execution_successful or not all(error.path for error in errors):
            causes = [f"{error.path}: {error.message}".removeprefix(": ") for error in errors[:3]]
            raise ScanFailed(f"it reports that it failed ({'; '.join(causes) or 'no cause given'})")
        yield from errors
    if run.results is None:
        raise ScanFailed("its SARIF has no `results`, which means that the scan did not run")
    for result in run.results:
        passes = result.kind.lower() in ("pass", "notapplicable", "informational")
        if not passes and result.baseline_state != "absent":
            yield _result(run, result)


def _result(run: _Run, result: _Result, rule_id: str = "") -> Result:
    rules, index = run.tool.driver.rules, max(result.rule_index, result.rule.index)
    rule = rules[index] if 0 <= index < len(rules) else result.rule
    places = (each.physical_location for each in result.locations if each.physical_location)
    place = next(places, None) or _Physical()
    changes = result.fixes[0].artifact_changes if result.fixes else []
    return Result(
        tool=one_line(run.tool.driver.name, 60).lower(),
        rule=one_line(rule_id or result.rule_id or result.rule.id or rule.id, 200) or "no-rule",
        message=one_line(_message(result.message, rule), _LONGEST_MESSAGE),
        path=_path(run, place.artifact_location),
        region=place.region,
        utf16=run.column_kind.lower() == "utf16codeunits" if run.column_kind else None,
        suppressed=any(each.status == "accepted" for each in result.suppressions),
        fix=tuple(
            Replacement(
                _path(run, change.artifact_location),
                piece.deleted_region,
                piece.inserted_content.text or "",
            )
            for change in changes
            for piece in change.replacements
        ),
    )


def _message(message: _Text | str, rule: _Rule) -> str:
    if isinstance(message, str):
        return message
    text = message.text or rule.message_strings.get(message.id, message).text or message.markdown
    arguments = {f"{{{number}}}": value for number, value in enumerate(message.arguments)}
    return re.sub(r"\{\d+\}", lambda found: arguments.get(found[0], found[0]), text[:10_000])


def _path(run: _Run, file: _File) -> str:
    if not file.uri and 0 <= file.index < len(run.artifacts):
        file = run.artifacts[file.index].location
    uri, base = file.uri.replace("#", "%23").replace("?", "%3F"), file.uri_base_id
    for _ in range(8):  # Bases can form a circle.
        if not (uri and (outer := run.original_uri_base_ids.get(base)) and outer.uri):
            break
        uri, base = urljoin(outer.uri.removesuffix("/") + "/", uri), outer.uri_base_id
    if uri[:5].lower() == "file:":
        parts = urlsplit(uri)
        uri = parts.path if parts.netloc in ("", "localhost") else parts.netloc + parts.path
    return unquote(uri.encode(errors="replace"), errors="surrogateescape").replace("\0", "")


def one_line(text: str, most: int) -> str:
    """Someone else's text, safe for a commit message, an argument or a row of a table."""
    words = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", text[: 4 * most]).split())
    if not words.isprintable():
        words = "".join(c if c.isprintable() else "\ufffd" for c in words)
    return words if len(words) <= most else f"{words[: most - 3]}..."


def it_said(output: str, most: int) -> str:
    """A sentence to append that quotes the end of some output. Empty if there is none."""
    said = one_line(output[-4 * most :], 4 * most)[-most:]
    return said and f" It said: {said}"
