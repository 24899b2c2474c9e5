"""When to shorten a result.

Masking all but the newest results on every request looks thrifty, but it changes the prefix each
time, so the provider's cache is written again and the bill goes up. Here a result is shortened
before it is first sent, which is free, and old ones are masked only in batches that pay back.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from handrail.core.usage import Rates
from handrail.guards.budget import USUAL_TOKEN_BYTES
from handrail.trim import diff, wording
from handrail.trim.bill import READ, WRITE, Saving, Sizes, cautious_shares
from handrail.trim.results import Choice, Result, Results

COVERED, UNCOVERED, IN_DEBT = 25, 12, 4
"""How many requests a batch may take to pay back, by whether the savings so far cover its cost."""
DIFF_SHARE = 0.7
"""A diff that is longer than this share of the result is not worth reading."""
_NEAR_LIMIT = 0.7
_WORTH_NEAR_LIMIT = 0.05
_USUAL_WINDOW = 128_000
_PLACEHOLDER = len(wording.masked("0" * 16))
_STRETCH = 3

Old = Literal["mask", "clear", "leave"]
"""What may happen to results that were sent: we mask them, the provider clears them, or neither."""


class Plan(Struct, frozen=True, omit_defaults=True):
    """What was decided for one request. A stored format."""

    choices: tuple[Choice, ...] = ()
    cleared: int = 0
    """From now on the provider is asked to clear this many of the oldest results."""


@dataclass(frozen=True)
class Terms:
    """The settings, and the two things that a pure policy cannot do for itself."""

    keep: int
    save: Callable[[str, str], bool] = lambda name, text: True
    """Keep an original where it can be recalled. If it cannot be, the result is sent in full."""
    clean: Callable[[str], str] = str


class Trimmer:
    """Trims one conversation. Add each request's new results to `results`, then call `plan`."""

    def __init__(self, terms: Terms) -> None:
        self.results = Results()
        self.cleared = 0
        self.note = ""
        """What the last plan has to tell the model."""
        self._terms = terms
        self._cleared_size = 0
        self._unmasked = 0
        self._credit = 0.0
        self._read, self._write = READ, WRITE
        self._rewritten_from: int | None = None

    def replay(self, plan: Plan) -> None:
        """Do again what was decided for an earlier request, perhaps on another machine."""
        results = self.results.all
        named = {(choice.number, choice.name) for choice in plan.choices}
        again = [results[n] for n, name in named if n < len(results) and results[n].name == name]
        for result in again + results[self.cleared : plan.cleared]:
            if result.text:
                self._terms.save(result.name, result.text)
        self._carry_out(plan)

    def _carry_out(self, plan: Plan) -> None:
        for choice in plan.choices:
            self.results.apply(choice)
        if plan.cleared > self.cleared:
            gone = self.results.all[self.cleared : plan.cleared]
            self._cleared_size += sum(max(one.sent_size - _PLACEHOLDER, 0) for one in gone)
            self.cleared = plan.cleared

    def plan(
        self, new: int, sizes: Sizes, old: Old, rates: Rates | None = None, *, force: bool = False
    ) -> Plan:
        """Decide, and carry out, one request's changes. Results from number `new` are unsent."""
        self.note = ""
        if self.results.trimmed_elsewhere:
            return Plan()
        self._read, self._write = cautious_shares(rates, sizes.hour_cache)
        choices = [c for result in self.results.all[new:] if (c := self._shorten(result, old))]
        end = max(min(new, len(self.results.all) - self._terms.keep), 0)
        limit = ((rates and rates.context_window) or _USUAL_WINDOW) * USUAL_TOKEN_BYTES
        pressed = sizes.history + sizes.rest - self.removed > _NEAR_LIMIT * limit
        enough = 1 if force else _WORTH_NEAR_LIMIT * limit if pressed else float("inf")
        cleared = 0
        if old == "mask":
            choices += self._mask(end, sizes, enough)
        elif old == "clear":
            cleared = self._clear(end, sizes, enough)
        return Plan(tuple(choices), cleared)

    @property
    def removed(self) -> int:
        """How many characters the model is spared."""
        return self.results.removed + self._cleared_size

    def saving(self, sizes: Sizes, *, clearing: bool = True) -> Saving:
        """What this request saves, if what was sent before is in the provider's cache."""
        cached, self._rewritten_from = self._rewritten_from, None
        read = sizes.sent - (self._trimmed(sizes.sent) if cached is None else cached)
        uncleared = 0 if clearing else self._cleared_size
        saving = Saving(self.removed - uncleared, read - uncleared, sizes.hour_cache)
        self._credit += saving.worth(self._read, self._write)
        return saving

    def _trimmed(self, at: int) -> int:
        """Where a place in the untrimmed history lies once it is trimmed."""
        removed = self.removed
        for result in reversed(self.results.all):
            if result.at < at:
                break
            removed -= result.size - result.sent_size
        return at - removed

    def _shorten(self, result: Result, old: Old) -> Choice | None:
        if not result.name or result.shown is not None:
            return None
        # The provider clears from the start, so there must be places that no diff reaches across.
        stretch = _STRETCH * self._terms.keep
        first = max(result.number // stretch * stretch if old == "clear" else 0, self.cleared)
        bases = self.results.alike(result, first)
        if not bases or wording.must_stay_whole(result.call):
            return None
        escaped = diff.is_escaped(result.text)
        diffs = {base: diff.between(base.text, result.text, escaped) for base in bases}
        exact = [(base, found) for base, found in diffs.items() if found]
        if not exact:
            return None
        base, (changes, lines) = min(exact, key=lambda option: len(option[1][1]))
        heading = shown = wording.repeat(self._label(base), result.name)
        if changes:
            heading = wording.near_repeat(self._label(base), result.name, escaped)
            shown = f"{heading}\n{lines}"
        if len(shown) > DIFF_SHARE * result.size or not self._terms.save(result.name, result.text):
            return None
        self.results.show(result, shown, base)
        return Choice(result.number, result.name, heading, base.number, base.name, changes, escaped)

    def _label(self, result: Result) -> str:
        return wording.label(result.call, self._terms.clean(wording.subject(result.call)))

    def _mask(self, end: int, sizes: Sizes, enough: float) -> list[Choice]:
        """Mask from the place that gains most. What was sent after it is written again."""
        while True:
            batch = self._batch(end, sizes, enough)
            unsaved = [one for one in batch if not self._terms.save(one.name, one.text)]
            if not unsaved:
                break
            for result in unsaved:
                result.stays = True
        if batch:
            self._rewritten_from = self._trimmed(sizes.lost_from(batch[0].at))
        choices = [Choice(one.number, one.name, wording.masked(one.name)) for one in batch]
        self._carry_out(Plan(tuple(choices)))
        return choices

    def _batch(self, end: int, sizes: Sizes, enough: float) -> list[Result]:
        batch: list[Result] = []
        best, most, saved = 0, 0.0, 0
        whole = self._trimmed(sizes.sent) if sizes.whole_cache else 0
        for result, after in self._maskable(end, sizes):
            batch.append(result)
            saved += result.sent_size - _PLACEHOLDER
            if (gain := self._gain(saved, max(after, whole) - saved)) > most:
                best, most = len(batch), gain
        return (batch if saved >= enough else batch[:best])[::-1]

    def _maskable(self, end: int, sizes: Sizes) -> Iterator[tuple[Result, int]]:
        """From the newest back, each with how much that was sent lies from there on."""
        results = self.results.all
        while self._unmasked < end and not results[self._unmasked].maskable:
            self._unmasked += 1
        needed: set[Result | None] = set()
        removed = 0
        for result in reversed(results[self._unmasked :]):
            if result.at < sizes.sent:
                removed += result.size - result.sent_size
            if not result.text:
                continue
            if result.number >= end or result.stays:
                needed.add(result.base)
            elif result not in needed:
                yield result, sizes.sent - result.at - removed

    def _clear(self, end: int, sizes: Sizes, enough: float) -> int:
        """Move the provider's clearing up to the last place that no diff reaches across."""
        results = self.results.all
        for result in reversed(results):
            if result.number < max(end, self.cleared):
                break
            end = min(end, result.base.number) if result.base else end
        batch = results[self.cleared : end]
        saved = sum(one.sent_size - 2 * _PLACEHOLDER for one in batch if one.name)
        if saved <= 0:
            return 0
        start = self._trimmed(sizes.lost_from(batch[0].at))
        if saved < enough and self._gain(saved, self._trimmed(sizes.sent) - start - saved) <= 0:
            return 0
        kept = [one for one in batch if one.text and self._terms.save(one.name, one.text)]
        self.note = wording.cleared((self._label(one), one.name) for one in kept)
        self._rewritten_from = start
        self._carry_out(Plan(cleared=end))
        return end

    def _gain(self, saved: int, rewritten: int) -> float:
        """The run may end at any time, so the less has been saved, the sooner a batch must pay."""
        cost = (self._write - self._read) * rewritten
        requests = COVERED if self._credit >= cost else UNCOVERED if self._credit >= 0 else IN_DEBT
        return self._read * saved * requests - cost
