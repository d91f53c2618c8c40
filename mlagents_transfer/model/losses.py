"""Loss functions: tensors in, tensors out. Callers place the stop-gradients.

Those without a `mask` return one value for each row of the batch, which `masked_mean` reduces.
"""

from mlagents.torch_utils import torch
from torch import Tensor
from torch.nn import functional


def masked_mean(rows: Tensor, mask: Tensor | None, dim: int | tuple[int, ...] | None = None) -> Tensor:
    """The mean, by default over everything, leaving out the rows that only pad a sequence."""
    return rows.mean(dim) if mask is None else (rows * mask).mean(dim) / mask.mean()


def squared_error(a: Tensor, b: Tensor) -> Tensor:
    assert a.shape == b.shape, "broadcasting would compare every row with every other"
    return functional.mse_loss(a, b, reduction="none")


def mean_squared_error(a: Tensor, b: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None and a.shape == b.shape:
        return functional.mse_loss(a, b)
    return masked_mean(squared_error(a, b), mask)


def clipped_squared_error(new: Tensor, old: Tensor, target: Tensor, epsilon: float) -> Tensor:
    """It gives no gradient towards the target once an estimate has moved by more than `epsilon`."""
    clipped = old + (new - old).clamp(-epsilon, epsilon)
    return torch.maximum(squared_error(new, target), squared_error(clipped, target))


def mean_distance(a: Tensor, b: Tensor, mask: Tensor | None) -> Tensor:
    """Half the squared distance between (batch, n) latents."""
    return mean_squared_error(a, b, None if mask is None else mask[:, None]) * (0.5 * a.shape[1])


def mean_huber(a: Tensor, b: Tensor, mask: Tensor | None) -> Tensor:
    """Half the squared error up to 1, and linear beyond."""
    return masked_mean(functional.smooth_l1_loss(a, b, reduction="none"), mask)


def gaussian_nll(error: Tensor, log_std: Tensor) -> Tensor:
    """Negative log-likelihood, less its constant."""
    return (0.5 * (error * torch.exp(-log_std)).square() + log_std).sum(1)


def prior_kl(mean: Tensor, log_std: Tensor) -> Tensor:
    """KL from a diagonal Gaussian to N(0, I)."""
    return 0.5 * (mean.square() + torch.exp(2 * log_std) - 2 * log_std - 1).sum(1)


def inverse(predicted: Tensor, continuous: Tensor, discrete: Tensor, branches: tuple[int, ...]) -> Tensor:
    """Squared error over the continuous actions plus cross-entropy over the branches."""
    guess, *logits = predicted.split([continuous.shape[1], *branches], dim=1)
    loss = squared_error(guess, continuous).sum(1)
    for index, branch in enumerate(logits):
        loss = loss + functional.cross_entropy(branch, discrete[:, index], reduction="none")
    return loss


def bisimulation(
    z_gap: Tensor, reward_gap: Tensor, mean_gap: Tensor, std_gap: Tensor, gamma: float
) -> Tensor:
    """The L1 gap between two latents should equal their gap in reward plus that in predicted future."""
    wasserstein = torch.sqrt(mean_gap.square().sum(1) + std_gap.square().sum(1) + 1e-12)
    return squared_error(z_gap.abs().sum(1), reward_gap.abs() + gamma * wasserstein)


def clipped_surrogate(log_ratio: Tensor, advantage: Tensor, epsilon: float) -> Tensor:
    """PPO's policy loss. As in stock, each column of `log_ratio` (batch, actions) is clipped by itself."""
    ratio, cost = log_ratio.exp(), -advantage[:, None]
    return torch.maximum(ratio * cost, ratio.clamp(1 - epsilon, 1 + epsilon) * cost).mean(1)


def policy_kl(log_ratio: Tensor) -> Tensor:
    """An unbiased estimate of KL(acting policy, current policy) that is never negative."""
    return (torch.expm1(log_ratio) - log_ratio).sum(1)
