"""What an `.onnx` file says about the agent that it was exported from."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.spec import Actions, Sensor, check_sizes

MAX_BYTES = 2**30
_SENSOR_INPUT = re.compile(r"(obs|visual_observation)_(\d+)|vector_observation")


class Export(NamedTuple):
    data: bytes
    sensors: tuple[Sensor, ...]  # without names
    actions: Actions
    old_format: bool  # format 2: one input, the last, holds all vector sensors, and one branch all options
    memory_size: int
    lacks_tanh: bool  # stock's SAC leaves it out of its deterministic action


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

    from mlagents_transfer.model.unity_model import UnityModel

    try:
        graph = onnx.load_from_string(data).graph
        inputs = {
            found: tuple(size.dim_value for size in item.type.tensor_type.shape.dim[1:])
            for item in graph.input
            if (found := _SENSOR_INPUT.fullmatch(item.name))
        }
        order = sorted(inputs, key=lambda found: (found[2] is None, int(found[2] or 0)))
        sensors = tuple(Sensor("", inputs[found], False) for found in order)
        check_sizes(sensors, Actions(1, ()))
        model = UnityModel(origin, data=data)
        actions = Actions(*model.action_sizes())
        check_sizes(sensors, actions)
    except UserError:
        raise
    except Exception as error:  # protobuf's errors share no narrower base class
        raise UserError(f"{origin} is not a model that ML-Agents exported: {error}.") from None
    makers = {output: node.op_type for node in graph.node for output in node.output}
    squashed = [makers.get(f"{kind}continuous_actions") == "Tanh" for kind in ("", "deterministic_")]
    return Export(data, sensors, actions, model.version == 2, model.memory_size, squashed == [True, False])
