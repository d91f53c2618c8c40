"""Each fast path against ML-Agents' or torch's plain version."""

import copy

import numpy as np
import pytest
import torch
from mlagents.trainers.buffer import BufferKey, RewardSignalUtil
from mlagents.trainers.torch_entities.action_model import ActionModel
from mlagents.trainers.torch_entities.agent_action import AgentAction
from mlagents_envs.base_env import ActionSpec

from benchmarks.synthetic import hand_over
from mlagents_transfer.algorithms.experience import ExtraKey
from mlagents_transfer.model import adam
from mlagents_transfer.model.actions import ActionHead
from tests.agents import MEMORY, PPO, SAC, a_batch, build, episode, saved, scene


@pytest.mark.parametrize("fused", [True, False])
def test_adam_steps_as_torchs_does(fused, monkeypatch):
    """The fused kernel is a private name, and if its signature changed we would fall back without a word."""
    if not fused:
        monkeypatch.setattr(adam, "has_fused_kernel", lambda: False)
    elif torch.__version__ < "2.4":
        pytest.skip("needs torch 2.4, whose fused kernel runs on a CPU")
    ours = torch.nn.ParameterDict({"weight": torch.randn(2, 3), "bias": torch.randn(2)})
    plain = copy.deepcopy(ours)
    fast = adam.Adam({"bias": ours.bias}, {"weight": ours.weight}, scale=0.5)
    slow = torch.optim.Adam([{"params": [plain.bias]}, {"params": [plain.weight], "lr": 0.005}], lr=0.01)
    kernel, calls = getattr(torch, "_fused_adam_", None), []

    def counted(*args, **keys):
        calls.append(keys["lr"])
        kernel(*args, **keys)

    def loss(layer, x):
        return ((layer.weight.T * x).sum(0) + layer.bias).square().sum()

    monkeypatch.setattr(torch, "_fused_adam_", counted, raising=False)
    for x in torch.randn(20, 3, 2):
        gradients = fast.gradients(loss(ours, x))
        assert not gradients[1].is_contiguous()  # which the kernel would misread
        fast.apply(gradients, 0.01)
        slow.zero_grad()
        loss(plain, x).backward()
        slow.step()
    assert calls == ([0.01, 0.005] * 20 if fused else [])
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_log_probabilities_and_entropy_are_stocks():
    spec = ActionSpec(3, (2, 4))
    head, stock = ActionHead(5, spec, False, False), ActionModel(5, spec)
    torch.nn.init.normal_(head._continuous_distribution.log_sigma, std=0.3)
    stock.load_state_dict(head.state_dict())
    hidden, mask = torch.randn(50, 5), torch.tensor([[1.0, 1, 1, 0, 1, 1]] * 50)
    distribution = head.distribution(hidden, mask)
    continuous, discrete = distribution.sample()
    log_probs, entropy = stock.evaluate(hidden, mask, AgentAction(continuous, list(discrete.T)))
    torch.testing.assert_close(
        distribution.log_probs(continuous, discrete), log_probs.flatten(), atol=1e-4, rtol=0
    )
    torch.testing.assert_close(distribution.entropy(), entropy, atol=1e-4, rtol=0)
    assert set(discrete[:, 1].tolist()) == {0, 2, 3}


def test_squashed_density_is_torchs():
    distribution = ActionHead(5, ActionSpec(3, ()), True, False).distribution(torch.randn(50, 5), None)
    action, entropy = distribution.squashed_sample()
    normal = torch.distributions.Normal(distribution.mean, distribution.log_std.exp())
    plain = torch.distributions.TransformedDistribution(normal, torch.distributions.TanhTransform())
    torch.testing.assert_close(-entropy[:, 0], plain.log_prob(action).sum(1), atol=2e-3, rtol=0)


@pytest.mark.parametrize("network", [{}, MEMORY], ids=["plain", "memory"])
def test_ppo_advantages_and_losses_are_stocks(tmp_path, network):
    spec = scene(5, branches=(3,))
    stock = saved("ppo", tmp_path, spec, network=network, epsilon=0.1, epsilon_schedule="constant")
    ours = build(PPO, spec, network=network, transfer_path=tmp_path, warmup_steps=0)
    stock.update_buffer.reset_agent()
    stock.optimizer.critic_memory_dict.clear()
    trajectory = episode(ours)
    for trainer in (stock, ours):
        hand_over(trainer, trajectory)
    plain = stock.update_buffer
    np.testing.assert_allclose(
        ours.update_buffer[BufferKey.ADVANTAGES], plain[BufferKey.ADVANTAGES], atol=1e-4
    )
    np.testing.assert_allclose(
        ours.update_buffer[ExtraKey.LOG_PROBS][:, :2], plain[BufferKey.CONTINUOUS_LOG_PROBS]
    )
    optimizer, stats = ours.optimizer, {}
    optimizer._clip, optimizer._entropy_weight = 0.1, 0.0
    batch = optimizer.batch(ours.update_buffer.gather(np.arange(16 // ours.policy.sequence_length)))
    optimizer._ppo_loss(batch, optimizer.networks.encoder(batch.obs).mean, stats)
    expected = stock.optimizer.update(plain, 16 // ours.policy.sequence_length)
    for name in ("Losses/Policy Loss", "Losses/Value Loss"):
        assert stats[name].item() == pytest.approx(expected[name], rel=1e-3)


@pytest.mark.parametrize(
    "actions", [{}, {"continuous": 0, "branches": (2, 3)}], ids=["continuous", "discrete"]
)
@pytest.mark.parametrize("signals", [{}, {"curiosity": {"gamma": 0.5}}], ids=["extrinsic", "curiosity"])
def test_sac_losses_are_stocks(tmp_path, actions, signals, monkeypatch):
    monkeypatch.setattr(torch, "randn_like", lambda x: torch.full_like(x, 0.3))
    spec, keys = scene(5, **actions), {"network": {"normalize": False}, "init_entcoef": 0.005}
    keys["top"] = {"reward_signals": {"extrinsic": {}, **signals}}
    stock = build("sac", spec, tmp_path, **keys)
    stock.save_model()
    ours = build(SAC, spec, transfer_path=tmp_path, warmup_steps=0, **keys)
    trajectory = episode(ours)
    for step in trajectory.steps:  # we record the action before tanh, and stock after it
        step.action.continuous[:] = np.tanh(step.action.continuous)
    hand_over(stock, trajectory)
    plain = stock.update_buffer
    batch = a_batch(ours)
    for name, signal in ours.optimizer.reward_signals.items():
        rewards = signal.evaluate(ours.optimizer.for_signals(batch.buffer)) * signal.strength
        plain[RewardSignalUtil.rewards_key(name)].set(rewards)
    expected, stats = stock.optimizer.update(plain, 16), {}
    ours.optimizer.sac_loss(batch, ours.optimizer.networks.encoder(batch.obs).mean, stats)
    for name in ("Losses/Policy Loss", "Losses/Value Loss", "Losses/Q1 Loss", "Losses/Q2 Loss"):
        assert stats[name].item() == pytest.approx(expected[name], rel=2e-3), name
