"""A flawless SAC policy is kept as it is, and any policy returns to its best after a clear loss."""

import numpy as np
import pytest

from mlagents_transfer.config.layout import Part
from mlagents_transfer.returns.estimate import Estimate
from mlagents_transfer.returns.ledger import AGENT, Episode
from mlagents_transfer.returns.level import Level
from mlagents_transfer.supervision.hold import Hold
from tests.agents import PPO, SAC, build, same, saved, train, weights

FLAWLESS = Level(Estimate(16), Estimate(0), 0.0, (16, 16), span=(9, 10))


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr("mlagents_transfer.sources.ours.OurRun.level", lambda self: FLAWLESS)
    return lambda kind: (
        saved(kind, tmp_path / "old") and {"transfer_path": tmp_path / "old", "warmup_steps": 0}
    )


def paying(reward):
    return lambda trajectory: trajectory._replace(
        steps=[step._replace(reward=reward) for step in trajectory.steps]
    )


def moves_policy(trainer, reward=1.0):
    before = weights(train(trainer, 32, paying(reward)))
    return not same(before[Part.POLICY], weights(train(trainer, 128, paying(reward)))[Part.POLICY])


@pytest.mark.parametrize(
    ("kind", "keys", "reward", "moves"),
    [
        (SAC, {}, 1.0, False),
        (SAC, {}, 0.5, True),
        (SAC, {}, 1.5, True),
        (SAC, {"hold_skill": False}, 1.0, True),
        (SAC, {"top": {"reward_signals": {"extrinsic": {}, "rnd": {}}}}, 1.0, True),
        (PPO, {}, 1.0, True),
    ],
)
def test_only_sac_that_earns_just_what_a_flawless_source_did_is_kept_still(source, kind, keys, reward, moves):
    assert moves_policy(build(kind, **source(kind), **keys), reward) == moves


def test_each_failure_of_a_held_policy_frees_it_for_twice_as_long():
    hold, free_for, step = Hold(FLAWLESS), [], 0
    for _ in range(3):
        hold.review([], step)
        hold.review([Episode(AGENT, 0, 0, total=3)], failed := step)
        while not hold.is_on:
            hold.review([Episode(AGENT, 0, 0, total=16)], step := step + 100)
        free_for.append(step - failed)
    assert free_for == [1000, 2000, 4000]


def test_a_source_whose_returns_vary_is_never_kept_still():
    hold = Hold(Level(Estimate(10, 0.1), Estimate(0), 3.0, (2, 18)))
    hold.review([], 10**6)
    assert not hold.is_on


def test_a_failure_is_remembered_across_a_resume(source, tmp_path):
    train(build(SAC, run=tmp_path / "new", **source(SAC)), 64, paying(0.5)).save_model()
    resumed = build(SAC, run=tmp_path / "new", resume=True)
    assert not train(resumed, 32, paying(1)).supervisor.hold.is_on
    assert train(resumed, 1100, paying(1)).supervisor.hold.is_on


@pytest.mark.parametrize("holds", [True, False])
def test_a_clear_loss_brings_back_the_policy_that_was_scored_with_its_normaliser(source, holds, caplog):
    trainer = build(PPO, hold_skill=holds, buffer_size=1000, top={"max_steps": 6000}, **source(PPO))
    train(trainer, 2200, paying(1))
    scored = trainer.supervision._best.weights
    for _ in range(200):
        if "returns to its best" in caplog.text:
            break
        train(trainer, 16, paying(np.random.normal(0, 0.01)))
    now = weights(trainer)
    assert all(
        same(now[part], scored[f"Part:{part.name.lower()}"]) == holds
        for part in (Part.NORMALIZER, Part.POLICY)
    )
