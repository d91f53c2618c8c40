"""The test of the paper's claim, in benchmarks/."""

import numpy as np
import pytest
import torch

from benchmarks import cart_camera, paper
from benchmarks.dqn import Learner, Models, Steps, train

SHAPE = (4,)


def steps(count=64):
    obs, next_obs = torch.randn(2, count, *SHAPE)
    return Steps(obs, torch.randint(2, (count,)), torch.ones(count), next_obs, torch.ones(count))


def updated(weight, frozen):
    torch.manual_seed(1)
    learner = Learner(SHAPE, weight, frozen)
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
    first, second = (train(True, 3, seed=1, weight=18) for _ in range(2))
    assert first[0] == second[0] and torch.equal(first[1].weight, second[1].weight)


def test_the_camera_starts_with_zeros_and_then_sees_only_what_moved():
    camera = cart_camera.CartCamera()
    first, second = (camera.observe(np.array([0.0, 0.0, angle, 0.0])) for angle in (0.0, 0.02))
    assert first.shape == (3, 40, 90) and not first.any()
    columns = second.any((0, 1)).nonzero()[0]
    assert 40 < columns.min() < columns.max() < 50


@pytest.mark.parametrize(("position", "column"), [(0, 44.5), (0.9, 44.5), (1.6, 64.5), (-1.6, 24.5)])
def test_the_picture_follows_the_cart_as_far_as_the_screens_edge(position, column):
    is_black = cart_camera.picture(position, 0.0)[0, 37] < 0.5
    assert is_black.nonzero()[0].mean() == pytest.approx(column, abs=0.5)


def test_a_lead_is_taken_seed_by_seed(capsys):
    scratch = np.repeat([[10.0], [50.0], [90.0]], 240, axis=1)
    paper.report({"transfer": scratch + 5, "scratch": scratch})
    assert "transfer leads by 5 (5 to 5)" in capsys.readouterr().out
