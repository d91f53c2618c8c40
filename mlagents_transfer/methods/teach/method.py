"""`teach`: the student always acts, and learns what the teacher would have done in its place (DAgger).

So every recorded action and log-probability is the student's own, and PPO's ratios stay valid.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any

from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.rollout import Rollout
from mlagents_transfer.checkpoint.mappings import mapping_state, read_format_1_mapping, read_mapping
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.method import MAPPING_KEYS, Method, give_up
from mlagents_transfer.methods.teach.distillation import BATCH_SIZE, Distillation
from mlagents_transfer.methods.teach.fade import Fade, default_length
from mlagents_transfer.methods.teach.teacher import Teacher, in_scene
from mlagents_transfer.methods.transfer import Transfer, map_temperature
from mlagents_transfer.model.cost import SLICE
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.names import listed
from mlagents_transfer.scene.spec import SensorSpec, actions_of, sensors_of

logger = get_logger(__name__)

_LEARNING_RATE = 1e-3
_STEPS_PER_UPDATE = 4


class Teach(Method):
    name = "teach"
    action = "imitate the old agent"
    reason = "since that can still see, but its network does not fit"
    keys = (*MAPPING_KEYS, "teacher_sensors", "teacher_steps")

    def __init__(
        self, learner: Learner, teacher: Teacher, mapping: SceneMapping, fade: Fade, taught: bool = False
    ) -> None:
        """A `taught` student needs no first half."""
        super().__init__(learner)
        self._teacher, self._mapping = teacher, mapping
        self._fade, self._taught = fade, taught
        self._distillation = Distillation(learner)
        self._due = 0.0
        self._has_left = False
        self._owed: deque[int] = deque()  # for each update still to make, the step at which it fell due
        self._first_step = learner.step

    @classmethod
    def obstacles(cls, transfer: Transfer) -> list[str]:
        return transfer.mapping.obstacles()

    @classmethod
    def start(cls, transfer: Transfer, learner: Learner) -> Method:
        source, mapping = transfer.mapped_source, transfer.mapping
        if transfer.is_untrained and not learner.hyperparameters.teacher_steps:
            return give_up(learner, "imitate", "that never improved, and acts at random")
        learner.adopt_temperature(map_temperature(source.log_temperature(), mapping.actions))
        teacher = Teacher(source.export(), learner.policy.seed, source.actions)
        length = learner.hyperparameters.teacher_steps or default_length(learner)
        return cls(learner, teacher, mapping, Fade(0, length))

    @classmethod
    def resume(cls, state: dict[str, Any], learner: Learner) -> Method:
        behavior, scene = learner.behavior, sensors_of(learner.policy.scene)
        mapping = read_mapping(state["mapping"]) if "mapping" in state else None
        actions = mapping.actions.source if mapping else actions_of(learner.policy.scene)
        teacher = Teacher.from_state(state["teacher"], learner.policy.seed, actions)
        mapping = mapping or _format_1_mapping(state["links"], teacher, learner)
        fade = Fade.from_state(state["fade"])
        if mapping is None or not _sees_as_before(mapping, scene):
            if fade.weight(learner.step):
                raise UserError(
                    f"{behavior} cannot resume: its teacher's sensors have changed. The teacher reads "
                    f"[{listed(teacher.sensors)}], and the scene has [{listed(scene)}]. "
                    "Put them back as they were, or start a new run from this one with --initialize-from."
                )
            logger.info(f"{behavior} goes on without its teacher, whose sensors have changed.")
            return Method(learner)
        method = cls(learner, teacher, mapping, fade, bool(state["taught"]))
        method._distillation.adam.load_state_dict(state["adam"])
        return method

    def state_dict(self) -> dict[str, Any]:
        if self._fade.is_over(self.learner.step):
            return {}
        return {
            "teacher": self._teacher.state_dict(),
            "mapping": mapping_state(self._mapping),
            "fade": self._fade.state_dict(),
            "taught": self._taught,
            "adam": self._distillation.adam.state_dict(),
        }

    @property
    def wants_rollouts(self) -> bool:
        return not self._has_left

    @property
    def has_skill(self) -> bool:
        return not self.is_teaching

    @property
    def is_teaching(self) -> bool:
        return not self._taught and self._fade.weight(self._owed[0] if self._owed else self.learner.step) == 1

    def actor_rate_scale(self, step: int) -> float:
        """RL waits for the updates that are owed."""
        return self._fade.actor_rate_scale(self._owed[0] if self._owed else step)

    def take_in(self, rollout: Rollout) -> None:
        step = rollout.step
        if self._fade.is_over(step) and not self._owed:
            self._distillation.replay.reset_agent()
            self._has_left = True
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

    def _label(self, rollout: Rollout, step: int) -> None:
        distillation, weight = self._distillation, self._fade.weight(step)
        obs = self._mapping.source_obs(rollout.scene_obs)
        actions = self._mapping.actions
        allowed = actions.source_mask(rollout.allowed, rollout.length)
        labels = self._teacher.label(obs, allowed, rollout.agent_id, rollout.began)
        distillation.add(rollout.steps, in_scene(labels, actions, rollout.allowed))
        if rollout.done:
            self._teacher.memories.pop(rollout.agent_id, None)
        if distillation.replay.num_experiences < BATCH_SIZE or (self._taught and weight == 1):
            return
        # Adam ignores the scale of a loss, so the weight thins out the steps and shortens them.
        updates, self._due = divmod(self._due + weight * rollout.length / _STEPS_PER_UPDATE, 1)
        self._owed.extend([step] * int(updates))


def _sees_as_before(mapping: SceneMapping, scene: Sequence[SensorSpec]) -> bool:
    read = [link.sensor for link in mapping.links.values()]
    return all(index < len(scene) and scene[index] == mapping.scene[index] for index in read)


def _format_1_mapping(links: list[Any], teacher: Teacher, learner: Learner) -> SceneMapping | None:
    """It did not record the scene, so a sensor that is larger than the teacher's may always have been."""
    scene = learner.policy.scene
    mapping = read_format_1_mapping(links, teacher.sensors, sensors_of(scene), actions_of(scene))
    for link in mapping.links.values() if mapping else ():
        sensor = sensors_of(scene)[link.sensor]
        if link.sensor in learner.policy.hidden and len(link.columns) < sensor.columns:
            logger.warning(
                f"{learner.behavior}: the teacher reads only part of {sensor}. If that sensor has changed "
                "since the run began, stop and put it back."
            )
    return mapping
