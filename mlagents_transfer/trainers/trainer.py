"""The trainers that ML-Agents sees. They hand trajectories to a learner and a method, report, and save."""

from collections import defaultdict
from pathlib import Path
from typing import Any, ClassVar

from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.policy.checkpoint_manager import ModelCheckpoint
from mlagents.trainers.settings import TrainerSettings
from mlagents.trainers.trainer.rl_trainer import RLTrainer
from mlagents.trainers.trajectory import Trajectory
from mlagents_envs.base_env import BehaviorSpec
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.experience import trajectory_buffer
from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.algorithms.ppo import PPOLearner
from mlagents_transfer.algorithms.sac import SACLearner
from mlagents_transfer.checkpoint.manifest import History, Manifest
from mlagents_transfer.config.plan import Plan, layout_of
from mlagents_transfer.config.settings import PPO, SAC
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.choice import config_warnings
from mlagents_transfer.methods.method import Method
from mlagents_transfer.scene.matching import find_sensor
from mlagents_transfer.scene.spec import sensors_of
from mlagents_transfer.trainers.inputs import InputWatch
from mlagents_transfer.trainers.recordings import check_recordings
from mlagents_transfer.trainers.saver import Saver, model_of, save_status
from mlagents_transfer.trainers.start import first_start, resumed_start

logger = get_logger(__name__)

_SCENE_RESET = Trajectory([], [], [], "", "")


