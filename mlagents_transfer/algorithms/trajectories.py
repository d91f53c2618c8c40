"""Trajectories of many agents, end to end in whole arrays."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from mlagents.trainers.buffer import BufferKey

from mlagents_transfer.algorithms.groups import joined

Arrays = dict[Any, np.ndarray]  # by the keys of an `AgentBuffer`


class BatchLimits(NamedTuple):
    """In steps. A pass over a few costs as much as one over a thousand, so trajectories wait for others."""

    fewest: int = 0  # a smaller batch waits, however many messages that takes
    most: int = 1000  # one of this size waits no longer


NO_WAITING = BatchLimits(most=0)


@dataclass(frozen=True)
class Trajectories:
    # One entry for each trajectory:
    agent_ids: list[str]
    lengths: np.ndarray
    done: np.ndarray
    interrupted: np.ndarray  # by a time-out
    left_early: np.ndarray  # done while a groupmate goes on, so that it misses the group's later rewards
    players: np.ndarray  # as the ledger numbers them
    began_at: np.ndarray  # by `time.perf_counter()`
    next_obs: list[np.ndarray]  # after its last step, for each of the scene's sensors
    # One row for each step:
    obs: list[np.ndarray]
    fields: Arrays  # actions, log-probabilities, rewards, and any masks, memories and groupmates
    next_groupmates: np.ndarray | None = None  # for each trajectory, if `fields` has groupmates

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
            np.concatenate([batch.players for batch in batches]),
            np.concatenate([batch.began_at for batch in batches]),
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
            self.players[chosen],
            self.began_at[chosen],
            [values[chosen] for values in self.next_obs],
            [values[rows] for values in self.obs],
            {key: values[rows] for key, values in self.fields.items()},
            None if self.next_groupmates is None else self.next_groupmates[chosen],
        )
