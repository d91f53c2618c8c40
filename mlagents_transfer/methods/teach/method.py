"""`teach`: the student always acts, and learns what the teacher would have done in its place (DAgger).

So every recorded action and log-probability is the student's own, and PPO's ratios stay valid.
"""

from collections import deque
from typing import Any

from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.algorithms.rollout import Rollout
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.method import Method, Transfer
from mlagents_transfer.methods.score import Trial
from mlagents_transfer.methods.teach.distillation import BATCH_SIZE, Distillation
from mlagents_transfer.methods.teach.fade import Fade, default_length
from mlagents_transfer.methods.teach.teacher import Teacher, linked_obs
from mlagents_transfer.model.cost import SLICE
from mlagents_transfer.scene.matching import Link, listed
from mlagents_transfer.scene.spec import sensors_of

logger = get_logger(__name__)

_LEARNING_RATE = 1e-3
_STEPS_PER_UPDATE = 4
_STEPS_PER_SCORE = 1000


class Teach(Method):
    name = "teach"
    reason = "since the source can still see, but its network does not fit"
    keys = ("sensor_map", "teacher_sensors", "teacher_steps")

    def __init__(
        self, learner: Learner, teacher: Teacher, links: list[Link], fade: Fade, taught: bool = False
    ) -> None:
        """`links` lead from the teacher's sensors to the scene's. A `taught` student needs no first half."""
        super().__init__(learner)
        self._teacher, self._links = teacher, links
        self._fade, self._taught = fade, taught
        self._distillation, self._trial = Distillation(learner), self._new_trial()
        self._due = 0.0
        self._owed: deque[int] = deque()  # for each update still to make, the step at which it fell due
        self._first_step = learner.step

    @classmethod
    def obstacles(cls, transfer: Transfer) -> list[str]:
        return transfer.mapping.obstacles() or transfer.action_obstacles()

    @classmethod
    def start(cls, transfer: Transfer, learner: Learner) -> Method:
        learner.adopt_temperature(transfer.source.log_temperature())
        teacher = Teacher(transfer.mapped_source.export(), learner.policy)
        length = learner.hyperparameters.teacher_steps or default_length(learner)
        return cls(learner, teacher, list(transfer.mapping.links.values()), Fade(0, length, length))

    @classmethod
    def resume(cls, state: dict[str, Any], learner: Learner) -> Method:
        behavior = learner.behavior
        teacher = Teacher.from_state(state["teacher"], learner.policy)
        links = [Link(int(sensor), tuple(columns)) for sensor, columns in state["links"]]
        fade = Fade.from_state(state["fade"])
        if not _sees_as_before(behavior, teacher, links, state.get("scene"), learner.policy):
            if fade.weight(learner.step):
                raise UserError(
                    f"{behavior} cannot resume: its teacher's sensors have changed. The teacher reads "
                    f"[{listed(teacher.sensors)}], and the scene has "
                    f"[{listed(sensors_of(learner.policy.scene))}]. "
                    "Put them back as they were, or start a new run from this one with --initialize-from."
                )
            logger.info(f"{behavior} goes on without its teacher, whose sensors have changed.")
            return Method(learner)
        method = cls(learner, teacher, links, fade, bool(state["taught"]))
        method._distillation.adam.load_state_dict(state["adam"])
        return method

    def state_dict(self) -> dict[str, Any]:
        if self._fade.is_over(self.learner.step):
            return {}
        return {
            "teacher": self._teacher.state_dict(),
            "links": [tuple(link) for link in self._links],
            "scene": _read_sensors(self._links, self.learner.policy),
            "fade": self._fade.state_dict(),
            "taught": self._taught,
            "adam": self._distillation.adam.state_dict(),
        }

    def actor_rate_scale(self, step: int) -> float:
        """RL waits for the updates that are owed."""
        return self._fade.actor_rate_scale(self._owed[0] if self._owed else step)

    def take_in(self, rollout: Rollout) -> None:
        step = self.learner.step
        if self._fade.is_over(step) and not self._owed:
            self._distillation.replay.reset_agent()
        elif not self.learner.trainer_settings.self_play:  # where a return says nothing of skill
            self._judge(rollout, step)
        self.learner.monitor.record({"Policy/Teacher Weight": self._fade.weight(step)})
        if self._fade.weight(step):
            self._label(rollout, step)

    def work(self) -> None:
        spent = 0.0
        while self._owed and spent < SLICE:
            step = self._owed.popleft()
            weight = self._fade.weight(step)
            if weight < 1 and not self._taught:
                self._taught = True
                # After a resume, the store may hold only the last few steps.
                self._distillation.settle_normalizers(from_store=2 * self._first_step <= step)
            spent += self._distillation.step(weight * _LEARNING_RATE)

    def _new_trial(self) -> Trial:
        return Trial(self.learner.trainer_settings, self.learner.policy.under_way, _STEPS_PER_SCORE)

    def _judge(self, rollout: Rollout, step: int) -> None:
        self._trial.add(rollout)
        if (score := self._trial.score()) is not None:
            self._trial = self._new_trial()
            if not self._fade.is_over(step) and self._fade.recalled_by(score, step):
                self._owed.clear()
                logger.info(f"{self.learner.behavior} got worse by step {step:,}, so its teacher is back.")

    def _label(self, rollout: Rollout, step: int) -> None:
        trajectory, distillation, weight = rollout.trajectory, self._distillation, self._fade.weight(step)
        obs = linked_obs(trajectory, self._links)
        distillation.add(
            rollout.steps, self._teacher.label(obs, rollout.allowed, trajectory.agent_id, rollout.began)
        )
        if trajectory.done_reached:
            self._teacher.memories.pop(trajectory.agent_id, None)
        if distillation.replay.num_experiences < BATCH_SIZE or (self._taught and weight == 1):
            return
        # Adam ignores the scale of a loss, so the weight thins out the steps and shortens them.
        updates, self._due = divmod(self._due + weight * len(trajectory.steps) / _STEPS_PER_UPDATE, 1)
        self._owed.extend([step] * int(updates))


def _read_sensors(links: list[Link], policy: LatentPolicy) -> list[tuple[str, tuple[int, ...]]]:
    scene = sensors_of(policy.scene)
    return [(scene[link.sensor].name, scene[link.sensor].shape) for link in links]


def _sees_as_before(
    behavior: str, teacher: Teacher, links: list[Link], stored: list[Any] | None, policy: LatentPolicy
) -> bool:
    scene = sensors_of(policy.scene)
    if any(link.sensor >= len(scene) for link in links):
        return False
    if stored is not None:
        return stored == _read_sensors(links, policy)
    # The first release did not record the scene, so a sensor that is larger may always have been.
    for link, sensor in zip(links, teacher.sensors, strict=True):
        found = scene[link.sensor]
        if found.shape[1:] != sensor.shape[1:] or max(link.columns) >= found.shape[0]:
            return False
        if link.sensor in policy.hidden and found.shape != sensor.shape:
            logger.warning(
                f"{behavior}: the teacher reads only part of {found}. If that sensor has changed since the "
                "run began, stop and put it back."
            )
    return True
