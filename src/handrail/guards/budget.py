"""When a model call may go ahead under a cap, and what is said when it may not."""

import json
from decimal import Decimal

from handrail.core.rulings import Intervention, Ruling
from handrail.core.usage import Rates, Usage

NEAR = 0.8
"""The share of the cap at which the person is alerted."""
_LONGEST_REPLY = 128_000
_LARGEST_CONTEXT = 1_000_000
_USUAL_CONTEXT = 200_000
# Prose and code take about four bytes a token; dense text such as hashes takes about two.
USUAL_TOKEN_BYTES = 4
_DENSE_TOKEN_BYTES = 2


def worst_cost(
    rates: Rates, request_bytes: int, max_output: int | None, hidden_input: bool
) -> float:
    """What to reserve: dense input at its dearest rate, and the longest reply allowed."""
    window = rates.context_window or _LARGEST_CONTEXT
    context = window if hidden_input else request_bytes // _DENSE_TOKEN_BYTES + 1
    output = min(max_output if max_output and max_output > 0 else _LONGEST_REPLY, 10**9)
    tariff = rates.at(context)
    # Only a provider that charges more for a cache write has the one-hour kind.
    dearest = tariff.cache_write_1h if tariff.cache_write > tariff.input else tariff.input
    return (context * dearest + output * tariff.output) / 1e6 + rates.request


def unforetold(
    rates: Rates, request_bytes: int, max_output: int | None, usage: Usage, cost: float
) -> float:
    """The part of a reply's cost that its request did not show, such as input that a router adds.

    A short reply leaves most of its reservation unused, which must not hide that part.
    """
    output = min(usage.output, max_output or usage.output) or 1
    return max(cost - worst_cost(rates, request_bytes, output, False), 0)


def untried_cost(rates: Rates, max_output: int | None) -> float:
    """What to reserve until a model's first reply shows that requests tell their size.

    A short request can name a document by its URL, or have the provider search the web.
    """
    context = min(rates.context_window or _USUAL_CONTEXT, _USUAL_CONTEXT)
    return worst_cost(rates, (context - 1) * _DENSE_TOKEN_BYTES, max_output, False)


def is_spent(cap: float, spent: float) -> bool:
    """Whether nothing is left. Rounding keeps ten calls at 0.1 from leaving room under 1."""
    return round(cap - spent, 9) <= 0


def admits(cap: float, spent: float, held: float, worst: float) -> bool:
    """A call goes ahead if its worst case fits, or alone while anything is left.

    So the cap is passed by one reply at most, and a large `max_tokens` never blocks a budget
    that has room.
    """
    return not is_spent(cap, spent) and (held == 0 or spent + held + worst <= cap)


def near(cap: float, spent: float) -> str:
    """The alert's text."""
    return f"{_dollars(spent)} of the {_dollars(cap)} budget is spent."


def exceeded(step: int, cap: float, spent: float, period: str | None, *, halt: bool) -> Ruling:
    """The cap is reached. `period` is a shared budget's, and None for a run's own."""
    advice = {
        None: "Start again with a higher --budget to go on.",
        "day": "The budget is shared, and starts afresh at 00:00 UTC. Raise --budget to go on now.",
        "month": "The budget is shared, and starts afresh each month. Raise --budget to go on now.",
        "total": "The budget is shared. Raise --budget, or choose a new --budget-name, to go on.",
    }[period]
    message = f"The budget of {_dollars(cap)} is used up: {_dollars(spent)} is spent. {advice}"
    return _ruling("BUDGET_EXCEEDED", step, message, halt)


def unpriced(step: int, model: str, *, halt: bool) -> Ruling:
    """A cap in dollars cannot hold for a model whose price is unknown."""
    name = json.dumps(model[:200])
    message = (
        f"The model {name} has no known price, so --budget cannot be enforced. In handrail.toml, "
        f"add [prices.{name}] with `input` and `output` in dollars for a million tokens."
    )
    return _ruling("PRICE_UNKNOWN", step, message, halt)


def unreachable(step: int, cause: str) -> Ruling:
    """The shared ledger cannot be read, so nobody knows what is left."""
    message = f"The shared budget cannot be checked, so calls are refused until it can. {cause}"
    return _ruling("BUDGET_UNAVAILABLE", step, message, False)


def _ruling(code: str, step: int, message: str, halt: bool) -> Ruling:
    intervention = Intervention(
        guard="budget", code=code, step=step, message=message, effect="halt" if halt else "refuse"
    )
    return Ruling((intervention,))


def _dollars(usd: float) -> str:
    """Cents, or three figures of a smaller amount."""
    return f"${Decimal(f'{usd:.3g}'):f}" if 0 < usd < 0.1 else f"${usd:,.2f}"
