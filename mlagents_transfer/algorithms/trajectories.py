"""Trajectories of many agents, end to end in whole arrays."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.trajectory import AgentExperience, AgentStatus, Trajectory
from mlagents_envs.base_env import ActionSpec

from mlagents_transfer.algorithms.experience import ExtraKey
from mlagents_transfer.algorithms.groups import joined, pack_statuses

Arrays = dict[Any, np.ndarray]  # by the keys of an `AgentBuffer`


@dataclass(frozen=True)
class Trajectories:
    # One entry for each trajectory:
    agent_ids: list[str]
    lengths: np.ndarray
    done: np.ndarray
    interrupted: np.ndarray  # by a time-out
    left_early: np.ndarray  # done while a groupmate goes on, so that it misses the group's later rewards
    next_obs: list[np.ndarray]  # after its last step, for each of the scene's sensors
    # One row for each step:
    obs: list[np.ndarray]
    fields: Arrays  # actions, log-probabilities, rewards, and any masks, memories and groupmates
    next_groupmates: np.ndarray | None = None  # for each trajectory, if `fields` has groupmates

    @classmethod
    def of(cls, trajectory: Trajectory, actions: ActionSpec, groupmates: bool = False) -> "Trajectories":
        """From stock's collector."""
        steps = trajectory.steps

        def column(read: Callable[[AgentExperience], Any], dtype: type = np.float32) -> np.ndarray:
            return np.array([read(step) for step in steps], dtype)

        fields: Arrays = {
            BufferKey.CONTINUOUS_ACTION: column(lambda step: step.action.continuous),
            BufferKey.DISCRETE_ACTION: column(lambda step: step.action.discrete, np.int32),
            ExtraKey.LOG_PROBS: np.hstack(
                [
                    column(lambda step: step.action_probs.continuous),
                    column(lambda step: step.action_probs.discrete),
                ]
            ),
            BufferKey.ENVIRONMENT_REWARDS: column(lambda step: step.reward),
            BufferKey.GROUP_REWARD: column(lambda step: step.group_reward),
        }
        if actions.discrete_size:
            none = [np.zeros(sum(actions.discrete_branches), bool)]
            fields[BufferKey.ACTION_MASK] = ~column(
                lambda step: np.concatenate(step.action_mask or none), bool
            )
        if steps[0].memory is not None:
            fields[BufferKey.MEMORY] = column(lambda step: step.memory)
        after = None
        if groupmates:
            own = AgentStatus(steps[0].obs, 0.0, steps[0].action, False)
            fields[ExtraKey.GROUPMATES] = pack_statuses([step.group_status for step in steps], own)
            after = pack_statuses([[own._replace(obs=obs) for obs in trajectory.next_group_obs]], own)
        return cls(
            [trajectory.agent_id],
            np.array([len(steps)]),
            np.array([trajectory.done_reached]),
            np.array([trajectory.interrupted]),
            np.array([trajectory.done_reached and not trajectory.all_group_dones_reached]),
            [np.array([values], np.float32) for values in trajectory.next_obs],
            [np.array(sensor, np.float32) for sensor in zip(*(step.obs for step in steps), strict=True)],
            fields,
            after,
        )

    @classmethod
    def join(cls, batches: Sequence["Trajectories"]) -> "Trajectories":
        if len(batches) == 1:
            return batches[0]
        after = [batch.next_groupmates for batch in batches if batch.next_groupmates is not None]
        return cls(
            [agent_id for batch in batches for agent_id in batch.agent_ids],
            np.concatenate([batch.lengths for batch in batches]),
            np.concatenate([batch.done for batch in batches]),
            np.concatenate([batch.interrupted for batch in batches]),
            np.concatenate([batch.left_early for batch in batches]),
            [*map(np.concatenate, zip(*(batch.next_obs for batch in batches), strict=True))],
            [*map(np.concatenate, zip(*(batch.obs for batch in batches), strict=True))],
            {key: joined([batch.fields[key] for batch in batches]) for key in batches[0].fields},
            joined(after) if after else None,
        )

    @property
    def ended(self) -> np.ndarray:
        """In a terminal state, which a time-out is not."""
        return self.done & ~self.interrupted

    @property
    def steps(self) -> range:
        """ML-Agents' self-play counts them."""
        return range(self.ends[-1])

    @cached_property
    def ends(self) -> np.ndarray:
        """The row after each trajectory's last."""
        return self.lengths.cumsum()

    @cached_property
    def starts(self) -> np.ndarray:
        return self.ends - self.lengths

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Of each trajectory's steps, which lie along the last axis."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def results(self) -> np.ndarray:
        """As self-play judges a game, by its last reward: 1, -1, or 0 for a draw and for one that goes on."""
        rewards = self.fields[BufferKey.ENVIRONMENT_REWARDS] + self.fields[BufferKey.GROUP_REWARD]
        return np.sign(rewards[self.ends - 1]) * self.ended

    def where(self, chosen: np.ndarray) -> "Trajectories":
        """`chosen` has a flag for each trajectory."""
        if chosen.all():
            return self
        rows = np.repeat(chosen, self.lengths)
        return Trajectories(
            list(itertools.compress(self.agent_ids, chosen)),
            self.lengths[chosen],
            self.done[chosen],
            self.interrupted[chosen],
            self.left_early[chosen],
            [values[chosen] for values in self.next_obs],
            [values[rows] for values in self.obs],
            {key: values[rows] for key, values in self.fields.items()},
            None if self.next_groupmates is None else self.next_groupmates[chosen],
        )
