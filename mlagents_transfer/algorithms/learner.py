"""What an algorithm offers to a trainer and to a method, and all that algorithms have in common."""

import copy
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.optimizer.torch_optimizer import TorchOptimizer
from mlagents.trainers.settings import TrainerSettings
from mlagents.trainers.torch_entities.encoders import Normalizer
from mlagents.trainers.torch_entities.utils import ModelUtils
from mlagents.trainers.trajectory import ObsUtil
from mlagents_envs.logging_util import get_logger
from torch import Tensor

from mlagents_transfer.algorithms.ema import EmaCopies
from mlagents_transfer.algorithms.experience import (
    NOVELTY,
    Batch,
    ExtraKey,
    as_buffer,
    as_steps,
    to_tensor,
    with_next_obs,
)
from mlagents_transfer.algorithms.model_losses import MIN_LEARNING_RATE, ModelLosses
from mlagents_transfer.algorithms.monitor import UpdateMonitor
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.algorithms.replay import Replay
from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.algorithms.strays import VectorRecord
from mlagents_transfer.algorithms.trajectories import Arrays, BatchLimits, Trajectories
from mlagents_transfer.algorithms.values import ValueEstimator
from mlagents_transfer.checkpoint.reading import LEARNED, VECTORS, part_key
from mlagents_transfer.checkpoint.sample import SAMPLE_KEY, Sample, can_model
from mlagents_transfer.config.layout import Part
from mlagents_transfer.config.plan import Plan
from mlagents_transfer.model.actor import LatentActor
from mlagents_transfer.model.adam import Adam
from mlagents_transfer.model.layers import Body
from mlagents_transfer.model.networks import Networks, actor_parts

logger = get_logger(__name__)


