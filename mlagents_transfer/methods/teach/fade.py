"""When a teacher leaves, and when it comes back.

A good student never fails, so its critic cannot tell one action from another, and RL wanders off until it
does. The teacher stays on call while the critic learns from such lapses.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

from mlagents.trainers.settings import TrainerSettings

from mlagents_transfer.config.settings import PPO
from mlagents_transfer.methods.graft import warm_up
from mlagents_transfer.methods.score import Score

_MAX_RECALLS, _TOLERATED_DROP = 4, 0.1


def default_length(settings: TrainerSettings) -> int:
    wanted, keys = max(40_000, 5 * warm_up.default_length(settings)), settings.hyperparameters
    if settings.trainer_type != PPO:
        # SAC's critic looks one step further ahead each time that its slow copy catches up.
        gamma = max(signal.gamma for signal in settings.reward_signals.values())
        wanted = max(wanted, int(1.5 * keys.steps_per_update / max(keys.tau * (1 - gamma), 1e-9)))
    return max(min(wanted, 3 * settings.max_steps // 4), 1)


@dataclass
class Fade:
    """The teacher leads for half of `length`, leaves over the other half, and is then `on_call`."""

    start: int
    length: int
    on_call: int
    level: Score | None = None  # of the student, when the teacher last led alone
    recalls: int = 0

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Fade":
        level = state["level"] and Score(*map(float, state["level"]))
        length = max(int(state["length"]), 1)
        return cls(int(state["start"]), length, int(state["on_call"]), level, int(state["recalls"]))

    def state_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"level": self.level and tuple(self.level)}

    def pace(self, step: int) -> float:
        return min(max(2 * (step - self.start) / self.length - 1, 0.0), 1.0)

    def weight(self, step: int) -> float:
        """It lingers near 0, where the student first strays far enough to fail."""
        return (1 - self.pace(step)) ** 2

    def is_over(self, step: int) -> bool:
        may_return = self.level is not None and self.recalls < _MAX_RECALLS
        return step >= self.start + self.length + self.on_call * may_return

    def recalled_by(self, score: Score, step: int) -> bool:
        """Take the student's latest score. If it has lost the skill, the second half starts again.

        A fade that was shorter than the call doubles, since RL has shown that it needs the time.
        """
        if self.level is None or not self.pace(step):
            self.level = score
            return False
        floor = self.level.value - _TOLERATED_DROP * abs(self.level.value)
        lost = self.level.beats(score) and score.value < floor
        # Just after a recall, the scores are still those of the lapse.
        if not lost or self.recalls >= _MAX_RECALLS or self.pace(step) < 0.25:
            return False
        self.length = max(self.length, min(2 * self.length, self.on_call))
        self.start, self.recalls = step - self.length // 2 - 1, self.recalls + 1
        return True
