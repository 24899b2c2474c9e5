"""Spend and context size by model call, as shapes in a box of 100 by 100."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from handrail.core.records import ModelCall
from handrail.core.usage import Usage

_MOST_COLUMNS = 100
_CAP_IN_SIGHT = 4
"""A cap further than this many times above the spend would flatten the line, so is not drawn."""


class Column(Struct, frozen=True, kw_only=True):
    """One model call, or in a long run several: their total so far, and their largest context."""

    calls: str
    step: int
    spent: float
    context: int | None
    cached: int


class Chart(Struct, frozen=True, kw_only=True):
    """What the chart's template shows."""

    columns: list[Column]
    unpriced: int
    """How many calls have no known cost. With any, `spent` is a lower bound."""
    estimated: bool
    models: list[str]
    spent: float
    top_usd: float
    cap: float | None
    line: str
    peak: int


def build_chart(calls: Sequence[ModelCall], budget: float | None) -> Chart | None:
    """None when no model call was seen."""
    if not calls:
        return None
    width = min(len(calls), _MOST_COLUMNS)
    columns, spent = [], 0.0
    for start, end in pairwise(n * len(calls) // width for n in range(width + 1)):
        spent += sum(call.cost_usd or 0 for call in calls[start:end])
        known = [call.usage for call in calls[start:end] if call.usage]
        largest = max(known, key=lambda usage: usage.context, default=Usage())
        columns.append(
            Column(
                calls=f"Call {end}" if end == start + 1 else f"Calls {start + 1} to {end}",
                step=calls[end - 1].step,
                spent=spent,
                context=largest.context if known else None,
                cached=largest.cache_read,
            )
        )
    cap = budget if budget and budget <= _CAP_IN_SIGHT * spent else None
    top = max(spent, cap or 0)
    points = (
        f"{100 * n / width:.2f},{100 - 100 * column.spent / (top or 1):.2f}"
        for n, column in enumerate(columns, 1)
    )
    return Chart(
        columns=columns,
        unpriced=sum(call.cost_usd is None for call in calls),
        estimated=any(call.usage and call.usage.estimated for call in calls),
        models=list(dict.fromkeys(call.model for call in calls)),
        spent=spent,
        top_usd=top,
        cap=cap,
        line=" ".join(("0,100", *points)),
        peak=max(column.context or 0 for column in columns),
    )
