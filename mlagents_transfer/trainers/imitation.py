"""Teaching: the student always acts, and learns what the teacher would have done in its place (DAgger).

So every recorded action and log-probability is the student's own, and PPO's ratios stay valid.
"""

from typing import Any

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.settings import TrainerSettings
from mlagents.trainers.trajectory import Trajectory
from torch import Tensor

from mlagents_transfer.config.layout import Part
from mlagents_transfer.model import losses
from mlagents_transfer.trainers import warm_up
from mlagents_transfer.trainers.adam import Adam
from mlagents_transfer.trainers.experience import Batch, as_buffer
from mlagents_transfer.trainers.optimizer import LatentOptimizer
from mlagents_transfer.trainers.phase import Phase
from mlagents_transfer.trainers.replay import Replay, bytes_per_step
from mlagents_transfer.transfer.teacher import Teacher

_LEARNING_RATE, _BATCH_SIZE, _STEPS_PER_UPDATE = 1e-3, 32, 4
_MAX_LESSONS, _MAX_LESSON_BYTES = 50_000, 2**30
_SPREAD_WEIGHT, _MIN_SPREAD = 0.01, 0.02
_NOISE = BufferKey.NEXT_CONT_ACTION  # an `AgentBuffer` takes only stock's keys, and this one is spare


def default_length(settings: TrainerSettings) -> int:
    return max(min(max(40_000, 5 * warm_up.default_length(settings)), settings.max_steps // 2), 1)


class Imitation(Phase):
    def __init__(self, optimizer: LatentOptimizer, teacher: Teacher, length: int) -> None:
        self._optimizer, self._teacher, self._length = optimizer, teacher, length
        policy = optimizer.policy
        size = bytes_per_step(policy.behavior_spec, policy.m_size, policy.sequence_length)
        self._lessons = Replay(
            max(min(_MAX_LESSONS, int(_MAX_LESSON_BYTES / size)), _BATCH_SIZE), policy.sequence_length
        )
        self.adam = Adam(optimizer.networks.trainable(Part.ENCODER, Part.POLICY))
        self._due = 0.0

    def weight(self, step: int) -> float:
        """The teacher's share: all for the first half, then falling in a line to none."""
        return min(max(2 * (1 - step / self._length), 0.0), 1.0)

    def pace(self, step: int) -> float:
        return 1 - self.weight(step)

    def observe(
        self, trajectory: Trajectory, steps: AgentBuffer, rewards: dict[str, np.ndarray], values: np.ndarray
    ) -> bool:
        weight, after = self.weight(self._optimizer.policy.get_current_step()), self._optimizer.after
        after.record({"Policy/Teacher Weight": weight})
        if not weight:
            self._lessons.reset_agent()
            return False
        allowed = np.asarray(steps[BufferKey.ACTION_MASK]) if BufferKey.ACTION_MASK in steps else None
        advice = self._teacher.advise(trajectory, allowed)
        labels = {
            BufferKey.CONTINUOUS_ACTION: advice.continuous,
            _NOISE: advice.noise,
            BufferKey.DISCRETE_ACTION: advice.discrete,
        }
        self._lessons.append(as_buffer(dict(steps.items()) | labels))
        # Adam ignores the scale of a loss, so the weight thins out the steps and shortens them.
        self._due += weight * steps.num_experiences / _STEPS_PER_UPDATE
        while self._due >= 1 and self._lessons.num_experiences >= _BATCH_SIZE:
            self._due -= 1
            loss = self._loss(
                self._optimizer.batch(self._lessons.sample_mini_batch(_BATCH_SIZE, next_obs=False))
            )
            self.adam.minimize(loss, weight * _LEARNING_RATE)
            after.record({"Losses/Imitation Loss": loss})
            after.gradient_steps += 1
        return False

    def end_episodes(self) -> None:
        self._teacher.memories.clear()

    def state_dict(self) -> dict[str, Any]:
        if not self.weight(self._optimizer.policy.get_current_step()):
            return {}
        return {"length": self._length, "teacher": self._teacher.state_dict(), "adam": self.adam.state_dict()}

    def _loss(self, batch: Batch) -> Tensor:
        actor = self._optimizer.policy.actor
        z = self._optimizer.networks.encoder(batch.obs).sample()
        student = actor.distribution(batch.obs, z, batch.action_mask, batch.memory)
        # In the scene's units, which both algorithms share. PPO's clip is left out: it has no gradient.
        if actor.action_model.squash:
            action = torch.tanh(student.mean)
            log_std = student.log_std + (1 - action.detach().square()).clamp(min=0.1).log()
        else:
            action, log_std = student.mean / 3, student.log_std - np.log(3)
        rows = losses.squared_error(action, batch.continuous).sum(1)
        rows = rows + _SPREAD_WEIGHT * losses.gaussian_nll(batch[_NOISE].abs() + _MIN_SPREAD, log_std)
        for index, branch in enumerate(student.branches):
            rows = rows - branch.gather(1, batch.discrete[:, index, None]).squeeze(1)
        return losses.masked_mean(rows, batch.mask)
