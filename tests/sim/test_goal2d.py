import math

import numpy as np
import pytest

from mlagents_transfer.sim.scene import Action
from tests.sim.driving import first_returns, make_scene


def start(variant, seed=0):
    report = make_scene("Goal2D", seed, agents=1, observation=variant).reset()[0]
    assert report.behavior.sensors[0].shape == (len(report.obs[0]),)
    return report.obs[0]


def test_the_variants_show_the_same_state():
    gx, gy, x, y = start("normal")
    assert start("rich1") == [gx, gy, x + y, x - y, x * y]
    assert start("rich2") == [gx, gy, x * y, 2 * x + y, 2 * x - y]
    appended, inserted = start("long-n"), start("longpre-n")
    assert len(appended) == len(inserted) == 14
    assert appended[:4] == inserted[:2] + inserted[-2:] == [gx, gy, x, y]


def test_nonlinear_is_fixed_mixtures_and_fresh_noise():
    def views(variant, seed):
        scene = make_scene("Goal2D", seed, agents=1, observation=variant)
        return scene.reset()[0].obs[0], scene.step({0: Action((0, 0), ())})[-1].obs[0]

    before, after = views("nonlinear", 0)
    assert before[:24] == after[:24]
    assert len(set(before[24:] + after[24:])) == 16
    states = np.array([start("normal", seed) for seed in range(200)])
    mixed = np.array([start("nonlinear", seed)[:24] for seed in range(200)])
    # One linear map explains all seeds once the tanh is undone, and none does before.
    inputs = np.c_[states, np.ones(200)]
    assert np.linalg.lstsq(inputs, np.arctanh(mixed), rcond=None)[1].max() < 1e-9
    assert np.linalg.lstsq(inputs, mixed, rcond=None)[1].mean() > 1


@pytest.mark.parametrize(
    ("parameters", "move"), [({}, (0.05, -0.1)), ({"action_scale": 0.1}, (0.005, -0.07))]
)
def test_actions_are_clipped_and_the_reward_is_progress(parameters, move):
    scene = make_scene("Goal2D", agents=1, **parameters)
    gx, gy, x, y = scene.reset()[0].obs[0]
    (report,) = scene.step({0: Action((0.05, -0.7), ())})
    assert report.obs[0] == pytest.approx([gx, gy, x + move[0], y + move[1]])
    progress = math.dist((gx, gy), (x, y)) - math.dist((gx, gy), report.obs[0][2:])
    assert report.reward == pytest.approx(10 * progress - 0.1)


def test_the_wall_stops_the_agent_and_the_episode_times_out():
    scene = make_scene("Goal2D", agents=1)
    scene.reset()
    messages = [scene.step({0: Action((-1, -1), ())}) for _ in range(40)]
    assert [len(message) for message in messages] == [1] * 39 + [2]
    assert messages[-1][0].timed_out and messages[-1][0].obs[0][2:] == [-1, -1]


@pytest.mark.parametrize("name", ["Goal2D", "Goal2DDiscrete"])
def test_walking_straight_to_the_goal_earns_about_nine(name):
    def policy(reports):
        offsets = [(gx - x, gy - y) for gx, gy, x, y in (report.obs[0] for report in reports)]
        return [Action(d, ()) if name == "Goal2D" else Action((), (d[0] > 0, d[1] > 0)) for d in offsets]

    returns = first_returns(make_scene(name, agents=2000), policy)
    assert np.mean(returns) == pytest.approx(8.9, abs=0.5)
