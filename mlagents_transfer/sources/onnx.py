"""An `.onnx` file as a source, and what it says about the agent that it was exported from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mlagents.torch_utils import torch
from torch import Tensor

from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.spec import Actions, SensorSpec, check_sizes
from mlagents_transfer.sources.events import event_files
from mlagents_transfer.sources.source import Source

MAX_BYTES = 2**30
_SENSOR_INPUT = re.compile(r"(obs|visual_observation)_(\d+)|vector_observation")


class Export(NamedTuple):
    data: bytes
    sensors: tuple[SensorSpec, ...]  # without names
    actions: Actions
    old_format: bool  # format 2: one input, the last, holds all vector sensors, and one branch all options
    memory_size: int
    lacks_tanh: bool  # stock's SAC leaves it out of its deterministic action


@dataclass(frozen=True)
class ExportedModel(Source):
    model: Export

    @classmethod
    def read(cls, path: Path) -> "ExportedModel":
        model = read_export(path)
        return cls(path, model.sensors, model.actions, None, model)

    def describe(self) -> str:
        return "an exported model, which can teach"

    def export(self) -> bytes:
        return self.model.data

    @property
    def folder(self) -> Path:
        """The final export, RUN/B.onnx, lies beside the folder RUN/B."""
        beside = self.path.absolute().with_suffix("")
        return beside if event_files(beside) else super().folder

    @property
    def step(self) -> int | None:
        number = self.path.stem.rpartition("-")[2]
        return int(number) if number.isdecimal() and self.folder == super().folder else None

    def state_dict(self) -> dict[str, Any]:
        model = torch.frombuffer(bytearray(self.model.data), dtype=torch.uint8)
        return {"model": model, "sensors": [*map(astuple, self.sensors)]}

    def completed_by(self, scenes: Sequence[Sequence[SensorSpec]], actions: Actions) -> "ExportedModel":
        """An old model records only the sum of its vectors, and of its options."""
        if not self.model.old_format:
            return self
        joined = Actions(actions.continuous, (sum(actions.branches),))
        source = replace(self, actions=actions) if self.actions == joined else self
        for scene in scenes:
            vectors = [SensorSpec("", sensor.shape, False) for sensor in scene if len(sensor.shape) == 1]
            if (sum(sensor.shape[0] for sensor in vectors),) == self.sensors[-1].shape:
                return source.with_sensors((*self.sensors[:-1], *vectors))
        return source


def read_export(path: Path) -> Export:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than a model may be ({MAX_BYTES // 2**30} GiB).")
        return describe_export(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def holds_weights(export: Export, weights: Mapping[str, Tensor]) -> bool:
    """Whether it was exported from this state dict. The exporter keeps the names of most weights."""
    import onnx

    stored = onnx.load_from_string(export.data).graph.initializer
    named = [item for item in stored if "." in item.name and item.name in weights]
    return bool(named) and all(
        np.array_equal(onnx.numpy_helper.to_array(item), weights[item.name].numpy()) for item in named
    )


def describe_export(data: bytes, origin: str) -> Export:
    # Imported late: stock runs load this package too.
    import onnx

    from mlagents_transfer.model.unity_model import INNER, UnityModel

    try:
        graph = onnx.load_from_string(data).graph
        inputs = {
            found: tuple(size.dim_value for size in item.type.tensor_type.shape.dim[1:])
            for item in graph.input
            if (found := _SENSOR_INPUT.fullmatch(item.name))
        }
        order = sorted(inputs, key=lambda found: (found[2] is None, int(found[2] or 0)))
        sensors = tuple(SensorSpec("", inputs[found], False) for found in order)
        check_sizes(sensors, Actions(1, ()))
        model = UnityModel(origin, data=data)
        actions = Actions(*model.action_sizes())
        check_sizes(sensors, actions)
    except UserError:
        raise
    except Exception as error:  # protobuf's errors share no narrower base class
        raise UserError(f"{origin} is not a model that ML-Agents exported: {error}.") from None
    # In an adapted model the innermost comes first.
    makers = {name.replace(INNER, ""): node.op_type for node in reversed(graph.node) for name in node.output}
    squashed = [makers.get(f"{kind}continuous_actions") == "Tanh" for kind in ("", "deterministic_")]
    return Export(data, sensors, actions, model.version == 2, model.memory_size, squashed == [True, False])
