"""The first steps after a graft: the policy waits while the critic meets the new scene."""

from typing import Any

import numpy as np
from mlagents.trainers.settings import TrainerSettings
from mlagents.trainers.torch_entities.encoders import Normalizer
from mlagents.trainers.trajectory import ObsUtil
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import LatentOptimizer
from mlagents_transfer.config.settings import PPO
from mlagents_transfer.methods.cohort import Cohort
from mlagents_transfer.methods.method import Arrival, Phase

logger = get_logger(__name__)

_SIGNAL = "extrinsic"
_TOLERATED_SCALE = 3.0  # learning makes up a smaller change of the reward's scale
_CLIP, _CLIPPED_SHARE, _SHRUNK_SPREAD = 5.0, 0.25, 0.01  # in the source's standard deviations
_MAX_NAMED = 8


def default_length(settings: TrainerSettings) -> int:
    keys = settings.hyperparameters
    if settings.trainer_type == PPO:
        return 2 * keys.buffer_size
    return keys.buffer_init_steps + int(max(500 * keys.steps_per_update, 40 * keys.batch_size))


class WarmUp(Phase):
    """The first quarter only watches. Then the actor's learning rate rises with the square of the step."""

    def __init__(
        self, behavior: str, optimizer: LatentOptimizer, length: int, has_critic: bool, watching: bool = True
    ) -> None:
        self._behavior, self._optimizer, self._length = behavior, optimizer, length
        self._has_critic, self._watching = has_critic, watching and length > 0
        self.first_update_at = length // 4
        self._shifts = {
            index: _Shift(normalizer)
            for index, normalizer in enumerate(optimizer.networks.normalizers)
            if isinstance(normalizer, Normalizer)
        }
        self._cohort = Cohort(optimizer.policy.under_way, optimizer.trainer_settings.time_horizon)
        self._products: list[tuple[float, float]] = []

    @property
    def holds_updates(self) -> bool:  # type: ignore[override]
        return self._watching

    def pace(self, step: int) -> float:
        return (step / self._length) ** 2 if step < self._length else 1.0

    def observe(self, arrival: Arrival) -> bool:
        if not self._watching:
            return False
        if self._cohort.admits(arrival.trajectory):
            self._watch(arrival)
        if self._optimizer.policy.get_current_step() >= self.first_update_at:
            self._cohort.close()
        if not self._cohort.complete:
            return False
        self._watching = False
        self._warn_of_shifts()
        scale = _reward_scale(np.array(self._products))
        if scale is not None:
            logger.warning(
                f"{self._behavior}: returns are about {scale:.3g} times what the source's critic expects, "
                "so the critic is rescaled."
            )
            self._optimizer.scale_values(_SIGNAL, scale)
        return scale is not None

    def state_dict(self) -> dict[str, Any]:
        if self._optimizer.policy.get_current_step() >= self._length:
            return {}
        return {"length": self._length, "has_critic": self._has_critic, "watching": self._watching}

    def _watch(self, arrival: Arrival) -> None:
        steps, rewards, values = arrival.steps, arrival.rewards, arrival.values
        for index, shift in self._shifts.items():
            shift.add(np.asarray(steps[ObsUtil.get_name_at(index)]))
        if self._has_critic and _SIGNAL in rewards:
            value = values[list(rewards).index(_SIGNAL)].astype(float)
            if arrival.ended:
                value[-1] = 0
            expected = value[:-1] - self._optimizer.reward_signals[_SIGNAL].gamma * value[1:]
            self._products.append((value[:-1] @ rewards[_SIGNAL], value[:-1] @ expected))

    def _warn_of_shifts(self) -> None:
        for index, shift in self._shifts.items():
            if columns := shift.strange_columns():
                name = self._optimizer.policy.behavior_spec.observation_specs[index].name or f"obs_{index}"
                listed = ", ".join(map(str, columns[:_MAX_NAMED])) + ", ..." * (len(columns) > _MAX_NAMED)
                logger.warning(
                    f"{self._behavior}: the values of {name} (column {listed}) look nothing like what the "
                    "source saw. If columns were inserted or sensors swapped, say so in sensor_map and "
                    "start again."
                )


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
