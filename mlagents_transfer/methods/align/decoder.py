"""The encoder that alignment fits: it reads the source's state off the target's observations."""

from mlagents.torch_utils import torch
from torch import Tensor, nn
from torch.nn import functional

from mlagents_transfer.checkpoint.steps import Steps
from mlagents_transfer.methods.align.anchors import Anchors
from mlagents_transfer.methods.align.world import WorldModel, annealed
from mlagents_transfer.model.adam import Adam
from mlagents_transfer.model.cost import Job, cost, dense_operations
from mlagents_transfer.model.layers import MLP, Dense

UPDATES = 400
_MIN_FEATURES = 64
_FEATURES_PER_VALUE = 4
_UNITS = 64
_BATCH_SIZE = 64
_HORIZON = 4
_LEARNING_RATE = 1e-2
_MIN_VARIANCE = 0.05
_LAST_ANCHOR_WEIGHT = 0.1


class ObservationDecoder(nn.Module):
    """Linear, plus a small network, on whitened inputs.

    What matters is often a faint direction of the input, such as the difference between stacked frames.
    """

    def __init__(self, obs: Tensor, values: int) -> None:
        super().__init__()
        self._mean, std = obs.mean(0), obs.std(0)
        # A value that has not yet varied says nothing, and must not swamp the rest when it does.
        scale = torch.where(std > 1e-5 * (obs.abs().amax(0) + 1e-3), 1 / std, 0.0)
        x, count = (obs - self._mean) * scale, max(_MIN_FEATURES, _FEATURES_PER_VALUE * values)
        _, sizes, directions = torch.svd(x) if x.shape[1] < 8 * count else torch.svd_lowrank(x, count)
        variances = sizes[:count].square() / len(obs)
        self._whiten = scale[:, None] * directions[:, :count] / (variances + 1e-3).sqrt()
        self.linear = Dense(len(variances), values)
        self.hidden, self.output = MLP(len(variances), 2, _UNITS), Dense(_UNITS, values, 0.01)

    def features(self, obs: Tensor) -> Tensor:
        return (obs - self._mean) @ self._whiten

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(features) + self.output(self.hidden(0.5 * features))

    def read(self, obs: Tensor) -> Tensor:
        return self(self.features(obs))


def fit_decoder(world: WorldModel, steps: Steps, anchors: Anchors) -> Job[ObservationDecoder]:
    """Start from the anchors, then make what is read obey the world model."""
    decoder = ObservationDecoder(steps.obs, len(world.mean))
    features = decoder.features(steps.obs)
    _regress(decoder.linear, features[steps.row], anchors)
    precision = (anchors.variance + _MIN_VARIANCE).rsqrt()
    tolerance = world.error + 0.2 * world.change + 0.02
    ahead = torch.arange(_HORIZON + 1)[:, None]
    adam = Adam(dict(decoder.named_parameters()))
    update_cost = 2 * cost(3 * _HORIZON * _BATCH_SIZE * dense_operations(world))
    for update in range(UPDATES):
        # Runs of steps, (horizon, batch). One that meets its trajectory's end repeats the last, masked.
        first = torch.randint(len(steps), (_BATCH_SIZE,))
        left = steps.left[first]
        index, real = first + ahead[:-1].minimum(left - 1), ahead[:-1] < left
        states = decoder(features[(steps.row[first] + ahead.minimum(left)).flatten()])
        states = states.view(_HORIZON + 1, _BATCH_SIZE, -1)
        predicted, reward_error, end_loss = world.predict(states[:-1].flatten(0, 1), steps, index.flatten())

        error = (predicted.view_as(states[1:]) - states[1:]) / tolerance
        error = error * (real & ~steps.terminal[index])[..., None]
        # A slow value hardly moves in one step, but errors of one sign add up.
        dynamics = _robust(error) + _robust(error.cumsum(0) / ahead[1:, None].sqrt())
        outcome = (_robust(reward_error[:, None]) + 2 * end_loss).view_as(real)
        anchored = _robust((states[:-1] - anchors.mean[index]) * precision[index])
        weight = max(1 - 2 * update / UPDATES, _LAST_ANCHOR_WEIGHT)
        loss = (0.3 * dynamics + (outcome + weight * anchored) * real).mean()
        adam.minimize(loss, annealed(_LEARNING_RATE, update, UPDATES))
        yield update_cost
    return decoder.requires_grad_(False)


def _robust(error: Tensor) -> Tensor:
    """Squared up to about 2, and logarithmic beyond. Summed over the last dimension."""
    return 4 * (error.square() / 4).log1p().sum(-1)


@torch.no_grad()
def _regress(layer: Dense, features: Tensor, anchors: Anchors) -> None:
    """Ridge regression, in which a surer anchor counts for more."""
    weights = 1 / (anchors.variance.mean(1, keepdim=True) + _MIN_VARIANCE)
    x = functional.pad(features, (0, 1), value=1)
    weighted = (x * weights / weights.sum()).T
    solution = torch.linalg.solve(weighted @ x + 0.01 * torch.eye(x.shape[1]), weighted @ anchors.mean)
    layer.weight.copy_(solution[:-1])
    layer.bias.copy_(solution[-1])
