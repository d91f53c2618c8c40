"""The likeliest ways in which one list became another: items were added or removed, and perhaps moved.

A cost is the negative logarithm of how likely an edit is before any value has been seen.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from mlagents_transfer.scene.likeness import STRANGE
from mlagents_transfer.scene.origins import LOST, Origins

Scores = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of old items at new places; see `Likeness`
Edit = tuple[float, np.ndarray]  # a cost, and each old item's place now or LOST

MAX_COST = 14.0  # above that of the likeliest
MAX_MOVED_AMONG = 512
_GAP_COST = 1.0  # beside that of its place
_REPLACED_COST = 3.0  # for new items in the very place of removed ones
_REORDER_COST = 4.0
_LONGEST_BLOCK = 4  # a quaternion
_SLACK = 8  # items that may be added and removed beyond what the sizes show
_MAX_SHIFTS = 32  # near none, and near the whole change in size
_MOVES = 3
_ROUNDING = 1e-9


def plausible_edits(
    old: int, new: int, count: int, scores: Scores | None = None, reorder: bool = True
) -> dict[Origins, float]:
    """About `count` edits, with their costs. `scores` only decide which are listed."""
    edits = _in_order(old, new, count, scores or _no_scores, _SLACK * bool(scores))
    if reorder and min(old, new) <= MAX_MOVED_AMONG:
        # In order, a block that has moved looks as if one were removed and another added.
        edits += _with_moves(_in_order(old, new, 1, scores or _no_scores, 0)[0], count, scores or _no_scores)
    costs: dict[Origins, float] = {}
    for cost, places in sorted(edits, key=lambda edit: edit[0]):
        origins = np.full(new + 1, None)  # the last takes those that are LOST
        origins[places] = range(old)
        costs.setdefault(tuple(origins[:-1]), cost)
    least = min(costs.values())
    return {origins: cost - least for origins, cost in costs.items()}


def _no_scores(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Too small to matter. Where not all edits can be listed, they spread those that are."""
    return 1e-6 * np.sin(ours * 1e3 * (theirs - ours))


def _in_order(old: int, new: int, count: int, scores: Scores, slack: int) -> list[Edit]:
    """Sequence alignment. People mostly add at the end, and mostly in one place."""
    short, long = sorted((old, new))
    growth = long - short
    shifts = np.arange(-slack, growth + slack + 1)
    shifts = shifts[(shifts < _MAX_SHIFTS) | (shifts > growth - _MAX_SHIFTS)]
    # A state is the shift of the short list's item in the long list, and whether it is missing there.
    shift, is_missing = np.tile(shifts, 2), np.repeat([False, True], len(shifts))
    items = np.arange(short)[:, None]
    places = items + shift
    pair = (items, places.clip(0, max(long - 1, 0)))
    fits = scores(*(pair if old <= new else pair[::-1]))
    misfits = np.where(is_missing, 0, np.where((places >= 0) & (places < long), -fits, np.inf))

    gap = _GAP_COST + math.log(short + 1)
    opening = np.where(is_missing, min(_REPLACED_COST, gap), gap)
    jump = shift - shift[:, None]
    steps = np.where(jump == 0, 0, np.where(jump > 0, opening[:, None], np.inf))
    # To drop a column and add another is never likelier than that it looks strange.
    dropping = np.where(is_missing, 0, gap) - math.log(STRANGE) if slack else np.full(len(shift), np.inf)
    steps[:, is_missing] = np.where(jump == -1, dropping[:, None], np.inf)[:, is_missing]
    at_end = np.minimum(opening, _GAP_COST if new > old else gap - 0.3)
    ends = np.where(shift == growth, 0, np.where(shift < growth, at_end, np.inf))

    start, edits = int(np.argmax(shift == 0)), []
    for path in _cheapest_paths(misfits, steps, ends, start, count):
        states = np.append(start, path)
        cost = float(steps[states[:-1], states[1:]].sum() + ends[states[-1]])
        found = np.where(is_missing[path], LOST, items[:, 0] + shift[path])
        if old > new:
            turned = np.full(old + 1, LOST)
            turned[found] = items[:, 0]
            found = turned[:-1]
        edits.append((cost, found))
    return edits


def _cheapest_paths(
    costs: np.ndarray, steps: np.ndarray, ends: np.ndarray, start: int, count: int
) -> np.ndarray:
    """(paths, items), cheapest first. `costs` is (items, states), and `steps` (states, next states)."""
    rests = [ends]
    for row in costs[::-1]:
        rests.append((steps + row + rests[-1]).min(1))
    limit = rests.pop()[start] + MAX_COST
    totals, states, history = np.zeros(1), np.array([start]), []
    for row in costs:
        longer = totals[:, None] + steps[states] + row
        bounds = (longer + rests.pop()).ravel()
        chosen = np.flatnonzero(bounds <= limit)
        chosen = chosen[np.argsort(bounds[chosen], kind="stable")[:count]]
        parents, states = np.divmod(chosen, len(steps))
        totals = longer.ravel()[chosen]
        history.append((parents.astype(np.int32), states.astype(np.int32)))
    paths, last = np.zeros((len(totals), len(costs)), int), np.arange(len(totals))
    for item, (parents, states) in reversed(list(enumerate(history))):
        paths[:, item], last = states[last], parents[last]
    return paths


def _with_moves(edit: Edit, count: int, scores: Scores) -> list[Edit]:
    """One block has moved, or two have changed places. While that explains much, there may be another."""
    cost, places = edit
    kept = np.flatnonzero(places != LOST)
    edits: list[Edit] = []
    for _ in range(_MOVES * (len(kept) > 1)):
        move_cost = _REORDER_COST + 2 * math.log(len(kept))
        fits = scores(kept[:, None], places[kept][None])
        gains = fits - fits.diagonal()[:, None]
        moves = sorted(_moves(gains, count, scores is not _no_scores), key=lambda move: -move[0])[:count]
        cost, before, first = cost + move_cost, places, len(edits)
        for _, order in moves:
            moved = before.copy()
            moved[kept[order]] = before[kept]
            edits.append((cost, moved))
        if not moves or moves[0][0] < move_cost / 2:
            break
        places = edits[first][1]
    return edits


def _moves(gains: np.ndarray, count: int, has_values: bool) -> Iterator[tuple[float, np.ndarray]]:
    """The best of each kind, with the new order. `gains[a, b]` is what item a gains in b's place."""
    size = len(gains)
    items, block = np.arange(size), gains
    for length in range(1, min(_LONGEST_BLOCK, size - 1) + 1):
        if length > 1:
            block = block[:-1, :-1] + gains[length - 1 :, length - 1 :]
        here, there = np.indices(block.shape)
        # The items that a block passes shift the other way.
        back, ahead = (np.append(0, gains.diagonal(side * length).cumsum()) for side in (-1, 1))
        passed = np.where(there > here, back[there] - back[here], ahead[here] - ahead[there])
        kinds = {
            False: np.where(here != there, block + passed, -np.inf),
            True: np.where(there > here + length, block + block.T, -np.inf),
        }
        for is_swap, totals in kinds.items():
            totals[(np.abs(totals) < _ROUNDING) & has_values] = -np.inf  # equal constants changed places
            best = np.argsort(-totals, axis=None, kind="stable")[:count]
            for start, place in zip(
                *np.unravel_index(best[np.isfinite(totals.flat[best])], totals.shape), strict=True
            ):
                moved, other = items[start : start + length], items[place : place + length]
                if is_swap:
                    order = items.copy()
                    order[moved], order[other] = other, moved
                else:
                    order = np.insert(np.delete(items, moved), place, moved)
                yield totals[start, place], order
