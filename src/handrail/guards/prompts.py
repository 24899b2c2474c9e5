"""The loop with no tool calls: the same prompt, reworded, gets the same reply."""

import re
from string import digits

from msgspec import Struct
from rapidfuzz.distance import Indel

from handrail.core.events import Prompted, Replied
from handrail.core.loops import LoopReading
from handrail.core.policy import Policy
from handrail.core.rulings import Ruling
from handrail.guards.escalation import escalate

_END = 256
_PROBES = 32
_PROBE = 16
_DRIFT = 512
_NUMBER = re.compile(r"\d+")
_TALLY = re.compile(r"\d+ (?:fail|pass|error)|(?:failures|errors|failed|passed)[=:] ?\d+")


class _Sketch(Struct, frozen=True):
    """A text's two ends and samples of its middle, so that size costs neither time nor memory."""

    length: int = 0
    ends: str = ""
    probes: tuple[tuple[int, str], ...] = ()


class History(Struct, frozen=True):
    """The last prompt and reply of one conversation."""

    prompt: _Sketch | None = None
    messages: int = 0
    reply: _Sketch | None = None
    answered: bool = False
    reply_similarity: float = 1.0
    """Of the last two replies. 0 after a reply that calls a tool."""
    repeats: int = 0


def prompted(policy: Policy, history: History, event: Prompted) -> tuple[History, Ruling]:
    """Count the prompts in a row that only reword the one before."""
    prompt, limits = event.prompt, policy.loops
    if prompt.results:
        return History(), Ruling(loop=LoopReading())
    sketch = _sketch(prompt.text)
    similarity = _similarity(history.prompt, prompt.text) if history.prompt else 0.0
    stalled = (
        history.prompt is not None
        and min(similarity, history.reply_similarity) >= limits.similarity
        and not _advanced(history.prompt, sketch, grew=prompt.messages > history.messages)
    )
    # A prompt sent again without an answer is the host's retry after an error.
    repeats = history.repeats + history.answered if stalled else 0
    ruling = Ruling(loop=LoopReading(repeats, round(similarity, 3), repeats >= limits.repeats))
    if repeats >= limits.repeats and history.answered:
        ruling += escalate(
            policy,
            strike=repeats - limits.repeats + 1,
            step=max(event.step - 1, 0),
            rule="reworded-prompt",
            evidence=f"The last {repeats + 1} prompts were nearly the same ({similarity:.0%} "
            "alike), the reply did not change, and no tool was used.",
            advice="Rewording will not help: take a different, concrete step.",
        )
    reply = history.reply if stalled or similarity >= limits.similarity else None
    return History(sketch, prompt.messages, reply, repeats=repeats), ruling


def replied(history: History, event: Replied) -> History:
    """Note whether the reply changed."""
    if event.calls or history.prompt is None:
        return History()
    similarity = _similarity(history.reply, event.text) if history.reply else 1.0
    reply = _sketch(event.text)
    if history.reply and _advanced(history.reply, reply, grew=True):
        similarity = 0.0
    return History(history.prompt, history.messages, reply, True, similarity, history.repeats)


def _advanced(before: _Sketch, now: _Sketch, *, grew: bool) -> bool:
    """Texts that end "5 failed" and "1 failed" are 99% alike, and are progress.

    So is any new figure in a conversation that grows: "now chapter 4".
    """
    figures = _NUMBER if grew else _TALLY
    if before.ends == now.ends:
        return False
    if not (before.probes and now.probes):
        return figures.findall(before.ends) != figures.findall(now.ends)
    # A rewording moves the places where the ends were cut, so figures are paired from outside in.
    heads = [figures.findall(s.ends[:_END].rstrip(digits)) for s in (before, now)]
    tails = [figures.findall(s.ends[_END:].lstrip(digits))[::-1] for s in (before, now)]
    return any(a != b for pair in (heads, tails) for a, b in zip(*pair, strict=False))


def _ends(text: str) -> str:
    return text if len(text) <= 4 * _END else text[:_END] + text[-_END:]


def _sketch(text: str) -> _Sketch:
    ends = _ends(text)
    middle = len(text) - len(ends)
    offsets = range(_END, _END + middle - _PROBE, middle // _PROBES) if middle else ()
    return _Sketch(len(text), ends, tuple([(at, text[at : at + _PROBE]) for at in offsets]))


def _similarity(before: _Sketch, text: str) -> float:
    """The share of characters in common: exact for short texts, sampled for long ones."""
    if not before.probes:
        return Indel.normalized_similarity(before.ends, text[: 8 * _END])
    ends = Indel.normalized_similarity(before.ends, text[:_END] + text[-_END:])
    shift = len(text) - before.length
    found = sum(
        text.startswith(probe, at)
        or text.startswith(probe, at + shift)
        or probe in text[max(at - _DRIFT, 0) : at + _DRIFT]
        for at, probe in before.probes
    )
    middle = before.length - len(before.ends)
    common = ends * len(before.ends) + middle * found / len(before.probes)
    return 2 * min(common, len(text)) / (before.length + len(text))
