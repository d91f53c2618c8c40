"""Values from a scene that are finite but absurd, such as the height of an agent that fell through the floor.

A value is a stray if it is both far out and rare. One that keeps coming is the scene's own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.buffer import AgentBuffer
from mlagents.trainers.trajectory import ObsUtil
from mlagents_envs.base_env import DecisionSteps, ObservationSpec, TerminalSteps

from mlagents_transfer.errors import some_of
from mlagents_transfer.scene.rows import RowSample

# Whatever is rarer than this lies over five standard deviations out, where the normaliser clips it anyway.
_RARE = 1 / 25
_ROWS = 256  # at least, once there are so many
_NORMALIZER_FACTOR = 10  # on a column's usual reach, so about 20 standard deviations
_UNIT_RANGE = 2.0  # Unity advises values from -1 to 1
_NETWORK_FACTOR = 100  # on a sensor's largest usual value
_REWARD_FACTOR = 1000  # on the largest reward so far. Large rewards are often rare by design.
_REPEATS_OF_MEANT_REWARD = 3
_LARGEST = 1e9  # whose square a 32-bit float can still sum up
_MAX_NAMED = 8


class UsualValues:
    """Of one sensor's columns."""

    def __init__(self) -> None:
        self.sample = RowSample(_ROWS)
        self._range: tuple[np.ndarray, np.ndarray] | None = None

    def add(self, rows: np.ndarray) -> None:
        if self.sample.add(rows):
            self._range = None

    def middle_and_reach(self) -> tuple[np.ndarray, np.ndarray]:
        """All but the rare values of a column lie within its reach of its middle."""
        if self._range is None:
            middle = np.median(rows := self.sample.rows().astype(float), axis=0)
            self._range = middle, np.quantile(np.abs(rows - middle), 1 - _RARE, axis=0, method="lower")
        return self._range


class StrayWarnings:
    """An agent's two guards share them, so that a column is named once."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self._named: set[tuple[str, int]] = set()

    def of_sensor(self, sensor: ObservationSpec, rows: np.ndarray, strays: np.ndarray, outcome: str) -> None:
        found = np.flatnonzero(strays.any(0)).tolist()
        if columns := [column for column in found if (sensor.name, column) not in self._named]:
            self._named.update((sensor.name, column) for column in columns)
            value = rows[strays[:, columns[0]], columns[0]][0]
            place = f" in column {some_of(columns, _MAX_NAMED)}" if len(sensor.shape) == 1 else ""
            self.warn(
                f"the sensor {sensor.name} sent {value:.3g}{place}, far outside its usual values. {outcome} "
                "Has an agent fallen out of the world?"
            )


class SceneGuard:
    """It changes a message in place, before the policy, the buffers or the ledger read it."""

    def __init__(self, sensors: Sequence[ObservationSpec], warnings: StrayWarnings) -> None:
        self._sensors, self._warnings = sensors, warnings
        self._usual = [UsualValues() for _ in sensors]
        self._limits = [float(_NETWORK_FACTOR)] * len(sensors)
        self._largest_reward, self._large_rewards = 0.0, 0

    def clean(self, steps: DecisionSteps | TerminalSteps) -> None:
        if not len(steps):
            return
        for index, values in enumerate(steps.obs):
            if not values.size:
                continue
            rows = values if values.ndim == 2 else _largest(values.reshape(len(values), -1), axis=1)[:, None]
            self._usual[index].add(rows)
            if _largest(rows) > self._limits[index]:
                self._limit(index, values, rows)
        for rewards in (steps.reward, steps.group_reward):
            if _largest(rewards) > self._largest_reward:
                self._limit_rewards(rewards)

    def _limit(self, index: int, values: np.ndarray, rows: np.ndarray) -> None:
        middle, reach = self._usual[index].middle_and_reach()
        self._limits[index] = limit = min(_NETWORK_FACTOR * max((np.abs(middle) + reach).max(), 1), _LARGEST)
        self._warnings.of_sensor(
            self._sensors[index], rows, np.abs(rows) > limit, f"Such values are cut off at {limit:.3g}."
        )
        np.clip(values, -limit, limit, out=values)

    def _limit_rewards(self, rewards: np.ndarray) -> None:
        sizes = np.abs(rewards)
        strays = sizes > _REWARD_FACTOR * max(self._largest_reward, 1)
        self._large_rewards += strays.any()
        if self._large_rewards >= _REPEATS_OF_MEANT_REWARD:
            strays = sizes > _LARGEST
        self._largest_reward = max(self._largest_reward, float(sizes[~strays].max(initial=0)))
        if strays.any() and self._large_rewards == 1:
            self._warnings.warn(
                f"the scene sent a reward of {rewards[strays][0]:.3g}, far beyond all others. It counts as "
                f"the largest of those. If it keeps coming, it counts in full, up to {_LARGEST:.0e}."
            )
        rewards[strays] = np.sign(rewards[strays]) * self._largest_reward


class VectorRecord:
    """What each vector sensor usually sends. A later run finds each column by it."""

    def __init__(self, sensors: Sequence[ObservationSpec], warnings: StrayWarnings) -> None:
        self._sensors, self._warnings = sensors, warnings
        self._usual = {index: UsualValues() for index, item in enumerate(sensors) if len(item.shape) == 1}
        self._bounds: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def add(self, steps: AgentBuffer) -> None:
        for index, usual in self._usual.items():
            usual.add(np.asarray(steps[ObsUtil.get_name_at(index)]))

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {}
        for index, usual in self._usual.items():
            state[f"{index}.rows"] = torch.from_numpy(usual.sample.rows())
            state[f"{index}.sample"] = usual.sample.state_dict()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for index, usual in self._usual.items():
            usual.sample.load_state_dict(state[f"{index}.sample"], state[f"{index}.rows"].numpy())

    def without_strays(self, index: int, rows: np.ndarray) -> np.ndarray:
        """One stray would swell a normaliser's variance for good, and its column would read as 0."""
        if index in self._bounds and not self._strays(index, rows).any():
            return rows
        middle, reach = self._usual[index].middle_and_reach()
        self._bounds[index] = middle, np.maximum(_NORMALIZER_FACTOR * reach, _UNIT_RANGE)
        # A column that is usually constant has no variance to lose, and its rare values are what it is for.
        strays = self._strays(index, rows) & (reach > 0)
        self._warnings.of_sensor(self._sensors[index], rows, strays, "The normaliser leaves such values out.")
        return np.where(strays, middle.astype(rows.dtype), rows)

    def _strays(self, index: int, rows: np.ndarray) -> np.ndarray:
        middle, bound = self._bounds[index]
        return np.abs(rows - middle) > bound


def _largest(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    return np.abs(values).max(axis, initial=0)
