"""PPO's update on a latent, with the model loss joined to it or taking turns with it."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.buffer import BufferKey, RewardSignalUtil
from mlagents.trainers.settings import TrainerSettings
from mlagents.trainers.torch_entities.utils import ModelUtils
from torch import Tensor

from mlagents_transfer.algorithms.experience import Batch, ExtraKey, as_buffer, of_trajectories
from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.monitor import Stats
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.algorithms.ppo_schedule import Pass, Step, Turns
from mlagents_transfer.algorithms.replay import Replay
from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.algorithms.trajectories import Arrays, BatchLimits
from mlagents_transfer.algorithms.values import advantages
from mlagents_transfer.config.layout import MODEL_PARTS, Part
from mlagents_transfer.config.plan import Plan
from mlagents_transfer.model import losses
from mlagents_transfer.model.actions import ActionDistribution
from mlagents_transfer.model.adam import Adam

_TAU = 0.1
# An update is spread over the steps of this share of the next buffer. With a half, PPO learned worse.
_LAG = 0.2
_BATCHES_A_BUFFER = 32  # a smaller batch waits for more steps, as do the normaliser and the summaries
_DONE = object()
# Schulman et al., 2017, section 4
_KL_BAND = 1.5
_KL_COEFFICIENT_RANGE = (1e-4, 1e4)
# In units of buffer_size: a model buffer above the limit is cut to a random part.
_MODEL_BUFFER_LIMIT = 10
_MODEL_BUFFER_KEPT = 5


class PPOLearner(Learner):
    CLIPS_POLICY_STEPS = True
    VALUE_STAT = "Policy/{} Value Estimate"

    def __init__(self, behavior: str, policy: LatentPolicy, settings: TrainerSettings, plan: Plan) -> None:
        super().__init__(behavior, policy, settings, plan, _TAU)
        keys = settings.hyperparameters
        self.kl_coefficient = 1.0 if keys.kl_target else 0.0
        self.buffer = Replay(sequence_length=policy.sequence_length)
        self.model_buffer = Replay(sequence_length=policy.sequence_length) if plan.model_buffer else None
        actor = self.networks.trainable(Part.ENCODER, Part.POLICY)
        self._policy_adam = Adam(self.networks.trainable(Part.VALUE), actor)
        self._joint_adam = Adam(self.networks.trainable(Part.VALUE, *MODEL_PARTS), actor)
        self.agent_adams = [self._policy_adam, self._joint_adam]
        self._turns = Turns(
            plan.schedule, keys.num_epoch, bool(self.model_losses.bisimulation_adam.weights), keys.conv_thres
        )
        self._under_way: Iterator[None] | None = None
        self._owed = 0.0  # minibatches
        self._epsilon = ModelUtils.DecayedValue(keys.epsilon_schedule, keys.epsilon, 0.1, settings.max_steps)
        self._beta = ModelUtils.DecayedValue(keys.beta_schedule, keys.beta, 1e-5, settings.max_steps)

    @property
    def warm_up_steps(self) -> int:
        return 2 * self.hyperparameters.buffer_size

    @property
    def batch_limits(self) -> BatchLimits:
        """The trajectory that fills the buffer must not wait, or a run would have fewer updates."""
        most = min(self._room, super().batch_limits.most)
        return BatchLimits(self.hyperparameters.buffer_size // _BATCHES_A_BUFFER, most)

    def store(self, rollouts: Rollouts) -> None:
        batch = rollouts.trajectories
        if self.model_buffer is not None:
            self.model_buffer.append(rollouts.steps, batch.lengths)
        fields = dict(rollouts.steps.items()) | self._targets(rollouts)
        # From the others it would learn to imitate the weights that it has replaced.
        fresh = batch.began_at >= self.actor_since
        if fresh.all():
            self.buffer.append(as_buffer(fields), batch.lengths)
        elif fresh.any():
            steps = of_trajectories(fields, fresh, batch.lengths, self.policy.sequence_length)
            self.buffer.append(steps, batch.lengths[fresh])

    def _targets(self, rollouts: Rollouts) -> Arrays:
        """What the policy and the critic learn from."""
        return self._as_targets(self._returns(rollouts), rollouts.values)

    def _returns(self, rollouts: Rollouts) -> np.ndarray:
        """Lambda returns, (signals, steps)."""
        ends, lambd, returns = rollouts.trajectories.ends, self.hyperparameters.lambd, []
        rewards = self.with_novelty(list(rollouts.rewards.values()), rollouts.steps)
        for index, signal in enumerate(self.reward_signals.values()):
            values = rollouts.values[index]
            bootstraps = np.where(rollouts.ended & (not signal.ignore_done), 0, rollouts.next_values[index])
            returns.append(values + advantages(rewards[index], values, bootstraps, ends, signal.gamma, lambd))
        return np.array(returns)

    def _as_targets(self, returns: np.ndarray, baselines: np.ndarray) -> Arrays:
        keys = map(RewardSignalUtil.returns_key, self.reward_signals)
        targets: Arrays = dict(zip(keys, returns.astype(np.float32), strict=True))
        return targets | {BufferKey.ADVANTAGES: np.mean(returns - baselines, axis=0, dtype=np.float32)}

    def forget_estimates(self) -> None:
        self.buffer.reset_agent()
        self._under_way = None

    def is_due(self) -> bool:
        return self.is_updating or self._is_full

    @property
    def is_updating(self) -> bool:
        return self._under_way is not None

    @property
    def _lead(self) -> float:
        """Each update is spread evenly around stock's, and so it begins this many steps early."""
        keys = self.hyperparameters
        return self.overlaps_player * min(keys.buffer_size * _LAG / 2, keys.buffer_size - keys.batch_size)

    @property
    def _room(self) -> int:
        """The steps that would fill the buffer."""
        is_first = not (self.monitor.gradient_steps or self.is_updating)
        return int(self.hyperparameters.buffer_size - self._lead * is_first) + 1 - self.buffer.num_experiences

    @property
    def _is_full(self) -> bool:
        """Never where stock's update would fall after the run."""
        lead, steps_left = self._lead, self.trainer_settings.max_steps - self.policy.get_current_step()
        return self._room <= 0 and not (lead and lead > steps_left)

    def train(self) -> None:
        """Some minibatches, while the player simulates its next step.

        The steps that are played meanwhile have the probabilities of the policy that played them.
        """
        if self._is_full:
            self.finish_update()
            self._under_way, self._owed = self._update(copy.copy(self.buffer), self.model_buffer), 0.0
            self.buffer.reset_agent()
        if not self.overlaps_player:
            self.finish_update()
            return
        keys = self.hyperparameters
        self._owed += self.policy.agents * keys.num_epoch / keys.batch_size / _LAG
        while self._under_way is not None and self._owed >= 1:
            self._owed -= 1
            if next(self._under_way, _DONE) is _DONE:
                self._under_way = None

    def finish_update(self) -> None:
        under_way, self._under_way = self._under_way, None
        for _ in under_way or ():
            pass

    def _update(self, buffer: Replay, model_buffer: Replay | None) -> Iterator[None]:
        """Every pass over the model buffer, and then the on-policy one. It pauses after each minibatch."""
        step = self.policy.get_current_step()
        self._rate, self._model_rate = self.learning_rate.get_value(step), self.model_losses.learning_rate()
        self._clip, self._entropy_weight = self._epsilon.get_value(step), self._beta.get_value(step)
        raw = buffer[BufferKey.ADVANTAGES]
        real = raw[buffer[BufferKey.MASKS]]
        buffer[BufferKey.ADVANTAGES] = (raw - real.mean()) / (real.std() + 1e-10)

        if model_buffer is not None:
            for turns in self._turns.model_buffer_passes():
                yield from self._run_pass(model_buffer, turns, on_policy=False)
        for turns in self._turns.passes():
            yield from self._run_pass(buffer, turns, on_policy=True)
        self.monitor.record(self.cloning_step())

        self.monitor.record(
            {
                "Policy/Learning Rate": self._rate,
                "Policy/Epsilon": self._clip,
                "Policy/Beta": self._entropy_weight,
            }
        )
        if self.hyperparameters.kl_target:
            self._adapt_kl_coefficient(self._policy_change(buffer))
        self.monitor.update_done()
        size = self.hyperparameters.buffer_size
        if model_buffer is not None and model_buffer.num_experiences > _MODEL_BUFFER_LIMIT * size:
            self.model_buffer = model_buffer.thinned(_MODEL_BUFFER_KEPT * size)

    def _adapt_kl_coefficient(self, kl: float) -> None:
        self.monitor.record({"Policy/KL": kl, "Policy/KL Coeff": self.kl_coefficient})
        low, high = _KL_COEFFICIENT_RANGE
        if kl > self.hyperparameters.kl_target * _KL_BAND:
            self.kl_coefficient = min(2 * self.kl_coefficient, high)
        elif kl < self.hyperparameters.kl_target / _KL_BAND:
            self.kl_coefficient = max(self.kl_coefficient / 2, low)

    def _run_pass(self, buffer: Replay, turns: Pass, on_policy: bool) -> Iterator[None]:
        for sequences, steps in zip(buffer.shuffled(self.hyperparameters.batch_size), turns, strict=False):
            batch = self.batch(
                buffer.gather(sequences, next_obs=self.signals_learn or steps != [Step.POLICY])
            )
            self.before_step()
            stats: Stats = {}
            for step in steps:
                if step is Step.BISIMULATION:
                    self.model_losses.bisimulation_step(batch, None, stats)
                elif step is Step.MODEL:
                    self._model_step(batch, stats, on_policy)
                else:
                    self._policy_step(batch, stats, step)
                    stats.update(self.update_reward_signals(batch.buffer))
            idle = Step.MODEL in steps and not self.model_losses.moves_encoder
            self.after_step()
            self.ema.follow()
            self.monitor.minibatch_done(stats, gradient_steps=len(steps) - 1 if idle else len(steps))
            yield

    def _policy_step(self, batch: Batch, stats: Stats, step: Step) -> None:
        latent = self.networks.encoder(batch.obs)
        z = latent.sample()
        loss, adam = self._ppo_loss(batch, z, stats), self._policy_adam
        if step is not Step.POLICY:
            model_loss = self.model_losses.model_loss(batch, latent, z, stats)
            self.model_losses.record_spread(batch, latent, stats)
        if step is Step.JOINT:
            self._turns.saw_model_loss(model_loss.detach())
            loss, adam = self.model_losses.added_to(loss, model_loss), self._joint_adam
        elif step is Step.POLICY_AND_FIT:
            self.model_losses.adam.minimize(model_loss, self._model_rate)
        adam.minimize(loss, self._rate)

    def _model_step(self, batch: Batch, stats: Stats, on_policy: bool) -> None:
        with torch.set_grad_enabled(self.model_losses.moves_encoder):
            latent = self.networks.encoder(batch.obs)
            z = latent.sample()
        loss = self.model_losses.model_loss(batch, latent, z, stats)
        self.model_losses.record_spread(batch, latent, stats)
        if on_policy and self.kl_coefficient and self.model_losses.moves_encoder:
            loss = loss + self._kl_penalty(batch, self._evaluate(batch, z)[1])
        self.model_losses.adam.minimize(loss, self._model_rate)

    def _ppo_loss(self, batch: Batch, z: Tensor, stats: Stats) -> Tensor:
        moves = self.plan.losses
        distribution, log_ratio = self._evaluate(batch, z if moves.policy_moves_encoder else z.detach())
        surrogate = losses.clipped_surrogate(log_ratio, batch[BufferKey.ADVANTAGES], self._clip)
        policy_loss = losses.masked_mean(surrogate, batch.mask)
        entropy = losses.masked_mean(distribution.entropy(), batch.mask)

        returns = torch.stack([batch[RewardSignalUtil.returns_key(name)] for name in self.reward_signals])
        value_loss = self._critic_loss(batch, z if moves.value_moves_encoder else z.detach(), returns, stats)

        stats["Losses/Policy Loss"] = policy_loss.detach().abs()
        loss = policy_loss.add(value_loss, alpha=0.5).sub(entropy, alpha=self._entropy_weight)
        return loss + self._kl_penalty(batch, log_ratio) if self.kl_coefficient else loss

    def _critic_loss(self, batch: Batch, z: Tensor, returns: Tensor, stats: Stats) -> Tensor:
        """Stock's value clipping does nothing, so tuned configs expect a plain squared error."""
        values = self.networks.critics["v"](batch.obs, z, batch.critic_memory)[0]
        stats["Losses/Value Loss"] = loss = losses.mean_squared_error(values.T, returns, batch.mask)
        return loss

    def _evaluate(self, batch: Batch, z: Tensor) -> tuple[ActionDistribution, Tensor]:
        """The policy now, and the log of its ratio to the policy that acted."""
        distribution = self.policy.actor.distribution(batch.obs, z, batch.action_mask, batch.memory)
        log_ratio = distribution.log_probs(batch.continuous, batch.discrete) - batch[ExtraKey.LOG_PROBS]
        return distribution, log_ratio if batch.mask is None else log_ratio * batch.mask[:, None]

    def _kl_penalty(self, batch: Batch, log_ratio: Tensor) -> Tensor:
        return self.kl_coefficient * losses.masked_mean(losses.policy_kl(log_ratio), batch.mask)

    @torch.no_grad()
    def _policy_change(self, buffer: Replay) -> float:
        changes = []
        for sequences in buffer.shuffled(self.hyperparameters.batch_size):
            batch = self.batch(buffer.gather(sequences, next_obs=False))
            log_ratio = self._evaluate(batch, self.networks.encoder(batch.obs).sample())[1]
            changes.append(losses.masked_mean(losses.policy_kl(log_ratio), batch.mask).item())
        return float(np.mean(changes))

    def get_modules(self) -> dict[str, Any]:
        own = {
            "Optimizer:policy": self._policy_adam,
            "Optimizer:joint": self._joint_adam,
            "Optimizer:turns": self._turns,
        }
        return super().get_modules() | own
