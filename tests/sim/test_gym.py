import subprocess
import sys

import numpy as np
import pytest

from mlagents_transfer.errors import UserError
from mlagents_transfer.sim.player import main
from mlagents_transfer.sim.scene import Action
from tests.sim.driving import connect, make_scene

gymnasium = pytest.importorskip("gymnasium")
spaces = gymnasium.spaces


@pytest.mark.parametrize(
    ("scene", "behavior", "shapes", "actions"),
    [
        ("gym:Pendulum-v1", "Pendulum", [(3,)], (1, ())),
        ("CartPole", "CartPole", [(4,)], (0, (2,))),
        ("CartPolePixels", "CartPolePixels", [(3, 40, 40)], (0, (2,))),
        ("Hopper", "Hopper", [(11,)], (3, ())),
        ("HopperSensors", "HopperSensors", [(40,), (24,), (11,)], (3, ())),
        ("Walker2d", "Walker2d", [(17,)], (6, ())),
        ("Walker2dSensors", "Walker2dSensors", [(70,), (42,), (17,)], (6, ())),
        ("CrawlerStatic", "CrawlerStatic", [(27,)], (8, ())),
        ("CrawlerStaticTarget", "CrawlerStatic", [(41,), (78,)], (8, ())),
    ],
)
def test_the_scene_serves_a_trainer(scene, behavior, shapes, actions):
    name = f"{behavior}?team=0"
    with connect("--scene", scene, "--agents", "2") as env:
        spec = env.behavior_specs[name]
        assert [sensor.shape for sensor in spec.observation_specs] == shapes
        assert tuple(spec.action_spec) == actions
        before = env.get_steps(name)[0]
        env.set_actions(name, spec.action_spec.random_action(2))
        env.step()
        after = env.get_steps(name)[0]
    for old, new in zip(before.obs, after.obs, strict=True):
        assert not np.array_equal(old, new)
        assert not np.array_equal(new[0], new[1])


def test_the_nonlinear_view_is_a_fixed_function_of_the_state_beside_noise():
    plain, mixed = (make_scene("Hopper", agents=20, observation=view).reset() for view in (None, "nonlinear"))
    assert [(sensor.name, sensor.shape) for sensor in mixed[0].behavior.sensors] == [
        ("NonlinearSensor", (52,))
    ]
    seen = np.array([report.obs[0] for report in mixed])
    assert seen[:, :44].std(0).max() < 0.02 and seen[:, 44:].std(0).min() > 0.5
    assert np.linalg.matrix_rank(np.arctanh(seen[:, :44]), tol=1e-6) == len(plain[0].obs[0]) + 1
    with pytest.raises(UserError, match="Choose normal, or nonlinear"):
        make_scene("Hopper", observation="rich1")


@pytest.fixture
def custom(monkeypatch):
    """Builds a one-agent scene of an environment with given spaces, and a list of the actions that it got."""

    def build(action_space, observation_space=None, obs=0):
        received = []

        class Recorder(gymnasium.Env):
            def __init__(self):
                self.action_space = action_space
                self.observation_space = (
                    spaces.Discrete(2) if observation_space is None else observation_space
                )

            def reset(self, seed=None, options=None):
                return obs, {}

            def step(self, action):
                assert action in action_space
                received.append(action)
                return obs, 1.5, False, False, {}

        spec = gymnasium.envs.registration.EnvSpec("Recorder-v0", Recorder)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return make_scene("gym:Recorder-v0", agents=1), received

    return build


@pytest.mark.parametrize(
    ("space", "action", "expected"),
    [
        (spaces.Box(0, 10, (3,)), Action((-1, 0.5, 7), ()), [0, 7.5, 10]),
        (spaces.Box(-np.inf, np.inf, (2, 1)), Action((0.5, -3), ()), [[0.5], [-1]]),
        (spaces.Box(4, np.inf, (1,)), Action((0,), ()), [5]),
        (spaces.Discrete(3, start=-1), Action((), (0,)), -1),
        (spaces.MultiDiscrete([2, 3], start=[5, 0]), Action((), (1, 2)), [6, 2]),
    ],
)
def test_actions_arrive_in_the_environments_own_terms(custom, space, action, expected):
    scene, received = custom(space)
    behavior = scene.reset()[0].behavior
    assert (behavior.continuous, len(behavior.branches)) == (len(action.continuous), len(action.discrete))
    assert scene.step({0: action})[0].reward == 1.5
    assert np.array(received).tolist() == [expected]


