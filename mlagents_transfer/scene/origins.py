"""How a list may have been edited: a vector's values, a sensor's tags, an agent's actions.

An edit is told by its origins: for each item of the new list, its place in the old one, or None if it is new.
A cost is the negative logarithm of how likely an edit is, against the likeliest.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from mlagents_transfer.config.settings import NEW

Origins = tuple[int | None, ...]

LOST = -1
_REORDER_COST = 2.0
_MAX_LISTED = 130  # of a kind of edit, unless it is a single block
_MAX_MOVED = 16  # in a longer list, only moves to either end are listed
_MAX_PLACES = 1000


def places_of(origins: Origins, old: int) -> list[int]:
    """The reverse: each old item's place now, or LOST."""
    places = [LOST] * old
    for place, origin in enumerate(origins):
        if origin is not None:
            places[origin] = place
    return places


def check_origins(origins: Origins, old: int, new: int, what: str) -> Origins:
    kept = [origin for origin in origins if origin is not None]
    if len(origins) != new:
        raise ValueError(f"the scene has {new} {what}, but this makes {len(origins)}")
    if len(set(kept)) < len(kept):
        raise ValueError(f"it uses one of the source's {what} twice")
    if kept and max(kept) >= old:
        raise ValueError(f"the source has only {old} {what}, counted from 0")
    return origins


def read_origins(words: Iterable[int | str]) -> Origins:
    return tuple(None if word == NEW else int(word) for word in words)


def write_origins(origins: Origins) -> list[int | str]:
    return [NEW if origin is None else origin for origin in origins]


def edited(old: int, added: Sequence[int] = (), removed: Sequence[int] = ()) -> Origins:
    """`added` are places in the new list, and `removed` in the old one."""
    gone = set(removed)
    origins: list[int | None] = [index for index in range(old) if index not in gone]
    for place in sorted(added):
        origins.insert(place, None)
    return tuple(origins)


def plausible_edits(old: int, new: int, reorder: bool = True) -> dict[Origins, float]:
    """With their costs, the likeliest first."""
    costs: dict[Origins, float] = {}
    kinds = [_resizes(old, new), _reorders(old, new) if reorder else ()]
    for origins, cost in itertools.chain(*kinds):
        costs[origins] = min(cost, costs.get(origins, math.inf))
    return dict(sorted(costs.items(), key=lambda item: item[1]))


def _resizes(old: int, new: int) -> Iterator[tuple[Origins, float]]:
    """Items were only added, or only removed. People mostly add at the end, and mostly in one place."""
    shorter, longer = sorted((old, new))
    count = longer - shorter

    def at(places: Sequence[int]) -> Origins:
        return edited(old, added=places) if new > old else edited(old, removed=places)

    yield at(range(shorter, longer)), 0.0
    if not (count and shorter):
        return
    elsewhere = math.log(shorter + 1) if new > old else 0.3
    for start in range(0, shorter, math.ceil(shorter / _MAX_PLACES)):
        yield at(range(start, start + count)), elsewhere
    if (ways := math.comb(longer, count)) <= _MAX_LISTED:
        for places in itertools.combinations(range(longer), count):
            yield at(places), math.log(ways) + 0.5


def _reorders(old: int, new: int) -> Iterator[tuple[Origins, float]]:
    items = list(range(old))
    if old == new and 1 < old <= _MAX_PLACES:
        cost = _REORDER_COST + 2 * math.log(old)
        cuts = itertools.combinations(range(old + 1), 3)
        if old > _MAX_MOVED:
            ends = [(0, i, i + 1) for i in range(1, old)] + [(i, i + 1, old) for i in range(old - 1)]
            cuts = iter(ends)  # type: ignore[assignment]
        for start, middle, end in cuts:  # two neighbouring blocks change places
            moved = items[:start] + items[middle:end] + items[start:middle] + items[end:]
            yield tuple(moved), cost + min(middle - start, end - middle) - 1
        for first, second in itertools.combinations(items if old <= _MAX_MOVED else (), 2):
            swapped = {first: second, second: first}
            yield tuple(swapped.get(item, item) for item in items), cost
    shorter, longer = sorted((old, new))
    if longer <= _MAX_MOVED and (ways := math.perm(longer, shorter)) <= _MAX_LISTED:
        for chosen in itertools.permutations(range(longer), shorter):
            origins = chosen if old >= new else [chosen.index(i) if i in chosen else None for i in range(new)]
            yield tuple(origins), _REORDER_COST + math.log(ways) + 1
