"""Which mapping is probably the right one, given the episodes played with some of them.

The model: the right mapping earns some top return, and the others less, the more their actions differ
from its. So one episode also says something about all similar mappings, and a few hundred episodes can
search a few hundred mappings.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mlagents_transfer.returns.estimate import Tally
from mlagents_transfer.returns.level import Level

# The share of its actions that can be wrong before two thirds of the skill are gone.
_TOLERANCES = np.array([0.05, 0.25, 0.8])
_TOP_LEVELS = 9
_TOP_IS_SOURCES = 0.6  # the chance that the right mapping plays as well as the source
_TRUST = 0.6  # in the model, whose errors are alike for similar mappings
# As shares of the gap between poor play and good.
_MODEL_ERROR = 0.25
_MIN_NOISE = 0.25
_TAIL_DEGREES = 4  # of Student's t: a wrong mapping may do far worse than chance


class Belief(NamedTuple):
    chances: np.ndarray  # (tops, mappings): that a mapping is the right one, and earns that return
    tops: np.ndarray
    gap: float  # between poor play and good

    def gains(self, so_far: float) -> np.ndarray:
        """For each mapping, by how much it is expected to beat the best return so far."""
        return np.maximum(self.tops - so_far, 0) @ self.chances


def believe(
    costs: np.ndarray,
    distances: np.ndarray,
    returns: Mapping[int, Tally],
    level: Level | None,
    attainable: bool,
) -> Belief:
    """`returns` has at least one episode, of each mapping that it names.

    `attainable` means that some mapping should play as well as the source.
    """
    tried = list(returns)
    counts = np.array([returns[guess].count for guess in tried])
    means = np.array([returns[guess].mean for guess in tried])
    squares = sum(returns[guess].squares for guess in tried)
    noise = np.sqrt(squares / max(counts.sum() - len(tried), 1))
    poor = float(np.quantile(means, 0.25))
    seen = float(np.max(means - noise / np.sqrt(counts)))
    best = max(seen, level.final.mean if level else seen)
    if level is None or not level.has_gain:
        gap = 1.5 * max(best - poor, 2 * noise) or 1.0  # where all returns are equal, any will do
        tops, prior = poor + gap * np.linspace(0, 1, _TOP_LEVELS), np.full(_TOP_LEVELS, 1 / _TOP_LEVELS)
    else:
        gap = max(best - poor, level.gain / 2)
        tops = np.linspace(poor, best, _TOP_LEVELS)
        prior = np.append(
            np.full(_TOP_LEVELS - 1, (1 - _TOP_IS_SOURCES) / (_TOP_LEVELS - 1)), _TOP_IS_SOURCES
        )
        if attainable:
            tops, prior = tops[-1:], prior[-1:]
    noise = max(noise, level.spread if level else 0.0, _MIN_NOISE * gap)

    likeness = np.exp(-distances[None, :, tried] / _TOLERANCES[:, None, None])  # (tolerance, right, tried)
    scores = []
    for top in tops:
        doubt = _MODEL_ERROR * max(top - poor, gap / 4) * np.where(likeness == 1, 0.2, 1.0)
        variance = noise**2 / counts + doubt**2
        errors = (means - poor - (top - poor) * likeness) ** 2 / variance
        scores.append(-((_TAIL_DEGREES + 1) * np.log1p(errors / _TAIL_DEGREES) + np.log(variance)).sum(2) / 2)
    logs = _TRUST * np.array(scores) + np.log(prior)[:, None, None] - costs
    joint = np.exp(logs - logs.max())
    joint /= joint.sum()
    return Belief(joint.sum(1), tops, gap)


def next_trials(gains: np.ndarray, played: np.ndarray, playing: np.ndarray, count: int) -> list[int]:
    """More episodes for a larger expected gain, and fewer for a mapping that has had many."""
    weights, taken = np.sqrt(gains + 1e-12), playing + played / 4
    chosen = []
    for _ in range(count):
        chosen.append(int(np.argmax(weights / (1 + taken))))
        taken[chosen[-1]] += 1
    return chosen
