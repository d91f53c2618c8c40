"""The player as the real `UnityEnvironment` sees it."""

import contextlib
import signal
import subprocess
import sys

import numpy as np
import pytest
from mlagents_envs.base_env import ActionSpec, ActionTuple, DimensionProperty, ObservationType
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.exception import UnityCommunicatorStoppedException
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel

from mlagents_transfer.host import launch
from mlagents_transfer.sim.player import main
from mlagents_transfer.sim.scene import Agent, Arena, Behavior, Context, buffer, camera, grid, vector
from mlagents_transfer.sim.scenes import ball_camera, ball_physics
from tests.sim.driving import connect, write_player

BALL = "3DBall?team=0"


def sensors(env, name):
    return [(spec.name, spec.shape) for spec in env.behavior_specs[name].observation_specs]


def test_the_default_scene_is_3dball_and_unitys_own_flags_are_ignored(tmp_path):
    flags = ["-headless", "-screen-width", "84", "--no-such-flag"]
    with connect(*flags, no_graphics=True, log_folder=str(tmp_path)) as env:
        process = env._process
        assert list(env.behavior_specs) == [BALL]
        assert sensors(env, BALL) == [("VectorSensor_size8", (8,))]
        assert env.behavior_specs[BALL].action_spec == ActionSpec(2, ())
        assert len(env.get_steps(BALL)[0]) == 12
        assert len(env.academy_capabilities.ListFields()) == 7
    assert process.returncode == 0


def test_scene_name_in_the_environment_overrides_the_flag(monkeypatch):
    monkeypatch.setenv("SCENE_NAME", "3DBallHard")
    with connect("--mlagents-scene-name", "3DBall") as env:
        prefix = "StackingSensor_size9_ObservableAttribute:Ball3DHardAgent."
        expected = [(prefix + "PositionDelta", (27,)), (prefix + "Rotation", (18,))]
        assert sensors(env, "3DBallHard?team=0") == expected


def test_a_behaviour_can_be_renamed_and_have_many_agents():
    with connect("--scene", "Goal2D", "--behavior-name", "Reacher", "--agents", "300") as env:
        env.step()
        assert list(env.behavior_specs) == ["Reacher?team=0"]
        assert env.get_steps("Reacher?team=0")[0].agent_id.tolist() == list(range(300))


def test_falls_arrive_in_messages_of_their_own():
    with connect() as env:
        falls, lone = 0, 0
        for _ in range(100):
            env.step()
            decisions, finished = env.get_steps(BALL)
            assert decisions.agent_id.tolist() in ([], list(range(12)))
            assert (finished.reward == -1).all() and not finished.interrupted.any()
            falls += len(finished)
            lone += len(decisions) == 0
        assert falls > lone > 5


def test_the_trainers_seed_decides_the_episodes():
    def start(seed):
        with connect(seed=seed) as env:
            return env.get_steps(BALL)[0].obs[0]

    first = start(1)
    assert np.array_equal(first, start(1))
    assert not np.array_equal(first, start(2))


def test_environment_parameters_reach_the_scene_past_other_channels():
    engine, parameters = EngineConfigurationChannel(), EnvironmentParametersChannel()
    engine.set_configuration_parameters(width=84, height=84, time_scale=20)
    parameters.set_float_parameter("gravity", 4.0)

    def gravities(env):
        env.step()
        return -env.get_steps(BALL)[0].obs[0][:, 6] / 0.1

    with connect(side_channels=[engine, parameters]) as env:
        assert gravities(env) == pytest.approx(4.0)
        parameters.set_uniform_sampler_parameters("gravity", 5.0, 6.0, seed=1)
        env.reset()
        drawn = gravities(env)
        assert len(set(drawn)) == 12 and drawn.min() >= 5 and drawn.max() <= 6


