"""After the trials: the best student's policy waits for the critic, and RL then takes over."""

from typing import Any

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.methods.method import Method
from mlagents_transfer.methods.teach.fade import Fade


class HandOver(Method):
    def __init__(self, learner: Learner, fade: Fade) -> None:
        super().__init__(learner)
        self._fade = fade

    @property
    def has_skill(self) -> bool:
        return True

    def actor_rate_scale(self, step: int) -> float:
        return self._fade.actor_rate_scale(step)

    def state_dict(self) -> dict[str, Any]:
        return {} if self._fade.is_over(self.learner.step) else {"hand_over": self._fade.state_dict()}
