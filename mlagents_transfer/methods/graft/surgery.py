"""Place a source's weights in a network with more inputs or actions, so that it computes the same.

Every weight that reads a new input starts at zero.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mlagents.torch_utils import torch
from mlagents.trainers.torch_entities.conditioning import ConditionalEncoder
from mlagents.trainers.torch_entities.networks import ObservationEncoder
from torch import Tensor, nn

from mlagents_transfer.checkpoint.manifest import Manifest
from mlagents_transfer.checkpoint.reading import Checkpoint, Weights, part_key
from mlagents_transfer.config.layout import Layout, Part
from mlagents_transfer.methods.graft.actions import widen_critics, widen_policy
from mlagents_transfer.model.layers import Body
from mlagents_transfer.scene.matching import Link
from mlagents_transfer.scene.spec import SensorSpec

_STATISTICS = ("normalization_steps", "running_mean", "running_variance")


def count_sensors(sensors: Sequence[SensorSpec], dimensions: int) -> int:
    return sum(len(sensor.shape) == dimensions for sensor in sensors)


class _Inputs(NamedTuple):
    """For each input of a layer in the source: its place now, and its value if it never varied, else NaN."""

    places: Tensor
    constants: Tensor

    def followed_by(self, start: int, count: int) -> "_Inputs":
        return _Inputs(
            torch.cat([self.places, start + torch.arange(count)]),
            torch.cat([self.constants, torch.full((count,), torch.nan)]),
        )


class Surgeon:
    def __init__(
        self, checkpoint: Checkpoint, source: Manifest, agent: Manifest, links: dict[int, Link], frozen: bool
    ) -> None:
        """With a `frozen` normaliser, columns that never varied keep their statistics and weights."""
        self._checkpoint, self._source, self._agent, self._links = checkpoint, source, agent, links
        normalizers = checkpoint.states.get(part_key(Part.NORMALIZER), {})
        self._statistics = {
            old: [normalizers[f"{old}.{name}"] for name in _STATISTICS]
            for old, sensor in enumerate(source.sensors)
            if len(sensor.shape) == 1 and source.layout.normalize
        }
        self._constants = {old: _constants(*statistics) for old, statistics in self._statistics.items()}
        if frozen:
            self._constants = {old: values.fill_(torch.nan) for old, values in self._constants.items()}

    def weights(self, part: Part, module: nn.Module) -> Weights:
        fresh = {name: tensor.cpu().clone() for name, tensor in module.state_dict().items()}
        if part is Part.NORMALIZER:
            return self._normalizers(fresh)
        state = {
            self._renumbered(name): tensor
            for name, tensor in self._checkpoint.weights(part_key(part)).items()
        }
        for name, body in module.named_modules():
            if isinstance(body, Body):
                self._body(f"{name}.", body, state, fresh, with_action=name.startswith("q"))
        if part is Part.POLICY:
            widen_policy(state, fresh)
        elif part is Part.VALUE:
            widen_critics(state, fresh, self._source.actions, self._agent.actions)
        return state

    def _renumbered(self, name: str) -> str:
        return re.sub(r"(?<=processors\.)\d+", lambda old: str(self._links[int(old[0])].sensor), name)

    def _normalizers(self, fresh: Weights) -> Weights:
        for old, statistics in self._statistics.items():
            link, varied = self._links[old], self._constants[old].isnan()
            for name, values in zip(_STATISTICS, statistics, strict=True):
                fresh[f"{link.sensor}.{name}"][torch.tensor(link.columns)[varied]] = values[varied]
        return fresh

    def _body(self, prefix: str, body: Body, state: Weights, fresh: Weights, with_action: bool) -> None:
        had_entities = count_sensors(self._source.sensors, 2) > 0
        linked = {link.sensor for link in self._links.values()}
        new = [f"processors.{i}." for i in range(len(self._agent.sensors)) if i not in linked]
        new += [] if had_entities else ["rsa.", "x_self_encoder."]
        state |= {
            name: tensor
            for name, tensor in fresh.items()
            if name.startswith(tuple(f"{prefix}sensors.{item}" for item in new))
        }
        for old, link in self._links.items():
            if len(self._source.sensors[old].shape) == 3:
                self._camera(f"{prefix}sensors.processors.{link.sensor}.", link, state, fresh)

        inputs, size = self._inputs(goals_only=False), sum(body.sensors.embedding_sizes)
        if had_entities:
            if size:
                _rewire(f"{prefix}sensors.x_self_encoder.seq_layers.0.", 1, inputs, state, fresh)
            inputs = inputs.followed_by(size, ObservationEncoder.ATTENTION_EMBEDDING_SIZE)
        inputs = inputs.followed_by(
            body.sensors.total_enc_size, self._source.actions.continuous * with_action
        )
        if not isinstance(body.hidden, ConditionalEncoder):
            if len(body.hidden):
                _rewire(f"{prefix}hidden.0.", 0, inputs, state, fresh)
            return
        last = len(body.hidden.layers) - 2
        _rewire(f"{prefix}hidden.layers.{last}.hypernet.0.", 1, self._inputs(goals_only=True), state, fresh)
        if last:
            _rewire(f"{prefix}hidden.layers.0.", 1, inputs, state, fresh)
            return
        # The only layer's weights are the hypernetwork's output, input by input.
        for name in (f"{prefix}hidden.layers.0.hypernet.5.{kind}" for kind in ("weight", "bias")):
            rows = torch.zeros_like(fresh[name]).unflatten(0, (-1, body.size))
            varied = inputs.constants.isnan()
            rows[inputs.places[varied]] = state[name].unflatten(0, (-1, body.size))[varied]
            state[name] = rows.flatten(0, 1)

    def _camera(self, prefix: str, link: Link, state: Weights, fresh: Weights) -> None:
        first = next(
            name
            for layer in ("conv_layers", "sequential", "dense")
            if (name := f"{prefix}{layer}.0.weight") in fresh
        )
        channels = self._agent.sensors[link.sensor].shape[0]
        weight = torch.zeros_like(fresh[first]).reshape(len(fresh[first]), channels, -1)
        weight[:, link.columns] = state[first].reshape(len(weight), len(link.columns), -1)
        state[first] = weight.reshape(fresh[first].shape)

    def _inputs(self, goals_only: bool) -> _Inputs:
        """The encoded vectors and cameras, side by side, as stock's `ObservationEncoder` lays them out."""
        widths = [
            _width(sensor, self._agent.layout) * (sensor.is_goal or not goals_only)
            for sensor in self._agent.sensors
        ]
        places, constants = [torch.arange(0)], [torch.zeros(0)]
        for old, link in self._links.items():
            sensor = self._source.sensors[old]
            if sensor.is_goal or not goals_only:
                columns = (
                    torch.tensor(link.columns)
                    if len(sensor.shape) == 1
                    else torch.arange(widths[link.sensor])
                )
                places.append(sum(widths[: link.sensor]) + columns)
                constants.append(self._constants.get(old, torch.full(columns.shape, torch.nan)))
        return _Inputs(torch.cat(places), torch.cat(constants))


