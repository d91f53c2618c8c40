"""An ONNX graph, built node by node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from mlagents_transfer.model.unity_model import INNER


class Graph:
    """Each value is a name."""

    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="adapted")

    def input(self, name: str, shape: Sequence[int]) -> str:
        self.proto.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape]))
        return name

    def output(self, name: str, values: str, shape: Sequence[int], kind: int = TensorProto.FLOAT) -> None:
        self.proto.node.append(helper.make_node("Identity", [values], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, kind, ["batch", *shape]))

    def constant_output(self, name: str, value: Any) -> None:
        array = np.array(value, float)
        self.proto.node.append(helper.make_node("Identity", [self._constant(array)], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape))

    def node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        name = f"mapping/{operator}_{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def columns(self, values: str, places: Sequence[int], axis: int = 1) -> str:
        """One that is LOST gives the first."""
        return self.node("Gather", values, np.array(places, np.int64).clip(0), axis=axis)

    def embed(self, other: onnx.GraphProto, feed: dict[str, str]) -> None:
        for name, values in feed.items():
            self.proto.node.append(helper.make_node("Identity", [values], [INNER + name]))
        other = onnx.compose.add_prefix_graph(other, INNER)
        self.proto.initializer.extend(other.initializer)
        self.proto.node.extend(other.node)

    def _constant(self, array: np.ndarray) -> str:
        name = f"mapping/constant_{len(self.proto.initializer)}"
        typed = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.proto.initializer.append(numpy_helper.from_array(typed, name))
        return name
