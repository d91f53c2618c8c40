"""The policy's output layer and its distribution.

Stock builds an `nn.Module` for every distribution that it evaluates, and looks up discrete
probabilities in quadratic time. These compute the same from the same weights.
"""

import math
from typing import NamedTuple

from mlagents.torch_utils import torch
from mlagents.trainers.torch_entities.action_model import ActionModel
from mlagents_envs.base_env import ActionSpec
from torch import Tensor
from torch.nn import functional

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_FORBIDDEN_LOGIT = -1e8


class ActionDistribution(NamedTuple):
    """A Gaussian, before any clipping or tanh, and each branch's log-probabilities. Either may be empty."""

    mean: Tensor  # (batch, continuous)
    log_std: Tensor  # the same, or (1, continuous)
    branches: list[Tensor]  # each (batch, options)

    def sample(self, deterministic: bool = False) -> tuple[Tensor, Tensor]:
        """Continuous (batch, continuous) and discrete (batch, branches) actions."""
        if deterministic:
            continuous, chosen = self.mean, [branch.argmax(1, keepdim=True) for branch in self.branches]
        else:
            continuous = torch.addcmul(self.mean, torch.randn_like(self.mean), self.log_std.exp())
            chosen = [torch.multinomial(branch.exp(), 1) for branch in self.branches]
        none = self.mean.new_empty((len(self.mean), 0), dtype=torch.long)
        return continuous, torch.cat(chosen, dim=1) if chosen else none

    def log_probs(self, continuous: Tensor, discrete: Tensor) -> Tensor:
        """One column for each continuous action, then one for each branch."""
        noise = (continuous - self.mean) * torch.exp(-self.log_std)
        gaussian = torch.addcmul(-_LOG_SQRT_2PI - self.log_std, noise, noise, value=-0.5)
        chosen = [branch.gather(1, discrete[:, i, None]) for i, branch in enumerate(self.branches)]
        return torch.cat([gaussian, *chosen], dim=1) if chosen else gaussian

    def entropy(self) -> Tensor:
        """Stock's measure: the mean over continuous actions plus the sum over branches. (batch,) or (1,)."""
        terms = self.branch_entropies()
        if self.mean.shape[1]:
            terms.append(self.log_std.mean(1) + (0.5 + _LOG_SQRT_2PI))
        return sum(terms[1:], terms[0])

    def branch_entropies(self) -> list[Tensor]:
        return [-(branch.exp() * branch).sum(1) for branch in self.branches]

    def squashed_sample(self) -> tuple[Tensor, Tensor]:
        """A reparameterised tanh-Gaussian action, and minus its log-density (batch, 1)."""
        noise = torch.randn_like(self.mean)
        raw = torch.addcmul(self.mean, noise, self.log_std.exp())
        # log(1 - tanh(x)^2) = 2 (log 2 - x - log(1 + exp(-2x))), which stays finite where tanh saturates.
        constant = torch.addcmul(noise.new_full((), _LOG_SQRT_2PI + 2 * math.log(2)), noise, noise, value=0.5)
        columns = (constant + self.log_std).sub(raw, alpha=2).add(functional.softplus(raw, beta=-2), alpha=4)
        return torch.tanh(raw), columns.sum(1, keepdim=True)


class ActionHead(ActionModel):
    """Stock's output layer: PPO's, or with `squash` SAC's."""

    def __init__(self, size: int, action_spec: ActionSpec, squash: bool, deterministic: bool) -> None:
        super().__init__(
            size, action_spec, conditional_sigma=squash, tanh_squash=squash, deterministic=deterministic
        )
        self.squash = squash

    def distribution(self, hidden: Tensor, action_mask: Tensor | None) -> ActionDistribution:
        """`action_mask` is (batch, all options), with 1 for allowed."""
        gaussian, categorical = self._continuous_distribution, self._discrete_distribution
        if gaussian is None:
            mean = log_std = hidden.new_empty((len(hidden), 0))
        else:
            mean = gaussian.mu(hidden)
            log_std = gaussian.log_sigma(hidden).clamp(-20, 2) if self.squash else gaussian.log_sigma
        if categorical is None:
            return ActionDistribution(mean, log_std, [])
        assert action_mask is not None
        forbidden = (action_mask == 0).split(list(self.action_spec.discrete_branches), dim=1)
        branches = [
            layer(hidden).masked_fill(mask, _FORBIDDEN_LOGIT).log_softmax(1)
            for layer, mask in zip(categorical.branches, forbidden, strict=True)
        ]
        return ActionDistribution(mean, log_std, branches)

    def to_env(self, sample: Tensor) -> Tensor:
        """What the scene receives for a sample of the Gaussian."""
        return torch.tanh(sample) if self.squash else sample.clamp(-3, 3) / 3

    def get_action_out(self, inputs: Tensor, masks: Tensor) -> tuple[Tensor | None, ...]:
        sampled, discrete, deprecated, mean, best = super().get_action_out(inputs, masks)
        if self.squash and mean is not None:
            mean = torch.tanh(mean)  # stock exports SAC's deterministic action without it
        return sampled, discrete, deprecated, mean, best


def one_hot(discrete: Tensor, branches: tuple[int, ...]) -> Tensor:
    """(batch, branches) indices to (batch, all options)."""
    columns = [functional.one_hot(discrete[:, i], size) for i, size in enumerate(branches)]
    return torch.cat(columns, dim=1).float()
