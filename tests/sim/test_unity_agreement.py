"""The ball scenes against recordings and models that real Unity produced. `-s` shows the figures."""

import math
import os
import random

import numpy as np
import pytest
from mlagents.trainers.demo_loader import load_demonstration
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from mlagents_transfer.model.unity_model import UnityModel
from mlagents_transfer.sim.scene import Action
from mlagents_transfer.sim.scenes import ball_camera, ball_physics
from tests.sim.driving import first_returns, make_scene

# The full count takes about a minute, so it is run on request.
VISUAL_EPISODES = int(os.environ.get("VISUAL_EPISODES", 16))


def recording(unity_data, name):
    """Rows of (tilt z, tilt x, position, and in 3DBall velocity), and the action that follows each."""
    _, pairs, _ = load_demonstration(str(unity_data / f"Expert{name}.demo"))
    rows = np.array([pair.agent_info.observations[0].float_data.data for pair in pairs])
    actions = [pair.action_info.vector_actions_deprecated for pair in pairs[:-1]]
    return rows[:, -5:] if name == "3DBallHard" else rows, actions


def prediction_errors(rows, actions, gravity=9.81):
    """RMS error of each component, one decision ahead. What the recording lacks is carried by the model."""
    ball = ball_physics.Ball()
    ball.gravity = gravity
    # A reset turns about x and then z, which fixes the quaternion's y at -xz/w.
    z, x = rows[0, :2]
    y = 0.0
    for _ in range(5):
        y = -x * z / math.sqrt(1 - x * x - y * y - z * z)
    errors = []
    for row, action, following in zip(rows.tolist(), actions, rows[1:], strict=False):
        z, x = row[:2]
        ball.rotation, ball.position = (math.sqrt(1 - x * x - y * y - z * z), x, y, z), tuple(row[2:5])
        if row[5:]:
            ball.velocity = tuple(row[5:])
        elif errors:
            # A hidden velocity would drift for good, so it is corrected by the previous step's miss.
            ball.velocity = tuple(ball.velocity - errors[-1][2:] / (5 * ball_physics.TICK))
        ball.run(*action, 5)
        y = ball.rotation[2]
        predicted = [ball.rotation[3], ball.rotation[1], *ball.position, *ball.velocity]
        errors.append(predicted[: len(row)] - following)
    return np.sqrt(np.mean(np.square(errors), axis=0))


def relative_to_standing_still(errors, rows):
    return errors / np.sqrt(np.mean(np.diff(rows, axis=0) ** 2, axis=0))


@pytest.mark.parametrize(("name", "share"), [("3DBall", 0.10), ("3DBallHard", 0.15)])
def test_the_physics_predicts_unitys_recording(unity_data, name, share):
    rows, actions = recording(unity_data, name)
    errors = prediction_errors(rows, actions)
    print(
        f"{name}: RMS errors {errors}, as shares of standing still {relative_to_standing_still(errors, rows)}"
    )
    assert errors[:2].max() < 1e-5
    assert relative_to_standing_still(errors, rows)[2:].max() < share


@pytest.mark.parametrize(("name", "share"), [("3DBall", 0.10), ("3DBallHard", 0.15)])
def test_wrong_physics_does_not(unity_data, name, share):
    rows, actions = recording(unity_data, name)
    assert prediction_errors(rows, [action[::-1] for action in actions])[:2].min() > 1e-2
    assert relative_to_standing_still(prediction_errors(rows, actions, gravity=7.0), rows)[2:].max() > share


def test_a_ball_that_slides_instead_of_rolling_does_not(unity_data, monkeypatch):
    rows, actions = recording(unity_data, "3DBall")
    monkeypatch.setattr(ball_physics, "_FRICTION", 0.0)
    assert relative_to_standing_still(prediction_errors(rows, actions), rows)[2:].max() > 0.10


def score(label, scene, policy):
    returns = first_returns(scene, policy)
    print(f"{label}: mean return {np.mean(returns):.2f} over {len(returns)} episodes")
    return np.mean(returns)


def unity_policy(path, prepare=lambda obs: obs):
    model, spec = UnityModel(path), BehaviorSpec([], ActionSpec.create_continuous(2))

    def policy(reports):
        obs = [
            np.array(values, np.float32) for values in zip(*(report.obs for report in reports), strict=True)
        ]
        actions, _ = model.act(spec, prepare(obs))
        return [Action(row, ()) for row in actions.continuous.tolist()]

    return policy


@pytest.mark.parametrize(("name", "gate"), [("3DBall", 95), ("3DBallHard", 93)])
def test_unitys_model_balances_the_ball(unity_data, name, gate):
    assert score(name, make_scene(name, agents=100), unity_policy(unity_data / f"{name}.onnx")) >= gate


def test_unitys_model_fails_with_its_sensors_swapped(unity_data):
    policy = unity_policy(unity_data / "3DBallHard.onnx", lambda obs: obs[::-1])
    assert score("Sensors swapped", make_scene("3DBallHard", agents=100), policy) < 2


def test_unitys_model_fails_under_strong_gravity(unity_data):
    scene = make_scene("3DBall", agents=20, gravity=105.0)
    assert score("Gravity 105", scene, unity_policy(unity_data / "3DBall.onnx")) < 20


def test_random_actions_drop_the_ball():
    rng = random.Random(0)

    def policy(reports):
        return [Action((rng.uniform(-1, 1), rng.uniform(-1, 1)), ()) for _ in reports]

    assert 0.5 < score("Random", make_scene("3DBall", agents=200), policy) < 2


@pytest.fixture
def uncompressed_frames(monkeypatch):
    """Stack arrays, not PNGs. Decoding would take most of the time, and test_protocol.py covers it."""

    def observe(view, ball):
        frames = getattr(view, "arrays", np.zeros((12, 84, 84), np.uint8))
        view.arrays = np.concatenate([frames[3:], ball_camera.render(ball)])
        return [view.arrays]

    monkeypatch.setattr(ball_camera.CameraView, "observe", observe)


@pytest.mark.long
def test_unitys_visual_model_balances_the_ball(unity_data, uncompressed_frames):
    policy = unity_policy(unity_data / "Visual3DBall.onnx", lambda obs: [obs[0] / 255])
    assert score("Visual3DBall", make_scene("Visual3DBall", agents=VISUAL_EPISODES), policy) >= 85


def test_unitys_visual_model_fails_in_a_mirror(unity_data, uncompressed_frames):
    policy = unity_policy(unity_data / "Visual3DBall.onnx", lambda obs: [obs[0][..., ::-1] / 255])
    assert score("Mirrored", make_scene("Visual3DBall", agents=16), policy) < 2
