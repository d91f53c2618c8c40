import math

import pytest
import torch
from torch import tensor

from mlagents_transfer.model import losses


def test_forward_distance_is_half_the_squared_norm():
    a, b = tensor([[1.0, 2.0], [0.0, 0.0]]), tensor([[0.0, 0.0], [3.0, 0.0]])
    assert losses.mean_distance(a, b, None) == (2.5 + 4.5) / 2
    assert losses.mean_distance(a, b, tensor([0.0, 1.0])) == 4.5


def test_reward_error_pairs_each_prediction_with_its_own_label():
    rewards = tensor([1.0, -1.0, 3.0])
    assert losses.mean_squared_error(rewards, rewards, None) == 0
    assert losses.mean_squared_error(
        rewards + tensor([2.0, 0, 9]), rewards, tensor([1.0, 1, 0])
    ) == pytest.approx(2)
    with pytest.raises(AssertionError, match="broadcasting"):
        losses.mean_squared_error(rewards[:, None], rewards, None)


def test_prior_is_the_kl_to_a_standard_normal():
    kl = losses.prior_kl(tensor([[0.0, 0.0], [2.0, 0.0]]), tensor([[0.0, 0.0], [0.0, math.log(2)]]))
    assert kl.tolist() == pytest.approx([0, 2 + 1.5 - math.log(2)])


def test_likelihood_is_least_at_the_true_spread():
    values = losses.gaussian_nll(torch.full((3, 1), 2.0), tensor([[1.0], [2.0], [4.0]]).log())
    assert values.tolist() == pytest.approx([2, 0.5 + math.log(2), 0.125 + math.log(4)])


def test_inverse_loss_adds_squared_error_and_each_branch():
    predicted = tensor([[0.5, 0.0, 0.0, 0.0, math.log(2), 0.0]])
    loss = losses.inverse(predicted, tensor([[-0.5]]), tensor([[1, 1]]), (2, 3))
    assert loss.item() == pytest.approx(1 + 2 * math.log(2))


def test_bisimulation_target_is_reward_gap_plus_discounted_wasserstein():
    loss = losses.bisimulation(
        tensor([[1.0, -2.0]]), tensor([-1.5]), tensor([[3.0, 0]]), tensor([[0, 4.0]]), 0.5
    )
    assert loss.item() == pytest.approx((3 - 1.5 - 2.5) ** 2)


def test_bisimulation_has_a_gradient_where_two_states_agree():
    gap = torch.zeros(1, 2, requires_grad=True)
    losses.bisimulation(gap, torch.zeros(1), gap, gap, 0.9).backward()
    assert gap.grad.isfinite().all()


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss"), [(2, 1, -1.2), (2, -1, 2), (0.5, 1, -0.5), (0.5, -1, 0.8)]
)
def test_surrogate_clips_only_what_would_gain(ratio, advantage, loss):
    assert losses.clipped_surrogate(
        tensor([[math.log(ratio)]]), tensor([advantage * 1.0]), 0.2
    ).item() == pytest.approx(loss)


def test_kl_estimate_averages_to_the_true_kl():
    old, new = torch.distributions.Normal(0.0, 1.0), torch.distributions.Normal(0.5, 1.0)
    x = old.sample((100_000, 1))
    assert losses.policy_kl(new.log_prob(x) - old.log_prob(x)).mean().item() == pytest.approx(0.125, rel=0.03)
