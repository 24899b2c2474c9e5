"""Find the few bad items of a batch with few trials."""

from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)
K = TypeVar("K")
Search = Generator[list[T], str, None]


def sift(items: Sequence[T], trial: Callable[[list[T]], str]) -> dict[T, str]:
    """The items to leave out, each with its fault. `trial` gives "" for items that pass together.

    What remains has passed a trial exactly as it stands, so two items that are only bad together
    cost the later one its place.
    """
    return sift_groups({"": items}, lambda chosen: {"": trial(chosen)})


def sift_groups(
    groups: Mapping[K, Sequence[T]], trial: Callable[[list[T]], Mapping[K, str]]
) -> dict[T, str]:
    """The same for groups that do not affect each other. One trial serves them all at once."""
    bad: dict[T, str] = {}
    searches = {key: _search(items, bad) for key, items in groups.items() if items}
    asked = {key: next(search) for key, search in searches.items()}
    while asked:
        faults = trial([item for chosen in asked.values() for item in chosen])
        for key in list(asked):
            try:
                asked[key] = searches[key].send(faults.get(key, ""))
            except StopIteration:
                del asked[key]
    return bad


def _search(items: Sequence[T], bad: dict[T, str]) -> Search[T]:
    """Bisect for the first bad item, then go on after it.

    The stride follows the gap between bad items, so a batch that is all bad costs about one
    trial for each.
    """
    good, rest, stride = list[T](), list(items), len(items)
    while rest:
        passes, fails = 0, min(stride, len(rest))
        if not (fault := (yield good + rest[:fails])):
            good, rest, stride = good + rest[:fails], rest[fails:], 4 * stride
            continue
        while fails - passes > 1:
            middle = (passes + fails) // 2
            if found := (yield good + rest[:middle]):
                fails, fault = middle, found
            else:
                passes = middle
        bad[rest[passes]] = fault
        good, rest, stride = good + rest[:passes], rest[fails:], max(2 * passes, 1)
