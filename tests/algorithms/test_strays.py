import numpy as np
import pytest
import torch
from mlagents.trainers.trajectory import ObsUtil
from mlagents_envs.base_env import DecisionSteps

from mlagents_transfer.algorithms.strays import SceneGuard, StrayWarnings, VectorRecord
from mlagents_transfer.model.unity_model import UnityModel
from tests.agents import PPO, build, saved, scene, train

SENSORS = scene(3, ("Grid", 1, 2, 2)).observation_specs


def cleaned(guard, vector, reward=0.0, grid=0.0):
    obs = [np.array([vector], np.float32), np.full((1, 1, 2, 2), grid, np.float32)]
    steps = DecisionSteps(obs, np.float32([reward]), np.arange(1), None, [0], np.float32([reward]))
    guard.clean(steps)
    return steps


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def guard(warnings):
    made = SceneGuard(SENSORS, StrayWarnings(warnings.append))
    for _ in range(100):
        cleaned(made, [0, 1, -2], 0.5)
    return made


@pytest.mark.parametrize("value", [1e6, -1e20, 3.4e38])
def test_a_huge_value_is_cut_off_and_named_once(guard, warnings, value):
    for _ in range(2):
        assert cleaned(guard, [0, value, -2]).obs[0].tolist() == [[0, np.sign(value) * 200, -2]]
    (warning,) = warnings
    assert "sensor VectorSensor_size3" in warning and "in column 1," in warning
    assert (
        cleaned(guard, [0, 1, -2], grid=value).obs[1].max() == np.sign(value) * 100 and "Grid" in warnings[1]
    )


def test_large_raw_values_are_the_scenes_own(guard, warnings):
    assert (
        cleaned(SceneGuard(SENSORS, StrayWarnings(warnings.append)), [5e4, 0, 0]).obs[0].max() == 5e4
        and not warnings
    )
    assert [cleaned(guard, [0, 5e4, 0]).obs[0].max() for _ in range(10)][-1] == 5e4


def test_a_huge_reward_counts_as_the_largest_so_far_unless_it_keeps_coming(guard, warnings):
    assert cleaned(guard, [0, 0, 0], 900).reward == 900 and not warnings
    assert cleaned(guard, [0, 0, 0], -1e7).reward == -900 and "reward of -1e+07" in warnings[0]
    assert cleaned(guard, [0, 0, 0], -1e7).reward == -1e7 and cleaned(guard, [0, 0, 0], 1e30).reward == 1e7


def test_the_normaliser_skips_a_long_fall_but_neither_rare_flags_nor_a_new_level(warnings):
    record, rng = VectorRecord(SENSORS, StrayWarnings(warnings.append)), np.random.default_rng(0)

    def rows(height):
        return np.float32([rng.normal(height, 1, 64), rng.random(64) < 0.01, 25 * (rng.random(64) < 0.01)]).T

    def kept(values):
        record.add({ObsUtil.get_name_at(0): values})
        return record.without_strays(0, values)

    assert all(np.array_equal(kept(usual := rows(0)), usual) for _ in range(500))
    assert max(np.abs(kept(rows(-50 * step))[:, 0]).max() for step in range(1, 9)) < 1
    assert len(warnings) == 1 and "column 0," in warnings[0]
    assert [kept(rows(500))[:, 0].mean() for _ in range(40)][-1] == pytest.approx(500, abs=1)


def test_one_outlier_leaves_the_normaliser_as_it_was():
    def fall(trajectory):
        trajectory.steps[3].obs[0][2] = 99
        return trajectory

    trainer = train(train(build(PPO), 320), 16, fall)
    (normalizer,) = trainer.optimizer.networks.normalizers
    assert (normalizer.running_variance / normalizer.normalization_steps).max() < 1.3


def test_a_stock_run_whose_variance_has_overflowed_is_a_source(tmp_path):
    def overflow(trajectory):
        trajectory.steps[3].obs[0][2] = 1e20
        return trajectory

    train(saved("ppo", tmp_path), 16, overflow).save_model()
    stored = torch.load(tmp_path / "Agent/checkpoint.pt")["Policy"]
    assert any(weight.isinf().any() for weight in stored.values())
    saved(
        PPO, tmp_path / "new", transfer_path=tmp_path, learning_rate=0, warmup_steps=0
    )  # it trains and saves
    graft, obs = build(PPO, transfer_path=tmp_path, run=tmp_path / "graft"), [np.ones((1, 5), np.float32)]
    graft.save_model()
    old, new = (
        UnityModel(path / "Agent.onnx").act(scene(), obs, deterministic=True)[0]
        for path in (tmp_path, tmp_path / "graft")
    )
    np.testing.assert_allclose(new.continuous, old.continuous, atol=1e-5)
