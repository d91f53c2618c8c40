"""What an agent's groupmates saw, did and earned, as stock's `AgentProcessor` reports it.

A groupmate's entry is that of its latest report, so agents may decide at different rates.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import BehaviorSpec

_PRESENT, _REWARD, _OBS = 0, 1, 2  # the columns of a groupmate. Its action follows its observations.


class Groupmates(NamedTuple):
    """Each field starts with (rows, groupmates). Zeros pad a smaller group."""

    present: np.ndarray
    rewards: np.ndarray
    obs: list[np.ndarray]
    continuous: np.ndarray
    discrete: np.ndarray

    @classmethod
    def unpack(cls, packed: np.ndarray, scene: BehaviorSpec) -> "Groupmates":
        shapes = [sensor.shape for sensor in scene.observation_specs]
        ends = np.cumsum([*map(math.prod, shapes), scene.action_spec.continuous_size])
        *flat, continuous, discrete = np.split(packed[..., _OBS:], ends, axis=2)
        obs = [values.reshape(*packed.shape[:2], *shape) for values, shape in zip(flat, shapes, strict=True)]
        return cls(packed[..., _PRESENT], packed[..., _REWARD], obs, continuous, discrete)


def pack(rewards: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
    """A row for each agent. `arrays` are each sensor's values, then continuous and discrete actions."""
    flat = [values.reshape(len(rewards), values[:1].size) for values in arrays]
    return np.hstack([np.ones((len(rewards), 1), np.float32), rewards[:, None], *flat]).astype(np.float32)


def widened(values: np.ndarray, groupmates: int) -> np.ndarray:
    """With room for at least so many along its second axis."""
    if values.shape[1] >= groupmates:
        return values
    return np.pad(values, [(0, 0), (0, groupmates - values.shape[1]), (0, 0)])


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """End to end. Those that hold groupmates may differ in how many."""
    if arrays[0].ndim == 3:
        arrays = [widened(values, max(other.shape[1] for other in arrays)) for values in arrays]
    return np.concatenate(arrays)


class _Status(NamedTuple):
    done: bool
    step: np.ndarray | None  # packed
    after: np.ndarray | None  # the same, with the observations that followed


class Groups:
    """Of one worker."""

    def __init__(self) -> None:
        self._members: dict[int, dict[int, _Status]] = {}

    def report(self, groups: Sequence[int], agents: Sequence[int], done: bool, *packed: np.ndarray) -> None:
        """`packed` are these agents' steps and what followed, if any trainer wants them."""
        steps, after = packed or ([None] * len(agents),) * 2
        for group, agent, step, following in zip(groups, agents, steps, after, strict=True):
            if group > 0:
                self._members.setdefault(group, {})[agent] = _Status(done, step, following)

    def remove(self, agents: Sequence[int]) -> None:
        for group, members in list(self._members.items()):
            for agent in members.keys() & agents:
                del members[agent]
            if not members:
                del self._members[group]

    def _mates(self, group: int, agent: int) -> list[_Status]:
        return [status for other, status in self._members.get(group, {}).items() if other != agent]

    def go_on(self, groups: Sequence[int], agents: Sequence[int]) -> np.ndarray:
        """For each agent, whether it has a groupmate that is not done."""
        return np.array([not all(mate.done for mate in mates) for mates in map(self._mates, groups, agents)])

    def groupmates(
        self, groups: Sequence[int], agents: Sequence[int], columns: int, after: bool
    ) -> np.ndarray:
        """(agents, groupmates, columns)"""
        mates = list(map(self._mates, groups, agents))
        packed = np.zeros((len(mates), max(map(len, mates), default=0), columns), np.float32)
        for index, statuses in enumerate(mates):
            for place, status in enumerate(statuses):
                packed[index, place] = status.after if after else status.step
        return packed
