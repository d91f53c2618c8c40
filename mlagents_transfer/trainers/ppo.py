"""The `ppo_transfer` trainer."""

from typing import Any

import numpy as np
from mlagents.trainers.buffer import BufferKey, RewardSignalUtil
from mlagents.trainers.trainer.on_policy_trainer import OnPolicyTrainer
from mlagents.trainers.trainer.trainer_utils import get_gae

from mlagents_transfer.algorithms.ppo import LOG_PROBS, PPOOptimizer
from mlagents_transfer.algorithms.replay import Replay
from mlagents_transfer.config.settings import PPO
from mlagents_transfer.methods.method import Arrival
from mlagents_transfer.trainers.trainer import LatentTrainer

# In units of buffer_size: a model buffer above the first is cut to a random part of the second size.
_MODEL_BUFFER_LIMIT, _MODEL_BUFFER_KEPT = 10, 5


class PPOTransferTrainer(LatentTrainer, OnPolicyTrainer):
    VALUE_STAT = "Policy/{} Value Estimate"
    optimizer: PPOOptimizer

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.update_buffer = Replay(sequence_length=self.sequence_length)
        self.model_buffer = Replay(sequence_length=self.sequence_length) if self.plan.model_buffer else None

    @staticmethod
    def get_trainer_name() -> str:
        return PPO

    def create_optimizer(self) -> PPOOptimizer:
        return PPOOptimizer(self.brain_name, self.policy, self.trainer_settings, self.plan)

    def _store(self, arrival: Arrival) -> None:
        trajectory, steps, _, rewards, values = arrival
        if self.model_buffer is not None:
            self.model_buffer.append(steps)
        advantages = []
        for (name, signal), value in zip(self.optimizer.reward_signals.items(), values, strict=True):
            bootstrap = 0.0 if arrival.ended and not signal.ignore_done else value[-1]
            advantage = get_gae(
                rewards[name], value[:-1], bootstrap, signal.gamma, self.hyperparameters.lambd
            )
            steps[RewardSignalUtil.returns_key(name)] = (advantage + value[:-1]).astype(np.float32)
            advantages.append(advantage)
        steps[BufferKey.ADVANTAGES] = np.mean(advantages, axis=0, dtype=np.float32)
        probs = [step.action_probs for step in trajectory.steps]
        steps[LOG_PROBS] = np.hstack(
            [np.array([p.continuous for p in probs]), np.array([p.discrete for p in probs])]
        )
        self.update_buffer.append(steps)

    def _forget_values(self) -> None:
        self._clear_update_buffer()

    def _update_policy(self) -> bool:
        self.cumulative_returns_since_policy_update.clear()
        self.optimizer.update_from(self.update_buffer, self.model_buffer)
        self._clear_update_buffer()
        size = self.hyperparameters.buffer_size
        if self.model_buffer is not None and self.model_buffer.num_experiences > _MODEL_BUFFER_LIMIT * size:
            self.model_buffer = self.model_buffer.thinned(_MODEL_BUFFER_KEPT * size)
        return True
