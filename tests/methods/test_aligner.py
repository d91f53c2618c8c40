"""A cart on a line, whose reward is its position times its speed, which tells neither by itself."""

import pytest
import torch

from mlagents_transfer.checkpoint.sample import Sample
from mlagents_transfer.checkpoint.steps import Steps
from mlagents_transfer.methods.align.aligner import Aligner
from mlagents_transfer.methods.align.reference import Reference
from tests.agents import finish


def episode(view=lambda states: states, bonus=0.0):
    states, actions = [torch.rand(2) - 0.5], []
    while len(actions) < 30 and states[-1][0].abs() < 1:
        actions.append(2 * torch.rand(1) - 1)
        position, speed = states[-1]
        states.append(torch.stack([position + 0.1 * speed, 0.9 * speed + 0.3 * actions[-1][0]]))
    states = torch.stack(states)
    flags = (torch.tensor([value]) for value in (len(actions), True, len(actions) < 30))
    return Steps(view(states), torch.stack(actions), states[1:].prod(1) + bonus, *flags), states


def scrambled(states):
    mixtures = torch.tensor([[-1.0, 0.5, -0.3, 0.8], [0.4, -1.0, -0.9, -0.2]])
    return torch.cat([(states @ mixtures + 0.3).tanh(), torch.randn(len(states), 3)], dim=1)


@pytest.fixture(scope="module")
def reference():
    torch.manual_seed(0)
    sample = Sample(6000, 2)
    while len(sample) < 4000:
        sample.add(episode()[0])
    reference = Reference(sample, {})
    finish(reference.fit())
    return reference


def aligner_of(reference, **scene):
    aligner = Aligner(reference)
    for number in range(30):
        aligner.add(episode(scrambled, **scene)[0], f"agent {number}")
    return aligner


def test_the_world_model_predicts_steps_that_it_has_not_seen(reference):
    steps, world = Steps.join([episode()[0] for _ in range(20)]), reference.world
    states = world.state_of(steps.obs)
    state, reward_error, end_loss = world.predict(states[steps.row], steps, torch.arange(len(steps)))
    error, change = (states[steps.row + 1] - guess for guess in (state, states[steps.row]))
    # Over 4 seeds: 0.004 to 0.005, 0.07 to 0.10 and 0.007 to 0.012. Unfitted: 1.0, 0.64 and 0.06.
    assert (error.abs().mean(0) < 0.05 * change.abs().mean(0)).all()
    assert reward_error.abs().mean() < 0.3 and end_loss.mean() < 0.03


def test_the_sources_observations_are_recovered_without_any_pairs(reference):
    aligner = aligner_of(reference)
    assert finish(aligner.explains_the_scene())
    finish(aligner.refit())
    steps, states = zip(*(episode(scrambled) for _ in range(20)), strict=True)
    steps = Steps.join(steps)
    true = torch.cat(states)[steps.row].numpy()
    # 0.0001 to 0.0003 over 4 seeds, and over 1 with an unfitted decoder.
    assert (((aligner.source_obs(steps) - true) ** 2).mean(0) < 0.01 * true.var(0)).all()


def test_other_rewards_are_not_explained(reference):
    # Over 4 seeds the misfit is 7.3 to 7.6, and 0.3 to 0.4 with no bonus. The limit is 0.7 to 0.8.
    assert not finish(aligner_of(reference, bonus=1.0).explains_the_scene())
