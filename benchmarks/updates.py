"""Things to time: each contender prepares untimed, then makes a known number of minibatch updates."""

import gc
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
from mlagents.torch_utils import torch
from mlagents_envs.base_env import BehaviorSpec
from torch import Tensor
from torch.optim.adam import adam

from benchmarks.direct import PROCESSES
from benchmarks.synthetic import behavior_spec, feed, make_trainer
from mlagents_transfer.host.allocator import keep_freed_memory
from mlagents_transfer.model.adam import CONSTANTS, Adam
from mlagents_transfer.model.layers import MLP

# Returns seconds for one minibatch update.
Contender = Callable[[], float]

NEVER = 10**12
_STEPS_PER_UPDATE, _EPOCHS = 10, 3
_prepared: list[Contender] = []  # the one of this process


@dataclass(frozen=True)
class Size:
    name: str
    spec: BehaviorSpec
    batch_size: int
    hidden_units: int
    num_layers: int
    minibatches: int  # in one timing; for PPO, in each epoch of it


_BALL, _CRAWLER = behavior_spec([(8,)], 2), behavior_spec([(126,), (32,)], 20)
SIZES = {
    "sac": [Size("3DBall", _BALL, 64, 64, 2, 100), Size("Crawler", _CRAWLER, 256, 512, 3, 10)],
    "ppo": [Size("3DBall", _BALL, 64, 128, 2, 50), Size("Crawler", _CRAWLER, 2048, 512, 3, 3)],
}


def narrow_keys(size: Size) -> dict[str, Any]:
    """The narrow network at stock's depth: one encoder, shaped by the critic and by linear models."""
    return {
        "feature_size": size.hidden_units // 4,
        "encoder_layers": size.num_layers,
        "policy_layers": 0,
        "value_layers": 1,
        "forward_layers": 0,
        "action_layers": -1,
        "predict_return": True,
        "reuse_encoder": True,
    }


def section(trainer_type: str, size: Size, **keys: Any) -> dict[str, Any]:
    return {
        "trainer_type": trainer_type,
        "hyperparameters": {"batch_size": size.batch_size, **keys},
        "network_settings": {
            "normalize": True,
            "hidden_units": size.hidden_units,
            "num_layers": size.num_layers,
        },
        **dict.fromkeys(["max_steps", "summary_freq", "checkpoint_interval"], NEVER),
    }


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_own_process(stack: ExitStack, make: Callable[[], Contender], keeps_memory: bool = False) -> Contender:
    """The allocator's settings hold for a whole process."""
    process = stack.enter_context(ProcessPoolExecutor(1, PROCESSES, _prepare, (make, keeps_memory)))
    return lambda: process.submit(_time_prepared).result()


def _prepare(make: Callable[[], Contender], keeps_memory: bool) -> None:
    torch.set_num_threads(1)
    if keeps_memory:
        keep_freed_memory()
    _prepared.append(make())


def _time_prepared() -> float:
    gc.collect()
    return _prepared[0]()


def with_public_adam(contender: Contender) -> Contender:
    def public(self: Adam, tensors: list[list[Tensor]], learning_rate: float) -> None:
        weights, gradients, means, squares = tensors
        steps = [self._step - 1 for _ in weights]
        adam(weights, gradients, means, squares, [], steps, fused=True, lr=learning_rate, **CONSTANTS)

    def patched() -> float:
        with mock.patch.object(Adam, "_move", public):
            return contender()

    return patched


def sac(trainer_type: str, size: Size, replay: int = 10_000, **keys: Any) -> Contender:
    keys |= {"buffer_size": 2 * replay, "buffer_init_steps": replay, "steps_per_update": _STEPS_PER_UPDATE}
    trainer = make_trainer(section(trainer_type, size, **keys), size.spec, "unused")
    feed(trainer, replay, np.random.default_rng(0))

    def updates() -> int:
        return trainer.update_steps if trainer_type == "sac" else trainer.optimizer.updates

    def contender() -> float:
        trainer._step += size.minibatches * _STEPS_PER_UPDATE
        trainer.policy.set_step(trainer._step)
        before = updates()
        return _seconds(trainer._update_policy) / (updates() - before)

    return contender


def ppo(trainer_type: str, size: Size, **keys: Any) -> Contender:
    steps, rng = size.minibatches * size.batch_size, np.random.default_rng(0)
    keys |= {"buffer_size": steps - 1, "num_epoch": _EPOCHS}  # an update is due one step after that
    trainer = make_trainer(section(trainer_type, size, **keys), size.spec, "unused")

    def contender() -> float:
        feed(trainer, steps, rng)
        return _seconds(trainer._update_policy) / (size.minibatches * _EPOCHS)

    return contender


def ppo_layers(size: Size) -> Contender:
    """Forward and back through the hidden layers of an actor and a critic: no heads, loss or optimiser."""
    inputs = torch.randn(size.batch_size, sum(sensor.shape[0] for sensor in size.spec.observation_specs))
    networks = torch.nn.ModuleList(MLP(inputs.shape[1], size.num_layers, size.hidden_units) for _ in range(2))
    weights, gradient = list(networks.parameters()), torch.randn(size.batch_size, size.hidden_units)

    def passes() -> None:
        for _ in range(size.minibatches * _EPOCHS):
            torch.autograd.grad([network(inputs) for network in networks], weights, [gradient] * 2)

    return lambda: _seconds(passes) / (size.minibatches * _EPOCHS)


def stable_baselines3(algorithm: str, size: Size) -> Contender:
    import gymnasium
    import stable_baselines3
    from stable_baselines3.common.logger import Logger

    class Noise(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(
            -1, 1, (sum(s.shape[0] for s in size.spec.observation_specs),)
        )
        action_space = gymnasium.spaces.Box(-1, 1, (size.spec.action_spec.continuous_size,))

        def reset(self, **_: Any) -> tuple[np.ndarray, dict[str, Any]]:
            return self.observation_space.sample(), {}

        def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
            return self.observation_space.sample(), float(action[0]), False, False, {}

    network = {"net_arch": [size.hidden_units] * size.num_layers, "activation_fn": torch.nn.SiLU}
    common: dict[str, Any] = {"batch_size": size.batch_size, "policy_kwargs": network, "device": "cpu"}
    if algorithm == "sac":
        off_policy = stable_baselines3.SAC(
            "MlpPolicy", Noise(), buffer_size=2000, learning_starts=NEVER, **common
        )
        off_policy.learn(2000).set_logger(Logger(None, []))
        return lambda: (
            _seconds(lambda: off_policy.train(size.minibatches, size.batch_size)) / size.minibatches
        )
    steps = size.minibatches * size.batch_size
    on_policy = stable_baselines3.PPO("MlpPolicy", Noise(), n_steps=steps, n_epochs=_EPOCHS, **common)
    on_policy.learn(steps).set_logger(Logger(None, []))
    return lambda: _seconds(on_policy.train) / (size.minibatches * _EPOCHS)
