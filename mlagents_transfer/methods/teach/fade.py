"""When a teacher leaves."""

from dataclasses import dataclass
from typing import Any

from mlagents_transfer.algorithms.learner import Learner


def default_length(learner: Learner) -> int:
    wanted = max(24_000, 3 * learner.warm_up_steps, learner.value_horizon_steps)
    return max(min(wanted, 3 * learner.trainer_settings.max_steps // 4), 1)


@dataclass
class Fade:
    """The teacher leads for half of `length`, and leaves over the other half."""

    start: int
    length: int

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Fade":
        return cls(int(state["start"]), max(int(state["length"]), 1))

    def state_dict(self) -> dict[str, Any]:
        return {"start": self.start, "length": self.length}

    def actor_rate_scale(self, step: int) -> float:
        return min(max(2 * (step - self.start) / self.length - 1, 0.0), 1.0)

    def weight(self, step: int) -> float:
        """It lingers near 0, where the student first strays far enough to fail."""
        return (1 - self.actor_rate_scale(step)) ** 2

    def is_over(self, step: int) -> bool:
        return step >= self.start + self.length
