"""What a vector sensor's values were like, to tell which column is which and to estimate a lost one."""

from typing import Any, NamedTuple

import numpy as np

from mlagents_transfer.scene.origins import Origins

_MIN_SPREAD = 0.02
_ALIKE = 0.15
_RIDGE = 1e-3
_MAX_PAIRS = 250_000


class ColumnStatistics(NamedTuple):
    mean: np.ndarray
    std: np.ndarray
    rows: np.ndarray | None = None  # some observations, (steps, columns)

    @classmethod
    def of(cls, rows: np.ndarray) -> "ColumnStatistics":
        return cls(rows.mean(0), rows.std(0), rows)

    def could_stack(self, frames: int) -> bool:
        """Stacked frames show the same quantities, so the last two have about the same statistics."""
        newest = np.arange(-len(self.mean) // frames, 0)
        return frames == 1 or bool(unlikeness(self, self, newest, newest - len(newest)).mean() < _ALIKE)

    def estimate(self, lost: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Weights (columns, lost) and offsets that give the lost columns from the others, or their means."""
        weights = np.zeros((len(self.mean), len(lost)), np.float32)
        kept = np.setdiff1d(np.arange(len(self.mean)), lost)
        if self.rows is None or not len(kept):
            return weights, self.mean[lost].astype(np.float32)
        mean, scale = self.rows.mean(0, dtype=float), self.rows.std(0, dtype=float) + 1e-6
        x, y = ((self.rows - mean) / scale)[:, kept], (self.rows - mean)[:, lost]
        solution = np.linalg.solve(x.T @ x / len(x) + _RIDGE * np.eye(len(kept)), x.T @ y / len(x))
        weights[kept] = solution / scale[kept, None]
        return weights, (mean[lost] - mean @ weights).astype(np.float32)


def unlikeness(old: ColumnStatistics, new: ColumnStatistics, ours: Any, theirs: Any) -> np.ndarray:
    """Of the old columns `ours` and the new columns `theirs`. Near 0 for the same quantity."""
    old_std, new_std = old.std[ours] + _MIN_SPREAD, new.std[theirs] + _MIN_SPREAD
    shift = 2 * (old.mean[ours] - new.mean[theirs]) / (old_std + new_std)
    return np.log1p(shift**2 + np.log(new_std / old_std) ** 2)


def likeliest_origins(
    old: ColumnStatistics, new: ColumnStatistics, old_width: int, new_width: int
) -> list[Origins]:
    """Edits in many places, as the newest frames' statistics suggest them: one in order, and one in any."""
    from scipy.optimize import linear_sum_assignment  # late, since it is slow to import

    if old_width * new_width > _MAX_PAIRS:
        return []
    ours, theirs = np.arange(-old_width, 0)[:, None], np.arange(-new_width, 0)[None]
    costs = unlikeness(old, new, ours, theirs)
    distance = np.abs(np.arange(old_width)[:, None] - np.arange(new_width))
    shuffled = zip(*linear_sum_assignment(costs + 0.1 * np.sqrt(distance)), strict=True)
    ordered = _in_order(costs) if old_width <= new_width else [pair[::-1] for pair in _in_order(costs.T)]
    found = [{int(now): int(before) for before, now in pairs} for pairs in (ordered, shuffled)]
    return [tuple(pairs.get(place) for place in range(new_width)) for pairs in found]


def _in_order(costs: np.ndarray) -> list[tuple[int, ...]]:
    """The cheapest way to give each row a column, from left to right."""
    rows, spare = len(costs), costs.shape[1] - len(costs)
    totals = [costs[0, : spare + 1]]
    for row in range(1, rows):
        totals.append(costs[row, row : row + spare + 1] + np.minimum.accumulate(totals[-1]))
    pairs: list[tuple[int, ...]] = []
    for row in reversed(range(rows)):
        spare = int(np.argmin(totals[row][: spare + 1]))
        pairs.append((row, row + spare))
    return pairs
