"""SAC's update on a latent: stock's V, two Qs and entropy coefficients, from one encoding of the batch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from mlagents.torch_utils import default_device, torch
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.settings import TrainerSettings
from torch import Tensor, nn

from mlagents_transfer.algorithms.experience import NOVELTY, Batch, ExtraKey, as_buffer, to_tensor
from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.monitor import Stats
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.algorithms.replay import Replay
from mlagents_transfer.algorithms.replay_file import load_replay, log_size, save_replay
from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.checkpoint.reading import TEMPERATURE
from mlagents_transfer.config.layout import MODEL_PARTS, Part
from mlagents_transfer.config.plan import MINIBATCHES_PER_FIT, Plan, Schedule
from mlagents_transfer.model.actions import one_hot
from mlagents_transfer.model.adam import Adam
from mlagents_transfer.model.losses import masked_mean, squared_error

_DISCRETE_ENTROPY_SHARE = 0.2  # of a uniform choice's entropy, as in stock
# Trained critics overfit a nearly empty replay, so a resumed run first gathers this many minibatches.
_REFILL_BATCHES = 20
_CATCH_UP_RATE = 1.5
_CATCH_UP_STEPS = 32
# Where a source has none to hand over. The starting value would make a good policy random again.
_FALLBACK_TEMPERATURE = 0.01
_CRITIC_LOSSES = ("Losses/Q1 Loss", "Losses/Q2 Loss", "Losses/Value Loss")


class Temperature(nn.Module):
    """One entropy coefficient for the continuous actions, if there are any, then one for each branch."""

    def __init__(self, continuous: int, branches: tuple[int, ...], initial: float) -> None:
        super().__init__()
        first = [-float(continuous)] if continuous else []
        targets = first + [_DISCRETE_ENTROPY_SHARE * math.log(size) for size in branches]
        self.log_coefficients = nn.Parameter(
            torch.full((len(targets),), math.log(initial), device=default_device())
        )
        self.target_entropy = torch.tensor(targets, device=default_device())
        # Q is the mean over branches, so their entropies enter V as a mean too.
        self.share_of_value = torch.tensor(
            [1.0] * len(first) + [1 / len(branches) for _ in branches], device=default_device()
        )[:, None]


@contextmanager
def _no_gradient_for(weights: list[nn.Parameter]) -> Iterator[None]:
    """Gradients still pass through these weights to the inputs."""
    for weight in weights:
        weight.requires_grad = False
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad = True


class SACLearner(Learner):
    VALUE_STAT = "Policy/{} Value"

    def __init__(self, behavior: str, policy: LatentPolicy, settings: TrainerSettings, plan: Plan) -> None:
        keys, actions = settings.hyperparameters, policy.behavior_spec.action_spec
        super().__init__(behavior, policy, settings, plan, keys.tau)
        self.buffer = Replay(max(keys.buffer_size, keys.batch_size), policy.sequence_length)
        self.first_update_at = keys.buffer_init_steps
        self.updates = self._signal_updates = 0  # since `first_update_at`
        self._continuous = actions.continuous_size > 0
        self._branches = tuple(map(int, actions.discrete_branches))
        self.temperature = Temperature(int(actions.continuous_size), self._branches, keys.init_entcoef)
        self._v, self._q1, self._q2 = self.networks.critics.values()
        self._q1_weights = [weight for weight in self._q1.parameters() if weight.requires_grad]
        self._ema_v = self.ema.add("value", self._v)
        self._ema_encoder = self.model_losses.ema_encoder
        if self._ema_encoder is None and not plan.layout.separate_value_net:
            self._ema_encoder = self.ema.add("encoder", self.networks.encoder)
        signals = self.reward_signals.values()
        self._gamma = torch.tensor([signal.gamma for signal in signals], device=default_device())
        self._lost_when_done = self._gamma * self._gamma.new_tensor(
            [not signal.ignore_done for signal in signals]
        )
        actor = self.networks.trainable(Part.ENCODER, Part.POLICY)
        self._is_joint = plan.schedule is Schedule.JOINT
        self._adam = Adam(
            self.networks.trainable(Part.VALUE, *(MODEL_PARTS if self._is_joint else ())),
            actor | {"temperature": self.temperature.log_coefficients},
        )
        self.agent_adams = [self._adam]

    @property
    def warm_up_steps(self) -> int:
        keys = self.hyperparameters
        return keys.buffer_init_steps + int(max(200 * keys.steps_per_update, 10 * keys.batch_size))

    @property
    def value_horizon_steps(self) -> int:
        """The critic looks one step further ahead each time that its slow copy catches up."""
        keys, gamma = self.hyperparameters, max(signal.gamma for signal in self.reward_signals.values())
        return int(1.5 * keys.steps_per_update / max(keys.tau * (1 - gamma), 1e-9))

    def adopt_temperature(self, log_temperature: Tensor | None, share: float = 1.0) -> None:
        own = self.temperature.log_coefficients.detach()
        if log_temperature is None:
            fallback = min(self.hyperparameters.init_entcoef, _FALLBACK_TEMPERATURE)
            log_temperature = torch.full_like(own, math.log(fallback))
        own.lerp_(log_temperature.to(own.device), share)

    def scale_values(self, signal: str, factor: float) -> None:
        """The temperature trades entropy against reward, so it keeps the reward's scale."""
        super().scale_values(signal, factor)
        self.temperature.log_coefficients.detach().add_(math.log(factor))

    def loosen(self, inputs_kept: float, outputs_kept: float) -> None:
        super().loosen(inputs_kept, outputs_kept)
        self.temperature.log_coefficients.detach().fill_(math.log(self.hyperparameters.init_entcoef))

    def for_signals(self, steps: AgentBuffer) -> AgentBuffer:
        """We store the action before tanh. The scene and its recordings have it after."""
        if not self.signals_learn:
            return steps
        squashed = np.tanh(steps[BufferKey.CONTINUOUS_ACTION])
        return as_buffer(dict(steps.items()) | {BufferKey.CONTINUOUS_ACTION: squashed})

    def open_buffer(self, folder: Path, resumed: bool) -> None:
        keys = self.hyperparameters
        log_size(self.behavior, self.buffer, self.policy, self.trainer_settings.max_steps)
        if resumed:
            if keys.save_replay_buffer:
                load_replay(self.buffer, folder)
                if keys.novelty and self.buffer.num_experiences and NOVELTY not in self.buffer:
                    self.buffer[NOVELTY] = np.zeros(self.buffer.num_experiences, np.float32)
            refill = max(keys.buffer_init_steps, min(keys.buffer_size, _REFILL_BATCHES * keys.batch_size))
            refilled_at = self.step + max(refill - self.buffer.num_experiences, 0)
            self.first_update_at = max(self.first_update_at, refilled_at)

    def save_buffer(self, folder: Path) -> None:
        if self.hyperparameters.save_replay_buffer:
            save_replay(self.buffer, folder)

    def store(self, rollouts: Rollouts) -> None:
        batch = rollouts.trajectories
        fields = {key: values for key, values in rollouts.steps.items() if key is not ExtraKey.LOG_PROBS}
        # At a time-out stock also replaces the next observation, which no model should see.
        fields[BufferKey.DONE][batch.ends - 1] = batch.ended
        self.buffer.append(as_buffer(fields), batch.lengths)

    def is_due(self) -> bool:
        filled = self.buffer.num_experiences >= self.hyperparameters.batch_size
        return filled and self._updates_due(self.hyperparameters.steps_per_update) > self.updates

    def train(self) -> None:
        keys = self.hyperparameters
        due = self._updates_due(keys.steps_per_update)
        count = self._updates_now(due - self.updates)
        self._update(self.buffer, count)
        self.updates += count
        while self.signals_learn and self._signal_updates < self._updates_due(
            keys.reward_signal_steps_per_update
        ):
            minibatch = self.buffer.sample_mini_batch(keys.batch_size)
            self.monitor.record(self.update_reward_signals(self.for_signals(minibatch)))
            self._signal_updates += 1

    def _updates_now(self, owed: int) -> int:
        """Trajectories arrive in bursts. Spread out, their updates run while the player simulates."""
        if not self.overlaps_player:
            return owed
        for_one_step = self.policy.agents / self.hyperparameters.steps_per_update
        return min(owed, max(int(_CATCH_UP_RATE * for_one_step), math.ceil(owed / _CATCH_UP_STEPS)))

    def _updates_due(self, steps_per_update: float) -> int:
        return int((self.step - self.first_update_at) / steps_per_update)

    def _update(self, replay: Replay, updates: int) -> None:
        rate = self.learning_rate.get_value(self.policy.get_current_step())
        model_rate = self.model_losses.learning_rate()
        bisimulation = bool(self.model_losses.bisimulation_adam.weights)
        rl_needs_models = self._is_joint or self.model_losses.moves_encoder or bisimulation
        for index in range(updates):
            self.before_step()
            stats: Stats = {}
            rows = replay.sample(self.hyperparameters.batch_size)
            batch = self.batch(replay.gather(rows))
            latent = self.networks.encoder(batch.obs)
            z = latent.sample()
            fits_models = rl_needs_models or self.monitor.gradient_steps % MINIBATCHES_PER_FIT == 0
            model_loss = self.model_losses.model_loss(batch, latent, z, stats) if fits_models else None
            loss = self.sac_loss(batch, z, stats, rows)
            if model_loss is None:
                self._adam.minimize(loss, rate)
            elif self._is_joint:
                self._adam.minimize(self.model_losses.added_to(loss, model_loss), rate)
            else:
                model_gradients = self.model_losses.adam.gradients(model_loss, retain_graph=True)
                gradients = self._adam.gradients(loss)
                self.model_losses.adam.apply(model_gradients, model_rate)
                self._adam.apply(gradients, rate)
            if bisimulation:
                self.model_losses.bisimulation_step(
                    batch, self.batch(replay.sample_mini_batch(self.hyperparameters.batch_size)), stats
                )
            stats.update(self.cloning_step())
            if fits_models and (index == 0 or not rl_needs_models):
                self.model_losses.record_spread(batch, latent, stats)
                stats |= {"Policy/Learning Rate": rate, **self._coefficients()}
            self.after_step()
            self.ema.follow()
            model_step = self.model_losses.moves_encoder and not self._is_joint
            self.monitor.minibatch_done(stats, gradient_steps=1 + model_step + bisimulation)
        self.monitor.update_done()

    def sac_loss(self, batch: Batch, z: Tensor, stats: Stats, rows: np.ndarray | None = None) -> Tensor:
        """The sum of the Q, V, policy and entropy losses. Stop-gradients keep each to its own weights.

        `rows` are the batch's in the replay, where `return_steps` finds the steps that follow.
        On small networks each operation costs about the same, so the critics share one squared error.
        """
        obs, moves, temperature = batch.obs, self.plan.losses, self.temperature
        mask = None if batch.mask is None else batch.mask[:, None]
        fixed_z = z.detach()
        critic_z = z if moves.value_moves_encoder else fixed_z
        q_memory = None if batch.critic_memory is None else torch.zeros_like(batch.critic_memory)

        taken = batch.env_action if self._continuous else None
        chosen = one_hot(batch.discrete, self._branches) if self._branches else None
        q1, q2 = (q(obs, critic_z, q_memory, taken)[0] for q in (self._q1, self._q2))
        backup = (
            self._q_backup(batch, fixed_z)
            if self.hyperparameters.return_steps == 1
            else self._long_backup(rows)
        )
        value = self._v(obs, critic_z, batch.critic_memory)[0]
        estimates = torch.stack([self._expect(q1, chosen), self._expect(q2, chosen), value])

        policy = self.policy.actor.distribution(
            obs, z if moves.policy_moves_encoder else fixed_z, batch.action_mask, batch.memory
        )
        entropies = [entropy[:, None] for entropy in policy.branch_entropies()]
        probs = torch.cat(policy.branches, dim=1).exp() if self._branches else None
        if self._continuous:
            action, sampled_entropy = policy.squashed_sample()
            entropies.insert(0, sampled_entropy)
            with _no_gradient_for(self._q1_weights):
                q1 = self._q1(obs, fixed_z, q_memory, action)[0]
            with torch.no_grad():
                q2 = self._q2(obs, fixed_z, q_memory, action)[0]
        else:
            q1 = q1.detach()
        entropy = torch.cat(entropies, dim=1) if len(entropies) > 1 else entropies[0]
        policy_q = self._expect(q1, probs)

        with torch.no_grad():
            alpha = temperature.log_coefficients.exp()[:, None]
            bonus = entropy.mm(alpha * temperature.share_of_value)
            soft_value = torch.minimum(policy_q, self._expect(q2, probs)) + bonus
            surplus = masked_mean(entropy - temperature.target_entropy, mask, dim=0)
        errors = squared_error(estimates, torch.stack([backup, backup, soft_value]))
        critic_losses = masked_mean(errors, mask, dim=(1, 2))
        gain = masked_mean(torch.add(entropy.mm(alpha), policy_q, alpha=max(len(self._branches), 1)), mask)
        entropy_loss = surplus.dot(temperature.log_coefficients)

        stats.update(zip(_CRITIC_LOSSES, (0.5 * critic_losses).unbind(), strict=True))
        stats["Losses/Policy Loss"], stats["Losses/Entropy Loss"] = -gain, entropy_loss
        return torch.add(entropy_loss - gain, critic_losses.sum(), alpha=0.5)

    def _expect(self, q: Tensor, weights: Tensor | None) -> Tensor:
        """A column for each signal: its options weighted within a branch, and averaged over branches."""
        if weights is None:
            return q
        return (q.view(len(q), -1, weights.shape[1]) * weights[:, None]).sum(2) / len(self._branches)

    @torch.no_grad()
    def _q_backup(self, batch: Batch, z: Tensor) -> Tensor:
        memory = batch.critic_memory
        if memory is not None:  # the next observations start one step into each sequence
            first = slice(None, None, self.policy.sequence_length)
            memory = self._v([x[first] for x in batch.obs], z[first], memory)[1]
        return self._rewards(batch.buffer) + self._value_after(batch, memory)

    @torch.no_grad()
    def _long_backup(self, rows: Any) -> Tensor:
        """Several rewards, as far as the trajectory goes, and then the value. It adds no entropy between."""
        runs, real = self.buffer.following(rows, self.hyperparameters.return_steps)
        if self.signals_learn:
            rewarded = self.buffer.gather(runs.ravel())
        else:
            keys = [key for key in (BufferKey.ENVIRONMENT_REWARDS, NOVELTY) if key in self.buffer]
            rewarded = as_buffer({key: self.buffer.take(key, runs.ravel()) for key in keys})
        discounts = self._gamma ** to_tensor(np.arange(len(runs)))[:, None, None] * to_tensor(real)[..., None]
        earned = (self._rewards(rewarded).view_as(discounts) * discounts).sum(0)
        value = self._value_after(self.batch(self.buffer.gather(runs[-1])), None)
        return earned + self._gamma ** to_tensor(real.sum(0) - 1)[:, None] * value

    def _value_after(self, batch: Batch, memory: Tensor | None) -> Tensor:
        """The discounted value of the next observations."""
        obs, done = batch.next_obs, batch[BufferKey.DONE]
        z = None if self.plan.layout.separate_value_net else self._ema_encoder(obs).sample()  # type: ignore[misc]
        discount = torch.addr(self._gamma, done, self._lost_when_done, alpha=-1)
        return discount * self._ema_v(obs, z, memory)[0]

    def _rewards(self, steps: AgentBuffer) -> Tensor:
        """(steps, signals)"""
        seen = self.for_signals(steps)
        rewards = [signal.evaluate(seen) * signal.strength for signal in self.reward_signals.values()]
        return to_tensor(np.array(self.with_novelty(rewards, steps)).T)

    def _coefficients(self) -> Stats:
        alpha = self.temperature.log_coefficients.detach().exp()
        stats: Stats = {"Policy/Continuous Entropy Coeff": alpha[0]} if self._continuous else {}
        if self._branches:
            stats["Policy/Discrete Entropy Coeff"] = alpha[self._continuous :].mean()
        return stats

    def get_modules(self) -> dict[str, Any]:
        return super().get_modules() | {"Optimizer:agent": self._adam, TEMPERATURE: self.temperature}
