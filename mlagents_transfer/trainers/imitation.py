"""Teaching: the student always acts, and learns what the teacher would have done in its place (DAgger).

So every recorded action and log-probability is the student's own, and PPO's ratios stay valid.
"""

from typing import Any

from mlagents_envs.logging_util import get_logger

from mlagents_transfer.trainers.fade import Fade
from mlagents_transfer.trainers.lessons import BATCH_SIZE, Lessons
from mlagents_transfer.trainers.optimizer import LatentOptimizer
from mlagents_transfer.trainers.phase import Arrival, Phase
from mlagents_transfer.trainers.score import Tally
from mlagents_transfer.transfer.matching import Link
from mlagents_transfer.transfer.teacher import Teacher, linked_obs

logger = get_logger(__name__)

_LEARNING_RATE, _STEPS_PER_UPDATE, _STEPS_PER_SCORE = 1e-3, 4, 1000


class Imitation(Phase):
    def __init__(
        self,
        behavior: str,
        optimizer: LatentOptimizer,
        teacher: Teacher,
        links: list[Link],
        fade: Fade,
        taught: bool = False,
    ) -> None:
        """`links` lead from the teacher's sensors to the scene's. A `taught` student knows its lessons."""
        self._behavior, self._optimizer, self._teacher, self._links = behavior, optimizer, teacher, links
        self._fade, self._taught = fade, taught
        self._lessons, self._tally = Lessons(optimizer), Tally(optimizer.trainer_settings)
        self._due = 0.0

    @classmethod
    def from_state(cls, behavior: str, optimizer: LatentOptimizer, state: dict[str, Any]) -> "Imitation":
        teacher = Teacher.from_state(state["teacher"], optimizer.policy)
        links = [Link(int(sensor), tuple(columns)) for sensor, columns in state["links"]]
        phase = cls(
            behavior, optimizer, teacher, links, Fade.from_state(state["fade"]), bool(state["taught"])
        )
        phase._lessons.adam.load_state_dict(state["adam"])
        return phase

    def state_dict(self) -> dict[str, Any]:
        if self._fade.is_over(self._optimizer.policy.get_current_step()):
            return {}
        return {
            "teacher": self._teacher.state_dict(),
            "links": [tuple(link) for link in self._links],
            "fade": self._fade.state_dict(),
            "taught": self._taught,
            "adam": self._lessons.adam.state_dict(),
        }

    def pace(self, step: int) -> float:
        return self._fade.pace(step)

    def observe(self, arrival: Arrival) -> bool:
        step = self._optimizer.policy.get_current_step()
        if self._fade.is_over(step):
            self._lessons.replay.reset_agent()
        else:
            self._tally.add(*arrival.outcome)
            if self._tally.has(_STEPS_PER_SCORE) and self._fade.recalled_by(self._tally.take(), step):
                logger.info(f"{self._behavior} got worse by step {step:,}, so its teacher is back.")
        self._optimizer.after.record({"Policy/Teacher Weight": self._fade.weight(step)})
        if weight := self._fade.weight(step):
            self._learn(arrival, weight)
        return False

    def _learn(self, arrival: Arrival, weight: float) -> None:
        trajectory, lessons = arrival.trajectory, self._lessons
        obs = linked_obs(trajectory, self._links)
        lessons.add(
            arrival.steps, self._teacher.advise(obs, arrival.allowed, trajectory.agent_id, arrival.began)
        )
        if trajectory.done_reached:
            self._teacher.memories.pop(trajectory.agent_id, None)
        if lessons.replay.num_experiences < BATCH_SIZE or (self._taught and weight == 1):
            return
        if weight < 1 and not self._taught:
            self._taught = True
            lessons.settle_normalizers()
        # Adam ignores the scale of a loss, so the weight thins out the steps and shortens them.
        self._due += weight * len(trajectory.steps) / _STEPS_PER_UPDATE
        while self._due >= 1:
            self._due -= 1
            lessons.practise(weight * _LEARNING_RATE)
