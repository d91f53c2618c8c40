"""One agent's trajectory, and what the trainer has worked out about it."""

from typing import NamedTuple

import numpy as np
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.trajectory import Trajectory


class Rollout(NamedTuple):
    trajectory: Trajectory
    steps: AgentBuffer
    began: bool  # at the start of an episode
    rewards: dict[str, np.ndarray]  # by signal
    values: np.ndarray  # (signals, steps + 1)

    @property
    def ended(self) -> bool:
        """In a terminal state, which a time-out is not."""
        return self.trajectory.done_reached and not self.trajectory.interrupted

    @property
    def outcome(self) -> tuple[float, int, bool]:
        """The scene's reward, the steps, and `ended`."""
        return float(self.steps[BufferKey.ENVIRONMENT_REWARDS].sum()), self.steps.num_experiences, self.ended

    @property
    def allowed(self) -> np.ndarray | None:
        """(steps, all options)"""
        return np.asarray(self.steps[BufferKey.ACTION_MASK]) if BufferKey.ACTION_MASK in self.steps else None
