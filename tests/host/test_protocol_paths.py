"""Our reading and writing of a player's messages against stock's."""

import pickle
from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlagents.trainers.subprocess_env_manager import EnvironmentCommand, EnvironmentResponse, StepResponse
from mlagents_envs.base_env import ActionSpec
from mlagents_envs.communicator_objects.agent_info_pb2 import AgentInfoProto
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.exception import UnityObservationException
from mlagents_envs.rpc_utils import steps_from_proto
from mlagents_envs.side_channel.stats_side_channel import StatsAggregationMethod

from mlagents_transfer.host.environment import Environment
from mlagents_transfer.host.messages import PackingQueue, packed_actions
from mlagents_transfer.host.protocol import read_steps
from mlagents_transfer.host.shallow import ShallowMessage
from tests.agents import scene


def info(spec, rng, number, done):
    options = sum(spec.action_spec.discrete_branches)
    made = AgentInfoProto(id=number, done=done, max_step_reached=number % 2, group_id=number % 3)
    made.reward, made.group_reward = rng.normal(size=2)
    made.action_mask.extend((rng.random(options * (number % 2)) < 0.5).tolist())
    for sensor in spec.observation_specs:
        made.observations.add(shape=sensor.shape, name="x" * number).float_data.data.extend(
            rng.normal(size=sensor.shape).ravel()
        )
    return made


def shallow(infos):
    sent = UnityMessageProto()
    sent.unity_output.rl_output.agentInfos["A"].value.extend(infos)
    (entry,) = ShallowMessage.FromString(sent.SerializeToString()).unity_output.rl_output.agentInfos
    return entry.value.value


@given(
    st.lists(st.booleans(), max_size=5),
    st.sampled_from([1, 31, 32, 5000]),
    st.sampled_from([(), (2,), (3, 2)]),
)
def test_steps_are_read_as_stock_reads_them(ends, size, branches):
    spec, rng = scene(size, ("Buffer", 3, 2), ("Grid", 1, 2, 2), branches=branches), np.random.default_rng(0)
    infos = [info(spec, rng, number, done) for number, done in enumerate(ends)]
    for ours, stock in zip(read_steps(shallow(infos), spec), steps_from_proto(infos, spec), strict=True):
        np.testing.assert_equal(vars(ours), vars(stock))
        assert all(values.dtype == np.float32 and values.flags.writeable for values in ours.obs)


def test_an_agent_with_another_size_is_named():
    infos = [info(scene(size), np.random.default_rng(0), 0, False) for size in (5, 6)]
    with pytest.raises(UnityObservationException, match=r"VectorSensor_size5.* 5 values"):
        read_steps(shallow(infos), scene(5))


@given(st.integers(0, 3), st.sampled_from([0, 1, 40]), st.sampled_from([(), (2, 3), (500,)]))
def test_actions_are_written_as_stock_writes_them(agents, continuous, branches):
    actions = {"A": ActionSpec(continuous, branches if continuous else (4, *branches)).random_action(agents)}
    sent = []
    env = SimpleNamespace(
        _env_state={"A": (range(agents), None)},
        _communicator=SimpleNamespace(send=lambda inputs: sent.append(ShallowMessage(unity_input=inputs))),
        _side_channel_manager=SimpleNamespace(generate_side_channel_messages=lambda: b"side"),
        _wrap_unity_input=lambda message: message,
    )
    Environment.begin_step(env, actions)
    arrived = UnityMessageProto.FromString(sent[0].SerializeToString()).unity_input.rl_input
    assert arrived == UnityEnvironment._generate_step_input(env, actions)


@given(st.lists(st.booleans(), max_size=5), st.sampled_from([(), (3, 2)]))
def test_a_packed_step_arrives_as_it_was(ends, branches):
    spec, rng = scene(3, ("Grid", 1, 2, 2), branches=branches), np.random.default_rng(0)
    steps = read_steps(shallow([info(spec, rng, number, done) for number, done in enumerate(ends)]), spec)
    stats, queue = {"Score": [(1.0, StatsAggregationMethod.SUM)]}, SimpleQueue()
    response = StepResponse({"A": steps}, None, stats)
    PackingQueue(queue).put(EnvironmentResponse(EnvironmentCommand.STEP, 3, response))
    command, worker, (results, _, arrived_stats) = pickle.loads(pickle.dumps(queue.get()))
    assert (command, worker, arrived_stats) == (EnvironmentCommand.STEP, 3, stats)
    for arrived, sent in zip(results["A"], steps, strict=True):
        np.testing.assert_equal(vars(arrived), vars(sent))
        assert all(values.dtype == np.float32 and values.flags.writeable for values in arrived.obs)


def test_packed_actions_arrive_as_they_were():
    action = ActionSpec(2, (3, 2)).random_action(4)
    arrived = pickle.loads(pickle.dumps(packed_actions({"A": action})))["A"]
    np.testing.assert_equal(vars(arrived.env_action), vars(action))
    assert arrived.agent_ids
