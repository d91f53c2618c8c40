"""What our two trainers do alike: start, take in a trajectory, report and save."""

from collections import defaultdict
from typing import Any

import numpy as np
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.settings import TrainerSettings
from mlagents.trainers.trainer.rl_trainer import RLTrainer
from mlagents.trainers.trajectory import ObsUtil, Trajectory
from mlagents_envs.base_env import BehaviorSpec
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.config.plan import make_plan
from mlagents_transfer.errors import UserError
from mlagents_transfer.trainers.experience import trajectory_buffer
from mlagents_transfer.trainers.optimizer import LatentOptimizer
from mlagents_transfer.trainers.policy import LatentPolicy
from mlagents_transfer.trainers.saver import Saver

logger = get_logger(__name__)


class LatentTrainer(RLTrainer):
    """Goes before ML-Agents' on-policy or off-policy trainer in a list of bases."""

    policy: LatentPolicy
    optimizer: LatentOptimizer
    model_saver: Saver

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.plan = make_plan(self.trainer_settings, self.brain_name)
        memory = self.trainer_settings.network_settings.memory
        self.sequence_length = memory.sequence_length if memory else 1

    @staticmethod
    def create_model_saver(trainer_settings: TrainerSettings, model_path: str, load: bool) -> Saver:
        return Saver(trainer_settings, model_path, load)

    def create_policy(
        self, parsed_behavior_id: BehaviorIdentifiers, behavior_spec: BehaviorSpec
    ) -> LatentPolicy:
        return LatentPolicy(
            self.seed, behavior_spec, self.trainer_settings.network_settings, self.plan.layout
        )

    def get_policy(self, name_behavior_id: str) -> LatentPolicy:
        return self.policy

    def add_policy(self, parsed_behavior_id: BehaviorIdentifiers, policy: LatentPolicy) -> None:
        if self.policy is not None:
            # Stock starts over with the new team's policy, and exports the first team's untrained one.
            logger.warning(
                f"The teams of {self.brain_name} share one policy. Set self_play to train them as rivals."
            )
            policy.actor = self.policy.actor
            return
        self.policy = self.policies[parsed_behavior_id.behavior_id] = policy
        self.optimizer = self.create_optimizer()
        for name in self.optimizer.reward_signals:
            self.collected_rewards[name] = defaultdict(int)
        self.model_saver.start(self.brain_name, self.optimizer)
        self._step = policy.get_current_step()

    def end_episode(self) -> None:
        super().end_episode()
        self.optimizer.critic_memory_dict.clear()

    def save_model(self) -> None:
        if self.model_saver.optimizer is not None:
            RLTrainer.save_model(self)

    def _write_summary(self, step: int) -> None:
        self.optimizer.after.report()
        super()._write_summary(step)

    def _process_trajectory(self, trajectory: Trajectory) -> None:
        RLTrainer._process_trajectory(self, trajectory)
        agent_id, optimizer = trajectory.agent_id, self.optimizer
        steps = trajectory_buffer(trajectory, self.policy.behavior_spec.action_spec)
        self._refuse_non_finite(steps)
        self._warn_if_group_reward(steps)
        self.collected_rewards["environment"][agent_id] += float(steps[BufferKey.ENVIRONMENT_REWARDS].sum())
        steps[BufferKey.ENVIRONMENT_REWARDS] += steps.pop(BufferKey.GROUP_REWARD)
        if self.is_training:
            optimizer.update_normalization(steps)

        rewards = {
            name: signal.evaluate(steps) * signal.strength
            for name, signal in optimizer.reward_signals.items()
        }
        for name, reward in rewards.items():
            self.collected_rewards[name][agent_id] += float(reward.sum())
        values, critic_memory = optimizer.trajectory_values(steps, agent_id, trajectory.done_reached)
        if self.should_still_train:
            if critic_memory is not None:
                steps[BufferKey.MEMORY] = np.array(
                    [step.memory for step in trajectory.steps[:: self.sequence_length]]
                )
                steps[BufferKey.CRITIC_MEMORY] = critic_memory
            self._store(trajectory, steps, rewards, values)
        for signal, value in zip(optimizer.reward_signals.values(), values, strict=True):
            self.stats_reporter.add_stat(self.VALUE_STAT.format(signal.name.capitalize()), value[:-1].mean())
        if trajectory.done_reached:
            self._update_end_episode_stats(agent_id, optimizer)

    def _store(
        self, trajectory: Trajectory, steps: AgentBuffer, rewards: dict[str, np.ndarray], values: np.ndarray
    ) -> None:
        """Keep a trajectory for updates. `values` is (signals, steps + 1)."""
        raise NotImplementedError

    def _refuse_non_finite(self, steps: AgentBuffer) -> None:
        """Before it can reach the normaliser, which would never recover."""
        inputs = {"reward": steps[BufferKey.ENVIRONMENT_REWARDS]}
        for index, sensor in enumerate(self.policy.behavior_spec.observation_specs):
            inputs[f"sensor {index} ({sensor.name})"] = steps[ObsUtil.get_name_at(index)]
        for name, values in inputs.items():
            if not np.isfinite(values).all():
                raise UserError(f"{self.brain_name}: the scene sent a {name} value that is not finite.")