def test_stacked_frames_decode_to_what_was_rendered():
    name = "Visual3DBall?team=0"
    with connect("--scene", "Visual3DBall", seed=3) as env:
        assert sensors(env, name) == [("StackingSensor_size4_CameraSensor", (12, 84, 84))]
        first = env.get_steps(name)[0].obs[0]
        env.step()
        second = env.get_steps(name)[0].obs[0]
    context, ball = Context(), ball_physics.Ball()
    context.rng.seed(3)
    ball.drop(context.rng)
    assert len(first) == 8 and not first[:, :9].any()
    assert np.array_equal(np.rint(first[0, 9:] * 255), ball_camera.render(ball))
    assert np.array_equal(second[:, :9], first[:, 3:])


def menagerie(context):
    import numpy as np

    class Everything(Agent):
        sensors = (
            vector(4, "echo"),
            vector(1, "Goal", goal=True),
            camera(4, 2, 3),
            grid(2, 1, 2),
            buffer(3, 2),
        )
        behavior = Behavior("Everything", sensors, continuous=2, branches=(2, 3))
        max_steps = 2

        def begin(self):
            self.echo, self.rows = [0, 0, 0, 0], [[1, 2], [3, 4]]

        def observe(self):
            return [self.echo, [7], np.arange(24).reshape(4, 2, 3) / 255, [[[-1, 2]], [[3, 400]]], self.rows]

        def act(self, action):
            self.echo, self.rows = [*action.continuous, *action.discrete], []
            return 0.25, False

        def mask(self):
            return np.array([False, True, False, False, True])

    class Rival(Agent):
        def __init__(self, team):
            self.behavior = Behavior("Rival", [vector(1)], branches=(9,), team=team)

        def observe(self):
            return [[self.behavior.team]]

        def act(self, action):
            return action.discrete[0], True

    return Arena([Rival(0), Everything(context), Rival(1), Rival(0)])


def test_every_kind_of_sensor_and_action(tmp_path):
    name = "Everything?team=0"
    with connect(player=write_player(tmp_path, menagerie)) as env:
        specs = env.behavior_specs[name].observation_specs
        assert [spec.name for spec in specs] == ["BufferSensor", "CameraSensor", "echo", "Goal", "GridSensor"]
        assert specs[0].dimension_property == (DimensionProperty.VARIABLE_SIZE, DimensionProperty.NONE)
        picture = (DimensionProperty.NONE, *[DimensionProperty.TRANSLATIONAL_EQUIVARIANCE] * 2)
        assert specs[1].dimension_property == specs[4].dimension_property == picture
        assert [spec.name for spec in specs if spec.observation_type == ObservationType.GOAL_SIGNAL] == [
            "Goal"
        ]
        assert env.behavior_specs[name].action_spec == ActionSpec(2, (2, 3))

        decision = env.get_steps(name)[0][1]
        rows, image, _, goal, cells = decision.obs
        assert rows.tolist() == [[1, 2], [3, 4], [0, 0]]
        assert image * 255 == pytest.approx(np.arange(24).reshape(4, 2, 3))
        assert (goal.tolist(), cells.tolist()) == ([7], [[[-1, 2]], [[3, 400]]])
        assert [mask.tolist() for mask in decision.action_mask] == [[False, True], [False, False, True]]

        env.set_actions(name, ActionTuple(np.array([[0.5, -2.0]]), np.array([[0, 1]])))
        env.step()
        decisions, finished = env.get_steps(name)
        assert decisions.obs[2].tolist() == [[0.5, -2, 0, 1]] and not decisions.obs[0].any()
        assert (decisions.reward.tolist(), len(finished)) == ([0.25], 0)

        env.step()
        decisions, finished = env.get_steps(name)
        assert (finished.reward.tolist(), finished.interrupted.tolist()) == ([0.25], [True])
        assert (decisions.agent_id.tolist(), decisions.reward.tolist()) == ([1], [0])


def test_each_team_gets_its_own_actions_and_only_the_first_behaviour_is_renamed(tmp_path):
    with connect("--behavior-name", "Foe", player=write_player(tmp_path, menagerie)) as env:
        assert set(env.behavior_specs) == {"Foe?team=0", "Foe?team=1", "Everything?team=0"}
        env.set_actions("Foe?team=0", ActionTuple(discrete=np.array([[3], [5]])))
        env.set_actions("Foe?team=1", ActionTuple(discrete=np.array([[8]])))
        env.step()
        for team, expected in [(0, {0: 3, 3: 5}), (1, {2: 8})]:
            finished = env.get_steps(f"Foe?team={team}")[1]
            assert {agent: finished[agent].reward for agent in finished} == expected
            assert not finished.interrupted.any()


