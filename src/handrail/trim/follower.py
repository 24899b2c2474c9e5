"""Follow one conversation from request to request, in any dialect.

A plan is kept under the key of the item that was the newest when it was made. So what a request
gets depends only on the plans along its own history: a restart gives the same bytes, and a host
that goes back to an earlier turn gets that turn as it was then.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from handrail.core.usage import Rates
from handrail.trim.bill import Saving, Sizes
from handrail.trim.policy import Old, Plan, Terms, Trimmer
from handrail.trim.results import name_for
from handrail.wire import jsontext
from handrail.wire.dialect import Dialect
from handrail.wire.dialects import ANTHROPIC
from handrail.wire.jsontext import Json, Path
from handrail.wire.request import Request

CLEARING = "clear_tool_uses_20250919"
CLEARING_BETA = "context-management-2025-06-27"
_FORMAT = "1"
_ITEM_OVERHEAD = 16
_LARGEST_ATTACHMENT = 6000
_SIGNED_THINKING = (b'"thinking_blocks"', b'"reasoning_details"')


@dataclass(frozen=True, slots=True)
class Place:
    """Where a result lies in the history."""

    index: int
    path: Path
    id: str


@dataclass
class _Items:
    """For each item that was read: its key, and the results and characters before it."""

    keys: list[str] = field(default_factory=list)
    results: list[int] = field(default_factory=lambda: [0])
    at: list[int] = field(default_factory=lambda: [0])


class Follower:
    """Call `read` with each request, then `plan` if it is to be trimmed further."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._last: Request | None = None
        self._start_again()

    def _start_again(self) -> None:
        self.trimmer = Trimmer(self._terms)
        self.places: list[Place] = []
        self.items: dict[int, bytes] = {}
        """The items to send in place of the host's. Replaced whole when it changes."""
        self._read = _Items()
        self._stale: set[int] = set()
        self._newest_plan = ("", "")

    def read(self, request: Request, stored: Callable[[str], str]) -> None:
        """Take in what is new, with the plans that `stored` has for its keys."""
        last, self._last = self._last, request
        start = last.shared_with(request.body) if last and last.dialect is request.dialect else 0
        key, plan = self._newest_plan
        if not self._continues(request, start) or (key and stored(key) != plan):
            self._start_again()
            start = 0
        known = len(self._read.keys)
        self._read_results(request, start, known)
        plans = [text for key in request.keys[known:] if key and (text := stored(key))]
        for text in plans:
            self.trimmer.replay(_decoded(text))
        if plans:
            self.trimmer.results.mend()
        key = request.key_before(len(request.keys))
        self._newest_plan = key, stored(key)
        self._refresh(request)

    def plan(
        self, request: Request, rates: Rates | None, *, may_clear: bool = True, force: bool = False
    ) -> str:
        """Trim the request that was just read. Gives the plan to store under its last key."""
        if _provider_edits_history(request):
            return ""
        old: Old = "mask"
        if _thinking_is_bound(request):
            old = "clear" if may_clear and request.dialect is ANTHROPIC else "leave"
        new = self._read.results[request.turn_before(len(request.keys)).stop]
        plan = self.trimmer.plan(new, self._sizes(request), old, rates, force=force)
        if not (plan.choices or plan.cleared):
            return ""
        key, text = self._newest_plan
        before = _decoded(text)
        plan = Plan(before.choices + plan.choices, plan.cleared or before.cleared)
        self._newest_plan = key, _FORMAT + msgspec.json.encode(plan).decode()
        self._refresh(request)
        return self._newest_plan[1]

    def saving(self, request: Request, *, clearing: bool = True) -> Saving:
        """What the request that was just read saves."""
        return self.trimmer.saving(self._sizes(request), clearing=clearing)

    def _continues(self, request: Request, start: int) -> bool:
        """Whether all that was read is still there, cache markers and the like aside."""
        read, known = self._read, len(self._read.keys)
        if request.keys[start:known] != read.keys[start:]:
            return False
        found = (one for index in range(start, known) for one in request.message(index).results)
        names = [name_for(one.text, one.only_text) for one in found]
        return names == [one.name for one in self.trimmer.results.all[read.results[start] :]]

    def _read_results(self, request: Request, start: int, known: int) -> None:
        read = self._read
        self._stale.update(range(start, known))
        del self.places[read.results[start] :]
        within: dict[int, int] = {}
        for index in range(known, len(request.keys)):
            read.keys.append(request.keys[index])
            read.results.append(read.results[-1] + len(request.message(index).results))
            read.at.append(read.at[-1] + _size(request, index))
        for index, _, call, result in request.results(start):
            self.places.append(Place(index, result.path, result.id))
            if index >= known:
                at = within.get(index, read.at[index])
                within[index] = at + len(result.text)
                self.trimmer.results.add(result.text, call, at, only_text=result.only_text)

    def _refresh(self, request: Request) -> None:
        results, counts = self.trimmer.results, self._read.results
        stale = self._stale & self.items.keys() | {self.places[n].index for n in results.changed}
        self._stale.clear()
        results.changed.clear()
        if stale:
            self.items = dict(self.items)
        for index in stale:
            self.items.pop(index, None)
            for result in results.all[counts[index] : counts[index + 1]]:
                if result.shown is not None:
                    item = self.items.get(index) or request.item(index)
                    path = self.places[result.number].path
                    self.items[index] = _with_body(request.dialect, item, path, result.shown)

    def _sizes(self, request: Request) -> Sizes:
        start, end = request.fields[request.dialect.history]
        return Sizes(
            history=self._read.at[-1],
            sent=self._read.at[request.turn_before(len(request.keys)).start],
            rest=len(request.body) - (end - start),
            # Anthropic looks for a cached prefix only some twenty blocks back from a marker.
            whole_cache=request.dialect is ANTHROPIC,
            hour_cache=bool(request.spans) and b'"1h"' in request.item(-1),
        )