class LatentTrainer(RLTrainer):
    learner_type: ClassVar[Any]  # a kind of `Learner`
    optimizer: Learner  # ML-Agents' name for it
    model_saver: Saver
    method: Method
    plan: Plan
    _step: int

    def __init__(
        self,
        behavior_name: str,
        reward_buff_cap: int,
        trainer_settings: TrainerSettings,
        training: bool,
        load: bool,
        seed: int,
        artifact_path: str,
    ) -> None:
        super().__init__(behavior_name, trainer_settings, training, load, artifact_path, reward_buff_cap)
        self.seed = seed
        self._folder = Path(artifact_path)
        self._layout = layout_of(trainer_settings)
        self._mid_episode: set[str] = set()

    @staticmethod
    def create_model_saver(trainer_settings: TrainerSettings, model_path: str, load: bool) -> Saver:
        return Saver(trainer_settings, model_path, load)

    def create_policy(
        self, parsed_behavior_id: BehaviorIdentifiers, behavior_spec: BehaviorSpec
    ) -> LatentPolicy:
        sensors = sensors_of(behavior_spec)
        names = self.trainer_settings.hyperparameters.teacher_sensors or []
        hidden = sorted({find_sensor(name, sensors, f"{self.brain_name}: teacher_sensors") for name in names})
        if hidden and len(hidden) == len(sensors):
            raise UserError(
                f"{self.brain_name}: teacher_sensors names every sensor, which leaves the student none."
            )
        return LatentPolicy(
            self.seed, behavior_spec, self.trainer_settings.network_settings, self._layout, hidden
        )

    def get_policy(self, name_behavior_id: str) -> LatentPolicy:
        return self.policy

    def create_optimizer(self) -> Learner:
        return self.learner_type(self.brain_name, self.policy, self.trainer_settings, self.plan)

    def add_policy(self, parsed_behavior_id: BehaviorIdentifiers, policy: LatentPolicy) -> None:
        behavior, settings = self.brain_name, self.trainer_settings
        if self.policies:
            # Stock starts over with the new team's policy, and exports the first team's untrained one.
            logger.warning(
                f"The teams of {behavior} share one policy. Set self_play to train them as rivals."
            )
            policy.actor = self.policy.actor
            return
        self.policy: LatentPolicy = policy
        self.policies[parsed_behavior_id.behavior_id] = policy
        self._watch = InputWatch(behavior, policy.behavior_spec)
        check_recordings(behavior, settings, policy.behavior_spec)
        agent = Manifest.describe(behavior, policy.behavior_spec, self._layout)
        resumed = self.load and any(self._folder.glob("*.pt"))
        if self.load and not resumed:
            logger.warning(f"{behavior} is new to this run, so it starts at step 0.")
        start = resumed_start(agent, self._folder) if resumed else first_start(agent, policy, settings)
        self.plan = start.method.plan(settings, behavior)
        for warning in config_warnings(start.method, settings, self.plan):
            logger.warning(f"{behavior}: {warning}")
        learner = self.optimizer = self.create_optimizer()
        self.update_buffer = learner.buffer
        for name in learner.reward_signals:
            self.collected_rewards[name] = defaultdict(int)
        self.method = start.fill(learner)
        history = History(start.method.name, start.source, learner.origins, self.plan.frozen)
        logger.info("\n\t".join([f"Parts of {behavior}:", *history.table()]))
        if self.is_training:
            model_of(learner)  # an export that cannot work fails now, not after days
            learner.open_buffer(self._folder, resumed)
        self.model_saver.begin(self.method, agent, history)
        self._step = learner.step

    def end_episode(self) -> None:
        """The main thread calls this, while a threaded trainer may still be at earlier trajectories."""
        if self.threaded:
            self.trajectory_queues[0].put(_SCENE_RESET)
        else:
            self._forget_episodes()

    def _forget_episodes(self) -> None:
        super().end_episode()
        self.optimizer.critic_memory_dict.clear()
        self._mid_episode.clear()
        self.policy.under_way.clear()

    def advance(self) -> None:
        super().advance()
        if self.model_saver.has_begun and self.should_still_train:
            self.method.work()
            self.optimizer.scale_actor_rate(self.method.actor_rate_scale(self._step))

    def save_model(self) -> None:
        if self.model_saver.has_begun:
            super().save_model()

    def _checkpoint(self) -> ModelCheckpoint:
        checkpoint = super()._checkpoint()
        save_status(self._folder.parent / "run_logs")
        self.optimizer.save_buffer(self._folder)
        return checkpoint

    def _is_ready_update(self) -> bool:
        return not self.optimizer.held and self.optimizer.is_due()

    def _update_policy(self) -> bool:
        self.cumulative_returns_since_policy_update.clear()
        self.optimizer.train()
        return True

    def _write_summary(self, step: int) -> None:
        self.optimizer.monitor.report()
        super()._write_summary(step)

    def _process_trajectory(self, trajectory: Trajectory) -> None:
        if trajectory is _SCENE_RESET:
            self._forget_episodes()
            return
        super()._process_trajectory(trajectory)
        agent_id, learner = trajectory.agent_id, self.optimizer
        self.policy.under_way.discard(agent_id)
        rollout = learner.evaluate(
            trajectory, self._read(trajectory), began=agent_id not in self._mid_episode
        )
        self._mid_episode.add(agent_id)
        if self.should_still_train:
            learner.keep_for_sample(rollout)
            learner.store(rollout)
            self.method.take_in(rollout)
            learner.scale_actor_rate(self.method.actor_rate_scale(self._step))
        for (name, signal), value in zip(learner.reward_signals.items(), rollout.values, strict=True):
            self.collected_rewards[name][agent_id] += float(rollout.rewards[name].sum())
            self.stats_reporter.add_stat(
                learner.VALUE_STAT.format(signal.name.capitalize()), value[:-1].mean()
            )
        if trajectory.done_reached:
            self._mid_episode.remove(agent_id)
            self._update_end_episode_stats(agent_id, learner)

    def _read(self, trajectory: Trajectory) -> AgentBuffer:
        """Its steps as arrays, checked and counted, with the group's reward added to the agent's."""
        steps = trajectory_buffer(trajectory, self.policy.behavior_spec.action_spec, self.policy.sensors)
        self._watch.see(steps)
        self._warn_if_group_reward(steps)
        rewards = steps[BufferKey.ENVIRONMENT_REWARDS]
        self.collected_rewards["environment"][trajectory.agent_id] += float(rewards.sum())
        rewards += steps.pop(BufferKey.GROUP_REWARD)
        if self.is_training:
            self.optimizer.update_normalization(steps)
        return steps


class PPOTransferTrainer(LatentTrainer):
    learner_type = PPOLearner


class SACTransferTrainer(LatentTrainer):
    learner_type = SACLearner


TRAINERS = {PPO: PPOTransferTrainer, SAC: SACTransferTrainer}
