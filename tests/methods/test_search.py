"""The search among real guesses, on made-up returns."""

import random

import numpy as np
import pytest

from benchmarks.calibration import GRAFT
from benchmarks.simulated import Run, Scene, noisy, source_level
from mlagents_transfer.supervision.commands import Phase, Rules
from tests.agents import PPO, build, saved, scene

SCENE = Scene(noisy(0.3))


@pytest.fixture(scope="module")
def long_vector(tmp_path_factory):
    """All of its columns look alike."""
    run = tmp_path_factory.mktemp("old")
    saved("ppo", run, scene(200, continuous=0, branches=(5,)), learning_rate=0.03)
    trainer = build(PPO, scene(201, continuous=0, branches=(5,)), transfer_path=run / "Agent.onnx")
    mappings = trainer.supervision.players.mappings
    mappings.see([np.random.default_rng(0).normal(size=(30, 201)).astype("f")], [*map(str, range(30))])
    return mappings


def searched(mappings, skill_of, has_level=True):
    rng, guesses = random.Random(0), range(len(mappings.look().costs))
    skills = {guess: skill_of(mappings.transfer(guess).mapping) for guess in guesses}
    level = source_level(SCENE, rng) if has_level else None
    run = Run(SCENE, 16, Rules(10**6), rng, lambda step: skills[0], level, skills)
    check = run.supervisor.check_transfer(GRAFT)
    check.begin_search(mappings)
    search = check.search
    for _ in run.commands():
        if check.phase is Phase.TRAINING:
            break
    return run.skill(0), search


@pytest.mark.parametrize(("place", "has_level"), [(0, True), (57, True), (130, True), (130, False)])
def test_a_value_inserted_among_200_is_found_in_bounded_episodes(long_vector, place, has_level):
    right = np.delete(np.arange(201), place)
    found, search = searched(
        long_vector, lambda mapping: np.exp(-np.sum(mapping.links[0].columns != right) / 40), has_level
    )
    trials = search.episodes - search.returns[search.current].count
    assert found > 0.75 and trials <= 400


def test_when_no_mapping_helps_the_first_stays_and_the_search_ends(long_vector):
    first = long_vector.transfer(0).mapping
    found, search = searched(long_vector, lambda mapping: 0.1 if mapping is first else 0.05)
    assert found == 0.1 and search.episodes < 250
