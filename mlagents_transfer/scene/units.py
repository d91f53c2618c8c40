"""Columns that may be in other units than they were. A new level can look the same, so only play decides."""

from collections.abc import Iterator

import numpy as np

from mlagents_transfer.scene.link import Entry, Link
from mlagents_transfer.scene.origins import LOST
from mlagents_transfer.scene.statistics import ColumnStatistics

_MIN_FACTOR = 3.0  # play alone changes a column's size by less
_MIN_SHIFT = 3.0  # in standard deviations
_LONGEST_BLOCK = 4
_MAX_BLOCKS = 4


def other_units(link: Link, width: int, old: ColumnStatistics, new: ColumnStatistics) -> Iterator[Entry]:
    """The keys to add to the link's entry, for frames of `width` values: for each block, and for all."""
    assert new.rows is not None
    newest = len(new.mean) - width
    found = {
        place - newest: units
        for column, place in enumerate(link.columns)
        if place != LOST and place >= newest and (units := _units(old, column, new, place))
    }
    blocks: list[list[int]] = []
    for place in sorted(found):
        first = blocks[-1][0] if blocks else -_LONGEST_BLOCK
        if place - first < _LONGEST_BLOCK and abs(np.log(found[place][0] / found[first][0])) < 1:
            blocks[-1].append(place)
        else:
            blocks.append([place])
    entries = [_entry({place: found[place] for place in block}) for block in blocks]
    yield from entries[:_MAX_BLOCKS]
    if len(entries) > 1:
        keys = dict.fromkeys(key for entry in entries for key in entry)
        yield {
            key: {place: x for entry in entries for place, x in entry.get(key, {}).items()} for key in keys
        }


def _units(old: ColumnStatistics, ours: int, new: ColumnStatistics, theirs: int) -> tuple[float, ...] | None:
    """The factor, and with it the two means if there is an offset."""
    assert new.rows is not None
    values = np.unique(new.rows[:, theirs])
    if not old.std[ours] or len(values) <= 2:  # a constant, or a flag
        then = old.mean[ours] if not old.std[ours] else float(old.size[ours] <= 1)
        is_same_kind = len(values) == 1 if not old.std[ours] else len(values) == 2 and not values[0]
        factor = then / values[-1] if is_same_kind and values[-1] else 0
        return (factor,) if factor > 0 and max(factor, 1 / factor) > _MIN_FACTOR else None
    factor = old.size[ours] / new.size[theirs]
    before, now = old.mean[ours] / old.std[ours], new.mean[theirs] / new.std[theirs]
    if not old.is_rough and abs(before - now) > _MIN_SHIFT / 2:
        factor = old.std[ours] / new.std[theirs]
        is_far = abs(old.mean[ours] - new.mean[theirs]) > _MIN_SHIFT * old.std[ours]
        is_other = is_far or max(factor, 1 / factor) > _MIN_FACTOR
        return (factor, old.mean[ours], new.mean[theirs]) if is_other else None
    return (factor,) if max(factor, 1 / factor) > _MIN_FACTOR else None


def _entry(block: dict[int, tuple[float, ...]]) -> Entry:
    """The values of one vector share their units."""
    factor = _rounded(np.exp(np.mean([np.log(units[0]) for units in block.values()])))
    offsets = {str(place): _rounded(u[1] - factor * u[2], 3) for place, u in block.items() if len(u) > 1}
    return {"scales": dict.fromkeys(map(str, block), factor)} | ({"offsets": offsets} if offsets else {})


def _rounded(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}")
