"""Curiosity, GAIL and behavioural cloning."""

import numpy as np
import pytest
import torch
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.demo_loader import write_demo
from mlagents_envs.communicator_objects.agent_info_action_pair_pb2 import AgentInfoActionPairProto
from mlagents_envs.communicator_objects.brain_parameters_pb2 import BrainParametersProto
from mlagents_envs.communicator_objects.demonstration_meta_pb2 import DemonstrationMetaProto

from mlagents_transfer.config.layout import Part
from mlagents_transfer.errors import UserError
from tests.agents import PPO, SAC, build, moved, same, saved, scene, train, weights


@pytest.fixture
def demo(tmp_path):
    """Of 5 floats and 2 continuous actions."""
    brain, pair = BrainParametersProto(brain_name="Agent"), AgentInfoActionPairProto()
    brain.action_spec.num_continuous_actions = 2
    pair.action_info.continuous_actions.extend([1, 1])
    pair.agent_info.observations.add(shape=[5]).float_data.data.extend([1] * 5)
    write_demo(
        tmp_path / "old.demo", DemonstrationMetaProto(api_version=1, number_steps=40), brain, [pair] * 40
    )
    return str(tmp_path / "old.demo")


@pytest.mark.parametrize("spec", [scene(7), scene(5, ("New", 2)), scene(continuous=3)])
@pytest.mark.parametrize("user", ["gail", "behavioral_cloning"])
def test_a_recording_from_before_a_change_is_refused_with_advice(demo, spec, user):
    section = {user: {"demo_path": demo}}
    top = {"reward_signals": section} if user == "gail" else section
    with pytest.raises(UserError, match=rf"old.demo was recorded with sensors of size .5.*or remove {user}"):
        build(PPO, spec, top=top)


@pytest.mark.parametrize("name", ["curiosity", "rnd", "gail"])
def test_a_signals_reward_reaches_the_policy(trainer_type, demo, name):
    def policy_after(strength):
        torch.manual_seed(0)
        np.random.seed(0)
        signal = {"strength": strength, "network_settings": {"hidden_units": 8}} | (
            {"demo_path": demo} if name == "gail" else {}
        )
        trainer = build(trainer_type, top={"reward_signals": {"extrinsic": {}, name: signal}})
        return weights(train(trainer, 96))[Part.POLICY]  # curiosity pays only after its first update

    weak = policy_after(0.01)
    assert same(policy_after(0.01), weak) and not same(policy_after(1), weak)


def test_cloning_draws_the_policy_to_the_recording(trainer_type, demo):
    """RL's own rate is next to nothing."""
    top = {"behavioral_cloning": {"demo_path": demo, "strength": 1e7, "num_epoch": 3}}
    trainer = train(build(trainer_type, network={"normalize": False}, top=top, learning_rate=1e-9), 192)
    actor = trainer.policy.actor
    mean = actor.action_model.distribution(actor.network_body([torch.ones(1, 5)])[0], None).mean
    # Over 5 seeds, 0.9 to 1.1 with PPO and 2.4 to 4.3 before SAC's tanh. With no cloning, -0.3.
    assert mean.min() > 0.4


def test_sac_hands_its_signals_the_actions_that_the_scene_got(monkeypatch):
    def extreme(trajectory):
        for step in trajectory.steps:
            step.action.continuous[:] = 3
        return trajectory

    trainer = build(SAC, top={"reward_signals": {"curiosity": {}}})
    signal, seen = trainer.optimizer.reward_signals["curiosity"], {}

    def spy(name, method):
        def call(steps):
            seen.setdefault(name, []).append(steps[BufferKey.CONTINUOUS_ACTION].max())
            return method(steps)

        monkeypatch.setattr(signal, name, call)

    spy("evaluate", signal.evaluate)
    spy("update", signal.update)
    train(trainer, 64, extreme)
    assert seen["evaluate"] + seen["update"] == pytest.approx([np.tanh(3)] * 12)


def test_cloning_waits_with_the_rest_of_the_policy(trainer_type, tmp_path, demo):
    saved("ppo", tmp_path / "old", network={"hidden_units": 4})
    top = {"behavioral_cloning": {"demo_path": demo}}
    student = build(trainer_type, transfer_path=tmp_path / "old", top=top)
    student.method.work = lambda: False  # so that only cloning and RL could move the policy
    changed = moved(student)
    assert Part.VALUE in changed and Part.POLICY not in changed
