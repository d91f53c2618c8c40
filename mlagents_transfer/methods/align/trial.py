"""How well a policy does, from too few steps to wait for its episodes to end."""

import numpy as np
from mlagents.trainers.settings import RewardSignalSettings, RewardSignalType, TrainerSettings

from mlagents_transfer.algorithms.rollout import Rollout
from mlagents_transfer.methods.cohort import Cohort
from mlagents_transfer.returns.estimate import Estimate

_MAX_GAMMA = 0.995
_MIN_TRAJECTORIES = 8


class Outcomes:
    """Of trajectories."""

    def __init__(self, settings: TrainerSettings) -> None:
        extrinsic = settings.reward_signals.get(RewardSignalType.EXTRINSIC, RewardSignalSettings())
        self._gamma = min(extrinsic.gamma, _MAX_GAMMA)
        self._rows: list[tuple[float, float]] = []
        self._steps = 0

    def add(self, reward: float, steps: int, ended: bool) -> None:
        """One trajectory, which may have `ended` in a terminal state."""
        self._rows.append((reward, (1 - self._gamma) * steps + self._gamma * ended))
        self._steps += steps

    def has(self, steps: float) -> bool:
        return self._steps >= steps and len(self._rows) >= _MIN_TRAJECTORIES

    def score(self) -> Estimate:
        """The discounted return, if rewards and terminal states came at their mean rates."""
        earned, spent = np.array(self._rows).T
        value = earned.sum() / spent.sum()
        return Estimate(
            float(value), float(np.linalg.norm(earned - value * spent) / spent.sum()), len(earned)
        )


class Trial:
    """The score of the policy as it plays from now on, over at least so many steps."""

    def __init__(self, settings: TrainerSettings, under_way: set[str], steps: float) -> None:
        self.cohort = Cohort(under_way, settings.time_horizon)
        self._outcomes, self._steps = Outcomes(settings), steps

    def add(self, rollout: Rollout) -> bool:
        """True if the trajectory counts."""
        counts = self.cohort.admits(rollout)
        if counts:
            self._outcomes.add(*rollout.outcome)
        if self._outcomes.has(self._steps):
            self.cohort.close()
        return counts

    def score(self) -> Estimate | None:
        return self._outcomes.score() if self.cohort.complete else None
