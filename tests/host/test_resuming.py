"""Under --resume, each changed key either takes effect or is named as one that cannot."""

import pytest

from mlagents_transfer.checkpoint.reading import read_checkpoint
from mlagents_transfer.errors import UserError
from mlagents_transfer.host.resuming import check_changed_keys
from tests.agents import PPO, SAC, build, saved, scene, settings


@pytest.fixture
def resume(tmp_path):
    saved(SAC, tmp_path / "old")
    saved(SAC, tmp_path / "run", scene(6), transfer_path=tmp_path / "old", search_episodes=0, warmup_steps=99)
    checkpoint = read_checkpoint(tmp_path / "run/Agent/checkpoint.pt")
    return lambda source=tmp_path / "old", **keys: check_changed_keys(
        checkpoint, settings(SAC, **keys), source
    )


def test_a_new_map_is_refused_with_the_command_that_would_use_it(resume, tmp_path):
    with pytest.raises(UserError, match=r"--run-id run_2 --initialize-from .*old.Agent.checkpoint.pt"):
        resume(sensor_map={"VectorSensor": {"new_columns": [0]}})


def test_the_map_that_it_used_may_be_pasted_and_keys_may_be_tidied_away(resume):
    assert (
        resume(sensor_map={"VectorSensor_size6": {"new_columns": [5]}}) == resume(None, learning_rate=1) == []
    )


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("warmup_steps", 5),
        ("transfer_method", "teach"),
        ("init_entcoef", 0.1),
        ("search_episodes", 50),
        ("load_value", True),
    ],
)
def test_a_key_that_acts_only_at_the_start_is_named(resume, key, value):
    (notice,) = resume(**{key: value})
    assert f"a change to {key} (it was" in notice


def test_another_source_is_named(resume, tmp_path):
    assert "the source (it was" in resume(tmp_path / "other")[0]


def test_a_reward_signals_new_learning_rate_takes_effect(tmp_path):
    def signals(rate):
        return {"top": {"reward_signals": {"extrinsic": {}, "rnd": {"learning_rate": rate}}}}

    saved(PPO, tmp_path, **signals(0.001))
    optimizer = (
        build(PPO, run=tmp_path, resume=True, **signals(0.5)).optimizer.reward_signals["rnd"].optimizer
    )
    assert optimizer.param_groups[0]["lr"] == 0.5 and optimizer.state
