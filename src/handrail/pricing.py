"""What a model costs: the user's price, or else genai-prices' offline table.

That library is slow to load and to call, so it is loaded on first need and asked only for a
model's rates. The arithmetic is `Rates.cost`, which the tests compare with the library's.
"""

import contextlib
import functools
import re
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from handrail.core.usage import Price, Rates, Tariff, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# Listed prices change at midnight, or on the half hour where there is an off-peak rate.
_PERIOD_SECONDS = 1800
_LONGEST_NAME = 300
# The table matches by prefix, so it would give Ollama's `deepseek-r1:7b` the hosted model's price.
_LOCAL_TAG = r"(?i):(?:latest|[\d.x]+[bm])\b"


class Prices:
    """Safe to call from any thread. An unknown price is None."""

    def __init__(self, own: Mapping[str, Price] | None = None) -> None:
        self._own = {name.strip().lower(): _own_rates(price) for name, price in (own or {}).items()}
        self._loaded = False
        self._own_rates = functools.lru_cache(1024)(self._find_own)
        self._listed_rates = functools.lru_cache(1024)(_listed_rates)

    def load(self) -> None:
        """Load the table now, so that no call has to wait for it."""
        from genai_prices.data_snapshot import get_snapshot

        get_snapshot()
        self._loaded = True

    def is_own(self, model: str) -> bool:
        """Whether the user set this model's price."""
        return self._own_rates(model[:_LONGEST_NAME]) is not None

    def ready(self, model: str) -> bool:
        """Whether this model can be priced without loading the table."""
        return self._loaded or self.is_own(model)

    def rates(
        self, model: str, upstream: str = "", service_tier: str = "", at: float | None = None
    ) -> Rates | None:
        """The model's rates from the provider at the URL `upstream`, at the time `at` or now."""
        model = model[:_LONGEST_NAME]
        if own := self._own_rates(model):
            return own
        period = int((time.time() if at is None else at) // _PERIOD_SECONDS)
        rates = self._listed_rates(model, upstream, service_tier[:_LONGEST_NAME], period)
        self._loaded = True
        return rates

    def cost(
        self, model: str, usage: Usage, upstream: str = "", at: float | None = None
    ) -> float | None:
        """One call's price in dollars."""
        rates = self.rates(model, upstream, usage.service_tier, at)
        return None if rates is None else rates.cost(usage)

    def context_window(self, model: str) -> int | None:
        """How many tokens the model can hold."""
        own = self._own_rates(model[:_LONGEST_NAME])
        if own and own.context_window:
            return own.context_window
        listed = _find_listed(model, "")
        return listed.context_window if listed else None

    def _find_own(self, model: str) -> Rates | None:
        return next((self._own[name] for name in _spellings(model) if name in self._own), None)


def _spellings(model: str) -> Iterator[str]:
    """The name as given; then without a router's prefix, a host's `[1m]` and a release date."""
    name = model[:_LONGEST_NAME].strip().lower()
    yield name
    yield (name := name.partition("[")[0])
    while prefix := re.match(r"[^/]*/|(?:openai|anthropic):", name):
        yield (name := name[prefix.end() :])
    yield re.sub(r"[-@]\d{4}-?\d\d-?\d\d$", "", name)


def _own_rates(price: Price) -> Rates:
    """Where the user gave no cache price: no discount on reads, Anthropic's premium on writes."""
    tariff = Tariff(
        input=price.input,
        cache_read=_given(price.cache_read, price.input),
        cache_write=_given(price.cache_write, price.input * 1.25),
        cache_write_1h=_given(price.cache_write_1h, price.input * 2),
        output=price.output,
    )
    return Rates(tariffs=(tariff,), context_window=price.context_window)


def _given(price: float | None, otherwise: float) -> float:
    return otherwise if price is None else price


def _find_listed(model: str, upstream: str) -> "ModelInfo | None":
    """The upstream's own entry, else that of the provider in the name, else the maker's."""
    from genai_prices.data_snapshot import get_snapshot

    if re.search(_LOCAL_TAG, model):
        return None
    table = get_snapshot()
    names = list(dict.fromkeys(_spellings(model)))
    prefix, _, rest = names[0].partition("/")
    places: list[tuple[str, str | None, str | None]] = []
    places += [(name, None, upstream) for name in names if upstream]
    places += [(rest, prefix, None)] if rest else []
    places += [(name, None, None) for name in names]
    places += [(name, "aws", None) for name in names if "anthropic." in name]
    for name, provider, url in places:
        with contextlib.suppress(LookupError):
            return table.find_provider_model(name, None, provider, url)[1]
    return None


def _listed_rates(model: str, upstream: str, service_tier: str, period: int) -> Rates | None:
    listed = _find_listed(model, upstream)
    if listed is None:
        return None
    when = datetime.fromtimestamp(period * _PERIOD_SECONDS, UTC)
    price = listed.get_prices(when, {"service_tier": service_tier, "speed": service_tier})
    amounts = {key: amount for key, amount in vars(price).items() if amount is not None}
    if amounts and "input_mtok" not in amounts:
        return None  # Billed by the hour or the page. With no amounts at all, it is free.
    starts = {tier.start for amount in amounts.values() for tier in getattr(amount, "tiers", ())}
    return Rates(
        tariffs=tuple(_tariff(price, above) for above in sorted({0, *starts})),
        web_search=_amount(price, "web_searches_kcount", 0, 0) / 1000,
        request=_amount(price, "requests_kcount", 0, 0) / 1000,
        context_window=listed.context_window,
    )


def _tariff(price: "ModelPrice", above: int) -> Tariff:
    plain = _amount(price, "input_mtok", above, 0)
    write = _amount(price, "cache_write_mtok", above, plain)
    return Tariff(
        above=above,
        input=plain,
        cache_read=_amount(price, "cache_read_mtok", above, plain),
        cache_write=write,
        # Resellers' entries often omit this one, and it is never the five-minute price.
        cache_write_1h=_amount(price, "cache_write_1h_mtok", above, max(write, 2 * plain)),
        output=_amount(price, "output_mtok", above, 0),
    )


def _amount(price: "ModelPrice", key: str, above: int, otherwise: float) -> float:
    amount = vars(price).get(key)
    if amount is None:
        return otherwise
    reached = [tier.price for tier in getattr(amount, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(amount, "base", amount))
