"""The study of the paper's own set-up, in benchmarks/."""

import pytest
import torch

from benchmarks.dqn import Learner, Models, SetUp, Steps, train

SHAPE = (4,)


def steps(count=64):
    obs, next_obs = torch.randn(2, count, *SHAPE)
    return Steps(obs, torch.randint(2, (count,)), torch.ones(count), next_obs, torch.ones(count))


def updated(weight, frozen):
    torch.manual_seed(1)
    learner = Learner(SHAPE, SetUp(), weight, frozen)
    before = learner.models.weight.clone()
    learner.update(steps())
    return learner, not torch.equal(before, learner.models.weight)


def test_frozen_models_stay_as_they_are_and_pull_on_the_encoder():
    (scratch, _), (led, has_moved) = updated(0, None), updated(18, Models())
    assert not has_moved
    assert not torch.equal(scratch.network.projection.weight.grad, led.network.projection.weight.grad)


@pytest.mark.parametrize(("weight", "learns"), [(18, True), (0, False)])
def test_a_run_learns_its_own_models_only_if_their_loss_counts(weight, learns):
    assert updated(weight, None)[1] == learns


def test_a_seed_repeats_a_run_from_pixels():
    first, second = (train(SetUp(batch_norm=True), True, 3, seed=1, weight=18) for _ in range(2))
    assert first[0] == second[0] and torch.equal(first[1].weight, second[1].weight)
