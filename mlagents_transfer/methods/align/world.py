"""A source's dynamics, reward and termination models, on its own observations.

The latent models follow an encoder that keeps moving, and only the recent policy. These are fitted once, to
the whole sample, closely enough to simulate whole episodes.
"""

from typing import NamedTuple

from mlagents.torch_utils import torch
from torch import Tensor, nn
from torch.nn import functional

from mlagents_transfer.checkpoint.steps import Steps
from mlagents_transfer.model.adam import Adam
from mlagents_transfer.model.cost import Job, cost, dense_operations
from mlagents_transfer.model.layers import MLP, Dense

WORLD_KEY = "World"
_MIN_UNITS = 64
_MAX_UNITS = 256
_UNITS_PER_VALUE = 4
_MAX_UPDATES = 3000
_STEPS_PER_UPDATE = 6
_BATCH_SIZE = 256
_LEARNING_RATE = 1e-2
_REWARD_SLACK = 0.1  # in the reward's standard deviations


class Prediction(NamedTuple):
    state: Tensor
    reward_error: Tensor  # of the reward that was given, in units of the model's usual error
    end_loss: Tensor  # the negative log-likelihood of the episode ending, or not, as it did


class WorldModel(nn.Module):
    """A state is the source's observation, standardised."""

    mean: Tensor
    std: Tensor
    low: Tensor  # with `high`, a box around the states that the source saw
    high: Tensor
    change: Tensor  # the standard deviation of one step's change
    error: Tensor  # and of the model's error
    reward: Tensor  # its mean, its standard deviation, and the model's error in those

    def __init__(self, values: int, actions: int) -> None:
        super().__init__()
        units = min(max(_UNITS_PER_VALUE * values, _MIN_UNITS), _MAX_UNITS)
        # After the state come the reward of an ordinary step, that of a terminal step, and the end's logit.
        self.hidden = MLP(values + actions, 2, units)
        self.output, self.linear = Dense(units, values + 3, 0.1), Dense(values + actions, values + 3, 0.01)
        for name in ("mean", "std", "low", "high", "change", "error"):
            self.register_buffer(name, torch.ones(values))
        self.register_buffer("reward", torch.tensor([0.0, 1.0, 1 - _REWARD_SLACK]))

    def state_of(self, obs: Tensor) -> Tensor:
        return (obs - self.mean) / self.std

    def obs_of(self, state: Tensor) -> Tensor:
        return state * self.std + self.mean

    def predict(self, state: Tensor, steps: Steps, index: Tensor) -> Prediction:
        """What follows from each row of `state` under the action of that step, held against the step."""
        x = torch.cat([state, steps.actions[index]], dim=1)
        output, terminal = self.output(self.hidden(x)) + self.linear(x), steps.terminal[index]
        mean, std, error = self.reward
        reward = torch.where(terminal, output[:, -2], output[:, -3])
        logit = 3 * (output[:, -1] - 1)  # ends are rare and sharp
        return Prediction(
            torch.addcmul(state, output[:, :-3], self.change),
            (reward - (steps.rewards[index] - mean) / std) / (error + _REWARD_SLACK),
            functional.binary_cross_entropy_with_logits(logit, terminal.float(), reduction="none"),
        )


def annealed(rate: float, update: int, updates: int) -> float:
    """Rises over ten updates, and falls to nothing over the second half."""
    return rate * min((update + 1) / 10, 1, 2 * (1 - update / updates))


def fit_world(steps: Steps) -> Job[WorldModel]:
    world = WorldModel(steps.obs.shape[1], steps.actions.shape[1])
    world.mean, world.std = steps.obs.mean(0), _spread(steps.obs)
    states = world.state_of(steps.obs)
    world.low, world.high = states.amin(0) - 1, states.amax(0) + 1
    now, then = states[steps.row], states[steps.row + 1]
    world.change = (then - now).std(0).clamp(min=1e-4)
    world.reward[:2] = torch.stack([steps.rewards.mean(), _spread(steps.rewards)])

    def errors(index: Tensor) -> Prediction:
        predicted = world.predict(now[index], steps, index)
        # A terminal observation may come part of the way through a step.
        return predicted._replace(state=(predicted.state - then[index]) * ~steps.terminal[index, None])

    adam = Adam(dict(world.named_parameters()))
    updates = min(len(steps) // _STEPS_PER_UPDATE, _MAX_UPDATES)
    update_cost = cost(3 * _BATCH_SIZE * dense_operations(world))
    for update in range(updates):
        state, reward, end = errors(torch.randint(len(steps), (_BATCH_SIZE,)))
        loss = 2 * _absolute(state / world.change) + _absolute(reward) + 3 * end.mean()
        adam.minimize(loss, annealed(_LEARNING_RATE, update, updates))
        yield update_cost
    state, reward, _ = errors(torch.arange(len(steps)))
    world.error = state.detach().square().mean(0).sqrt()
    world.reward[2] = reward.detach().square().mean().sqrt()
    return world.requires_grad_(False)


def _spread(values: Tensor) -> Tensor:
    """The standard deviation, or 1 for a constant."""
    std = values.std(0)
    return torch.where(std > 1e-6 * (1 + values.abs().amax(0)), std, 1.0)


def _absolute(error: Tensor) -> Tensor:
    """A mean absolute error, rounded at 0. A squared one would spend the model on a few collisions."""
    return (error.square() + 0.01).sqrt().mean()
