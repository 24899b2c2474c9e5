"""What a host puts around a result: JSON, step counters, budgets, ids, and the call itself.

No host's wording is listed. A stamp is known by coming with the results of different programs,
each time with other numbers.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import msgspec
from msgspec import Struct

from handrail.core.calls import Step
from handrail.guards.outcomes import is_verdict, without_advice

_EDGE_LINES = 4
_LONGEST_STAMP = 300
_FEWEST_PROGRAMS = 3
_PROGRAMS = 8
_MOST_FIELDS = 12
_SHORTEST_ECHO = 20
_LONGEST_REPLY = 1 << 14
_FIGURE = re.compile(r"\b(?:[a-z_-]*+[0-9][\w.,-]*|\w{16,})", re.IGNORECASE)
_CHANGE_FOLDER = re.compile(r"^cd \S+ && ")


class Frame(Struct, frozen=True):
    """What the results so far show of the host."""

    samples: tuple[tuple[str, dict[str, str]], ...] = ()
    """For each of the first programs, the lines with figures at one result's two ends, by shape."""
    stamps: frozenset[str] = frozenset()
    """The host's lines, with their figures blanked."""


def unframed(frame: Frame, step: Step) -> tuple[Frame, str]:
    """Learn from a result, and give its text without what the host added."""
    given = without_advice(step.result.text).strip()
    text = _unwrapped(given)
    program = _program(step)
    learning = len(frame.samples) < _PROGRAMS and all(program != p for p, _ in frame.samples)
    if learning or frame.stamps:
        *head, rest = text.split("\n", _EDGE_LINES)
        lines = head + rest.rsplit("\n", _EDGE_LINES if text == given else _MOST_FIELDS)
        # A lone line may be all that the program said, or a stamp on no output.
        if learning and (len(lines) > 1 or not _candidates(lines)):
            samples = (*frame.samples, (program, _candidates(lines)))
            frame = Frame(samples, _stamps([sample for _, sample in samples]))
        if frame.stamps:
            text = "\n".join(line for line in lines if _shape(line) not in frame.stamps)
    return frame, _without_echo(step, text)


def _without_echo(step: Step, text: str) -> str:
    """An error that quotes the call would differ with each rewording of it."""
    arguments = step.call.arguments
    if not step.action.may_write or len(text) > _LONGEST_REPLY:
        return text
    shortest = _SHORTEST_ECHO // 4 if step.action.kind == "edit" else _SHORTEST_ECHO
    values = [arguments] if isinstance(arguments, str) else arguments.values()
    for value in sorted((v for v in values if isinstance(v, str)), key=len, reverse=True):
        if len(value.strip()) >= shortest and " " in value:
            text = text.replace(value, "...").replace(value.strip(), "...")
    return text


def _program(step: Step) -> str:
    if step.action.kind != "shell":
        return f"{step.call.name} {step.action.kind}"
    return _CHANGE_FOLDER.sub("", step.action.subject[:_LONGEST_STAMP]).partition(" ")[0]


def _shape(line: str) -> str:
    return _FIGURE.sub("#", line) if len(line) <= _LONGEST_STAMP else line


def _candidates(lines: list[str]) -> dict[str, str]:
    """A stamp comes once in a result, unlike the lines of a log."""
    shapes = list(map(_shape, lines))
    return {
        shape: line
        for shape, line in zip(shapes, lines, strict=True)
        if shape != line and shapes.count(shape) == 1 and not is_verdict(line)
    }


def _stamps(samples: list[dict[str, str]]) -> frozenset[str]:
    """Shapes that nearly every sample has, and that are not all one line."""
    enough = max(_FEWEST_PROGRAMS, len(samples) * 0.8)
    return frozenset(
        shape
        for shape, count in Counter(chain.from_iterable(samples)).items()
        if count >= enough and len({sample[shape] for sample in samples if shape in sample}) > 1
    )


def _unwrapped(text: str) -> str:
    """A small JSON object as lines: its longest text first, then each other field."""
    if not (text.startswith("{") and text.endswith("}")):
        return text
    try:
        fields = list(islice(_fields("", msgspec.json.decode(text)), _MOST_FIELDS + 1))
    except (ValueError, RecursionError):
        return text
    if not 0 < len(fields) <= _MOST_FIELDS:
        return text
    fields.sort(key=lambda field: -len(field[1]) if " " in field[1] else 0)
    lines = [f"{name}: {value}" for name, value in fields]
    return "\n".join([fields[0][1], *lines[1:]] if " " in fields[0][1] else lines)


def _fields(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(key, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(name, inner)
    elif value is not None and (text := str(value).strip()):
        yield name, text
