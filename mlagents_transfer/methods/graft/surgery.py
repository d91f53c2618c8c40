"""Place a source's weights in a network with other inputs and actions, so that it computes the same.

Every weight that reads a new input starts at zero.
"""

import re
from collections.abc import Sequence

from mlagents.torch_utils import torch
from mlagents.trainers.torch_entities.conditioning import ConditionalEncoder
from mlagents.trainers.torch_entities.networks import ObservationEncoder
from torch import Tensor, nn

from mlagents_transfer.checkpoint.manifest import Manifest, encoded_width
from mlagents_transfer.checkpoint.reading import Checkpoint, Weights, part_key
from mlagents_transfer.config.layout import Part
from mlagents_transfer.methods.graft.actions import action_wiring, map_critics, map_policy
from mlagents_transfer.methods.graft.inputs import Wiring, channel_wiring, vector_wiring
from mlagents_transfer.model.encoder import NORMALIZER_STATE
from mlagents_transfer.model.layers import Body
from mlagents_transfer.model.team_critic import TeamCritic
from mlagents_transfer.scene.link import Link
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.origins import LOST, places_of
from mlagents_transfer.scene.spec import SensorSpec

_ATTENTION = ObservationEncoder.ATTENTION_EMBEDDING_SIZE


def count_sensors(sensors: Sequence[SensorSpec], dimensions: int) -> int:
    return sum(len(sensor.shape) == dimensions for sensor in sensors)


