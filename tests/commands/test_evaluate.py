import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from mlagents_transfer import cli
from mlagents_transfer.commands.evaluate import episode_returns
from mlagents_transfer.errors import UserError
from mlagents_transfer.host import launch
from mlagents_transfer.sim.scene import Agent, Arena, Behavior, Report, vector
from tests.sim.driving import write_player


@pytest.fixture
def model(tmp_path):
    """Its action is the sum of the episode's observations so far, kept in memory. Sampling adds noise."""

    def tensor(name, *shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    mean, constants = "deterministic_continuous_actions", {"version_number": 3, "memory_size": 1}
    constants["continuous_action_output_shape"] = 1
    nodes = [
        helper.make_node("Squeeze", ["recurrent_in"], ["memory"], axes=[1]),
        helper.make_node("Add", ["memory", "obs_0"], [mean]),
        helper.make_node("Unsqueeze", [mean], ["recurrent_out"], axes=[1]),
        helper.make_node("RandomNormalLike", [mean], ["noise"]),
        helper.make_node("Add", [mean, "noise"], ["continuous_actions"]),
    ]
    outputs = [tensor("continuous_actions", "n", 1), tensor(mean, "n", 1), tensor("recurrent_out", "n", 1, 1)]
    graph = helper.make_graph(
        nodes,
        "counter",
        [tensor("obs_0", "n", 1), tensor("recurrent_in", "n", 1, 1)],
        outputs + [tensor(name, 1) for name in constants],
        [numpy_helper.from_array(np.float32([value]), name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 9)]), tmp_path / "Counter.onnx")
    return str(tmp_path / "Counter.onnx")


def counting(context):
    class Counter(Agent):
        def __init__(self, steps, name="Counter", team=0):
            self.behavior, self.max_steps = Behavior(name, [vector(1)], continuous=1, team=team), steps

        def observe(self):
            return [[context.parameters.get("input", 1.0)]]

        def act(self, action):
            return action.continuous[0], False

    if context.scene == "Mixed":
        return Arena([Counter(1, "Other"), Counter(2), Counter(3, team=1)])
    return Arena([Counter(2), Counter(10)])


@pytest.fixture
def player(tmp_path):
    return write_player(tmp_path, counting)


def test_long_episodes_count_and_memory_belongs_to_one_episode(model, player):
    # The first three episodes to finish are all the quick agent's, each worth 1 + 2.
    assert episode_returns(model, player, episodes=3, deterministic=True) == [3, 55, 3]


def mates(context):
    class Mates:
        """One dies at the first step. The other goes on for two more, and the group earns 1 in each."""

        behavior, steps = Behavior("Counter", [vector(1)], continuous=1), 0

        def report(self, agent, done=False):
            return Report(agent, self.behavior, [[0.0]], 0.5, done, group=1, group_reward=1)

        def reset(self):
            self.steps = 0
            return [self.report(0), self.report(1)]

        def step(self, actions):
            self.steps += 1
            if self.steps == 3:
                return [self.report(1, True), *self.reset()]
            return [self.report(0, True)] * (self.steps == 1) + [self.report(1)]

    return Mates()


def test_a_group_earns_its_members_mean_reward_and_all_of_its_own(model, tmp_path):
    """As Mean Reward and Mean Group Reward add up in a run's log."""
    assert episode_returns(model, write_player(tmp_path, mates), episodes=3) == [(0.5 + 1.5) / 2 + 3] * 3


def test_the_command_prints_the_mean_and_spread(model, player, capfd):
    flags = ["--episodes", "2", "--deterministic", "--parameter", "input=2", "--no-graphics"]
    assert cli.main(["evaluate", model, "--env", player, *flags]) == 0
    assert capfd.readouterr().out == (
        "Mean return over 2 episodes: 58.00 (standard error 52.00)\n"
        "Standard deviation 73.54, lowest 6.00, median 58.00, highest 110.00\n"
    )
    assert cli.main(["evaluate", model, "--env", player, "--episodes", "1", "--deterministic"]) == 0
    assert capfd.readouterr().out == "Return of 1 episode: 3.00\n"


def test_sampled_actions_follow_the_seed(model, player):
    first, again, other = (episode_returns(model, player, episodes=2, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_the_file_name_or_a_flag_picks_the_behaviour(model, player):
    def play(**options):
        return episode_returns(model, player, ["--scene", "Mixed"], episodes=2, deterministic=True, **options)

    assert play() == [3, 6]
    assert play(behavior="Other") == [1, 1]
    with pytest.raises(UserError, match="no behaviour 'Nobody'") as refusal:
        play(behavior="Nobody")
    assert "Other" in str(refusal.value)


def test_a_model_for_other_sensors_is_refused(model, capsys):
    assert cli.main(["evaluate", model, "--env", launch.PLAYER, "--env-args", "--scene", "Goal2D"]) == 2
    message = capsys.readouterr().err
    assert "does not fit the behaviour Goal2D" in message
    assert "(sensor VectorSensor_size4) has shape (n, 1), but the scene gives (batch, 4)" in message


def test_a_players_failure_is_shown_with_its_log(model):
    with pytest.raises(UserError, match=r"(?s)return code 22.*There is no scene 'Soccer'"):
        episode_returns(model, launch.PLAYER, ["--scene", "Soccer"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--env", "no/such/build"], "There is no player at no/such/build"),
        (["--episodes", "0"], "--episodes must be at least 1"),
        (["--seed", "-1"], "--seed must be from 0"),
        (["--parameter", "gravity"], "such as gravity=20"),
        (["--env-args", "--scene", "3DBall"], "--env-args needs --env"),
    ],
)
def test_mistakes_are_explained(model, flags, message, capsys):
    assert cli.main(["evaluate", model, *flags]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.xdist_group("editor")
def test_without_env_it_plays_in_the_editor(model, player, capsys):
    with subprocess.Popen([player]) as editor:
        try:
            assert episode_returns(model, None, episodes=2, deterministic=True) == [3, 55]
        finally:
            editor.kill()
    assert "Press Play" in capsys.readouterr().err


def test_unitys_model_plays_full_episodes_over_the_real_protocol(unity_data):
    returns = episode_returns(unity_data / "3DBall.onnx", launch.PLAYER, episodes=12, deterministic=True)
    assert returns == pytest.approx([100] * 12)
