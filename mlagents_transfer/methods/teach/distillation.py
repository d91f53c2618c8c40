"""Steps with a teacher's labels beside them, and the updates that make the student follow it."""

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.torch_entities.encoders import Normalizer
from mlagents.trainers.trajectory import ObsUtil
from torch import Tensor

from mlagents_transfer.algorithms.experience import Batch, ExtraKey, as_buffer, to_tensor
from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.replay import Replay, bytes_per_step
from mlagents_transfer.config.layout import Part
from mlagents_transfer.methods.teach.teacher import Labels
from mlagents_transfer.model import losses
from mlagents_transfer.model.adam import Adam
from mlagents_transfer.model.cost import actor_operations, cost

BATCH_SIZE = 32
_MAX_STEPS = 50_000
_MAX_BYTES = 2**30
_MAX_COUNT = 10**7
_SPREAD_WEIGHT = 0.01
_MIN_SPREAD = 0.02
_CAMERA_NOISE_SHARE = 0.4  # of the teacher's. What a student misreads in a picture adds the rest.
_LABEL_KEYS = (ExtraKey.TEACHER_CONTINUOUS, ExtraKey.TEACHER_NOISE, ExtraKey.TEACHER_DISCRETE)


class Distillation:
    def __init__(self, learner: Learner) -> None:
        self.learner, policy = learner, learner.policy
        size = bytes_per_step(policy.behavior_spec, policy.m_size, policy.sequence_length)
        self.replay = Replay(max(min(_MAX_STEPS, int(_MAX_BYTES / size)), BATCH_SIZE), policy.sequence_length)
        self.adam = Adam(learner.networks.trainable(Part.ENCODER, Part.POLICY))
        has_camera = any(len(sensor.shape) == 3 for sensor in policy.behavior_spec.observation_specs)
        self._noise_share = _CAMERA_NOISE_SHARE if has_camera else 1.0
        self._operations = actor_operations(policy.actor, policy.behavior_spec)

    def add(self, steps: AgentBuffer, labels: Labels | None = None) -> None:
        """Without labels, the steps wait for `relabel`."""
        continuous = steps[BufferKey.CONTINUOUS_ACTION]
        labels = labels or Labels(continuous, continuous, steps[BufferKey.DISCRETE_ACTION])
        self.replay.append(as_buffer(dict(steps.items()) | dict(zip(_LABEL_KEYS, labels, strict=True))))

    def relabel(self, labels: Labels) -> None:
        """New labels on all steps ever added, oldest first."""
        real = self.replay[BufferKey.MASKS]
        for key, values in zip(_LABEL_KEYS, labels, strict=True):
            column = self.replay[key]
            column[real] = values[-real.sum() :]
            self.replay[key] = column

    def settle_normalizers(self, from_store: bool = True) -> None:
        """Make the stored steps' statistics, or else their own, weigh as much as the whole run.

        A young normaliser goes on drifting as the agent stops failing, which changes what the student does.
        """
        count = min(self.learner.trainer_settings.max_steps, _MAX_COUNT)
        for index, normalizer in enumerate(self.learner.networks.normalizers):
            if not isinstance(normalizer, Normalizer):
                continue
            # It holds a sum of squares, which stock starts at 1.
            variance = normalizer.running_variance / normalizer.normalization_steps
            if from_store:
                obs = to_tensor(self.replay[ObsUtil.get_name_at(index)][self.replay[BufferKey.MASKS]])
                normalizer.running_mean.copy_(obs.mean(0))
                variance = obs.var(0, correction=0) + 1 / len(obs)
            normalizer.running_variance.copy_(variance * count)
            normalizer.normalization_steps.fill_(count)

    def step(self, learning_rate: float, batch_size: int = BATCH_SIZE) -> float:
        """One update. Returns its cost."""
        batch = self.learner.batch(self.replay.sample_mini_batch(batch_size, next_obs=False))
        loss, monitor = self._loss(batch), self.learner.monitor
        self.adam.minimize(loss, learning_rate)
        monitor.record({"Losses/Imitation Loss": loss})
        monitor.gradient_steps += 1
        return cost(3 * max(batch_size, self.replay.sequence_length) * self._operations)

    def _loss(self, batch: Batch) -> Tensor:
        actor = self.learner.policy.actor
        z = self.learner.networks.encoder(batch.obs).sample()
        student = actor.distribution(batch.obs, z, batch.action_mask, batch.memory)
        # In the scene's units, which both algorithms share. PPO's clip is left out: it has no gradient.
        if actor.action_model.squash:
            action = torch.tanh(student.mean)
            log_std = student.log_std + (1 - action.detach().square()).clamp(min=0.1).log()
        else:
            action, log_std = student.mean / 3, student.log_std - np.log(3)
        rows = losses.squared_error(action, batch[ExtraKey.TEACHER_CONTINUOUS]).sum(1)
        rows = rows + _SPREAD_WEIGHT * losses.gaussian_nll(
            self._noise_share * batch[ExtraKey.TEACHER_NOISE].abs() + _MIN_SPREAD, log_std
        )
        for index, branch in enumerate(student.branches):
            rows = rows - branch.gather(1, batch[ExtraKey.TEACHER_DISCRETE][:, index, None].long()).squeeze(1)
        return losses.masked_mean(rows, batch.mask)
