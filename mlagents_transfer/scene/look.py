"""A sample of what a scene has sent."""

import math
from collections.abc import Sequence

import numpy as np

from mlagents_transfer.scene.rows import RowSample
from mlagents_transfer.scene.spec import SensorSpec
from mlagents_transfer.scene.statistics import MIN_ROWS, ColumnStatistics

_STEPS = 1500
_MESSAGES = 32  # however many agents there are, their values need time to leave their starts
_MAX_VALUES = 2**19  # of one sensor
_MAX_ROWS, _PROBES = 1024, 128
_MIN_PROBES = 8


class Look:
    def __init__(self, sensors: Sequence[SensorSpec]) -> None:
        self._sensors = sensors
        self._samples = [RowSample(_rows_of(sensor)) for sensor in sensors]
        self._messages = self._episodes = 0
        self._playing: set[str] = set()

    def add(self, obs: Sequence[np.ndarray], agent_ids: Sequence[str]) -> None:
        for sample, values in zip(self._samples, obs, strict=True):
            sample.add(values)
        self._messages += 1
        self._episodes += len(set(agent_ids) - self._playing)
        self._playing.update(agent_ids)

    def end_episodes(self, agent_ids: Sequence[str]) -> None:
        self._playing.difference_update(agent_ids)

    @property
    def steps(self) -> int:
        return self._samples[0].seen

    @property
    def is_enough(self) -> bool:
        return self.steps >= _STEPS and self._messages >= _MESSAGES

    def statistics(self) -> dict[int, ColumnStatistics]:
        """Of the vector sensors."""
        return {
            index: ColumnStatistics.of(sample.rows(), self._episodes)
            for index, sample in enumerate(self._samples)
            if len(self._sensors[index].shape) == 1
            and self._sensors[index].columns
            and self.steps >= MIN_ROWS
        }

    def probes(self, count: int = _PROBES) -> list[np.ndarray]:
        """About so many steps at most, with all of their sensors."""
        if not self.steps:
            return [
                np.random.default_rng(0).random((_MIN_PROBES, *item.shape), "f") for item in self._sensors
            ]
        share = min(count / self.steps, *(sample.share for sample in self._samples))
        return [sample.rows(share) for sample in self._samples]


def _rows_of(sensor: SensorSpec) -> int:
    least = _PROBES if len(sensor.shape) == 1 else _MIN_PROBES
    return min(max(_MAX_VALUES // (math.prod(sensor.shape) or 1), least), _MAX_ROWS)