@contextlib.contextmanager
def waiting_player(*args):
    with subprocess.Popen([launch.player_path(), *args], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "Waiting" in process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.mark.xdist_group("editor")
def test_without_a_port_it_waits_for_the_trainer_on_the_editors():
    with waiting_player() as process:
        with contextlib.closing(UnityEnvironment()) as env:
            env.reset()
            assert list(env.behavior_specs) == [BALL]
        assert process.wait(30) == 0


def test_ctrl_c_tells_the_trainer_as_the_editors_stop_button_does():
    port = launch.free_port()
    with waiting_player("--mlagents-port", str(port)) as process:
        with contextlib.closing(UnityEnvironment(base_port=port)) as env:
            env.reset()
            process.send_signal(signal.SIGINT)
            with pytest.raises(UnityCommunicatorStoppedException):
                for _ in range(10_000):
                    env.step()
        assert process.wait(30) == 0


def test_it_exits_when_the_trainer_vanishes():
    with connect() as env:
        env._communicator.server.stop(0)
        assert env._process.wait(30) == 0


def test_step_ms_sleeps_at_each_step(tmp_path):
    """The player notes its sleeps in a file, since no test goes by the clock."""
    notes, port = tmp_path / "sleeps", launch.free_port()
    script = (
        "import time; from mlagents_transfer.sim.player import main;"
        f"time.sleep = lambda seconds: print(seconds, file=open({str(notes)!r}, 'a'), flush=True);"
        f"main(['--step-ms', '7', '--mlagents-port', '{port}'])"
    )
    player = subprocess.Popen([sys.executable, "-c", script])
    with player, contextlib.closing(UnityEnvironment(base_port=port)) as env:
        env.reset()
        env.step()
        env.step()
    assert notes.read_text().split().count("0.007") == 3


def test_it_gives_up_when_no_trainer_comes(capsys):
    assert main(["--mlagents-port", str(launch.free_port()), "--wait", "1"]) == 2
    assert "No trainer answered" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--mlagents-scene-name", "Soccer"], 22, "no scene 'Soccer'. The scenes are 3DBall, "),
        (["--agents", "0"], 2, "--agents: needs a whole number from 1"),
        (["--mlagents-port", "high"], 2, "not 'high'"),
        (["--scene"], 2, "expected one argument"),
        (["--observation", "rich1"], 2, "3DBall has no --observation variants"),
        (["--scene", "Goal2D", "--observation", "poor"], 2, "Choose from normal, partial, rich1"),
    ],
)
def test_a_bad_flag_is_explained_in_the_terminal_and_the_log(flags, code, message, tmp_path, capsys):
    log = tmp_path / "Player-0.log"
    assert main(["-logFile", str(log), *flags]) == code
    assert message in capsys.readouterr().err
    assert message in log.read_text()


def test_the_vector_scenes_start_without_heavy_imports():
    script = (
        "import sys; from mlagents_transfer.sim import player, scene\n"
        "for name in '3DBall', '3DBallHard', 'Goal2D': player.build_scene(scene.Context(name)).reset()\n"
        "print(sorted({'numpy', 'torch', 'mlagents', 'PIL'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_stock_mlagents_learn_trains_on_two_players(tmp_path):
    config = "behaviors: {3DBall: {trainer_type: ppo, max_steps: 1200, summary_freq: 1000}}"
    (tmp_path / "config.yaml").write_text(config)
    flags = ["--env", launch.player_path(), "--num-envs", "2", "--base-port", str(launch.free_port(2))]
    command = [*launch.learn_command(), "config.yaml", *flags]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert "Step: 1000." in result.stdout and "Mean Reward" in result.stdout
    assert (tmp_path / "results/ppo/3DBall.onnx").is_file()
