"""What is known of a vector sensor's values, to tell which column is which and to estimate a lost one."""

import math
from typing import NamedTuple

import numpy as np

MIN_ROWS = 32
_MIN_SPREAD = 0.02
_ALIKE = 0.15
_RIDGES = (1e-3, 1e-2, 1e-1, 1, 1e3)
# A rough mean that lies closer to 0 than this many standard deviations may well be 0.
_CLEAR_MEAN = 1.25

Estimate = tuple[np.ndarray, np.ndarray]  # weights (columns, lost), and offsets


class ColumnStatistics(NamedTuple):
    """A column that never varied has a `std` of exactly 0."""

    mean: np.ndarray
    std: np.ndarray
    rows: np.ndarray | None = None  # some observations, (steps, columns)
    episodes: float = math.inf  # that the steps are from
    is_rough: bool = False  # the root mean square holds, but hardly how it divides into `mean` and `std`

    @classmethod
    def of(cls, rows: np.ndarray, episodes: float = math.inf) -> "ColumnStatistics":
        std = rows.std(0, dtype=float) * (np.ptp(rows, axis=0) > 0)
        return cls(rows.mean(0, dtype=float), std, rows, episodes)

    @classmethod
    def of_normalizer(cls, mean: np.ndarray, variance: np.ndarray, steps: np.ndarray) -> "ColumnStatistics":
        """Stock's begins with one sample of 0, and a sum of squares of 1."""
        mean, steps = mean.astype(float), np.maximum(steps, 2)
        true_mean = mean * steps / (steps - 1)
        initial = (1 + mean * true_mean) / steps
        rounding = 0.01 * initial + 1e-8 * mean**2
        return cls(true_mean, np.sqrt(np.where(variance - initial > rounding, variance - initial, 0)))

    @property
    def size(self) -> np.ndarray:
        return np.hypot(self.mean, self.std)

    def could_stack(self, frames: int) -> bool:
        """Stacked frames show the same quantities, so the last two have about the same statistics."""
        if frames == 1:
            return True
        means, stds = (values.reshape(frames, -1)[-2:] for values in (self.mean, self.std + _MIN_SPREAD))
        squares = (2 * np.diff(means, axis=0) / stds.sum(0)) ** 2 + np.diff(np.log(stds), axis=0) ** 2
        return bool(np.log1p(squares).mean() < _ALIKE)

    def estimate(self, lost: list[int]) -> Estimate:
        """The lost columns from the others, or else their means."""
        weights = np.zeros((len(self.mean), len(lost)), np.float32)
        kept = np.setdiff1d(np.flatnonzero(self.std), lost)
        if self.rows is not None and len(kept):
            centred = self.rows - self.mean
            weights[kept] = _ridge(centred[:, kept] / self.std[kept], centred[:, lost]) / self.std[kept, None]
        is_known = (np.abs(self.mean) > _CLEAR_MEAN * self.std) | (not self.is_rough)
        return weights, (np.where(is_known, self.mean, 0)[lost] - self.mean @ weights).astype(np.float32)

    def typical(self, column: int) -> str:
        assert self.rows is not None
        values = self.rows[:, column]
        if len(distinct := np.unique(values)) <= 2:
            return "always " * (len(distinct) == 1) + " or ".join(f"{value:.3g}" for value in distinct)
        return " to ".join(f"{value:.2g}" for value in np.quantile(values, [0.05, 0.95]))


class WeightHints(NamedTuple):
    """All that a first layer's weights tell of its inputs."""

    lean: np.ndarray  # near a column's mean over its root mean square
    lean_error: np.ndarray
    zero_odds: np.ndarray  # how much likelier its weights are if it was always 0 than if it was not


def _ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """With the penalty that generalised cross-validation prefers."""
    left, singular, right = np.linalg.svd(x, full_matrices=False)
    along = left.T @ y
    shares = [singular**2 / (singular**2 + ridge * len(x)) for ridge in _RIDGES]
    errors = [np.sum((y - left @ (along * s[:, None])) ** 2) / (len(x) - 1 - s.sum()) ** 2 for s in shares]
    ridge = _RIDGES[int(np.argmin(errors))] * len(x)
    return right.T @ (along * (singular / (singular**2 + ridge))[:, None])
