"""How well a column of the scene fits a column of the source, by the values that each has had.

A score is the logarithm of a likelihood ratio: that the two are one quantity, against that they are not.
"""

import math

import numpy as np

from mlagents_transfer.scene.statistics import ColumnStatistics, WeightHints

STRANGE = 0.02  # the chance that a column looks nothing like it did, as in a new level
_PRIOR_COLUMNS = 5  # that chance counts as much as so many columns of the scene
_TAIL_DEGREES = 4  # of Student's t
# How much another way of playing changes a column: the logarithm of its size, the angle of (std, mean),
# and a correlation. Sampling errors come on top.
_SIZE_ERROR, _ANGLE_ERROR, _CORRELATION_ERROR = 0.25, 0.15, 0.2
_ROUGH_ANGLE_ERROR = 0.35
_TRUST_IN_WEIGHTS = 0.6  # their errors are alike for all columns
_CORRELATION_SPREAD = 0.4  # between any two columns
_STRONG_CORRELATION = 0.5
_PARTNER_REACH = 32
_HIDDEN_PAIR_COST = 0.5
_ANY_DENSITY = 0.04  # of a varying column's size and angle: sizes span a factor of about 400
_ANY_USUAL_CONSTANT, _ANY_OTHER_CONSTANT = 0.15, 0.02  # the former for 0 and for 1
_STAYS = 0.03  # the chance that a column which varies stays as it is for a while
_RARE = 0.02  # a column that changes more seldom may have seemed constant
_BACKGROUND_COLUMNS = 128