def _width(sensor: SensorSpec, layout: Layout) -> int:
    return {1: sensor.shape[0], 2: 0, 3: layout.hidden_units}[len(sensor.shape)]


def _constants(count: Tensor, mean: Tensor, squares: Tensor) -> Tensor:
    """The normalised value of each column that never varied, and NaN for the others.

    Stock's statistics start from one sample of 0 and a sum of squares of 1. Such a column ends with almost
    no variance, so the least change would throw its untrained weights an input of 5.
    """
    count, mean, squares = count.double(), mean.double(), squares.double()
    value = mean * count / (count - 1)
    excess = squares - 1 - mean * value
    constant = (count > 1) & (excess < 1e-3 * (1 + mean**2) + 1e-8 * count * mean**2)  # float32's rounding
    return torch.where(constant, (value - mean) / torch.sqrt(squares / count), torch.nan).float()


def _rewire(layer: str, axis: int, inputs: _Inputs, state: Weights, fresh: Weights) -> None:
    """Move a linear layer's inputs, which lie along `axis`. What the constant ones added goes to the bias."""
    old, new = state[f"{layer}weight"].movedim(axis, 0), torch.zeros_like(fresh[f"{layer}weight"])
    varied = inputs.constants.isnan()
    new.movedim(axis, 0)[inputs.places[varied]] = old[varied]
    state[f"{layer}weight"] = new
    state[f"{layer}bias"] = state[f"{layer}bias"] + inputs.constants.nan_to_num() @ old
