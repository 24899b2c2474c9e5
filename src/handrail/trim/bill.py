"""What a request costs under prompt caching, and what trimming changes in that."""

from msgspec import Struct

from handrail.core.usage import Rates
from handrail.guards.budget import USUAL_TOKEN_BYTES

READ, WRITE, HOUR_WRITE = 0.1, 1.25, 2.0
"""What cached input usually costs, as a share of the plain price."""


class Sizes(Struct, frozen=True, kw_only=True):
    """One untrimmed request, in characters, and how it is cached."""

    history: int
    sent: int
    """How much of the history the request before this one held."""
    rest: int = 0
    """The tools, and whatever else is outside the history."""
    whole_cache: bool = False
    """A change to an old result loses the cache of all the history, not only from there on."""
    hour_cache: bool = False
    """The host asks for the cache that lasts an hour, which is dearer to write."""

    def lost_from(self, at: int) -> int:
        """Where the cache is lost from, after a change at this place."""
        return 0 if self.whole_cache else at


class Saving(Struct, frozen=True):
    """In characters, against the same request untrimmed."""

    removed: int = 0
    read: int = 0
    """How much less is read from the cache. Where that is more than was removed, it is written."""
    hour_cache: bool = False

    def worth(self, read: float, write: float) -> float:
        """In characters at the plain input price."""
        return read * self.read + write * (self.removed - self.read)

    def priced(self, rates: Rates | None) -> tuple[float, float | None]:
        """As tokens at the plain input price, and as dollars."""
        tokens = self.worth(*_shares(rates, self.hour_cache)) / USUAL_TOKEN_BYTES
        return tokens, tokens * rates.at(0).input / 1e6 if rates else None


def cautious_shares(rates: Rates | None, hour_cache: bool) -> tuple[float, float]:
    """The prices to plan by. A price list that omits caching must not make masking look free."""
    (read, write), usual = _shares(rates, hour_cache), _shares(None, hour_cache)
    return min(read, usual[0]), max(write, usual[1])


def _shares(rates: Rates | None, hour_cache: bool) -> tuple[float, float]:
    """A cache read and a cache write, as shares of the plain price."""
    if rates is None or not (tariff := rates.at(0)).input:
        return READ, HOUR_WRITE if hour_cache else WRITE
    write = tariff.cache_write_1h if hour_cache else tariff.cache_write
    return tariff.cache_read / tariff.input, write / tariff.input