class Likeness:
    def __init__(self, old: ColumnStatistics | WeightHints, new: ColumnStatistics) -> None:
        assert new.rows is not None
        self.old, self.new = old, new
        self._value = np.median(new.rows, axis=0)
        self._is_constant = (new.rows != self._value).mean(0) < _RARE
        self._is_flag = _is_flag(new)
        width = len(old[0])
        some = np.linspace(0, width - 1, min(width, _BACKGROUND_COLUMNS)).astype(int)
        like_others = self._likelihoods(some[:, None], np.arange(len(new.mean))).mean(0)
        self._background = (like_others + self._any(like_others)) / 2

    def scores(self, ours: np.ndarray, theirs: np.ndarray, strange: float = STRANGE) -> np.ndarray:
        """Of the source's columns `ours`, at the scene's columns `theirs`."""
        return np.log(strange + (1 - strange) * self._likelihoods(ours, theirs) / self._background[theirs])

    def totals(self, places: np.ndarray, likeliest: int | None = None) -> np.ndarray:
        """For each row of places, in which a negative one counts for nothing.

        The `likeliest` row shows how many columns look strange in this scene.
        """
        strange = STRANGE
        if likeliest is not None and isinstance(self.old, ColumnStatistics):
            seen = len(self.strange_places(places[likeliest])) + STRANGE * _PRIOR_COLUMNS
            strange = min(seen / ((places[likeliest] >= 0).sum() + _PRIOR_COLUMNS), STRANGE)
        rows, columns = np.nonzero(places >= 0)
        pairs, pair_of = np.unique(columns * len(self._value) + places[rows, columns], return_inverse=True)
        scores = self.scores(*np.divmod(pairs, len(self._value)), strange)[pair_of]
        return np.bincount(rows, scores, len(places)) + self._correlation_scores(places)

    def strange_places(self, places: np.ndarray) -> list[int]:
        ours, theirs = np.flatnonzero(places >= 0), places[places >= 0]
        return sorted(theirs[self.scores(ours, theirs) < math.log(2 * STRANGE)].tolist())

    def _any(self, like_others: np.ndarray) -> np.ndarray:
        if isinstance(self.old, WeightHints):
            return like_others
        constant = np.where(np.isin(self._value, (0, 1)), _ANY_USUAL_CONSTANT, _ANY_OTHER_CONSTANT)
        return np.where(self._is_constant, constant, _ANY_DENSITY)

    def _likelihoods(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        old, new = self.old, self.new
        if isinstance(old, WeightHints):
            lean = new.mean[theirs] / (new.size[theirs] + 1e-12)
            error = np.hypot(old.lean_error[ours], _ROUGH_ANGLE_ERROR)
            is_zero = self._is_constant[theirs] & (self._value[theirs] == 0)
            fit = _density(old.lean[ours] - lean, error) / _density(
                old.lean[ours] - old.lean.mean(), 2 * error
            )
            return (fit * np.where(is_zero, old.zero_odds[ours], 1)) ** _TRUST_IN_WEIGHTS
        return np.where(
            self._is_constant[theirs],
            self._if_constant(old, ours, theirs),
            self._if_varying(old, ours, theirs),
        )

    def _if_constant(self, old: ColumnStatistics, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        value, size = self._value[theirs], old.size[ours] + 1e-12
        plausible = np.exp(-((value / size) ** 2) / 8)
        could_be_flag = (old.size <= 1 if old.is_rough else _is_flag(old))[ours] & np.isin(value, (0, 1))
        share = np.where(value == 0, 1 - size**2, size**2).clip(0, 1)
        # Many values stay as they are throughout an episode.
        stays = (_STAYS + 0.3**self.new.episodes) * plausible + could_be_flag * share**self.new.episodes / 2
        return np.where(old.std[ours] == 0, np.isclose(old.mean[ours], value, 2e-3, 1e-6), stays)

    def _if_varying(self, old: ColumnStatistics, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        new = self.new
        sampling = 1 / new.episodes + 1 / old.episodes
        ratio = np.log((new.size[theirs] + 1e-12) / (old.size[ours] + 1e-12))
        before, now = np.arctan2(old.mean, old.std)[ours], np.arctan2(new.mean, new.std)[theirs]
        error = np.sqrt(
            _ANGLE_ERROR**2 + np.cos(before) ** 4 * sampling + old.is_rough * _ROUGH_ANGLE_ERROR**2
        )
        angle = _density(now - before, error)
        if not old.is_rough:  # a flag's angle follows from its size
            was_flag, is_flag = _is_flag(old)[ours], self._is_flag[theirs]
            angle = np.where(was_flag == is_flag, np.where(is_flag, 1.0, angle), STRANGE * angle)
        return (
            (old.std[ours] > 0)
            * _density(ratio, math.sqrt((1 + old.is_rough) * _SIZE_ERROR**2 + sampling / 2))
            * angle
        )

    def _correlation_scores(self, places: np.ndarray) -> np.ndarray | float:
        """Columns that went together still should. Each counts with its closest partner."""
        if isinstance(self.old, WeightHints) or self.old.rows is None:
            return 0.0
        first, second, before = _partners(_standardised(self.old))
        now = _standardised(self.new)
        errors = np.sqrt(_CORRELATION_ERROR**2 + (1 - before**2) ** 2 / self.new.episodes)
        totals = np.zeros(len(places))
        for one, other, correlation, error in zip(first, second, before, errors, strict=True):
            pairs, pair_of = np.unique(places[:, [one, other]], axis=0, return_inverse=True)
            found = (now[:, pairs[:, 0]] * now[:, pairs[:, 1]]).mean(0)
            ratio = _density(found - correlation, error) / _density(found, _CORRELATION_SPREAD)
            scores = np.log(STRANGE + (1 - STRANGE) * ratio)
            # A column that stood still shows nothing, and no place should lose or gain much by hiding a pair.
            is_shown = ((pairs >= 0) & ~self._is_constant[pairs]).all(1)
            if is_shown.any():
                totals += np.where(is_shown, scores, scores[is_shown].max() - _HIDDEN_PAIR_COST)[pair_of]
        return totals


def _is_flag(values: ColumnStatistics) -> np.ndarray:
    """Only 0 and 1 equal their squares."""
    return np.isclose(values.mean, values.size**2, 2e-3, 0)


def _standardised(values: ColumnStatistics) -> np.ndarray:
    assert values.rows is not None
    return ((values.rows - values.mean) / np.where(values.std, values.std, np.inf)).astype(np.float32)


def _partners(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of columns, and their correlations."""
    columns = np.arange(rows.shape[1])
    ahead = np.zeros((_PARTNER_REACH + 1, len(columns)))
    for gap in range(1, min(_PARTNER_REACH + 1, len(columns))):
        ahead[gap, :-gap] = np.einsum("ij,ij->j", rows[:, :-gap], rows[:, gap:]) / len(rows)
    gaps = np.abs(ahead).argmax(0)
    correlations = ahead[gaps, columns]
    strong = np.abs(correlations) > _STRONG_CORRELATION
    return columns[strong], (columns + gaps)[strong], correlations[strong]


def _density(difference: np.ndarray, error: np.ndarray | float) -> np.ndarray:
    return 0.375 / error * (1 + (difference / error) ** 2 / _TAIL_DEGREES) ** (-(_TAIL_DEGREES + 1) / 2)
