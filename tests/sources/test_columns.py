"""Each kind of source tells what its vectors were like."""

import numpy as np
import pytest

from mlagents_transfer.sources.opening import open_source, restore_source
from tests.agents import PPO, build, scene, train

SENSORS = scene(("Eye", 1, 20, 20), 5)


def trained(trainer_type, run, spec=SENSORS, normalize=False, steps=480, **keys):
    """Its vector has a 0, a constant, a small and a large value, and a flag."""

    def raw(trajectory):
        for obs in [*(step.obs for step in trajectory.steps), trajectory.next_obs]:
            obs[-1][:] = [0, -7, 0.1 * obs[-1][2], 5 * obs[-1][3], obs[-1][4] > 0]
        return trajectory

    train(build(trainer_type, spec, run, network={"normalize": normalize}, **keys), steps, raw).save_model()
    return open_source(run / "Agent/checkpoint.pt")


def assert_true(statistics):
    assert statistics.mean[:2] == pytest.approx([0, -7], abs=0.01)
    assert (statistics.std > 0).tolist() == [False, False, True, True, True]
    assert statistics.size[2:] == pytest.approx([0.1, 5, 0.71], rel=0.35)


@pytest.mark.parametrize("trainer_type", ["ppo", "sac", PPO])
def test_a_checkpoint_tells_them_without_a_normaliser_and_after_a_resume(tmp_path, trainer_type):
    source = trained(trainer_type, tmp_path)
    assert_true(source.statistics()[1])
    assert_true(restore_source(source.path, source.state_dict()).statistics()[1])


def test_a_normaliser_tells_them_from_a_checkpoint(tmp_path):
    assert_true(trained("ppo", tmp_path, normalize=True).statistics()[1])


@pytest.mark.parametrize("trainer_type", ["ppo", PPO])
def test_an_export_holds_the_normaliser(tmp_path, trainer_type):
    trained(trainer_type, tmp_path, normalize=True)
    found = open_source(tmp_path / "Agent.onnx").statistics()[1]
    assert found.mean[:2] == pytest.approx([0, -7], abs=0.05) and found.std[3] == pytest.approx(5, rel=0.2)


@pytest.mark.parametrize("trainer_type", ["ppo", PPO])
def test_weights_hint_at_the_sign_of_a_constant(tmp_path, trainer_type):
    trained(trainer_type, tmp_path, scene(5), learning_rate=0.1)
    source = open_source(tmp_path / "Agent.onnx")
    assert source.statistics() == {} and source.hints()[0].lean[1] < -0.5


def test_a_lost_value_gets_only_a_mean_that_the_optimiser_shows_clearly(tmp_path):
    _, offsets = trained("ppo", tmp_path, scene(5)).statistics()[0].estimate([1, 3])
    assert offsets == pytest.approx([-7, 0], abs=0.01)


def test_real_models_tell_them(user_runs, unity_data):
    (seeker,) = open_source(user_runs / "stale-memory/Seeker/checkpoint.pt").statistics().values()
    assert np.isfinite(seeker.size).all() and seeker.std.any()
    (ball,) = open_source(unity_data / "3DBall.onnx").statistics().values()
    assert ball.mean[3] > 5 * np.abs(ball.mean[[2, 4]]).max()  # the ball is above the head
