import pytest
import torch

from mlagents_transfer.checkpoint.sample import MAX_VALUES, Sample
from mlagents_transfer.checkpoint.steps import Steps, flat
from tests.agents import same


def trajectory(number, length=10, began=True, ended=False, width=2):
    """Its rewards are its number, and its observations count the steps."""
    obs = torch.arange(length + 1.0)[:, None].repeat(1, width)
    flags = (torch.tensor([value]) for value in (length, began, ended))
    return Steps(obs, torch.zeros(length, 1), torch.full((length,), float(number)), *flags)


def numbers(sample, part):
    return [int(item.rewards[0]) for item in sample.trajectories(part)]


def test_joined_steps_know_their_rows_starts_and_ends():
    parts = [trajectory(0, 2, ended=True), trajectory(1, 3, began=False), trajectory(2, 1, ended=True)]
    steps = Steps.join(parts)
    assert steps.obs[steps.row, 0].tolist() == [0, 1, 0, 1, 2, 0]
    assert steps.obs[steps.row + 1, 0].tolist() == [1, 2, 1, 2, 3, 1]
    assert steps.left.tolist() == [2, 1, 3, 2, 1, 1]
    assert steps.first.tolist() == [1, 0, 0, 0, 0, 1] and steps.terminal.tolist() == [0, 1, 0, 0, 0, 1]
    assert [item.rewards.tolist() for item in steps.split()] == [item.rewards.tolist() for item in parts]
    assert [len(Steps.join(parts, enough)) for enough in (1, 2, 3, 99)] == [2, 2, 5, 6]


def test_an_episode_cut_in_two_is_one_trajectory_again():
    whole = trajectory(0, 2).followed_by(trajectory(1, 3, began=False, ended=True))
    assert whole.obs[:, 0].tolist() == [0, 1, 0, 1, 2, 3]
    assert whole.first.tolist() == [1, 0, 0, 0, 0] and whole.terminal.tolist() == [0, 0, 0, 0, 1]


def test_a_picture_becomes_values_that_follow_a_dot_in_a_straight_line():
    pictures = torch.zeros(3, 2, 21, 31)
    pictures[[0, 1, 2], 0, 4, [5, 10, 15]] = 1
    values = flat(pictures)
    assert values.shape == (3, 72)
    assert values[1, 1] - values[0, 1] == pytest.approx(values[2, 1] - values[1, 1]) != 0


def test_the_sample_keeps_the_first_the_last_and_a_spread_of_the_rest():
    sample = Sample(300, 2)
    for number in range(1000):
        sample.add(trajectory(number))
        assert len(sample) <= 300
    assert numbers(sample, "early") == list(range(10)) and numbers(sample, "late") == list(range(990, 1000))
    middle = numbers(sample, "middle")
    assert len(middle) >= 5 and middle[0] < 200 and middle[-1] > 800
    assert sample.trajectories()[-1].rewards[0] == 999


def test_wide_observations_get_fewer_steps():
    sample = Sample(10**9, 512)
    for number in range(100):
        sample.add(trajectory(number, 100, width=512))
    assert 0.7 * MAX_VALUES < 512 * len(sample) < 1.1 * MAX_VALUES


def test_a_restored_sample_goes_on_as_the_first_does():
    first, second = Sample(300, 2), Sample(300, 2)
    for number in range(200):
        first.add(trajectory(number))
        if number == 100:
            second.load_state_dict(first.state_dict())
        elif number > 100:
            second.add(trajectory(number))
    assert same(first.state_dict(), second.state_dict())
