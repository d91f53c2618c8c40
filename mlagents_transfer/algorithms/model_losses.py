"""The model and bisimulation losses, and their steps."""

from typing import Any

from mlagents.torch_utils import torch
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.policy.torch_policy import TorchPolicy
from mlagents.trainers.settings import RewardSignalSettings, RewardSignalType, TrainerSettings
from mlagents.trainers.torch_entities.utils import ModelUtils
from torch import Tensor

from mlagents_transfer.algorithms.ema import EmaCopies
from mlagents_transfer.algorithms.experience import Batch
from mlagents_transfer.algorithms.monitor import LATENT_SPREAD, Stats
from mlagents_transfer.config.layout import MODEL_PARTS, Part
from mlagents_transfer.config.plan import Plan
from mlagents_transfer.config.settings import ModelLoss
from mlagents_transfer.model import losses
from mlagents_transfer.model.actions import one_hot
from mlagents_transfer.model.adam import Adam
from mlagents_transfer.model.encoder import Gaussian
from mlagents_transfer.model.networks import Networks

MODEL_LOSS = "Losses/Model Loss"
MIN_LEARNING_RATE = 1e-10
_WEIGHTS = {"Forward": 1.0, "Reward": 0.5, "Prior": 0.2, "Inverse": 0.5, "Forward Spread": 1.0}
_BISIMULATION_RATE = 0.1


