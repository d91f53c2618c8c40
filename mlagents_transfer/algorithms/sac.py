"""SAC's update on a latent: stock's V, two Qs and entropy coefficients, from one encoding of the batch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mlagents.torch_utils import default_device, torch
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.settings import TrainerSettings
from torch import Tensor, nn

from mlagents_transfer.algorithms.experience import Batch, as_buffer, to_tensor
from mlagents_transfer.algorithms.learner import LatentOptimizer
from mlagents_transfer.algorithms.monitor import AfterStep, Stats
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.algorithms.replay import Replay
from mlagents_transfer.config.layout import Part
from mlagents_transfer.config.plan import Plan
from mlagents_transfer.model.actions import one_hot
from mlagents_transfer.model.adam import Adam
from mlagents_transfer.model.losses import masked_mean, mean_squared_error

_DISCRETE_ENTROPY_SHARE = 0.2  # of a uniform choice's entropy, as in stock


class Temperature(nn.Module):
    """One entropy coefficient for the continuous actions, if there are any, then one for each branch."""

    def __init__(self, continuous: int, branches: tuple[int, ...], initial: float) -> None:
        super().__init__()
        first = [-float(continuous)] * (continuous > 0)
        targets = first + [_DISCRETE_ENTROPY_SHARE * math.log(size) for size in branches]
        self.log_coefficients = nn.Parameter(
            torch.full((len(targets),), math.log(initial), device=default_device())
        )
        self.target_entropy = torch.tensor(targets, device=default_device())
        # Q is the mean over branches, so their entropies enter V as a mean too.
        self.share_of_value = torch.tensor(
            [1.0] * len(first) + [1 / len(branches) for _ in branches], device=default_device()
        )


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


class SACOptimizer(LatentOptimizer):
    def __init__(
        self, behavior_name: str, policy: LatentPolicy, settings: TrainerSettings, plan: Plan
    ) -> None:
        keys, actions = settings.hyperparameters, policy.behavior_spec.action_spec
        super().__init__(policy, settings, plan, AfterStep(behavior_name, policy, keys.tau, kl_target=None))
        self._continuous = actions.continuous_size > 0
        self._branches = tuple(map(int, actions.discrete_branches))
        self.temperature = Temperature(int(actions.continuous_size), self._branches, keys.init_entcoef)
        self.log_temperature = self.temperature.log_coefficients.detach()
        self._v, self._q1, self._q2 = self.networks.critics.values()
        self._q1_weights = [weight for weight in self._q1.parameters() if weight.requires_grad]
        self._ema_v = self.after.slow_copy("value", self._v)
        self._ema_encoder = self.latent.ema_encoder
        if self._ema_encoder is None and not plan.layout.separate_value_net:
            self._ema_encoder = self.after.slow_copy("encoder", self.networks.encoder)
        signals = self.reward_signals.values()
        self._gamma = torch.tensor([[signal.gamma] for signal in signals], device=default_device())
        self._lost_when_done = self._gamma * self._gamma.new_tensor(
            [[not signal.ignore_done] for signal in signals]
        )
        actor = self.networks.trainable(Part.ENCODER, Part.POLICY)
        self._adam = Adam(
            self.networks.trainable(Part.VALUE), actor | {"temperature": self.temperature.log_coefficients}
        )
        self.agent_adams = [self._adam]

    def scale_values(self, signal: str, factor: float) -> None:
        """The temperature trades entropy against reward, so it keeps the reward's scale."""
        super().scale_values(signal, factor)
        self.temperature.log_coefficients.detach().add_(math.log(factor))

    def for_signals(self, steps: AgentBuffer) -> AgentBuffer:
        """We store the action before tanh. The scene and its recordings have it after."""
        if not self.signals_learn:
            return steps
        squashed = np.tanh(steps[BufferKey.CONTINUOUS_ACTION])
        return as_buffer(dict(steps.items()) | {BufferKey.CONTINUOUS_ACTION: squashed})

    def update_from(self, replay: Replay, updates: int) -> None:
        rate = self.learning_rate.get_value(self.policy.get_current_step())
        model_rate = self.latent.learning_rate()
        bisimulation = bool(self.latent.bisimulation_adam.weights)
        for index in range(updates):
            stats: Stats = {}
            batch = self.batch(replay.sample_mini_batch(self.keys.batch_size))
            latent = self.networks.encoder(batch.obs)
            z = latent.sample()
            model_gradients = self.latent.adam.gradients(
                self.latent.model_loss(batch, latent, z, stats), retain_graph=True
            )
            gradients = self._adam.gradients(self.sac_loss(batch, z, stats))
            self.latent.adam.apply(model_gradients, model_rate)
            self._adam.apply(gradients, rate)
            if bisimulation:
                self.latent.bisimulation_step(
                    batch, self.batch(replay.sample_mini_batch(self.keys.batch_size)), stats
                )
            stats.update(self.cloning_step())
            if index == 0:
                self.latent.record_spread(batch, latent, stats)
                stats |= {"Policy/Learning Rate": rate, **self._coefficients()}
            self.after.minibatch_done(stats, gradient_steps=1 + self.latent.moves_encoder + bisimulation)
        self.after.update_done()

    def sac_loss(self, batch: Batch, z: Tensor, stats: Stats) -> Tensor:
        """The sum of the Q, V, policy and entropy losses. Stop-gradients keep each to its own weights."""
        obs, mask, moves, actor = batch.obs, batch.mask, self.plan.losses, self.policy.actor
        fixed_z = z.detach()
        critic_z = z if moves.value_moves_encoder else fixed_z
        q_memory = None if batch.critic_memory is None else torch.zeros_like(batch.critic_memory)

        taken = batch.env_action if self._continuous else None
        chosen = one_hot(batch.discrete, self._branches) if self._branches else None
        q1, q2 = (q(obs, critic_z, q_memory, taken)[0] for q in (self._q1, self._q2))
        backup = self._q_backup(batch, fixed_z)
        q1_loss, q2_loss = (0.5 * mean_squared_error(self._expect(q, chosen), backup, mask) for q in (q1, q2))

        policy = actor.distribution(
            obs, z if moves.policy_moves_encoder else fixed_z, batch.action_mask, batch.memory
        )
        entropies = policy.branch_entropies()
        probs = torch.cat(policy.branches, dim=1).exp() if self._branches else None
        if self._continuous:
            action, log_density = policy.squashed_sample()
            entropies.insert(0, -log_density)
            with _no_gradient_for(self._q1_weights):
                q1 = self._q1(obs, fixed_z, q_memory, action)[0]
            with torch.no_grad():
                q2 = self._q2(obs, fixed_z, q_memory, action)[0]
        else:
            q1 = q1.detach()
        entropy = torch.stack(entropies, dim=1)
        policy_q = self._expect(q1, probs)
        alpha = self.temperature.log_coefficients.detach().exp()
        gain = torch.add(entropy @ alpha, policy_q, alpha=max(len(self._branches), 1))
        policy_loss = -masked_mean(gain, mask)

        with torch.no_grad():
            soft_value = torch.minimum(policy_q, self._expect(q2, probs)) + entropy @ (
                alpha * self.temperature.share_of_value
            )
            surplus = entropy - self.temperature.target_entropy
        value = self._v(obs, critic_z, batch.critic_memory)[0].squeeze(2)
        value_loss = 0.5 * mean_squared_error(value, soft_value, mask)
        entropy_loss = masked_mean(surplus @ self.temperature.log_coefficients, mask)

        stats["Losses/Q1 Loss"], stats["Losses/Q2 Loss"] = q1_loss, q2_loss
        stats["Losses/Value Loss"], stats["Losses/Policy Loss"] = value_loss, policy_loss
        stats["Losses/Entropy Loss"] = entropy_loss
        return q1_loss + q2_loss + value_loss + policy_loss + entropy_loss

    def _expect(self, q: Tensor, weights: Tensor | None) -> Tensor:
        """(signals, batch, options) to (signals, batch): weighted within a branch, averaged over branches."""
        return q.squeeze(2) if weights is None else (q * weights).sum(2) / len(self._branches)

    @torch.no_grad()
    def _q_backup(self, batch: Batch, z: Tensor) -> Tensor:
        memory = batch.critic_memory
        if memory is not None:  # the next observations start one step into each sequence
            first = slice(None, None, self.policy.sequence_length)
            memory = self._v([x[first] for x in batch.obs], z[first], memory)[1]
        next_z = None if self.plan.layout.separate_value_net else self._ema_encoder(batch.next_obs).sample()  # type: ignore[misc]
        next_value = self._ema_v(batch.next_obs, next_z, memory)[0].squeeze(2)
        rewards = [
            to_tensor(signal.evaluate(self.for_signals(batch.buffer)) * signal.strength)
            for signal in self.reward_signals.values()
        ]
        discount = self._gamma - self._lost_when_done * batch[BufferKey.DONE]
        return torch.addcmul(torch.stack(rewards), discount, next_value)

    def _coefficients(self) -> Stats:
        alpha = self.temperature.log_coefficients.detach().exp()
        stats: Stats = {"Policy/Continuous Entropy Coeff": alpha[0]} if self._continuous else {}
        if self._branches:
            stats["Policy/Discrete Entropy Coeff"] = alpha[self._continuous :].mean()
        return stats

    def get_modules(self) -> dict[str, Any]:
        return super().get_modules() | {"Optimizer:agent": self._adam, "Temperature": self.temperature}
