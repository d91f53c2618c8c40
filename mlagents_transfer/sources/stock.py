"""Read a checkpoint of stock's `ppo`, `sac` or `poca` as one of ours that has no latent models."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlagents.torch_utils import torch
from mlagents.trainers.settings import ConditioningType, EncoderType, NetworkSettings, TrainerSettings

from mlagents_transfer.checkpoint.manifest import History, Manifest, encoded_width
from mlagents_transfer.checkpoint.reading import (
    MALFORMED,
    TEMPERATURE,
    VECTORS,
    Checkpoint,
    Weights,
    part_key,
)
from mlagents_transfer.config.layout import MODEL_PARTS, Layout, Part
from mlagents_transfer.config.plan import layout_of
from mlagents_transfer.config.settings import POCA, PPO, SAC, SETTINGS, STOCK_TRAINER
from mlagents_transfer.errors import UserError, reason
from mlagents_transfer.scene.names import listed
from mlagents_transfer.scene.spec import Actions, SensorSpec
from mlagents_transfer.sources.columns import from_optimizers
from mlagents_transfer.sources.events import read_points
from mlagents_transfer.sources.onnx import holds_weights
from mlagents_transfer.sources.source import Source
from mlagents_transfer.sources.stock_sensors import LAYERS, SENSORS, find_export, guess_sensors

MAX_AGENTS = "network_body._current_max_agents"
_LSTM = "network_body.lstm.lstm.weight_hh_l0"


@dataclass(frozen=True)
class StockRun(Source):
    checkpoint: Checkpoint
    states: dict[str, Any]  # as stock wrote them
    export_path: Path | None  # of the export that told its sensors
    own_export: bytes | None  # that export, if it acts as the checkpoint does

    @classmethod
    def read(cls, path: Path, states: dict[str, Any]) -> "StockRun":
        with _as_stock_wrote_it(path, states):
            policy, layout = states["Policy"], _layout(states)
            actions = _actions(policy)
            file, export = find_export(path, _step(states), policy, layout) or (None, None)
            sensors = export.sensors if export else guess_sensors(policy, layout, [])
            agrees = export and (export.actions, export.memory_size) == (actions, layout.memory_size)
            own = export.data if export and agrees and holds_weights(export, policy) else None
            return cls(path, sensors, actions, as_ours(path, states, sensors), states, file, own)

    def describe(self) -> str:
        return f"a stock trainer with {STOCK_TRAINER[self.checkpoint.manifest.layout.trainer_type]}'s policy"

    def export(self) -> bytes:
        return self.own_export or super().export()

    def companions(self) -> dict[str, Path]:
        export = {f"{self.path.stem}.onnx": self.export_path} if self.export_path else {}
        return super().companions() | export

    def why_not_load(self, parts: Collection[Part]) -> str:
        return super().why_not_load(parts) if set(parts) & set(MODEL_PARTS) else ""

    def completed_by(self, scenes: Sequence[Sequence[SensorSpec]], actions: Actions) -> "StockRun":
        if self.export_path:
            return self
        if not (sensors := guess_sensors(self.states["Policy"], self.checkpoint.manifest.layout, scenes)):
            raise UserError(
                f"The weights of {self.path} do not fit the scene's sensors [{listed(scenes[-1])}], and no "
                ".onnx file beside it tells which it had. Put that run's export beside it. To make one, "
                "start a short run from it in the old scene, and use that run as the source."
            )
        return replace(self, sensors=sensors, checkpoint=as_ours(self.path, self.states, sensors))


@contextmanager
def _as_stock_wrote_it(path: Path, states: dict[str, Any]) -> Iterator[None]:
    advice = "Its .onnx file can still teach: name that as the source."
    try:
        if not any(name.startswith(LAYERS) for name in states["Policy"]):
            raise UserError(
                f"{path} is a checkpoint of ML-Agents 0.25 or older, which had other networks. {advice}"
            )
        yield
    except MALFORMED as error:
        raise UserError(
            f"{path} is not laid out as ML-Agents 1.x writes checkpoints: {reason(error)}. {advice}"
        ) from None


def _step(states: dict[str, Any]) -> int:
    return int(next(iter(states["global_step"].values())))


def _actions(policy: Weights) -> Actions:
    """From the layers. Stock carries its constants, such as these sizes, over a change of the network."""
    head = _moved(policy, "action_model.", "")
    branches = _moved(head, "_discrete_distribution.branches.", "")
    return Actions(
        len(head.get("_continuous_distribution.mu.bias", ())),
        tuple(len(branches[f"{index}.bias"]) for index in range(len(branches) // 2)),
    )


def as_ours(path: Path, states: dict[str, Any], sensors: tuple[SensorSpec, ...]) -> Checkpoint:
    policy = states["Policy"]
    actions, layout, step = _actions(policy), _layout(states), _step(states)
    parts = {
        Part.ENCODER: _body(policy, "body."),
        Part.POLICY: _moved(policy, "network_body.lstm.", "tower.lstm.")
        | _moved(policy, "action_model.", "actions."),
    }
    if layout.normalize:
        parts[Part.NORMALIZER] = _normalizers(policy)
    if critics := _critics(states):
        parts[Part.VALUE] = critics
    ours = {part_key(part): weights for part, weights in parts.items()}
    ours |= {key: state for key, state in states.items() if key.startswith("Module:")}
    if layout.trainer_type == SAC:
        ours |= _temperature(path.parent, step, actions.continuous, len(actions.branches))
    if not layout.normalize:
        ours[VECTORS] = _rough_statistics(states, sensors, layout)
    manifest = Manifest(path.absolute().parent.name, sensors, actions, layout)
    history = History(None, "", {part: "new" for part in Part if part in parts})
    return Checkpoint(path, manifest, history, step, ours)


def _rough_statistics(states: dict[str, Any], sensors: Sequence[SensorSpec], layout: Layout) -> Weights:
    """The first layer reads each vector and each camera's encoding, in the sensors' order."""
    found: Weights = {}
    start = 0
    with suppress(*MALFORMED):  # a checkpoint can do without its optimisers
        first_layer = next(name for name in states["Policy"] if name.startswith(LAYERS))
        inputs = from_optimizers(states, first_layer.removesuffix("weight"))
        for index, sensor in enumerate(sensors):
            end = start + encoded_width(sensor, layout)
            if len(sensor.shape) == 1:
                found |= {f"{index}.{name}": torch.from_numpy(x[start:end]) for name, x in inputs.items()}
            start = end
    return found


def _layout(states: dict[str, Any]) -> Layout:
    """From the weights, since `configuration.yaml` may be missing or from a later run."""
    policy = states["Policy"]
    layers = _moved(policy, LAYERS, "")
    biases = [bias for name, bias in layers.items() if re.fullmatch(r"\w+\.\d+\.bias", name)]
    memory_size = 2 * policy[_LSTM].shape[1] if _LSTM in policy else 0
    network = NetworkSettings(
        normalize=any(".normalizer." in name for name in policy),
        hidden_units=len(biases[0]),
        num_layers=len(biases),
        vis_encode_type=_camera_encoder(_moved(policy, f"{SENSORS}processors.", "")),
        memory=NetworkSettings.MemorySettings(memory_size=memory_size) if memory_size else None,
        goal_conditioning_type=ConditioningType.HYPER
        if any("hypernet" in name for name in layers)
        else ConditioningType.NONE,
    )
    trainer = SAC if "Optimizer:q_network" in states else POCA if _has_team_critic(states) else PPO
    keys = SETTINGS[trainer](separate_value_net=not _shares_critic(states))
    keys.value_layers = 0 if _shares_critic(states) else None
    return layout_of(TrainerSettings(trainer, keys, network_settings=network))


def _has_team_critic(states: dict[str, Any]) -> bool:
    return MAX_AGENTS in states.get("Optimizer:critic", {})


def _shares_critic(states: dict[str, Any]) -> bool:
    return any(name.startswith("value_heads.") for name in states["Policy"])


def _camera_encoder(processors: Weights) -> EncoderType:
    shapes = {name.partition(".")[2]: weight.shape for name, weight in processors.items()}
    if "sequential.0.weight" in shapes:
        return EncoderType.RESNET
    if "conv_layers.0.weight" not in shapes:
        return EncoderType.FULLY_CONNECTED
    by_channels = {16: EncoderType.SIMPLE, 32: EncoderType.NATURE_CNN, 35: EncoderType.MATCH3}
    return by_channels[shapes["conv_layers.0.weight"][0]]


def _moved(weights: Weights, old: str, new: str) -> Weights:
    return {new + name.removeprefix(old): tensor for name, tensor in weights.items() if name.startswith(old)}


def _transposed(weights: Weights) -> Weights:
    return {name: tensor.t() for name, tensor in weights.items()}


def _body(network: Weights, prefix: str) -> Weights:
    body = _moved(network, SENSORS, f"{prefix}sensors.") | _moved(
        network, f"{LAYERS}layers.", f"{prefix}hidden.layers."
    )
    for name, tensor in _transposed(_moved(network, f"{LAYERS}seq_layers.", "")).items():
        index, kind = name.split(".")
        body[f"{prefix}hidden.{int(index) // 2}.{kind}"] = tensor  # every second module is the activation
    return {name: tensor for name, tensor in body.items() if ".normalizer." not in name}


def _normalizers(policy: Weights) -> Weights:
    processors = _moved(policy, f"{SENSORS}processors.", "")
    found = {
        name.replace(".normalizer", ""): tensor
        for name, tensor in processors.items()
        if ".normalizer." in name
    }
    return {
        name: tensor.expand_as(found[f"{name.partition('.')[0]}.running_mean"]).clone()
        for name, tensor in found.items()
    }


def _critics(states: dict[str, Any]) -> Weights:
    if _has_team_critic(states):
        return _team_critic(states["Optimizer:critic"])
    if _shares_critic(states):
        return _transposed(_moved(states["Policy"], "value_heads.value_heads.", "v.heads."))
    if "Optimizer:q_network" in states:
        networks = {q: _moved(states["Optimizer:q_network"], f"{q}_network.", "") for q in ("q1", "q2")}
        networks["v"] = states["Optimizer:value_network"]
    else:
        networks = {"v": states["Optimizer:critic"]} if "Optimizer:critic" in states else {}
    critics: Weights = {}
    for name, network in networks.items():
        critics |= _body(network, f"{name}.tower.body.") | _moved(
            network, "network_body.lstm.", f"{name}.tower.lstm."
        )
        critics |= _transposed(_moved(network, "value_heads.value_heads.", f"{name}.heads."))
    return critics


def _team_critic(critic: Weights) -> Weights:
    weights = _moved(critic, SENSORS, "v.sensors.") | {"v.max_agents": critic[MAX_AGENTS].float()}
    for module in ("obs_encoder", "obs_action_encoder", "self_attn", "linear_encoder", "lstm"):
        weights |= _moved(critic, f"network_body.{module}.", f"v.{module}.")
    weights |= _transposed(_moved(critic, "value_heads.value_heads.", "v.heads."))
    return {name: tensor for name, tensor in weights.items() if ".normalizer." not in name}


def _temperature(folder: Path, step: int, continuous: int, branches: int) -> dict[str, Weights]:
    """Stock does not save its entropy coefficients, but it reports them to TensorBoard."""
    names = ["Policy/Continuous Entropy Coeff"] if continuous else []
    names += ["Policy/Discrete Entropy Coeff"] * branches
    for point in reversed(read_points(folder)):
        if point.step <= step and all(0 < point.scalars.get(name, 0) < math.inf for name in names):
            logs = torch.tensor([math.log(point.scalars[name]) for name in names], device="cpu")
            return {TEMPERATURE: {"log_coefficients": logs}}
    return {}
