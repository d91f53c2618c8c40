"""How a list may have been edited: a vector's values, a sensor's tags, an agent's actions.

An edit is told by its origins: for each item of the new list, its place in the old one, or None if it is new.
"""

import itertools
from collections.abc import Iterable, Sequence

from mlagents_transfer.config.settings import NEW
from mlagents_transfer.errors import some_of

Origins = tuple[int | None, ...]

LOST = -1
_MAX_NAMED = 8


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


def consecutive_runs(places: Iterable[int]) -> list[list[int]]:
    """[0, 6, 7, 8] as [[0], [6, 7, 8]]."""
    runs = itertools.groupby(enumerate(places), lambda pair: pair[1] - pair[0])
    return [[place for _, place in run] for _, run in runs]


def write_ranges(places: Iterable[int]) -> list[int | str]:
    """[0, 6, 7, 8] as [0, "6-8"]."""
    return [
        word
        for run in consecutive_runs(places)
        for word in (run if len(run) < 3 else [f"{run[0]}-{run[-1]}"])
    ]


def say_places(noun: str, places: Sequence[int]) -> str:
    """Such as "columns 0, 6-8"."""
    ending = "" if len(places) == 1 else "es" if noun.endswith("h") else "s"
    return f"{noun}{ending} {some_of(write_ranges(places), _MAX_NAMED)}"


def changes_of(noun: str, origins: Origins, old: int) -> list[str]:
    """In words. Removed items have their old places."""
    kept = [origin for origin in origins if origin is not None]
    places = [place for place, origin in enumerate(origins) if origin is not None]
    found = {
        "new": [place for place, origin in enumerate(origins) if origin is None],
        "removed": sorted(set(range(old)) - set(kept)),
    }
    texts = [f"{word} {say_places(noun, items)}" for word, items in found.items() if items]
    if moved := [place for place, now, was in zip(places, kept, sorted(kept), strict=True) if now != was]:
        before = some_of(write_ranges(origins[place] or 0 for place in moved), _MAX_NAMED)
        texts.append(f"{say_places(noun, moved)} from the old {before}")
    return texts
