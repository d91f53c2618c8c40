"""The `sac_transfer` trainer."""

from pathlib import Path
from typing import Any

import psutil
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.trainer.off_policy_trainer import OffPolicyTrainer
from mlagents_envs.logging_util import get_logger
from mlagents_envs.timers import timed

from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.algorithms.replay import Replay, bytes_per_step
from mlagents_transfer.algorithms.sac import SACOptimizer
from mlagents_transfer.checkpoint.atomic import atomic_path
from mlagents_transfer.config.settings import SAC
from mlagents_transfer.methods.method import Arrival
from mlagents_transfer.trainers.trainer import LatentTrainer

logger = get_logger(__name__)

REPLAY_NAME = "last_replay_buffer.hdf5"
# Trained critics overfit a nearly empty replay, so a resumed run first gathers this many minibatches.
_REFILL_BATCHES = 20


class SACTransferTrainer(LatentTrainer, OffPolicyTrainer):
    VALUE_STAT = "Policy/{} Value"
    optimizer: SACOptimizer

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        keys = self.hyperparameters
        self.update_buffer = Replay(max(keys.buffer_size, keys.batch_size), self.sequence_length)
        self._first_update_at = keys.buffer_init_steps
        self.update_steps = self.reward_signal_update_steps = 0  # since `_first_update_at`

    @staticmethod
    def get_trainer_name() -> str:
        return SAC

    def create_optimizer(self) -> SACOptimizer:
        return SACOptimizer(self.brain_name, self.policy, self.trainer_settings, self.plan)

    def add_policy(self, parsed_behavior_id: BehaviorIdentifiers, policy: LatentPolicy) -> None:
        super().add_policy(parsed_behavior_id, policy)
        if policy is not self.policy or not self.is_training:
            return
        self._log_replay_size()
        if self.load:
            keys = self.hyperparameters
            if self.checkpoint_replay_buffer:
                self.load_replay_buffer()
            refill = max(keys.buffer_init_steps, min(keys.buffer_size, _REFILL_BATCHES * keys.batch_size))
            self._first_update_at = self._step + max(refill - self.update_buffer.num_experiences, 0)
        self._first_update_at = max(self._first_update_at, self.phase.first_update_at)

    def save_replay_buffer(self) -> None:
        path = Path(self.artifact_path) / REPLAY_NAME
        with atomic_path(path) as partial, open(partial, "wb+") as file:
            self.update_buffer.save_to_file(file)
        logger.info(f"Saved the replay to {path} ({path.stat().st_size:,} bytes).")

    def load_replay_buffer(self) -> None:
        path = Path(self.artifact_path) / REPLAY_NAME
        try:
            with open(path, "rb") as file:
                self.update_buffer.load_from_file(file)
        except (OSError, KeyError, ValueError) as error:
            self.update_buffer.reset_agent()
            logger.warning(f"Cannot load the replay {path}, so it starts empty: {error}")
        else:
            logger.info(f"Loaded {self.update_buffer.num_experiences:,} steps from {path}.")

    def _store(self, arrival: Arrival) -> None:
        # At a time-out stock also replaces the next observation, which no model should see.
        arrival.steps[BufferKey.DONE][-1] = arrival.ended
        self.update_buffer.append(arrival.steps)

    def _due(self, steps_per_update: float) -> int:
        return int((self._step - self._first_update_at) / steps_per_update)

    def _is_ready_update(self) -> bool:
        filled = self.update_buffer.num_experiences >= self.hyperparameters.batch_size
        return (
            filled and not self.phase.holds_updates and self._due(self.steps_per_update) > self.update_steps
        )

    @timed
    def _update_policy(self) -> bool:
        self.cumulative_returns_since_policy_update.clear()
        due = self._due(self.steps_per_update)
        self.optimizer.update_from(self.update_buffer, due - self.update_steps)
        self.update_steps = due
        while self.optimizer.signals_learn and self.reward_signal_update_steps < self._due(
            self.reward_signal_steps_per_update
        ):
            minibatch = self.update_buffer.sample_mini_batch(self.hyperparameters.batch_size)
            self.optimizer.after.record(
                self.optimizer.update_reward_signals(self.optimizer.for_signals(minibatch))
            )
            self.reward_signal_update_steps += 1
        return True

    def _log_replay_size(self) -> None:
        steps = self.update_buffer.capacity
        size = steps * bytes_per_step(self.policy.behavior_spec, self.policy.m_size, self.sequence_length)
        logger.info(
            f"The replay of {self.brain_name} will take {size / 1e6:,.1f} MB when full ({steps:,} steps)."
        )
        available = psutil.virtual_memory().available
        if size * min(self.get_max_steps / steps, 1) > available:
            logger.warning(
                f"The replay of {self.brain_name} will not fit in the {available / 1e6:,.0f} MB of free "
                "memory. Lower buffer_size."
            )