class Surgeon:
    def __init__(
        self, checkpoint: Checkpoint, source: Manifest, agent: Manifest, mapping: SceneMapping, frozen: bool
    ) -> None:
        """With a `frozen` normaliser, columns that never varied keep their statistics and weights."""
        self._checkpoint, self._source, self._agent, self._mapping = checkpoint, source, agent, mapping
        self._links = mapping.links
        normalizers = checkpoint.states.get(part_key(Part.NORMALIZER), {})
        self._statistics: dict[int, list[Tensor]] = {}
        self._vectors: dict[int, Wiring] = {}
        for old, sensor in enumerate(source.sensors):
            if len(sensor.shape) != 1:
                continue
            mean, std = torch.zeros(sensor.shape), torch.ones(sensor.shape)
            constants = torch.full(sensor.shape, torch.nan)
            if source.layout.normalize:
                self._statistics[old] = [normalizers[f"{old}.{name}"] for name in NORMALIZER_STATE]
                count, mean, squares = self._statistics[old]
                std = (squares / count).sqrt()
                constants = constants if frozen else _constants(count, mean, squares)
            self._vectors[old] = vector_wiring(mapping, old, mean, std, constants, source.layout.normalize)

    def weights(self, part: Part, module: nn.Module) -> Weights:
        fresh = {name: tensor.cpu().clone() for name, tensor in module.state_dict().items()}
        if part is Part.NORMALIZER:
            return self._normalizers(fresh)
        state = {
            self._renumbered(name): tensor
            for name, tensor in self._checkpoint.weights(part_key(part)).items()
        }
        for name, tower in module.named_modules():
            if isinstance(tower, Body):
                self._body(f"{name}.", tower, state, fresh, with_action=name.startswith("q"))
            elif isinstance(tower, TeamCritic):
                self._team_critic(f"{name}.", tower, state, fresh)
        if part is Part.POLICY:
            map_policy(state, fresh, self._mapping.actions)
        elif part is Part.VALUE:
            map_critics(state, fresh, self._mapping.actions, self._agent.layout)
        return state

    def _renumbered(self, name: str) -> str:
        return re.sub(r"(?<=processors\.)\d+", lambda old: str(self._links[int(old[0])].sensor), name)

    def _normalizers(self, fresh: Weights) -> Weights:
        for old, statistics in self._statistics.items():
            if (link := self._links.get(old)) is None:
                continue
            read = set(self._vectors[old].old.tolist()) - set(link.lost)
            # Where one column stands in for several, its own statistics come last, and so stay.
            origins = {
                link.columns[column]: column for column in sorted(read, key=lambda c: c not in link.similar)
            }
            origins |= {places[n]: n for places in link.merged for n in read if places[n] != LOST}
            factors, offsets = map(torch.from_numpy, link.factors_and_offsets())
            count, mean, squares = statistics
            in_new_units = count, (mean - offsets) / factors, squares / factors**2
            for name, values in zip(NORMALIZER_STATE, in_new_units, strict=True):
                fresh[f"{link.sensor}.{name}"][list(origins)] = values[list(origins.values())]
        return fresh

    def _team_critic(self, prefix: str, critic: TeamCritic, state: Weights, fresh: Weights) -> None:
        """The agent and its groupmates pass through the same layers."""
        encoded = self._sensors(prefix, critic.sensors, state, fresh)
        actions, start = self._mapping.actions, critic.sensors.total_enc_size
        options = places_of(actions.option_origins(), sum(actions.source.branches))
        acting = [
            encoded,
            action_wiring(actions, start),
            Wiring.of(options, start + actions.scene.continuous),
        ]
        for name, inputs in (("obs_encoder", encoded), ("obs_action_encoder", Wiring.join(acting))):
            _rewire(f"{prefix}{name}.self_ent_encoder.seq_layers.0.", 1, inputs, state, fresh)

    def _sensors(self, prefix: str, encoder: ObservationEncoder, state: Weights, fresh: Weights) -> Wiring:
        """Rewire each sensor's own layers. Returns the wiring of their joint encoding."""
        had_entities = count_sensors(self._source.sensors, 2) > 0
        linked = {link.sensor for link in self._links.values()}
        new = [f"processors.{i}." for i in range(len(self._agent.sensors)) if i not in linked]
        new += [] if had_entities else ["rsa.", "x_self_encoder."]
        state |= {
            name: tensor
            for name, tensor in fresh.items()
            if name.startswith(tuple(f"{prefix}sensors.{item}" for item in new))
        }
        size = sum(encoder.embedding_sizes)
        for old, link in self._links.items():
            processor = f"{prefix}sensors.processors.{link.sensor}."
            if len(self._source.sensors[old].shape) == 3:
                self._camera(processor, link, state, fresh)
            elif len(self._source.sensors[old].shape) == 2:  # a row follows the encoding of the other sensors
                own = _ATTENTION if size else 0
                row = Wiring.join([Wiring.of(range(own)), Wiring.of(link.columns, own)])
                _rewire(f"{processor}self_ent_encoder.seq_layers.0.", 1, row, state, fresh)

        parts = [self._inputs(goals_only=False)]
        if had_entities:
            if size:
                _rewire(f"{prefix}sensors.x_self_encoder.seq_layers.0.", 1, parts[0], state, fresh)
            parts.append(Wiring.of(range(_ATTENTION), size))
        return Wiring.join(parts)

    def _body(self, prefix: str, body: Body, state: Weights, fresh: Weights, with_action: bool) -> None:
        parts = [self._sensors(prefix, body.sensors, state, fresh)]
        if with_action:
            parts.append(action_wiring(self._mapping.actions, body.sensors.total_enc_size))
        inputs = Wiring.join(parts)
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
            rows = inputs.fold(state[name].unflatten(0, (-1, body.size)), len(fresh[name]) // body.size)
            state[name] = rows.flatten(0, 1)

    def _camera(self, prefix: str, link: Link, state: Weights, fresh: Weights) -> None:
        first = next(
            name
            for layer in ("conv_layers", "sequential", "dense")
            if (name := f"{prefix}{layer}.0.weight") in fresh
        )
        by_channel = state[first].reshape(len(fresh[first]), len(link.columns), -1).movedim(1, 0)
        weight = channel_wiring(link).fold(by_channel, self._agent.sensors[link.sensor].columns)
        state[first] = weight.movedim(0, 1).reshape(fresh[first].shape)

    def _inputs(self, goals_only: bool) -> Wiring:
        """The encoded vectors and cameras, side by side, as stock's `ObservationEncoder` lays them out."""
        widths = [
            encoded_width(sensor, self._agent.layout) if sensor.is_goal or not goals_only else 0
            for sensor in self._agent.sensors
        ]
        parts = []
        for old, sensor in enumerate(self._source.sensors):
            if sensor.is_goal or not goals_only:
                wiring = self._vectors.get(old) or Wiring.of(range(encoded_width(sensor, self._agent.layout)))
                start = sum(widths[: self._links[old].sensor]) if old in self._links else 0
                parts.append(wiring._replace(new=wiring.new + start))
        return Wiring.join(parts)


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


def _rewire(layer: str, axis: int, inputs: Wiring, state: Weights, fresh: Weights) -> None:
    """Move a linear layer's inputs, which lie along `axis`. What their offsets added goes to the bias."""
    old = state[f"{layer}weight"].movedim(axis, 0)
    state[f"{layer}weight"] = inputs.fold(old, fresh[f"{layer}weight"].shape[axis]).movedim(0, axis)
    state[f"{layer}bias"] = state[f"{layer}bias"] + inputs.offsets @ old