def clearing_edit(cleared: int, kept: int) -> Json:
    """What to ask of Anthropic.

    A fixed `keep` would slide, and lose the cache each time. This one grows with the history, so
    exactly the same results are cleared until the next batch.
    """
    trigger, keep = ({"type": "tool_uses", "value": count} for count in (cleared, kept))
    return {"type": CLEARING, "trigger": trigger, "keep": keep}


def _with_body(dialect: Dialect, item: bytes, path: Path, text: str) -> bytes:
    """A body in parts keeps one of them, since a host may have put its cache marker there."""
    start, end = jsontext.find(item, path)
    old, new = item[start:end], dialect.result_body(text)
    if old.startswith(b"["):
        parts = [old[slice(*span)] for span in jsontext.items(old)]
        kept = next((part for part in parts if b'"cache_control":' in part), parts[-1])
        new = b"[%b]" % jsontext.put(kept, ["text"], new)
    return jsontext.splice(item, [(start, end, new)])


def _size(request: Request, index: int) -> int:
    """About what the provider counts. An image is billed for far less than its bytes."""
    start, end = request.spans[index]
    message = request.message(index)
    if message.role == "model":
        return end - start
    size = len(message.text) + sum(len(result.text) for result in message.results)
    attached = not all(result.only_text for result in message.results)
    return min(end - start, size + (_LARGEST_ATTACHMENT if attached else _ITEM_OVERHEAD))


def _thinking_is_bound(request: Request) -> bool:
    """Claude signs its thinking with all that came before, also behind a router's chat API."""
    if request.dialect is ANTHROPIC:
        return any(request.thinking) or request.field("thinking", "type") not in (None, "disabled")
    routed = b"claude" in request.text("model").lower()
    return routed and (any(request.thinking) or any(s in request.body for s in _SIGNED_THINKING))


def _provider_edits_history(request: Request) -> bool:
    """Then we cannot know that a diff's base is still there."""
    managed = request.text("context_management")
    return (
        bool(request.previous or request.field("conversation"))
        or request.field("truncation") == "auto"
        or b"clear_tool_uses" in managed
        or b"compact" in managed
    )


def _decoded(text: str) -> Plan:
    """A plan in a later release's format is passed over."""
    version, brace, rest = text.partition("{")
    return msgspec.json.decode(brace + rest, type=Plan) if version == _FORMAT else Plan()
