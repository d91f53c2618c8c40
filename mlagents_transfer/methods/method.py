"""What a run does differently in its first steps after a transfer."""

from typing import Any, NamedTuple

import numpy as np
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.trajectory import Trajectory


class Arrival(NamedTuple):
    """A trajectory, and what the trainer has worked out about it."""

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


class Phase:
    """This one changes nothing."""

    first_update_at = 0
    holds_updates = False

    def pace(self, step: int) -> float:
        """A factor on the learning rate with which RL and the models move the actor."""
        return 1.0

    def observe(self, arrival: Arrival) -> bool:
        """True if the critic or the policy has jumped, so that what PPO has stored no longer holds."""
        return False

    def work(self) -> bool:
        """One slice of whatever takes long. It returns as `observe` does."""
        return False

    def state_dict(self) -> dict[str, Any]:
        """Empty once the phase is over."""
        return {}
