"""Whether the new scene's rewards are like those that the source knew."""

import numpy as np

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.rollout import Rollout

_SIGNAL = "extrinsic"
_TOLERATED_SCALE = 3.0  # learning makes up a smaller change of the reward's scale


class SceneWatch:
    def __init__(self, learner: Learner, has_critic: bool) -> None:
        self._learner, self._has_critic = learner, has_critic
        self._products: list[tuple[float, float]] = []

    def add(self, rollout: Rollout) -> None:
        if self._has_critic and _SIGNAL in rollout.rewards:
            value = rollout.values[list(rollout.rewards).index(_SIGNAL)].astype(float)
            if rollout.ended:
                value[-1] = 0
            expected = value[:-1] - self._learner.reward_signals[_SIGNAL].gamma * value[1:]
            self._products.append((value[:-1] @ rollout.rewards[_SIGNAL], value[:-1] @ expected))

    def conclude(self) -> None:
        """Rescale the critic if the rewards call for it."""
        learner = self._learner
        if (scale := _reward_scale(np.array(self._products))) is not None:
            learner.warn(
                f"{learner.behavior}: returns are about {scale:.3g} times what the source's critic expects, "
                "so the critic is rescaled."
            )
            learner.scale_values(_SIGNAL, scale)


def _reward_scale(products: np.ndarray) -> float | None:
    """The factor on V that best meets the Bellman equation (LSTD with V as its only feature).

    Each row is one trajectory's sums of V r and of V (V - gamma V'). None unless the factor is clearly far
    from 1.
    """
    if len(products) < 2 or products[:, 1].sum() <= 0:
        return None
    earned, expected = products.T
    scale = earned.sum() / expected.sum()
    error = np.linalg.norm(earned - scale * expected) / expected.sum()
    near = 1 / _TOLERATED_SCALE <= scale <= _TOLERATED_SCALE
    return None if near or scale <= 3 * error else float(scale)
