"""Steps with a teacher's advice beside them, and the updates that make the student follow it."""

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.torch_entities.encoders import Normalizer
from mlagents.trainers.trajectory import ObsUtil
from torch import Tensor

from mlagents_transfer.algorithms.experience import Batch, as_buffer, to_tensor
from mlagents_transfer.algorithms.learner import LatentOptimizer
from mlagents_transfer.algorithms.replay import Replay, bytes_per_step
from mlagents_transfer.config.layout import Part
from mlagents_transfer.methods.teach.teacher import Advice
from mlagents_transfer.model import losses
from mlagents_transfer.model.adam import Adam
from mlagents_transfer.model.cost import actor_operations, cost

BATCH_SIZE = 32
_MAX_STEPS, _MAX_BYTES, _MAX_COUNT = 50_000, 2**30, 10**7
_SPREAD_WEIGHT, _MIN_SPREAD = 0.01, 0.02
_NOISE = BufferKey.NEXT_CONT_ACTION  # an `AgentBuffer` takes only stock's keys, and this one is spare
_ADVICE_KEYS = (BufferKey.CONTINUOUS_ACTION, _NOISE, BufferKey.DISCRETE_ACTION)


class Lessons:
    def __init__(self, optimizer: LatentOptimizer) -> None:
        self._optimizer, policy = optimizer, optimizer.policy
        size = bytes_per_step(policy.behavior_spec, policy.m_size, policy.sequence_length)
        self.replay = Replay(max(min(_MAX_STEPS, int(_MAX_BYTES / size)), BATCH_SIZE), policy.sequence_length)
        self.adam = Adam(optimizer.networks.trainable(Part.ENCODER, Part.POLICY))
        self._operations = actor_operations(policy.actor, policy.behavior_spec)

    def add(self, steps: AgentBuffer, advice: Advice | None = None) -> None:
        """Without advice, the steps wait for `revise`."""
        continuous = steps[BufferKey.CONTINUOUS_ACTION]
        advice = advice or Advice(continuous, continuous, steps[BufferKey.DISCRETE_ACTION])
        self.replay.append(as_buffer(dict(steps.items()) | dict(zip(_ADVICE_KEYS, advice, strict=True))))

    def revise(self, advice: Advice) -> None:
        """New advice on all steps ever added, oldest first."""
        real = self.replay[BufferKey.MASKS]
        for key, values in zip(_ADVICE_KEYS, advice, strict=True):
            column = self.replay[key]
            column[real] = values[-real.sum() :]
            self.replay[key] = column

    def settle_normalizers(self, from_lessons: bool = True) -> None:
        """Make the lessons' statistics, or else their own, weigh as much as the whole run.

        A young normaliser goes on drifting as the agent stops failing, which changes what the student does.
        """
        count = min(self._optimizer.trainer_settings.max_steps, _MAX_COUNT)
        for index, normalizer in enumerate(self._optimizer.networks.normalizers):
            if not isinstance(normalizer, Normalizer):
                continue
            # It holds a sum of squares, which stock starts at 1.
            variance = normalizer.running_variance / normalizer.normalization_steps
            if from_lessons:
                obs = to_tensor(self.replay[ObsUtil.get_name_at(index)][self.replay[BufferKey.MASKS]])
                normalizer.running_mean.copy_(obs.mean(0))
                variance = obs.var(0, correction=0) + 1 / len(obs)
            normalizer.running_variance.copy_(variance * count)
            normalizer.normalization_steps.fill_(count)

    def practise(self, learning_rate: float, batch_size: int = BATCH_SIZE) -> float:
        """One update. Returns its cost."""
        batch = self._optimizer.batch(self.replay.sample_mini_batch(batch_size, next_obs=False))
        loss, after = self._loss(batch), self._optimizer.after
        self.adam.minimize(loss, learning_rate)
        after.record({"Losses/Imitation Loss": loss})
        after.gradient_steps += 1
        return cost(3 * max(batch_size, self.replay.sequence_length) * self._operations)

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
