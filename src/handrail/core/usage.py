"""Tokens and prices, in one form for every provider."""

from msgspec import Struct


class Usage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One model call's tokens. The kinds never overlap, whatever the provider's own habit."""

    input: int = 0
    """Input that was neither read from a cache nor written to one."""
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    output: int = 0
    """Reasoning included."""
    service_tier: str = ""
    estimated: bool = False
    """The provider's figures never came, so some of these are counted from sizes."""

    @property
    def context(self) -> int:
        """All the input, cached or not."""
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h


class Price(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A `[prices.MODEL]` table of `handrail.toml`, in dollars for a million tokens."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    context_window: int | None = None