class Learner(TorchOptimizer):
    VALUE_STAT: ClassVar[str]
    NEEDS_GROUPMATES: ClassVar[bool] = False
    CLIPS_POLICY_STEPS: ClassVar[bool] = False
    policy: LatentPolicy
    buffer: Replay
    agent_adams: list[Adam]  # each with the actor's weights as its scaled ones

    def __init__(
        self, behavior: str, policy: LatentPolicy, settings: TrainerSettings, plan: Plan, tau: float
    ) -> None:
        """`tau` is the rate at which slow copies follow."""
        super().__init__(policy, settings)
        self.behavior, self.plan, self.hyperparameters = behavior, plan, settings.hyperparameters
        self.origins = dict.fromkeys(plan.layout.parts, "new")
        self.held = False  # by a method, which wants no update yet
        self.first_update_at = 0
        self.overlaps_player = False  # whether the scene takes its next step during `train`
        self.before_step: Callable[[], None] = lambda: None  # called around each minibatch
        self.after_step: Callable[[], None] = lambda: None
        self.skipped_steps = 0
        self.actor_since = -math.inf  # the `time.perf_counter()` at which its weights were last replaced
        self.held_warnings: list[str] | None = None  # a list while the mapping may yet be replaced
        self.kl_coefficient = 0.0
        self.novelty_weight = self.novelty_mean = 0.0
        self.monitor = UpdateMonitor(behavior, policy, plan.losses.model_moves_encoder)
        self.ema = EmaCopies(tau)
        self._record = VectorRecord(policy.behavior_spec.observation_specs, policy.stray_warnings)
        self._actor_rate_scale = 1.0
        self.networks = Networks(policy.actor, policy.behavior_spec, plan.layout, list(self.reward_signals))
        for part in plan.frozen:
            self.networks.parts[part].requires_grad_(False)
        self.model_losses = ModelLosses(policy, self.networks, plan, settings, self.ema)
        self.learning_rate = ModelUtils.DecayedValue(
            self.hyperparameters.learning_rate_schedule,
            self.hyperparameters.learning_rate,
            MIN_LEARNING_RATE,
            settings.max_steps,
        )
        sensors = [sensor.shape for sensor in policy.behavior_spec.observation_specs]
        self.sample = None
        if self.hyperparameters.sample_steps and can_model(sensors):
            self.sample = Sample(self.hyperparameters.sample_steps, sum(shape[0] for shape in sensors))
        self.signals_learn = any(signal.get_modules() for signal in self.reward_signals.values())

    @property
    def step(self) -> int:
        """The steps that it has had: the run's, less those that went on finding a mapping."""
        return self.policy.get_current_step() - self.skipped_steps

    @property
    def warm_up_steps(self) -> int:
        """About how long a trained critic takes to adjust to a changed scene."""
        raise NotImplementedError

    @property
    def value_horizon_steps(self) -> int:
        """How long an untrained critic takes at least to look as far ahead as the discount."""
        return 0

    @property
    def batch_limits(self) -> BatchLimits:
        """For the next trajectories that it receives."""
        return BatchLimits()

    def store(self, rollouts: Rollouts) -> None:
        raise NotImplementedError

    def is_due(self) -> bool:
        """Whether it is time to `train`."""
        raise NotImplementedError

    def train(self) -> None:
        raise NotImplementedError

    @property
    def is_updating(self) -> bool:
        """Whether `train` has left an update to go on with."""
        return False

    def finish_update(self) -> None:
        """At once, if one is under way."""

    def forget_estimates(self) -> None:
        """Drop whatever was stored that rests on the critic and the policy as they were."""

    def adopt_temperature(self, log_temperature: Tensor | None, share: float = 1.0) -> None:
        """Move an entropy coefficient towards that of a trained policy, which may be unknown."""

    def open_buffer(self, folder: Path, resumed: bool) -> None:
        """Called once before training."""

    def save_buffer(self, folder: Path) -> None:
        """Called with each checkpoint."""

    def warn(self, text: str) -> None:
        if self.held_warnings is None:
            logger.warning(text)
        else:
            self.held_warnings.append(text)

    def release_warnings(self) -> None:
        held, self.held_warnings = self.held_warnings, None
        for text in held or ():
            self.warn(text)

    def batch(self, buffer: AgentBuffer) -> Batch:
        return Batch(buffer, self.policy.actor)

    def for_signals(self, steps: AgentBuffer) -> AgentBuffer:
        """The steps as stock hands them to reward signals."""
        return steps

    def with_novelty(self, rewards: list[np.ndarray], steps: AgentBuffer) -> list[np.ndarray]:
        """It joins the first signal's rewards, so that the critic keeps the shape of a source's."""
        if not self.novelty_weight:
            return rewards
        return [rewards[0] + self.novelty_weight * (steps[NOVELTY] - self.novelty_mean), *rewards[1:]]

    def cloning_step(self) -> dict[str, Any]:
        if not self.bc_module:
            return {}
        ModelUtils.update_learning_rate(
            self.bc_module.optimizer, self.bc_module.current_lr * self._actor_rate_scale
        )
        return self.bc_module.update()

    def scale_actor_rate(self, scale: float) -> None:
        """A factor on the learning rate of every step that moves the actor."""
        self._actor_rate_scale = scale
        self.model_losses.adam.scale = scale * self.model_losses.weight()
        for adam in (*self.agent_adams, self.model_losses.bisimulation_adam):
            adam.scale = scale

    @torch.no_grad()
    def scale_values(self, signal: str, factor: float) -> None:
        for critic in self.networks.critics.values():
            for weight in critic.get_submodule(f"heads.{signal}").parameters():
                weight.mul_(factor)
        self._critic_has_changed()

    def weights_have_changed(self) -> None:
        """By other means than learning."""
        self.actor_since = time.perf_counter()
        self._critic_has_changed()

    def _critic_has_changed(self) -> None:
        self.ema.refresh()
        self.forget_estimates()

    @torch.no_grad()
    def loosen(self, inputs_kept: float, outputs_kept: float) -> None:
        """Erase habits, by keeping only these shares of the first and of the last layers' weights.

        The layers between remain, and so it learns again sooner than from scratch.
        """
        networks = torch.nn.ModuleList(self.networks.parts.values())
        firsts = [
            next(body.hidden.parameters(), None) for body in networks.modules() if isinstance(body, Body)
        ]
        heads = [self.policy.actor.action_model, *(critic.heads for critic in self.networks.critics.values())]
        for weights, share in (
            (firsts, inputs_kept),
            (torch.nn.ModuleList(heads).parameters(), outputs_kept),
        ):
            for weight in weights:
                if weight is not None and weight.requires_grad:
                    weight.mul_(share)
        for adam in self.agent_adams:
            adam.forget()
        self.weights_have_changed()

    def weights(self) -> dict[str, Any]:
        """As in a checkpoint: all that it has learned, without its optimisers."""
        return {name: module.state_dict() for name, module in self._learned().items()}

    def load_weights(self, weights: dict[str, Any]) -> None:
        """A resumed run may have other reward signals than it had then."""
        for name, module in self._learned().items():
            own, stored = module.state_dict(), weights.get(name, {})
            fitting = {
                key: stored[key] for key in own if key in stored and stored[key].shape == own[key].shape
            }
            module.load_state_dict(own | fitting)

    def actor_with(self, weights: dict[str, Any]) -> LatentActor:
        """A copy of its actor."""
        actor = copy.deepcopy(self.policy.actor)
        for part, module in actor_parts(actor).items():
            module.load_state_dict(weights.get(part_key(part), {}))
        return actor

    def _learned(self) -> dict[str, Any]:
        others = {name: item for name, item in self.get_modules().items() if name.startswith(LEARNED)}
        return {part_key(part): module for part, module in self.networks.parts.items()} | others

    def read(self, trajectories: Trajectories) -> AgentBuffer:
        """The agent's own sensors and the other fields, with the group's reward added to its own."""
        arrays: Arrays = {}
        for own, sensor in enumerate(self.policy.sensors):
            arrays[ObsUtil.get_name_at(own)] = trajectories.obs[sensor]
            arrays[ObsUtil.get_name_at_next(own)] = trajectories.next_obs[sensor]
        arrays |= trajectories.fields
        arrays.pop(ExtraKey.GROUPMATES, None)
        rewards = arrays[BufferKey.ENVIRONMENT_REWARDS] + arrays.pop(BufferKey.GROUP_REWARD)
        arrays[BufferKey.ENVIRONMENT_REWARDS] = rewards
        arrays[BufferKey.MASKS] = np.ones(len(rewards), bool)
        arrays[BufferKey.DONE] = np.zeros(len(rewards), bool)
        arrays[BufferKey.DONE][trajectories.ends - 1] = trajectories.done
        return as_buffer(arrays)

    def update_normalization(self, steps: AgentBuffer) -> None:
        self._record.add(steps)
        if Part.NORMALIZER not in self.plan.frozen:
            for index, normalizer in enumerate(self.networks.normalizers):
                if isinstance(normalizer, Normalizer):
                    rows = np.asarray(steps[ObsUtil.get_name_at(index)])
                    normalizer.update(to_tensor(self._record.without_strays(index, rows)))

    def evaluate(self, trajectories: Trajectories, steps: AgentBuffer, began: np.ndarray) -> Rollouts:
        """Work out each signal's rewards and values. With an LSTM, `steps` gains the critic's memories."""
        seen = self.for_signals(with_next_obs(steps, trajectories.ends)) if self.signals_learn else steps
        rewards = {
            name: signal.evaluate(seen) * signal.strength for name, signal in self.reward_signals.items()
        }
        return Rollouts(
            trajectories, steps, began, trajectories.ended, rewards, *self._values(trajectories, steps)
        )

    def _values(self, trajectories: Trajectories, steps: AgentBuffer) -> tuple[np.ndarray, np.ndarray]:
        return ValueEstimator(self.networks, self.policy, self.critic_memory_dict).values(trajectories, steps)

    def keep_for_sample(self, rollouts: Rollouts) -> None:
        if self.sample is None:
            return
        batch = rollouts.trajectories
        if any(wanted := [self.sample.wants(self.policy.agents) for _ in batch.agent_ids]):
            batch = batch.where(np.array(wanted))
            steps = as_steps(
                self.read(batch), batch.lengths, rollouts.began[wanted], batch.ended, self.policy.actor
            )
            for trajectory in steps.split() if sum(wanted) > 1 else [steps]:
                self.sample.add(trajectory.copy() if sum(wanted) > 1 else trajectory)

    def state_dict(self) -> dict[str, Any]:
        return {
            "gradient_steps": self.monitor.gradient_steps,
            "kl_coefficient": self.kl_coefficient,
            "skipped_steps": self.skipped_steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.monitor.gradient_steps = int(state["gradient_steps"])
        self.skipped_steps = int(state.get("skipped_steps", 0))  # format 1 has none
        if self.kl_coefficient:
            self.kl_coefficient = float(state["kl_coefficient"]) or self.kl_coefficient

    def get_modules(self) -> dict[str, Any]:
        """Everything beside the parts that `--resume` needs."""
        modules: dict[str, Any] = {f"Slow:{name}": slow for name, slow in self.ema.modules.items()}
        modules |= {"Optimizer:after_step": self, VECTORS: self._record, **self.model_losses.get_modules()}
        for name, signal in self.reward_signals.items():
            if learned := signal.get_modules():
                modules |= {**learned, f"Optimizer:{name}": signal.optimizer}
        if self.sample is not None:
            modules[SAMPLE_KEY] = self.sample
        if self.bc_module:
            modules["Optimizer:cloning"] = self.bc_module.optimizer
        return modules
