"""What our two trainers do alike: start, take in a trajectory, report and save."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.policy.checkpoint_manager import ModelCheckpoint
from mlagents.trainers.settings import TrainerSettings
from mlagents.trainers.trainer.rl_trainer import RLTrainer
from mlagents.trainers.trajectory import Trajectory
from mlagents_envs.base_env import BehaviorSpec
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.experience import as_steps, trajectory_buffer
from mlagents_transfer.algorithms.learner import LatentOptimizer
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.checkpoint.manifest import History, Manifest
from mlagents_transfer.config.advice import warnings_for
from mlagents_transfer.config.plan import make_plan, plan_with
from mlagents_transfer.errors import UserError
from mlagents_transfer.methods.method import Arrival, Phase
from mlagents_transfer.scene.matching import find_sensor
from mlagents_transfer.trainers.inputs import InputWatch
from mlagents_transfer.trainers.recordings import check_recordings
from mlagents_transfer.trainers.saver import Saver, model_of, save_status
from mlagents_transfer.trainers.start import Resume, Start, first_start

logger = get_logger(__name__)

_SCENE_RESET = Trajectory([], [], [], "", "")


class LatentTrainer(RLTrainer):
    """Goes before ML-Agents' on-policy or off-policy trainer in a list of bases."""

    policy: LatentPolicy
    optimizer: LatentOptimizer
    model_saver: Saver
    phase: Phase
    _watch: InputWatch
    _step: int
    load: bool

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.plan = make_plan(self.trainer_settings, self.brain_name)
        memory = self.trainer_settings.network_settings.memory
        self.sequence_length = memory.sequence_length if memory else 1
        self._mid_episode: set[str] = set()

    @staticmethod
    def create_model_saver(trainer_settings: TrainerSettings, model_path: str, load: bool) -> Saver:
        return Saver(trainer_settings, model_path, load)

    def create_policy(
        self, parsed_behavior_id: BehaviorIdentifiers, behavior_spec: BehaviorSpec
    ) -> LatentPolicy:
        sensors = Manifest.describe(self.brain_name, behavior_spec, self.plan.layout).sensors
        names = self.trainer_settings.hyperparameters.teacher_sensors or []
        hidden = sorted({find_sensor(name, sensors, f"{self.brain_name}: teacher_sensors") for name in names})
        if hidden and len(hidden) == len(sensors):
            raise UserError(
                f"{self.brain_name}: teacher_sensors names every sensor, which leaves the student none."
            )
        return LatentPolicy(
            self.seed, behavior_spec, self.trainer_settings.network_settings, self.plan.layout, hidden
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
        self._watch = InputWatch(self.brain_name, policy.behavior_spec)
        check_recordings(self.brain_name, self.trainer_settings, policy.behavior_spec)
        start = self._choose_start()
        self.plan = plan_with(start.method, self.trainer_settings, self.brain_name)
        for warning in warnings_for(self.trainer_settings, self.plan):
            logger.warning(f"{self.brain_name}: {warning}")
        self.optimizer = self.create_optimizer()
        for name in self.optimizer.reward_signals:
            self.collected_rewards[name] = defaultdict(int)
        self.phase = start.fill(self.optimizer)
        history = History(start.method, start.source, start.origins, self.plan.frozen)
        logger.info("\n\t".join([f"Parts of {self.brain_name}:", *history.table()]))
        if self.is_training:
            model_of(self.optimizer)  # an export that cannot work fails now, not after days
        self.model_saver.begin(self.optimizer, start.agent, history, self.phase)
        self._step = policy.get_current_step()

    def _choose_start(self) -> Start:
        agent, scene = (
            Manifest.describe(self.brain_name, spec, self.plan.layout)
            for spec in (self.policy.behavior_spec, self.policy.scene)
        )
        if self.load and not any(Path(self.artifact_path).glob("*.pt")):
            logger.warning(f"{self.brain_name} is new to this run, so it starts at step 0.")
            self.load = False
        if self.load:
            return Resume(agent, Path(self.artifact_path))
        return first_start(agent, scene.sensors, self.policy.hidden, self.trainer_settings)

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
        if self.model_saver.optimizer is not None and self.should_still_train:
            if self.phase.work():
                self._forget_values()
            self.optimizer.set_pace(self.phase.pace(self._step))

    def save_model(self) -> None:
        if self.model_saver.optimizer is not None:
            RLTrainer.save_model(self)

    def _checkpoint(self) -> ModelCheckpoint:
        checkpoint = super()._checkpoint()
        save_status(Path(self.artifact_path).parent / "run_logs")
        return checkpoint

    def _is_ready_update(self) -> bool:
        return not self.phase.holds_updates and super()._is_ready_update()

    def _write_summary(self, step: int) -> None:
        self.optimizer.after.report()
        super()._write_summary(step)

    def _process_trajectory(self, trajectory: Trajectory) -> None:
        if trajectory is _SCENE_RESET:
            self._forget_episodes()
            return
        RLTrainer._process_trajectory(self, trajectory)
        agent_id, optimizer = trajectory.agent_id, self.optimizer
        self.policy.under_way.discard(agent_id)
        steps = trajectory_buffer(trajectory, self.policy.behavior_spec.action_spec, self.policy.sensors)
        self._watch.see(steps)
        self._warn_if_group_reward(steps)
        self.collected_rewards["environment"][agent_id] += float(steps[BufferKey.ENVIRONMENT_REWARDS].sum())
        steps[BufferKey.ENVIRONMENT_REWARDS] += steps.pop(BufferKey.GROUP_REWARD)
        if self.is_training:
            optimizer.update_normalization(steps)

        rewards = {
            name: signal.evaluate(optimizer.for_signals(steps)) * signal.strength
            for name, signal in optimizer.reward_signals.items()
        }
        for name, reward in rewards.items():
            self.collected_rewards[name][agent_id] += float(reward.sum())
        began = agent_id not in self._mid_episode
        self._mid_episode.add(agent_id)
        values, critic_memory = optimizer.trajectory_values(steps, agent_id, trajectory.done_reached)
        if self.should_still_train:
            if critic_memory is not None:
                steps[BufferKey.MEMORY] = np.array(
                    [step.memory for step in trajectory.steps[:: self.sequence_length]]
                )
                steps[BufferKey.CRITIC_MEMORY] = critic_memory
            arrival = Arrival(trajectory, steps, began, rewards, values)
            if optimizer.sample is not None and optimizer.sample.wants(self.policy.agents):
                optimizer.sample.add(as_steps(arrival, self.policy.actor))
            jumped = self.phase.observe(arrival)
            optimizer.set_pace(self.phase.pace(self._step))
            self._store(arrival)
            if jumped:
                self._forget_values()
        for signal, value in zip(optimizer.reward_signals.values(), values, strict=True):
            self.stats_reporter.add_stat(self.VALUE_STAT.format(signal.name.capitalize()), value[:-1].mean())
        if trajectory.done_reached:
            self._mid_episode.remove(agent_id)
            self._update_end_episode_stats(agent_id, optimizer)

    def _store(self, arrival: Arrival) -> None:
        """Keep a trajectory for updates."""
        raise NotImplementedError

    def _forget_values(self) -> None:
        """Drop whatever was computed from the critic and the policy as they were."""