class ModelLosses:
    def __init__(
        self, policy: TorchPolicy, networks: Networks, plan: Plan, settings: TrainerSettings, ema: EmaCopies
    ) -> None:
        self._policy, self._networks, self._losses = policy, networks, plan.losses
        self._models = networks.models
        self._branches = tuple(map(int, policy.behavior_spec.action_spec.discrete_branches))
        self._extrinsic = settings.reward_signals.get(RewardSignalType.EXTRINSIC, RewardSignalSettings())
        self._learning_rate = ModelUtils.DecayedValue(
            plan.model_schedule, settings.hyperparameters.learning_rate, MIN_LEARNING_RATE, settings.max_steps
        )
        self._weight = ModelUtils.DecayedValue(
            plan.losses.weight_schedule, plan.losses.model_weight, 0, settings.max_steps
        )
        self._error = losses.mean_huber if plan.losses.kind is ModelLoss.HUBER else losses.mean_squared_error
        self._weights = _WEIGHTS | ({} if plan.losses.kind is ModelLoss.DISTANCE else {"Reward": 1.0})
        self.ema_encoder = ema.add("encoder", networks.encoder) if plan.losses.ema_next else None
        encoder = networks.trainable(Part.ENCODER)
        self.moves_encoder = bool(encoder) and plan.losses.model_moves_encoder
        # Adam ignores the scale of its loss, so in a step of its own the weight scales the encoder's rate.
        self.adam = Adam(
            networks.trainable(*MODEL_PARTS), encoder if self.moves_encoder else {}, plan.losses.model_weight
        )
        self.bisimulation_adam = Adam({}, encoder if plan.losses.bisimulation else {})

    def learning_rate(self) -> float:
        return self._learning_rate.get_value(self._policy.get_current_step())

    def weight(self) -> float:
        return self._weight.get_value(self._policy.get_current_step())

    def added_to(self, loss: Tensor, model_loss: Tensor) -> Tensor:
        """The loss of a joint step."""
        return torch.add(loss, model_loss, alpha=self.weight() if self.moves_encoder else 1.0)

    def model_loss(self, batch: Batch, latent: Gaussian, z: Tensor, stats: Stats) -> Tensor:
        """`z` is a sample of `latent`, the encoding of `batch.obs`. Each term is added to `stats`."""
        models, dynamics, mask = self._models, self._models.dynamics, batch.mask
        action = self._encode_action(batch.env_action, batch.discrete if self._branches else None)
        if not self._losses.model_moves_encoder:
            z, action = z.detach(), action.detach()
        z_and_action = models.join(z, action)
        prediction = dynamics(z, z_and_action)
        predicted = dynamics.squash(prediction.mean)

        next_z = None
        pulls_next = self._losses.two_sided or self._losses.moves_next or models.inverse is not None
        if self.ema_encoder is None or pulls_next:
            with torch.set_grad_enabled(self.moves_encoder and pulls_next):
                next_z = self._networks.encoder(batch.next_obs).sample()
        label: Any = next_z if self.ema_encoder is None else self.ema_encoder(batch.next_obs).mean
        if not self._losses.moves_next:
            label = label.detach()

        terms = {"Forward": self._latent_error(predicted, label, mask)}
        if self._losses.two_sided:
            assert next_z is not None
            back = self._latent_error(self._slow_prediction(batch, predicted, action), next_z, mask)
            terms["Forward"] = 0.5 * (terms["Forward"] + back)
        if prediction.log_std is not None:
            error = (dynamics.unsquash(label) - prediction.mean).detach()
            terms["Forward Spread"] = losses.masked_mean(losses.gaussian_nll(error, prediction.log_std), mask)
        if models.reward is not None:
            reward = batch[BufferKey.ENVIRONMENT_REWARDS] * self._extrinsic.strength
            terms["Reward"] = self._error(models.reward(z_and_action).squeeze(1), reward, mask)
        if models.inverse is not None:
            assert next_z is not None
            guess = models.inverse(torch.cat([z, next_z], dim=1))
            rows = losses.inverse(guess, batch.env_action, batch.discrete, self._branches)
            terms["Inverse"] = losses.masked_mean(rows, mask)
        if self._losses.prior:
            gaussians = [prediction, latent] if self._losses.model_moves_encoder else [prediction]
            if kls := [losses.prior_kl(mean, log_std) for mean, log_std in gaussians if log_std is not None]:
                terms["Prior"] = losses.masked_mean(sum(kls[1:], kls[0]), mask)

        total = None
        for name, term in terms.items():
            stats[f"Losses/{name} Loss"] = term
            total = term if total is None else torch.add(total, term, alpha=self._weights[name])
        assert total is not None
        stats[MODEL_LOSS] = total
        return total

    def bisimulation_step(self, batch: Batch, other: Batch | None, stats: Stats) -> None:
        """Pairs each step with one of `other`, or else with a random step of its own batch."""
        ours, mask = self._predictions(batch), batch.mask
        if other is None:
            order = torch.randperm(len(ours[0]), device=ours[0].device)
            theirs, other_mask = [values[order] for values in ours], None if mask is None else mask[order]
        else:
            theirs, other_mask = self._predictions(other), other.mask
        z, reward, mean, std = (a - b for a, b in zip(ours, theirs, strict=True))
        rows = losses.bisimulation(z, reward, mean, std, self._extrinsic.gamma)
        loss = losses.masked_mean(rows, None if mask is None or other_mask is None else mask * other_mask)
        self.bisimulation_adam.minimize(loss, _BISIMULATION_RATE * self.learning_rate())
        stats["Losses/Bisimulation Loss"] = loss

    def record_spread(self, batch: Batch, latent: Gaussian, stats: Stats) -> None:
        """The latent's standard deviation over the batch, averaged over its dimensions."""
        z = latent.mean.detach() if batch.mask is None else latent.mean.detach()[batch.mask > 0]
        if len(z) > 1:
            stats[LATENT_SPREAD] = (z - z.mean(0)).square_().mean(0).sqrt_().mean()

    def get_modules(self) -> dict[str, Any]:
        return {"Optimizer:model": self.adam, "Optimizer:bisimulation": self.bisimulation_adam}

    def _latent_error(self, a: Tensor, b: Tensor, mask: Tensor | None) -> Tensor:
        if self._losses.kind is ModelLoss.DISTANCE:
            return losses.mean_distance(a, b, mask)
        return self._error(a, b, None if mask is None else mask[:, None])

    def _encode_action(self, continuous: Tensor, discrete: Tensor | None) -> Tensor:
        if discrete is not None:
            continuous = torch.cat([continuous, one_hot(discrete, self._branches)], dim=1)
        return self._models.action_encoder(continuous)

    def _slow_prediction(self, batch: Batch, predicted: Tensor, action: Tensor) -> Tensor:
        """What the next latent is pulled towards in a target run."""
        if self.ema_encoder is None:
            return predicted.detach()
        ema_z, dynamics = self.ema_encoder(batch.obs).mean, self._models.dynamics
        return dynamics.squash(dynamics(ema_z, self._models.join(ema_z, action)).mean)

    def _predictions(self, batch: Batch) -> list[Tensor]:
        """The latent; and without gradient, the reward, mean and spread predicted under a fresh action."""
        actor, models = self._networks.actor, self._models
        z = self._networks.encoder(batch.obs).mean
        with torch.no_grad():
            continuous, discrete = actor.distribution(batch.obs, z, batch.action_mask, batch.memory).sample()
            action = self._encode_action(
                actor.action_model.to_env(continuous), discrete if self._branches else None
            )
            z_and_action = models.join(z, action)
            mean, log_std = models.dynamics(z, z_and_action)
            assert models.reward is not None
            return [z, models.reward(z_and_action).squeeze(1), mean, log_std.exp()]
