"""The trainer that ML-Agents sees. It hands trajectories to a learner and a method, reports, and saves."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.policy.checkpoint_manager import ModelCheckpoint
from mlagents.trainers.settings import TrainerSettings
from mlagents.trainers.trainer.rl_trainer import RLTrainer
from mlagents_envs.base_env import BehaviorSpec
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.algorithms.strays import StrayWarnings
from mlagents_transfer.algorithms.trajectories import NO_WAITING, BatchLimits, Trajectories
from mlagents_transfer.checkpoint.manifest import Manifest
from mlagents_transfer.config.plan import Plan, layout_of
from mlagents_transfer.methods.choice import config_warnings
from mlagents_transfer.methods.method import Method
from mlagents_transfer.methods.transfer import teacher_sensors
from mlagents_transfer.novelty.novelty import Novelty
from mlagents_transfer.novelty.pool import Pool
from mlagents_transfer.returns.ledger import AGENT
from mlagents_transfer.scene.spec import sensors_of
from mlagents_transfer.supervision.commands import NO_CURRICULUM, Lesson, Phase, Status
from mlagents_transfer.supervision.supervisor import Supervisor
from mlagents_transfer.trainers.console import Console, Pace
from mlagents_transfer.trainers.curriculum import GroupReturns
from mlagents_transfer.trainers.inputs import InputWatch
from mlagents_transfer.trainers.own_episodes import OwnEpisodes
from mlagents_transfer.trainers.recordings import Recordings
from mlagents_transfer.trainers.saver import Saver, model_of, save_status
from mlagents_transfer.trainers.start import (
    Start,
    as_training_state,
    first_start,
    own_setup,
    resumed_start,
)
from mlagents_transfer.trainers.supervision import Supervision

logger = get_logger(__name__)

_SCENE_RESET = object()
_MAX_VALUES_A_PASS = 2**24


class LatentTrainer(RLTrainer):
    learner_type: ClassVar[Any]  # a kind of `Learner`
    first_obs: ClassVar[dict[str, list[np.ndarray]]] = {}  # by behaviour id. ML-Agents passes only shapes.
    peers: ClassVar[dict[str, LatentPolicy | None]] = {}  # of the run's behaviours, for novelty pools
    run_source: ClassVar[str] = ""  # as --initialize-from named it, for behaviours that appear after a resume
    lesson: ClassVar[Lesson] = NO_CURRICULUM
    by_reward: ClassVar[set[str]] = set()  # the behaviours whose reward ends a lesson
    optimizer: Learner  # ML-Agents' name for it
    model_saver: Saver
    method: Method
    plan: Plan
    supervision: Supervision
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
        self._has_ended = False
        self._group_returns = GroupReturns(behavior_name, behavior_name in self.by_reward)
        self._own_episodes = OwnEpisodes()
        self._strays = StrayWarnings(lambda text: logger.warning(f"{behavior_name}: {text}"))
        self.faces_source = False  # under self-play

    @staticmethod
    def create_model_saver(trainer_settings: TrainerSettings, model_path: str, load: bool) -> Saver:
        return Saver(trainer_settings, model_path, load)

    def create_policy(
        self, parsed_behavior_id: BehaviorIdentifiers, behavior_spec: BehaviorSpec
    ) -> LatentPolicy:
        if self.policies:  # another team, whose sensors may have other names
            hidden = self.policy.hidden
        else:
            hidden = teacher_sensors(self.brain_name, sensors_of(behavior_spec), self.trainer_settings)
        return LatentPolicy(
            self.seed,
            behavior_spec,
            self.trainer_settings.network_settings,
            self._layout,
            hidden,
            self._strays,
        )

    def get_policy(self, name_behavior_id: str) -> LatentPolicy:
        return self.policy

    def create_optimizer(self) -> Learner:
        with self._recordings.settings() as settings:
            learner = self.learner_type(self.brain_name, self.policy, settings, self.plan)
        self._recordings.blind_gail(learner)
        return learner

    def add_policy(self, parsed_behavior_id: BehaviorIdentifiers, policy: LatentPolicy) -> None:
        behavior = self.brain_name
        if self.policies:
            # Stock starts over with the new team's policy, and exports the first team's untrained one.
            logger.warning(
                f"The teams of {behavior} share one policy. Set self_play to train them as rivals."
            )
            policy.actor, policy.under_way = self.policy.actor, self.policy.under_way
            policy.observer = self.policy.observer
            return
        with self.model_saver.changing():
            self._start(parsed_behavior_id, policy)

    def _start(self, parsed_behavior_id: BehaviorIdentifiers, policy: LatentPolicy) -> None:
        behavior, settings = self.brain_name, self.trainer_settings
        self.policy: LatentPolicy = policy
        self.policies[parsed_behavior_id.behavior_id] = policy
        if behavior in self.peers:
            self.peers[behavior] = policy
        self._watch = InputWatch(behavior, policy.behavior_spec)
        self._agent = Manifest.describe(behavior, policy.behavior_spec, self._layout)
        resumed = self.load and any(self._folder.glob("*.pt"))
        if self.load and not resumed:
            logger.warning(f"{behavior} has no checkpoint in this run yet, so it starts at step 0.")
        self._recordings = Recordings(behavior, settings, policy.behavior_spec, self._folder, resumed)
        first_obs = self.first_obs.pop(parsed_behavior_id.behavior_id, [])
        start = (
            resumed_start(self._agent, self._folder)
            if resumed
            else first_start(behavior, policy, settings, first_obs)
        )
        self._setup = own_setup(behavior, policy, settings, start)
        self._begin(start)
        self.source_rating = start.rating
        learner = self.optimizer
        self.supervision = Supervision(learner, start, self._folder)
        for warning in config_warnings(start.method, settings, self.plan):
            logger.warning(f"{behavior}: {warning}")
        for name in learner.reward_signals:
            self.collected_rewards[name] = defaultdict(int)
        self._step = policy.get_current_step()
        self._stock_step = self._step if start.is_from_stock else None
        if self.is_training:
            self._announce(start)
            model_of(learner)  # an export that cannot work fails now, not after days
            learner.open_buffer(self._folder, resumed)
            policy.observer = self.supervision.players
            if self.is_searching:
                learner.held_warnings = []

    def _announce(self, start: Start) -> None:
        behavior, last = self.brain_name, int(self.get_max_steps)
        Console.paces[behavior] = Pace(self._step, last)
        if self._step >= last:
            logger.warning(f"{behavior} has reached its max_steps, {last:,}. Raise that to go on.")
        else:
            how = " from scratch" * (start.checkpoint is None and start.transfer is None)
            logger.info(f"{behavior} trains{how} until step {last:,}, and saves to {self._folder.parent}.")

    def _begin(self, start: Start, skipped_steps: int = 0) -> None:
        self.plan = start.method.plan(self.trainer_settings, self.brain_name)
        self._recordings.follow(start.transfer if start.method.uses_mapping() else None)
        learner = self.optimizer = self.create_optimizer()
        self.update_buffer = learner.buffer
        learner.skipped_steps = skipped_steps
        self.method = start.fill(learner)
        self.novelty = self._novelty_for(start)
        learner.before_step, learner.after_step = self._before_step, self._after_step
        self.model_saver.run_states = self._run_states
        self.model_saver.after_save = lambda states: self.supervision.save_best(learner, states)
        history = start.history(learner, self.run_source, self._setup)
        if self.plan.loaded or self.plan.frozen:
            logger.info("\n\t".join([f"Parts of {self.brain_name}:", *history.table()]))
        self.model_saver.begin(self.method, self._agent, history)

    def _before_step(self) -> None:
        self.method.before_step()
        self.supervision.before_step(self.optimizer)

    def _after_step(self) -> None:
        self.method.after_step()
        self.supervision.after_step(self._step)

    def _novelty_for(self, start: Start) -> Novelty | None:
        if not (self.is_training and self.trainer_settings.hyperparameters.novelty):
            return None
        novelty = Novelty(self.optimizer, Pool(self.optimizer, self.peers), start.transfer is not None)
        if start.checkpoint is None or not (state := start.checkpoint.states.get("novelty")):
            novelty.pool.open(self._folder.parents[1], start.transfer, {})
            return novelty
        with as_training_state(start.checkpoint):
            novelty.pool.open(self._folder.parents[1], None, state["pool"])
            novelty.load_state_dict(state)
        return novelty

    def _run_states(self) -> dict[str, Any]:
        novelty = self.novelty.state_dict() if self.novelty else {}
        return {"supervision": self.supervision.state_dict(), "novelty": novelty}

    @property
    def supervisor(self) -> Supervisor:
        return self.supervision.supervisor

    @property
    def should_still_train(self) -> bool:
        return super().should_still_train and not (self.policies and self.supervision.has_stopped)

    def _supervise(self) -> None:
        """Also after its last step, since it plays on while other behaviours train."""
        is_last = not (self.should_still_train or self._has_ended)
        self._has_ended |= is_last
        method, learner, edit = self.method, self.optimizer, self.supervision.edit
        status = Status(
            self._step,
            learner.skipped_steps,
            method.is_teaching,
            method.has_skill,
            method.acts_as_source,
            method.has_given_up,
            is_free=not method.wants_rollouts and method.actor_rate_scale(learner.step) == 1,
            has_additions=edit.has_additions,
            input_use=edit.input_use,
            look_alike=edit.look_alike and edit.look_alike.name,
            likeness=edit.likeness,
            is_wanted=self.novelty is None or self.novelty.is_met,
            faces_source=self.faces_source,
            lesson=self.lesson,
        )
        if self.supervisor.challenge.is_on:  # their trajectories may arrive after it has gone
            self._own_episodes.challenger_plays(self.policy.under_way)
        with self.model_saver.changing():
            if start := self.supervision.review(learner, status, is_last):
                # Whatever it has learned through the wrong mapping is dropped.
                self.policy.reset_actor()
                self._begin(start, skipped_steps=self._step)
                self.optimizer.monitor.gradient_steps = learner.monitor.gradient_steps
                self.optimizer.held_warnings = []
        if not self.is_searching:
            self.optimizer.release_warnings()

    def _scale_actor_rate(self) -> None:
        scale = 0.0 if self.supervisor.freezes_actor else self.method.actor_rate_scale(self.optimizer.step)
        self.optimizer.scale_actor_rate(scale)

    def end_episode(self) -> None:
        """It goes through the queue, since earlier trajectories may still be there, or on another thread."""
        self.trajectory_queues[0].put(_SCENE_RESET)

    def _forget_episodes(self) -> None:
        super().end_episode()
        self.optimizer.critic_memory_dict.clear()
        self._mid_episode.clear()
        self._group_returns.clear()
        self._own_episodes.clear()
        self.policy.under_way.clear()

    @property
    def is_searching(self) -> bool:
        """Whether the mapping is still in doubt."""
        return self.supervisor.is_searching

    @property
    def may_overlap_player(self) -> bool:
        """Whether the next actions may be chosen before `advance`. A search needs its results first."""
        return not (self.threaded or self.is_searching)

    @property
    def batch_limits(self) -> BatchLimits:
        """A transfer's first steps cannot wait."""
        is_urgent = self.threaded or self.method.wants_rollouts or self.is_searching
        return NO_WAITING if is_urgent else self.optimizer.batch_limits

    def advance(self) -> None:
        super().advance()
        if self.model_saver.is_whole and self.is_training:
            self._supervise()
        if self.model_saver.is_whole and self.should_still_train:
            self.method.work()
            self._scale_actor_rate()

    def save_model(self) -> None:
        if not self.model_saver.is_whole or self._step == self._stock_step:  # stock's files have that step
            return
        if self.is_training and not (self.should_still_train or self._has_ended):
            self._supervise()
        self.optimizer.finish_update()
        self.method.before_last_save()
        with self.supervision.incumbent.in_place(self.optimizer):
            super().save_model()
            if self.novelty is not None:
                self.novelty.conclude(self.supervisor.has_not_recovered())
            self.supervision.conclude(self.optimizer, self._step)

    def _maybe_save_model(self, step_after_process: int) -> None:
        if self.is_training:  # stock also saves under --inference, over the run's own checkpoints
            super()._maybe_save_model(step_after_process)

    def _checkpoint(self) -> ModelCheckpoint:
        with self.supervision.incumbent.in_place(self.optimizer):
            checkpoint = super()._checkpoint()
        save_status(self._folder.parent / "run_logs")
        self.optimizer.save_buffer(self._folder)
        return checkpoint

    def _is_ready_update(self) -> bool:
        return not self.optimizer.held and self.optimizer.is_due()

    def _update_policy(self) -> bool:
        self.optimizer.train()
        if self.optimizer.is_updating:
            return False
        self.cumulative_returns_since_policy_update.clear()
        if self.novelty is not None:
            is_checking = self.supervisor.phase is not Phase.TRAINING
            is_warm = self.method.actor_rate_scale(self.optimizer.step) == 1
            self.novelty.adapt(is_free=is_warm and not (is_checking or self.method.is_teaching))
        return True

    def _write_summary(self, step: int) -> None:
        self.optimizer.monitor.report()
        self._own_episodes.before_summary(self.stats_reporter)
        stats = self.supervision.stats()
        for name, value in (stats | (self.novelty.stats() if self.novelty else {})).items():
            self.stats_reporter.set_stat(name, value)
        super()._write_summary(step)

    def _process_trajectory(self, trajectory: Any) -> None:
        if trajectory is _SCENE_RESET:
            self._forget_episodes()
            return
        for batch in self._pieces(trajectory):
            steps = int(batch.ends[-1])
            self._maybe_write_summary(self._step + steps)
            self._maybe_save_model(self._step + steps)
            self._increment_step(steps, self.brain_name)
            self._split_by_player(batch)

    def _pieces(self, batch: Trajectories) -> Iterator[Trajectories]:
        """Cut where stock, going one by one, would write a summary, save or stop; and to spare memory."""
        steps = self._step + batch.ends
        values = batch.ends * sum(sensor[0].size for sensor in batch.obs)
        marks = (
            steps // self.summary_freq
            + steps // self.trainer_settings.checkpoint_interval
            + (steps > self.get_max_steps)
            + values // _MAX_VALUES_A_PASS
        )
        return (batch.where(marks == mark) for mark in dict.fromkeys(marks.tolist()))

    def _split_by_player(self, batch: Trajectories) -> None:
        """RL cannot use what the source played in a trial, but a student may."""
        began = np.array([agent_id not in self._mid_episode for agent_id in batch.agent_ids])
        self._mid_episode.update(batch.agent_ids)
        self._mid_episode.difference_update(itertools.compress(batch.agent_ids, batch.done))
        own = batch.players == AGENT
        if not own.all():
            is_student = self.method.uses_mapping() and not self.method.acts_as_source
            taught = (batch.players == self.supervision.guess) & is_student
            self.optimizer.skipped_steps += int(batch.lengths[~own & ~taught].sum())
            self.policy.under_way.difference_update(itertools.compress(batch.agent_ids, ~own))
            if taught.any():
                self._hand_to_method(self._evaluate(batch.where(taught), began[taught]))
        if own.any():
            self._take_in(batch.where(own), began[own])

    def _evaluate(self, batch: Trajectories, began: np.ndarray) -> Rollouts:
        steps = self.optimizer.read(batch)
        self._watch.see(steps)
        if self.is_training:
            self.optimizer.update_normalization(steps)
        return self.optimizer.evaluate(batch, steps, began)

    def _take_in(self, batch: Trajectories, began: np.ndarray) -> None:
        rollouts = self._evaluate(batch, began)
        if self.should_still_train:
            self.optimizer.keep_for_sample(rollouts)
            self.optimizer.store(self.novelty.marked(rollouts) if self.novelty else rollouts)
            self._hand_to_method(rollouts)
            self.supervision.watch(self.optimizer, rollouts)
        self.policy.under_way.difference_update(batch.agent_ids)
        self._report(rollouts)

    def _hand_to_method(self, rollouts: Rollouts) -> None:
        learner = self.optimizer
        if self.method.wants_rollouts:
            for rollout in rollouts.each(learner.step, self.policy.sequence_length):
                self.policy.under_way.discard(rollout.agent_id)
                self.method.take_in(rollout)
        self._scale_actor_rate()

    def _report(self, rollouts: Rollouts) -> None:
        """Stock's statistics."""
        batch, learner = rollouts.trajectories, self.optimizer
        group_returns = self._group_returns.add(batch)
        is_own = self._own_episodes.add(batch, self.supervisor.challenge.is_on)
        self._report_groups(batch, [x if own else None for x, own in zip(group_returns, is_own, strict=True)])
        rewards = {"environment": batch.fields[BufferKey.ENVIRONMENT_REWARDS], **rollouts.rewards}
        totals = {name: batch.sums(values).tolist() for name, values in rewards.items()}
        for index, agent_id in enumerate(batch.agent_ids):  # an agent may have several episodes in it
            for name, sums in totals.items():
                self.collected_rewards[name][agent_id] += sums[index]
            if batch.done[index] and not is_own[index]:
                for sums_so_far in self.collected_rewards.values():
                    sums_so_far[agent_id] = 0
            elif batch.done[index]:
                self._update_end_episode_stats(agent_id, learner)
                self._group_returns.stand_in(
                    self.reward_buffer, group_returns[index] or 0, batch.left_early[index]
                )
        for signal, values in zip(learner.reward_signals.values(), rollouts.values, strict=True):
            name = learner.VALUE_STAT.format(signal.name.capitalize())
            for mean in (batch.sums(values) / batch.lengths).tolist():
                self.stats_reporter.add_stat(name, mean)

    def _report_groups(self, batch: Trajectories, returns: list[float | None]) -> None:
        self._warn_if_group_reward(batch.fields)
