"""What a recorded run cost, and how much of that went on its loops."""

from collections.abc import Iterator, Set

from msgspec import Struct

from handrail.audit.recording import Recording
from handrail.core.usage import Usage
from handrail.guards.budget import USUAL_TOKEN_BYTES
from handrail.pricing import Prices


class Cost(Struct, frozen=True):
    """Dollars are None unless every model call has a price, or the log states its total."""

    usd: float | None
    loop_usd: float | None
    loop_tokens: int
    estimated: bool


def spent(recording: Recording, looping_turns: Set[int], prices: Prices) -> Cost:
    """A total that the log states is the truth, and is shared out among the model calls."""
    usages = list(_usages(recording))
    tokens = [usage.context + usage.output for usage in usages]
    models = (turn.model or recording.model for turn in recording.turns)
    costs = [prices.cost(m, usage) if m else None for m, usage in zip(models, usages, strict=True)]
    priced = [cost for cost in costs if cost is not None]
    known = bool(priced) and len(priced) == len(costs)
    weights = priced if known else tokens
    usd = recording.cost_usd or (sum(priced) if known else None)
    share = sum(weights[number] for number in looping_turns) / (sum(weights) or 1)
    return Cost(
        usd=None if usd is None else round(usd, 6),
        loop_usd=None if usd is None else round(usd * share, 6),
        loop_tokens=sum(tokens[number] for number in looping_turns),
        estimated=any(usage.estimated for usage in usages),
    )


def _usages(recording: Recording) -> Iterator[Usage]:
    """Where the log has no counts, go by size, with all that was sent before read from a cache."""
    sent, new = 0, len(recording.system)
    for turn in recording.turns:
        new += len(turn.said)
        reply = len(turn.text) + sum(len(str(call.arguments)) for call in turn.calls)
        yield turn.usage or Usage(
            input=new // USUAL_TOKEN_BYTES,
            cache_read=sent // USUAL_TOKEN_BYTES,
            output=reply // USUAL_TOKEN_BYTES,
            estimated=True,
        )
        sent += new
        new = reply + sum(len(result.text) for result in turn.results.values())
