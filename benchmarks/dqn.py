"""DQN with the paper's latent models and settings, on CartPole as four numbers or as pictures."""

import copy
import math
from typing import NamedTuple

import gymnasium
import numpy as np
from mlagents.torch_utils import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.cart_camera import SHAPE, CartCamera

_LATENT, _HIDDEN, _ACTIONS = 16, 32, 2
_FILTERS, _KERNEL, _STRIDE = (16, 32, 32), 5, 2
_LEARNING_RATE, _DISCOUNT, _BATCH_SIZE = 1e-3, 0.999, 128
_REPLAY_STEPS = 10_000
_EPISODE_STEPS = 200
_EPISODES_PER_TARGET = 10


class Steps(NamedTuple):
    obs: Tensor
    action: Tensor
    reward: Tensor
    next_obs: Tensor
    goes_on: Tensor


class Models(nn.Linear):
    """One linear map for each action, from a latent to the next latent and the reward."""

    def __init__(self) -> None:
        super().__init__(_LATENT, _ACTIONS * (_LATENT + 1))

    def loss(self, z: Tensor, next_z: Tensor, steps: Steps) -> Tensor:
        """Steps that end an episode are left out."""
        rows = steps.goes_on.nonzero().squeeze(1)
        predicted = self(z).unflatten(1, (_ACTIONS, -1))[rows, steps.action[rows]]
        latent_loss = functional.smooth_l1_loss(predicted[:, :-1], next_z[rows])
        return latent_loss + functional.smooth_l1_loss(predicted[:, -1], steps.reward[rows])


class QNetwork(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.body = _dense_layers(shape[0]) if len(shape) == 1 else _convolutions(shape[0])
        self.projection = nn.Linear(self.body(torch.zeros(2, *shape)).shape[1], _LATENT)
        self.head = nn.Sequential(nn.Linear(_LATENT, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _ACTIONS))

    def encode(self, obs: Tensor) -> Tensor:
        return functional.normalize(self.projection(self.body(obs)))


def _dense_layers(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU())


def _convolutions(channels: int) -> nn.Module:
    layers = nn.Sequential()
    for filters in _FILTERS:
        layers.append(nn.Conv2d(channels, filters, _KERNEL, _STRIDE, bias=False))
        layers.append(nn.BatchNorm2d(filters))
        layers.append(nn.ReLU())
        channels = filters
    layers.append(nn.Flatten())
    return layers.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class Learner:
    """With `frozen` models it only follows them. Without, it learns its own beside the Q values."""

    def __init__(self, shape: tuple[int, ...], weight: float, frozen: Models | None) -> None:
        self._weight = weight
        self.network = QNetwork(shape)
        self.models = Models() if frozen is None else frozen.requires_grad_(False)
        self._weights = list(self.network.parameters())
        self._learns_models = frozen is None and weight > 0
        trained = self._weights + (list(self.models.parameters()) if self._learns_models else [])
        self._adam = torch.optim.Adam(trained, _LEARNING_RATE, foreach=True)
        self.refresh_target()

    def refresh_target(self) -> None:
        self._target = copy.deepcopy(self.network).eval().requires_grad_(False)

    def best_action(self, obs: Tensor) -> int:
        """As in the authors' code, batch normalisation stays in training mode, even for this one frame."""
        with torch.no_grad():
            return int(self.network.head(self.network.encode(obs[None])).argmax())

    def update(self, steps: Steps) -> None:
        network, target = self.network, self._target
        z, slow_next_z = network.encode(steps.obs), target.encode(steps.next_obs)
        future = target.head(slow_next_z).amax(1) * steps.goes_on
        values = network.head(z).gather(1, steps.action[:, None]).squeeze(1)
        loss = functional.smooth_l1_loss(values, steps.reward + _DISCOUNT * future)
        if self._weight:
            with torch.no_grad():
                next_z = network.encode(steps.next_obs)
            loss = loss + self._weight * self.models.loss(z, next_z, steps)
        self._adam.zero_grad()
        loss.backward(inputs=self._weights)
        if self._learns_models:  # from the target network's latents
            self.models.loss(target.encode(steps.obs), slow_next_z, steps).backward()
        nn.utils.clip_grad_value_(self._weights, 1)
        self._adam.step()


class Replay:
    def __init__(self, shape: tuple[int, ...]) -> None:
        obs, next_obs = torch.empty(2, _REPLAY_STEPS, *shape)
        reward, goes_on = torch.empty(2, _REPLAY_STEPS)
        self._steps = Steps(obs, torch.empty(_REPLAY_STEPS, dtype=torch.long), reward, next_obs, goes_on)
        self.added = 0

    def add(self, *values: Tensor | float) -> None:
        for column, value in zip(self._steps, values, strict=True):
            column[self.added % _REPLAY_STEPS] = value
        self.added += 1

    def sample(self, count: int) -> Steps:
        rows = torch.randint(min(self.added, _REPLAY_STEPS), (count,))
        return Steps(*(column.index_select(0, rows) for column in self._steps))


def train(
    pixels: bool, episodes: int, seed: int, weight: float, frozen: Models | None = None
) -> tuple[list[int], Models]:
    """Returns each episode's return, and the models. `weight` is that of their loss beside the TD loss."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    env = gymnasium.make("CartPole-v1").unwrapped
    env.reset(seed=seed)
    shape = SHAPE if pixels else (4,)
    learner, replay = Learner(shape, weight, frozen), Replay(shape)
    returns = []
    for episode in range(episodes):
        observe = CartCamera().observe if pixels else np.asarray
        obs = torch.from_numpy(observe(env.reset()[0]))
        length, ended = 0, False
        while length < _EPISODE_STEPS and not ended:
            explores = rng.random() < 0.05 + 0.85 * math.exp(-replay.added / 200)
            action = int(rng.integers(_ACTIONS)) if explores else learner.best_action(obs)
            state, reward, ended, _, _ = env.step(action)
            next_obs = torch.from_numpy(observe(state))
            replay.add(obs, action, float(reward), next_obs, not ended)
            if replay.added >= _BATCH_SIZE:
                learner.update(replay.sample(_BATCH_SIZE))
            obs = next_obs
            length += 1
        returns.append(length)  # each step earns 1
        if episode % _EPISODES_PER_TARGET == 0:
            learner.refresh_target()
    return returns, learner.models
