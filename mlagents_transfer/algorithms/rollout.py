"""Trajectories with what a learner has worked out about them: many for the learner, and one for a method."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from mlagents.trainers.buffer import AgentBuffer, BufferKey

from mlagents_transfer.algorithms.experience import PER_SEQUENCE, as_buffer, is_next
from mlagents_transfer.algorithms.trajectories import Trajectories


class Rollout(NamedTuple):
    agent_id: str
    steps: AgentBuffer  # with one next observation, after the last step
    scene_obs: list[np.ndarray]  # of a teacher's sensors too
    step: int  # the learner's, at its end
    began: bool  # at the start of an episode
    done: bool
    ended: bool  # in a terminal state, which a time-out is not
    rewards: dict[str, np.ndarray]  # by signal
    values: np.ndarray  # (signals, steps + 1)

    @property
    def length(self) -> int:
        return self.steps.num_experiences

    @property
    def outcome(self) -> tuple[float, int, bool]:
        """The scene's reward, the steps, and `ended`."""
        return float(self.steps[BufferKey.ENVIRONMENT_REWARDS].sum()), self.length, self.ended

    @property
    def allowed(self) -> np.ndarray | None:
        """(steps, all options)"""
        return np.asarray(self.steps[BufferKey.ACTION_MASK]) if BufferKey.ACTION_MASK in self.steps else None


class Rollouts(NamedTuple):
    trajectories: Trajectories
    steps: AgentBuffer  # next observations have a row for each trajectory, and memories for each sequence
    began: np.ndarray
    ended: np.ndarray  # with no value to follow. Under POCA, only once the whole group has.
    rewards: dict[str, np.ndarray]
    values: np.ndarray  # (signals, steps)
    next_values: np.ndarray  # (signals, trajectories)

    def each(self, last_step: int, sequence_length: int) -> Iterator[Rollout]:
        batch = self.trajectories
        sequences = np.cumsum([0, *-(-batch.lengths // sequence_length)])
        for index, (start, end) in enumerate(zip(batch.starts.tolist(), batch.ends.tolist(), strict=True)):
            rows = dict.fromkeys(self.steps, slice(start, end))
            rows |= {key: slice(index, index + 1) for key in rows if is_next(key)}
            rows |= {key: slice(*sequences[index : index + 2]) for key in rows if key in PER_SEQUENCE}
            yield Rollout(
                batch.agent_ids[index],
                as_buffer({key: self.steps[key][rows[key]] for key in rows}),
                [values[start:end] for values in batch.obs],
                last_step - int(batch.ends[-1]) + end,
                bool(self.began[index]),
                bool(batch.done[index]),
                bool(self.ended[index]),
                {name: reward[start:end] for name, reward in self.rewards.items()},
                np.hstack([self.values[:, start:end], self.next_values[:, index, None]]),
            )
