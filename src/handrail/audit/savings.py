"""What `--trim` would have saved in a recorded run, by the policy that a live run uses."""

from collections.abc import Iterator

from handrail.audit.recording import Recording
from handrail.pricing import Prices
from handrail.trim.bill import Sizes
from handrail.trim.policy import Old, Terms, Trimmer

_COMPACTED = 0.7
"""Input that falls to this share of the request before means that the host began afresh."""


def trim_saving(recording: Recording, keep: int, prices: Prices) -> tuple[int, float | None]:
    """In tokens at the plain input price, and in dollars. Both are net of cache writes."""
    savings = list(_savings(recording, keep, prices))
    dollars = [usd for _, usd in savings if usd is not None]
    known = len(dollars) == len(savings)
    return round(sum(tokens for tokens, _ in savings)), round(sum(dollars), 6) if known else None


def _savings(
    recording: Recording, keep: int, prices: Prices
) -> Iterator[tuple[float, float | None]]:
    """Each request's, with the agent's behaviour held fixed."""
    thinking_is_bound = recording.format == "claude-code"
    old: Old = "clear" if thinking_is_bound else "mask"
    trimmer, size, sent, new, context = Trimmer(Terms(keep)), len(recording.system), 0, 0, 0
    for turn in recording.turns:
        if turn.usage and turn.usage.context:
            if turn.usage.context < _COMPACTED * context:
                trimmer, size, sent, new = Trimmer(Terms(keep)), len(recording.system), 0, 0
            context = turn.usage.context
        size += len(turn.said)
        model = turn.model or recording.model
        rates = prices.rates(model) if model else None
        hour = bool(turn.usage and turn.usage.cache_write_1h)
        sizes = Sizes(history=size, sent=sent, whole_cache="claude" in model, hour_cache=hour)
        trimmer.plan(new, sizes, old, rates)
        yield trimmer.saving(sizes).priced(rates)
        sent, new = size, len(trimmer.results.all)
        size += len(turn.text) + sum(len(str(call.arguments)) for call in turn.calls)
        for position, result in turn.results.items():
            trimmer.results.add(result.text, turn.calls[position], size)
            size += len(result.text)
