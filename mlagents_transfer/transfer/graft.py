"""Place a source's weights in a network with more inputs or actions, so that it computes the same.

Every weight that reads a new input starts at zero.
"""

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

from mlagents.torch_utils import torch
from mlagents.trainers.torch_entities.conditioning import ConditionalEncoder
from mlagents.trainers.torch_entities.networks import ObservationEncoder
from torch import Tensor, nn

from mlagents_transfer.config.layout import MODEL_PARTS, Layout, Part
from mlagents_transfer.errors import UserError
from mlagents_transfer.model.layers import Body
from mlagents_transfer.model.networks import Networks
from mlagents_transfer.transfer.checkpoint import (
    MALFORMED,
    Actions,
    Checkpoint,
    Manifest,
    Sensor,
    Weights,
    part_key,
)
from mlagents_transfer.transfer.fit import layout_problems
from mlagents_transfer.transfer.graft_actions import widen_critics, widen_policy
from mlagents_transfer.transfer.matching import Link
from mlagents_transfer.transfer.source import Source

_ACTOR = (Part.NORMALIZER, Part.ENCODER, Part.POLICY)
_STATISTICS = ("normalization_steps", "running_mean", "running_variance")


def graft_problems(source: Source, agent: Manifest, links: dict[int, Link]) -> list[str]:
    """Why this source cannot be grafted, given a link for each of its sensors."""
    if source.checkpoint is None:
        return ["an .onnx file can only teach"]
    theirs = _comparable(source.checkpoint.manifest, agent, links)
    problems = [text for _, text in layout_problems(theirs.layout, agent.layout, _ACTOR)]
    if not _extends(agent.actions, theirs.actions):
        problems.append(
            f"the actions are {theirs.actions} there and {agent.actions} here, and a graft only adds"
        )
    if 0 < _count(theirs.sensors, 2) < _count(agent.sensors, 2):
        problems.append("a new variable-length sensor would change the attention to the old ones")
    if 0 < _count(theirs.sensors, 2) == len(theirs.sensors) < len(agent.sensors):
        problems.append(
            "the source has only variable-length sensors, and another kind changes their attention"
        )
    goals = [
        agent.sensors[links[i].sensor].is_goal for i, sensor in enumerate(theirs.sensors) if sensor.is_goal
    ]
    if agent.layout.goal_conditioning_type == "hyper" and any(s.is_goal for s in agent.sensors) != bool(
        goals
    ):
        problems.append("only one of the two has a goal signal. Set goal_conditioning_type: none in both")
    elif agent.layout.goal_conditioning_type == "hyper" and not all(goals):
        problems.append("a goal signal of the source is none here")
    if agent.layout.encoder_layers == 0 and not _same_inputs(agent, links):
        problems.append("with encoder_layers: 0 the sensors must stay as they are")
    return problems


def graft(checkpoint: Checkpoint, agent: Manifest, links: dict[int, Link], networks: Networks) -> set[Part]:
    """Fill the parts that can come along, and return them. `graft_problems` must have found nothing."""
    theirs = _comparable(checkpoint.manifest, agent, links)
    stored = {part for part in networks.parts if part_key(part) in checkpoint.states}
    same = {part for part in stored if not layout_problems(theirs.layout, agent.layout, [part])}
    if theirs.actions != agent.actions or Part.DYNAMICS not in same:
        same -= set(MODEL_PARTS)
    if agent.layout.separate_value_net and agent.layout.value_layers == 0 and not _same_inputs(agent, links):
        same.discard(Part.VALUE)
    parts = same | {Part.ENCODER, Part.POLICY}
    try:
        with torch.device("cpu"):
            surgeon = _Surgeon(checkpoint, theirs, agent, links)
            states = {part: surgeon.weights(part, networks.parts[part]) for part in parts}
    except MALFORMED as error:
        raise UserError(f"The weights in {checkpoint.path} do not fit its sensors ({error!r}).") from None
    for part, state in states.items():
        networks.parts[part].load_state_dict(checkpoint.checked(state, networks.parts[part], part_key(part)))
    return parts


def same_scene(source: Source, agent: Manifest, links: dict[int, Link]) -> bool:
    return source.actions == agent.actions and _same_inputs(agent, links)


def _same_inputs(agent: Manifest, links: dict[int, Link]) -> bool:
    return links == {i: Link(i, tuple(range(sensor.shape[0]))) for i, sensor in enumerate(agent.sensors)}


def _count(sensors: Sequence[Sensor], dimensions: int) -> int:
    return sum(len(sensor.shape) == dimensions for sensor in sensors)


def _extends(new: Actions, old: Actions) -> bool:
    kept = zip(new.branches, old.branches, strict=False)
    return (
        new.continuous >= old.continuous
        and len(new.branches) >= len(old.branches)
        and all(a >= b for a, b in kept)
    )


def _comparable(source: Manifest, agent: Manifest, links: dict[int, Link]) -> Manifest:
    """The source's manifest, with the agent's word for whatever it did not record or had no use for."""
    sensors = tuple(
        sensor if sensor.name else dataclasses.replace(sensor, is_goal=agent.sensors[links[i].sensor].is_goal)
        for i, sensor in enumerate(source.sensors)
    )
    used = {
        "normalize": _count(sensors, 1),
        "vis_encode_type": _count(sensors, 3),
        "goal_conditioning_type": any(sensor.is_goal for sensor in sensors),
    }
    layout = dataclasses.replace(
        source.layout, **{key: getattr(agent.layout, key) for key in used if not used[key]}
    )
    return dataclasses.replace(source, sensors=sensors, layout=layout)


class _Inputs(NamedTuple):
    """For each input of a layer in the source: its place now, and its value if it never varied, else NaN."""

    places: Tensor
    constants: Tensor

    def followed_by(self, start: int, count: int) -> "_Inputs":
        return _Inputs(
            torch.cat([self.places, start + torch.arange(count)]),
            torch.cat([self.constants, torch.full((count,), torch.nan)]),
        )


class _Surgeon:
    def __init__(
        self, checkpoint: Checkpoint, source: Manifest, agent: Manifest, links: dict[int, Link]
    ) -> None:
        self._checkpoint, self._source, self._agent, self._links = checkpoint, source, agent, links
        normalizers = checkpoint.states.get(part_key(Part.NORMALIZER), {})
        self._statistics = {
            old: [normalizers[f"{old}.{name}"] for name in _STATISTICS]
            for old, sensor in enumerate(source.sensors)
            if len(sensor.shape) == 1 and source.layout.normalize
        }
        self._constants = {old: _constants(*statistics) for old, statistics in self._statistics.items()}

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
        had_entities = _count(self._source.sensors, 2) > 0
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
            rows, varied = (
                torch.zeros_like(fresh[name]).unflatten(0, (-1, body.size)),
                inputs.constants.isnan(),
            )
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


def _width(sensor: Sensor, layout: Layout) -> int:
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
    state[f"{layer}weight"], state[f"{layer}bias"] = (
        new,
        state[f"{layer}bias"] + inputs.constants.nan_to_num() @ old,
    )
