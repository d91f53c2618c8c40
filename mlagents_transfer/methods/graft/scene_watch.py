"""Whether the new scene's values and rewards are like those that the source knew."""

import numpy as np
from mlagents.trainers.torch_entities.encoders import Normalizer
from mlagents.trainers.trajectory import ObsUtil

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.rollout import Rollout
from mlagents_transfer.errors import some_of

_SIGNAL = "extrinsic"
_TOLERATED_SCALE = 3.0  # learning makes up a smaller change of the reward's scale
# In the source's standard deviations
_CLIP = 5.0
_CLIPPED_SHARE = 0.25
_SHRUNK_SPREAD = 0.01
_MAX_NAMED = 8


class SceneWatch:
    def __init__(self, learner: Learner, has_critic: bool) -> None:
        self._learner, self._has_critic = learner, has_critic
        self._products: list[tuple[float, float]] = []
        self._shifts = {
            index: _Shift(normalizer)
            for index, normalizer in enumerate(learner.networks.normalizers)
            if isinstance(normalizer, Normalizer)
        }

    def add(self, rollout: Rollout) -> None:
        for index, shift in self._shifts.items():
            shift.add(np.asarray(rollout.steps[ObsUtil.get_name_at(index)]))
        if self._has_critic and _SIGNAL in rollout.rewards:
            value = rollout.values[list(rollout.rewards).index(_SIGNAL)].astype(float)
            if rollout.ended:
                value[-1] = 0
            expected = value[:-1] - self._learner.reward_signals[_SIGNAL].gamma * value[1:]
            self._products.append((value[:-1] @ rollout.rewards[_SIGNAL], value[:-1] @ expected))

    def conclude(self) -> None:
        """Warn of strange values, and rescale the critic if the rewards call for it."""
        learner = self._learner
        for index, shift in self._shifts.items():
            if columns := shift.strange_columns():
                name = learner.policy.behavior_spec.observation_specs[index].name or f"obs_{index}"
                learner.warn(
                    f"{learner.behavior}: the values of {name} (column {some_of(columns, _MAX_NAMED)}) look "
                    "nothing like what the source saw. If you changed their meaning or scale, the agent "
                    "has to learn them anew."
                )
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


class _Shift:
    """How one sensor's values compare with the statistics that came from the source."""

    def __init__(self, normalizer: Normalizer) -> None:
        count = normalizer.normalization_steps.cpu().numpy()
        self._inherited = count > 1
        self._mean = normalizer.running_mean.cpu().numpy().astype(float)
        self._std = np.sqrt(normalizer.running_variance.cpu().numpy() / count)
        self._steps, self._clipped = 0, np.zeros(len(count))
        self._low, self._high = np.full(len(count), np.inf), np.full(len(count), -np.inf)

    def add(self, values: np.ndarray) -> None:
        z = (values - self._mean) / self._std
        self._steps += len(z)
        self._clipped += (np.abs(z) > _CLIP).sum(0)
        self._low, self._high = np.minimum(self._low, z.min(0)), np.maximum(self._high, z.max(0))

    def strange_columns(self) -> list[int]:
        """A flag that has not yet changed is no news, so a spread of exactly 0 does not count."""
        spread = (self._high - self._low) / 4
        shrunk = (spread > 0) & (spread < _SHRUNK_SPREAD)
        return np.flatnonzero(
            self._inherited & (shrunk | (self._clipped > _CLIPPED_SHARE * self._steps))
        ).tolist()
