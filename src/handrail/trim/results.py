"""One conversation's tool results, and what stands in place of each.

Every change is a `Choice`. It holds digests and line numbers but none of the result, so it can go
to a shared store, and `Results.apply` makes the same text from it after a restart.
"""

from collections import Counter
from dataclasses import dataclass
from hashlib import sha256

from msgspec import Struct

from handrail.core.calls import Call
from handrail.trim import diff, wording

SHORTEST = 200
"""A result under this many characters is left alone."""
_CANDIDATES = 3


class Choice(Struct, frozen=True, omit_defaults=True):
    """A stored format. With no `base` the result is masked, and with no `changes` a repeat."""

    number: int
    name: str
    heading: str
    base: int | None = None
    base_name: str = ""
    changes: tuple[diff.Change, ...] = ()
    escaped: bool = False


@dataclass(slots=True, eq=False)
class Result:
    """Sizes and places are in characters."""

    number: int
    at: int
    """How much of the untrimmed history comes before it."""
    size: int
    name: str
    """A digest of the text. Empty for a result that is never changed."""
    text: str
    """Let go of once the result is masked."""
    call: Call | None
    shown: str | None = None
    base: "Result | None" = None
    stays: bool = False
    """It is never masked."""

    @property
    def maskable(self) -> bool:
        """Whether a later batch could still mask it."""
        return bool(self.text) and not self.stays

    @property
    def sent_size(self) -> int:
        """Its size as the model gets it."""
        return self.size if self.shown is None else len(self.shown)


def name_for(text: str, only_text: bool = True) -> str:
    """What `handrail recall` knows a result by. Empty for one that is left alone."""
    if len(text) < SHORTEST or not only_text:
        return ""
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


class Results:
    """A result only ever points at one that is sent in full."""

    def __init__(self) -> None:
        self.all: list[Result] = []
        self.removed = 0
        """How many characters the changes take out of a request."""
        self.changed: set[int] = set()
        """The results whose `shown` has changed, until the caller clears this."""
        self.trimmed_elsewhere = False
        """A result came to us as a reference or a diff, and we cannot tell which is its base."""
        self._named: dict[str, Result] = {}
        self._holding: dict[int, Result] = {}
        self._indexed = 0
        self._lines: tuple[int, list[int]] = (-1, [])

    def add(self, text: str, call: Call | None, at: int, *, only_text: bool = True) -> Result:
        """Take the next result."""
        name = name_for(text, only_text)
        result = Result(len(self.all), at, len(text), name, text if name else "", call)
        result.stays = wording.instructs(call)
        self.trimmed_elsewhere |= wording.points_back(text)
        self.all.append(result)
        return result

    def apply(self, choice: Choice) -> None:
        """Carry out a choice, unless the host has since changed a text that it rests on."""
        result = self.all[choice.number] if choice.number < len(self.all) else None
        if result is None or result.name != choice.name or not result.text:
            return
        if choice.base is None:
            self.show(result, choice.heading)
            result.text = ""
            return
        base = self.all[choice.base]
        if base.name == choice.base_name and base.shown is None:
            old, new = (diff.unfolded(one.text, choice.escaped) for one in (base, result))
            lines = [diff.render(old, new, choice.changes)] if choice.changes else []
            self.show(result, "\n".join((choice.heading, *lines)), base)

    def show(self, result: Result, text: str | None, base: Result | None = None) -> None:
        """Put text in place of a result, or with None send it in full again."""
        self.removed += result.sent_size
        result.shown, result.base = text, base
        self.removed -= result.sent_size
        self.changed.add(result.number)

    def mend(self) -> None:
        """Send in full whatever stored choices have left without its base."""
        for result in self.all:
            if result.base and result.base.shown is not None:
                self.show(result, None)

    def alike(self, result: Result, first: int) -> list[Result]:
        """The results in full, from number `first` on, that share the most lines with this one."""
        for earlier in self.all[self._indexed : result.number]:
            if earlier.name and earlier.shown is None:
                self._named[earlier.name] = earlier
                self._holding.update(dict.fromkeys(self._lines_of(earlier), earlier))
        self._indexed = max(self._indexed, result.number)

        def usable(other: Result) -> bool:
            return other.shown is None and first <= other.number < result.number

        if (same := self._named.get(result.name)) and usable(same):
            return [same]
        lines = self._lines_of(result)
        shared = Counter(filter(None, map(self._holding.get, lines)))
        best = [other for other, count in shared.most_common() if 5 * count >= len(lines)]
        return list(filter(usable, best))[:_CANDIDATES]

    def _lines_of(self, result: Result) -> list[int]:
        if self._lines[0] != result.number:
            lines = diff.bare_lines(diff.unfolded(result.text, diff.is_escaped(result.text)))
            hashes = list(map(hash, set(lines))) if len(lines) <= diff.MOST_LINES else []
            self._lines = result.number, hashes
        return self._lines[1]
