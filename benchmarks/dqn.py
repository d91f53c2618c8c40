"""DQN with the paper's latent models, on CartPole as four numbers or as the difference of two frames."""

import copy
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from mlagents.torch_utils import torch
from torch import Tensor, nn
from torch.nn import functional

from mlagents_transfer.sim.scene import Action, Context
from mlagents_transfer.sim.scenes.control import ControlAgent, DifferenceAgent

_LATENT, _HIDDEN, _ACTIONS = 16, 32, 2
_LEARNING_RATE = 1e-3
_REPLAY_STEPS = 10_000
_EPISODE_STEPS = 200
_EPISODES_PER_TARGET = 10


@dataclass(frozen=True)
class SetUp:
    """The defaults are those of config/sac_transfer/CartPolePixels.yaml."""

    discount: float = 0.98
    batch_norm: bool = False
    steps_per_update: int = 2
    batch_size: int = 32
    # Each convolution's filters, kernel and stride. These are ML-Agents' `simple` encoder's.
    convolutions: tuple[tuple[int, int, int], ...] = ((16, 8, 4), (32, 4, 2))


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
    def __init__(self, shape: tuple[int, ...], set_up: SetUp) -> None:
        super().__init__()
        self.body = _dense_layers(shape[0]) if len(shape) == 1 else _convolutions(shape[0], set_up)
        self.projection = nn.Linear(self.body(torch.zeros(2, *shape)).shape[1], _LATENT)
        self.head = nn.Sequential(nn.Linear(_LATENT, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _ACTIONS))

    def encode(self, obs: Tensor) -> Tensor:
        return functional.normalize(self.projection(self.body(obs)))


def _dense_layers(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU())


def _convolutions(channels: int, set_up: SetUp) -> nn.Module:
    layers = nn.Sequential()
    for filters, kernel, stride in set_up.convolutions:
        layers.append(nn.Conv2d(channels, filters, kernel, stride))
        if set_up.batch_norm:
            layers.append(nn.BatchNorm2d(filters))
        layers.append(nn.ReLU())
        channels = filters
    layers.append(nn.Flatten())
    return layers.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class Learner:
    """With `frozen` models it only follows them. Without, it learns its own beside the Q values."""

    def __init__(self, shape: tuple[int, ...], set_up: SetUp, weight: float, frozen: Models | None) -> None:
        self._discount, self._weight = set_up.discount, weight
        self.network = QNetwork(shape, set_up)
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
        loss = functional.smooth_l1_loss(values, steps.reward + self._discount * future)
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
    set_up: SetUp, pixels: bool, episodes: int, seed: int, weight: float, frozen: Models | None = None
) -> tuple[list[float], Models]:
    """Returns each episode's return, and the models. `weight` is that of their loss beside the TD loss."""
    torch.manual_seed(seed)
    rng, context = np.random.default_rng(seed), Context()
    context.rng.seed(seed)
    agent = (DifferenceAgent if pixels else ControlAgent)("CartPole-v1", context)
    shape = tuple(agent.behavior.sensors[0].shape)
    learner, replay = Learner(shape, set_up, weight, frozen), Replay(shape)

    def observe() -> Tensor:
        return torch.as_tensor(agent.observe()[0], dtype=torch.float32)

    returns = []
    for episode in range(episodes):
        agent.begin()
        obs, total = observe(), 0.0
        for _ in range(_EPISODE_STEPS):
            explores = rng.random() < 0.05 + 0.85 * math.exp(-replay.added / 200)
            action = int(rng.integers(_ACTIONS)) if explores else learner.best_action(obs)
            reward, ended = agent.act(Action([], [action]))
            next_obs, total = observe(), total + reward
            replay.add(obs, action, reward, next_obs, not ended)
            if replay.added >= set_up.batch_size and replay.added % set_up.steps_per_update == 0:
                learner.update(replay.sample(set_up.batch_size))
            if ended:
                break
            obs = next_obs
        returns.append(total)
        if episode % _EPISODES_PER_TARGET == 0:
            learner.refresh_target()
    return returns, learner.models
