"""Tokens and prices, in one form for every provider."""

from typing import Annotated

from msgspec import Meta, Struct

Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class Usage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One model call's tokens. The kinds never overlap, whatever the provider's own habit."""

    input: int = 0
    """Input that was neither read from a cache nor written to one."""
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    output: int = 0
    """Reasoning included."""
    web_searches: int = 0
    """Searches that the provider ran itself, and bills apart."""
    service_tier: str = ""
    estimated: bool = False
    """The provider's figures never came, so some of these are counted from sizes."""

    @property
    def context(self) -> int:
        """All the input, cached or not."""
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h


class Price(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A `[prices.MODEL]` table of `handrail.toml`, in dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None
    context_window: Annotated[int, Meta(gt=0)] | None = None


class Tariff(Struct, frozen=True, kw_only=True):
    """Dollars for a million tokens of each kind, in a request with over `above` of context."""

    above: int = 0
    input: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float


class Rates(Struct, frozen=True, kw_only=True):
    """What one model costs."""

    tariffs: tuple[Tariff, ...]
    """From the smallest context up. The one that applies prices all of a call's tokens."""
    web_search: float = 0
    request: float = 0
    context_window: int | None = None

    def at(self, context: int) -> Tariff:
        """The tariff for a request with this many input tokens."""
        for tariff in reversed(self.tariffs):
            if context > tariff.above:
                return tariff
        return self.tariffs[0]

    def cost(self, usage: Usage) -> float:
        """One call's price in dollars."""
        tariff = self.at(usage.context)
        tokens = (
            usage.input * tariff.input
            + usage.cache_read * tariff.cache_read
            + usage.cache_write * tariff.cache_write
            + usage.cache_write_1h * tariff.cache_write_1h
            + usage.output * tariff.output
        )
        return round(tokens / 1e6 + usage.web_searches * self.web_search + self.request, 12)
