"""Updates on what the real policy did, as ML-Agents' own `AgentProcessor` collected it."""

import numpy as np
import pytest
import torch
from mlagents.trainers.action_info import ActionInfo
from mlagents.trainers.buffer import BufferKey
from mlagents_envs.base_env import DecisionSteps, TerminalSteps

from mlagents_transfer.algorithms.collector import Collector
from mlagents_transfer.model import losses
from tests.agents import MEMORY, PAPER, PPO, build, scene

# Each agent's episodes have one of these lengths, and the horizon is no multiple of the sequence length.
LENGTHS = np.array([3, 6, 11, 23])
HORIZON = 6


def play(trainer, steps, before_step=lambda step: None):
    """Store the trajectories of a scene of noise, with no update. Returns each step's (obs, action sent)."""
    policy, rng = trainer.policy, np.random.default_rng(0)
    spec = policy.behavior_spec
    manager = Collector(policy, "Agent", trainer.stats_reporter, HORIZON, threaded=False)
    agents, action, sent = np.arange(len(LENGTHS)), ActionInfo.empty(), []

    def message(ids):
        obs = [rng.standard_normal((len(ids), *item.shape), np.float32) for item in spec.observation_specs]
        zeros = np.zeros(len(ids), np.float32)
        return {"obs": obs, "reward": zeros + 1, "agent_id": ids, "group_id": zeros, "group_reward": zeros}

    for step in range(steps):
        before_step(step)
        ended = agents[(step % LENGTHS == 0) & (step > 0)]
        forbidden = [
            np.eye(size, dtype=bool)[rng.integers(size, size=len(agents))]
            for size in spec.action_spec.discrete_branches
        ]
        decisions = DecisionSteps(**message(agents), action_mask=forbidden or None)
        terminals = TerminalSteps(**message(ended), interrupted=ended % 2 == 1)
        manager.add_experiences(decisions, terminals, 0, action)
        action = policy.get_action(decisions)
        sent += zip(decisions.obs[0], action.env_action.continuous, strict=True)
    while not manager.trajectory_queue.empty():
        trainer._process_trajectory(manager.trajectory_queue.get_nowait())
    return sent


@pytest.mark.parametrize(
    "keys", [{}, PAPER, PAPER | {"separate_policy_net": True}], ids=["stock", "latent", "separate"]
)
def test_ppos_ratio_is_1_until_its_first_step(keys, monkeypatch):
    """A normaliser would move between acting and the update, so there is none."""
    network = MEMORY | {"normalize": False}
    trainer = build(PPO, scene(5, branches=(3, 4)), network=network, batch_size=160, buffer_size=160, **keys)
    for weight in trainer.policy.actor.parameters():  # a new policy hardly depends on its memory
        if weight.requires_grad:
            torch.nn.init.normal_(weight, std=0.7)
    play(trainer, 40)
    ratios = []

    def surrogate(log_ratio, *rest):
        ratios.append(log_ratio.detach().exp())
        return clipped_surrogate(log_ratio, *rest)

    clipped_surrogate = losses.clipped_surrogate
    monkeypatch.setattr(losses, "clipped_surrogate", surrogate)
    trainer.advance()
    first, second = ratios  # an epoch is one minibatch, of most of the steps
    torch.testing.assert_close(first, torch.ones_like(first), atol=1e-4, rtol=0)
    assert (second - 1).abs().max() > 1e-3


@pytest.mark.parametrize("network", [{}, MEMORY], ids=["plain", "memory"])
def test_ppo_learns_from_just_the_trajectories_that_began_after_its_weights_were_replaced(network):
    trainer = build(PPO, network=network | {"normalize": False})

    def replace_weights(step):
        if step == 8:  # in the middle of each agent's trajectory
            trainer.optimizer.loosen(0.5, 0.5)

    played = np.array([obs for obs, _ in play(trainer, 47, replace_weights)]).reshape(47, len(LENGTHS), -1)
    # Each agent's first trajectory after step 8 begins at one of these, and its last ends before the other.
    spans = [(9, 45), (12, 42), (11, 44), (12, 46)]
    expected = {obs.tobytes() for agent, span in enumerate(spans) for obs in played[slice(*span), agent]}
    buffer = trainer.update_buffer
    stored = buffer.gather(np.arange(buffer.num_experiences // buffer.sequence_length))
    kept = trainer.optimizer.batch(stored).obs[0].numpy()[stored[BufferKey.MASKS] > 0]
    assert {obs.tobytes() for obs in kept} == expected


def test_models_get_the_action_that_the_scene_got(trainer_type):
    trainer = build(trainer_type, network={"normalize": False}, **PAPER)
    networks, seen = trainer.optimizer.networks, []
    mean = trainer.policy.actor.action_model._continuous_distribution.mu
    mean.bias.detach().copy_(torch.tensor([3.0, 0.0]))  # half of the first action lies beyond PPO's clip
    sent = {obs.tobytes(): action for obs, action in play(trainer, 24)}
    networks.models.action_encoder.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    batch = trainer.optimizer.batch(trainer.update_buffer.gather(np.arange(64)))
    latent = networks.encoder(batch.obs)
    trainer.optimizer.model_losses.model_loss(batch, latent, latent.mean, {})
    assert batch.continuous.max() > 3.5
    (found,) = seen
    np.testing.assert_allclose(found, [sent[obs.tobytes()] for obs in batch.obs[0].numpy()], atol=1e-6)
