"""When a teacher leaves, and when it comes back.

A good student never fails, so its critic cannot tell one action from another, and RL wanders off until it
does. The teacher can be recalled while the critic learns from such lapses.
"""

from dataclasses import dataclass
from typing import Any

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.methods.score import Score

_MAX_RECALLS = 4
_TOLERATED_DROP = 0.1


def default_length(learner: Learner) -> int:
    wanted = max(40_000, 5 * learner.warm_up_steps, learner.value_horizon_steps)
    return max(min(wanted, 3 * learner.trainer_settings.max_steps // 4), 1)


@dataclass
class Fade:
    """The teacher leads for half of `length`, leaves over the other half, and can then be recalled."""

    start: int
    length: int
    recall_steps: int  # for how long
    baseline: Score | None = None  # the student's score when the teacher last led alone
    recalls: int = 0

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Fade":
        baseline = state["level"] and Score(*map(float, state["level"]))
        length = max(int(state["length"]), 1)
        return cls(int(state["start"]), length, int(state["on_call"]), baseline, int(state["recalls"]))

    def state_dict(self) -> dict[str, Any]:
        state = {"start": self.start, "length": self.length, "on_call": self.recall_steps}
        return state | {"level": self.baseline and tuple(self.baseline), "recalls": self.recalls}

    def actor_rate_scale(self, step: int) -> float:
        return min(max(2 * (step - self.start) / self.length - 1, 0.0), 1.0)

    def weight(self, step: int) -> float:
        """It lingers near 0, where the student first strays far enough to fail."""
        return (1 - self.actor_rate_scale(step)) ** 2

    def is_over(self, step: int) -> bool:
        may_return = self.baseline is not None and self.recalls < _MAX_RECALLS
        return step >= self.start + self.length + (self.recall_steps if may_return else 0)

    def recalled_by(self, score: Score, step: int) -> bool:
        """Take the student's latest score. If it has lost the skill, the second half starts again.

        A fade that was shorter than `recall_steps` doubles, since RL has shown that it needs the time.
        """
        if self.baseline is None or not self.actor_rate_scale(step):
            self.baseline = score
            return False
        floor = self.baseline.value - _TOLERATED_DROP * abs(self.baseline.value)
        lost = self.baseline.beats(score) and score.value < floor
        # Just after a recall, the scores are still those of the lapse.
        if not lost or self.recalls >= _MAX_RECALLS or self.actor_rate_scale(step) < 0.25:
            return False
        self.length = max(self.length, min(2 * self.length, self.recall_steps))
        self.start, self.recalls = step - self.length // 2 - 1, self.recalls + 1
        return True
