"""95% intervals for a mean over seeds, and for the difference of two such means."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

CONFIDENCE = 0.95
_RESAMPLES = 2000


class Interval(NamedTuple):
    """The ends are NaN when a sample has only one value."""

    mean: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 if the whole interval lies above zero, -1 if below, else 0."""
        if self.low > 0:
            return 1
        return -1 if self.high < 0 else 0


def interval(values: ArrayLike, minus: ArrayLike | None = None) -> Interval:
    return Interval(*map(float, intervals(values, minus)))


def intervals(values: ArrayLike, minus: ArrayLike | None = None) -> tuple[np.ndarray, ...]:
    """The mean, low end and high end, each (...), of `values` (..., seeds) less `minus` (..., seeds).

    A percentile bootstrap of a few seeds is far too narrow: it cannot imagine a run unlike those it
    has seen. So it decides only how the interval leans, and Welch's t interval gives the width.
    """
    samples = [np.asarray(sample, dtype=float) for sample in (values, minus) if sample is not None]
    mean = _statistic(*samples, axis=-1)
    if min(sample.shape[-1] for sample in samples) < 2:
        return mean, mean * np.nan, mean * np.nan
    low, high = stats.bootstrap(
        samples,
        _statistic,
        axis=-1,
        method="percentile",
        confidence_level=CONFIDENCE,
        n_resamples=_RESAMPLES,
        batch=200,
        random_state=np.random.default_rng(0),
    ).confidence_interval
    share_below = np.clip(_divide(mean - low, high - low, otherwise=0.5), 0, 1)
    width = _welch_width(samples)
    # TensorBoard stores float32, so anything finer is rounding and must not count as a difference.
    rounding = 1e-6 * np.abs(np.concatenate(samples, axis=-1)).max(axis=-1)
    return mean, mean - share_below * width - rounding, mean + (1 - share_below) * width + rounding


def _statistic(*samples: np.ndarray, axis: int) -> np.ndarray:
    return samples[0].mean(axis) - sum(sample.mean(axis) for sample in samples[1:])


def _welch_width(samples: list[np.ndarray]) -> np.ndarray:
    variances = [sample.var(axis=-1, ddof=1) / sample.shape[-1] for sample in samples]
    total = np.sum(variances, axis=0)
    terms = [v**2 / (sample.shape[-1] - 1) for v, sample in zip(variances, samples, strict=True)]
    freedom = _divide(total**2, np.sum(terms, axis=0), otherwise=1.0)
    return 2 * stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * np.sqrt(total)


def _divide(top: np.ndarray, bottom: np.ndarray, otherwise: float) -> np.ndarray:
    """Seeds that all score the same are common: a solved task has a highest return."""
    return np.divide(top, bottom, out=np.full(np.shape(top), otherwise), where=bottom > 0)