def test_structured_observations_are_flattened_and_pictures_become_cameras(custom):
    space = spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(0, 9, (1,)))
    scene, _ = custom(spaces.Discrete(2), space, {"a": 1, "b": np.array([7.0])})
    assert scene.reset()[0].obs == [[0, 1, 0, 7]]
    picture = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    scene, _ = custom(spaces.Discrete(2), spaces.Box(0, 255, picture.shape, np.uint8), picture)
    (report,) = scene.reset()
    assert report.behavior.sensors[0].png and report.behavior.sensors[0].shape == (3, 2, 4)
    assert np.array_equal(report.obs[0][1], picture[:, :, 1])


def test_unsupported_spaces_are_refused(custom):
    with pytest.raises(UserError, match=r"action space MultiBinary.* Wrap it"):
        custom(spaces.MultiBinary(2))
    with pytest.raises(UserError, match="no fixed size"):
        custom(spaces.Discrete(2), spaces.Sequence(spaces.Discrete(2)))


@pytest.mark.parametrize(("name", "timed_out"), [("gym:Pendulum-v1", True), ("CartPole", False)])
def test_truncation_is_a_time_out_and_termination_is_not(name, timed_out):
    scene = make_scene(name, agents=1)
    scene.reset()
    reports = [report for _ in range(200) for report in scene.step({0: Action((0,), (0,))})]
    assert {report.timed_out for report in reports if report.done} == {timed_out}


def trajectory(name, seed=0, **parameters):
    scene = make_scene(name, seed, agents=1, **parameters)
    size = scene.reset()[0].behavior.continuous
    return [scene.step({0: Action([0.3] * size, ())})[0] for _ in range(5)]


def rewards(name, seed=0, **parameters):
    return [report.reward for report in trajectory(name, seed, **parameters)]


@pytest.mark.parametrize("name", ["Hopper", "Walker2d"])
def test_added_sensors_change_nothing_else(name):
    for plain, richer in zip(trajectory(name), trajectory(f"{name}Sensors"), strict=True):
        assert (plain.obs[0], plain.reward) == (richer.obs[0], richer.reward)


def test_the_crawler_targets_physics_differs_by_its_damping_alone():
    source = rewards("CrawlerStatic")
    assert rewards("CrawlerStaticTarget") != source
    assert rewards("CrawlerStaticTarget", joint_damping=1.0) == source
    assert rewards("CrawlerStatic", gravity=20.0) != source
    assert rewards("CrawlerStatic", seed=1) != source


def test_cartpoles_state_can_be_read_back_from_its_pixels():
    plain, pixels = make_scene("CartPole", agents=8), make_scene("CartPolePixels", agents=8)
    first = pixels.reset()
    plain.reset()
    actions = {agent: Action((), (agent % 2,)) for agent in range(8)}
    for state, view, earlier in zip(plain.step(actions), pixels.step(actions), first, strict=True):
        blank, previous, frame = view.obs[0].astype(float)
        assert not blank.any() and np.array_equal(previous, earlier.obs[0][2])
        cart, tip = (np.average(np.arange(40) - 19.5, weights=frame[row]) for row in (39, 2))
        assert (cart / 6, (tip - cart) / 31.5) == pytest.approx(state.obs[0][::2], abs=0.005)


def test_acrobots_tip_is_where_its_angles_say():
    plain, pixels = make_scene("Acrobot", agents=1), make_scene("AcrobotPixels", agents=1)
    difference = make_scene("AcrobotPixels", agents=1, observation="difference")
    firsts = [scene.reset()[0].obs[0] for scene in (plain, pixels, difference)]
    assert firsts[1].any() and not firsts[2].any()
    for step in range(6):
        state, view, change = (
            s.step({0: Action((), (step % 2 * 2,))})[0] for s in (plain, pixels, difference)
        )
        first, second = np.arctan2(state.obs[0][1:4:2], state.obs[0][0:3:2])
        middle = 9 * np.exp(1j * first) + 4.5 * np.exp(1j * (first + second))
        rows, columns = np.nonzero(view.obs[0][2] == 255)
        assert (rows.mean() - 19.5, columns.mean() - 19.5) == pytest.approx((middle.real, middle.imag), abs=1)
        assert np.allclose(change.obs[0] * 255, np.diff(view.obs[0][1:].astype(float), axis=0), atol=1e-3)
        assert state.reward == -4


def test_an_unknown_id_is_an_unknown_scene(capsys):
    assert main(["--scene", "gym:Nothing-v0"]) == 22
    assert "Gymnasium has no environment 'Nothing-v0'" in capsys.readouterr().err


@pytest.mark.parametrize("package", ["gymnasium", "mujoco"])
def test_a_missing_package_names_the_extra(package):
    script = (
        f"import sys; sys.modules['{package}'] = None\n"
        "from mlagents_transfer.sim.player import main; sys.exit(main(['--scene', 'Hopper']))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 2
    assert "gymnasium[mujoco]" in result.stderr and "Traceback" not in result.stderr
