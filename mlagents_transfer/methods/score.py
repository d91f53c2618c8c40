"""How well a policy does, from too few steps to wait for its episodes to end."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from mlagents.trainers.settings import RewardSignalSettings, RewardSignalType, TrainerSettings

from mlagents_transfer.algorithms.rollout import Rollout
from mlagents_transfer.methods.cohort import Cohort

_MAX_GAMMA = 0.995
_STANDARD_ERRORS = 2.0
_MIN_TRAJECTORIES = 8


class Score(NamedTuple):
    value: float
    error: float  # its standard error

    def beats(self, other: "Score", standard_errors: float = _STANDARD_ERRORS) -> bool:
        """By more than luck would explain."""
        return self.value - other.value > standard_errors * math.hypot(self.error, other.error) + 1e-6


def pooled(scores: Collection[Score]) -> Score:
    values, errors = zip(*scores, strict=True)
    return Score(sum(values) / len(scores), math.hypot(*errors) / len(scores))


class Tally:
    def __init__(self, settings: TrainerSettings) -> None:
        extrinsic = settings.reward_signals.get(RewardSignalType.EXTRINSIC, RewardSignalSettings())
        self._gamma = min(extrinsic.gamma, _MAX_GAMMA)
        self._rows: list[tuple[float, float]] = []
        self._steps = 0

    def add(self, reward: float, steps: int, ended: bool) -> None:
        """One trajectory, which may have `ended` in a terminal state."""
        self._rows.append((reward, (1 - self._gamma) * steps + self._gamma * ended))
        self._steps += steps

    def extend(self, rewards: np.ndarray, lengths: np.ndarray, ended: np.ndarray) -> None:
        for outcome in zip(rewards.tolist(), lengths.tolist(), ended.tolist(), strict=True):
            self.add(*outcome)

    def has(self, steps: float) -> bool:
        return self._steps >= steps and len(self._rows) >= _MIN_TRAJECTORIES

    def take(self) -> Score:
        """The discounted return, if rewards and terminal states came at their mean rates. Starts anew."""
        earned, spent = np.array(self._rows).T
        self._rows, self._steps = [], 0
        value = earned.sum() / spent.sum()
        return Score(float(value), float(np.linalg.norm(earned - value * spent) / spent.sum()))


class Trial:
    """The score of the policy as it plays from now on, over at least so many steps."""

    def __init__(self, settings: TrainerSettings, under_way: set[str], steps: float) -> None:
        self.cohort = Cohort(under_way, settings.time_horizon)
        self._tally, self._steps = Tally(settings), steps

    def add(self, rollout: Rollout) -> bool:
        """True if the trajectory counts."""
        counts = self.cohort.admits(rollout)
        if counts:
            self._tally.add(*rollout.outcome)
        if self._tally.has(self._steps):
            self.cohort.close()
        return counts

    def score(self) -> Score | None:
        return self._tally.take() if self.cohort.complete else None
