"""What an exported model computes on the way to its actions."""

from collections.abc import Sequence

import numpy as np
import onnx

from mlagents_transfer.model.unity_model import INNER, UnityModel
from mlagents_transfer.scene.spec import Actions, SensorSpec, behavior_spec


def with_outputs(proto: onnx.ModelProto, names: Sequence[str]) -> UnityModel:
    """It also gives these inner values."""
    known = {output.name for output in proto.graph.output}
    new = dict.fromkeys(name for name in names if name not in known)
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in new)
    return UnityModel("The model", data=proto.SerializeToString())


class Distributions:
    """A model's mean continuous actions, and the probabilities of its options."""

    def __init__(self, data: bytes, sensors: Sequence[SensorSpec], actions: Actions) -> None:
        proto = onnx.load_from_string(data)
        for node in proto.graph.node:
            if node.op_type == "RandomNormalLike":
                node.CopyFrom(onnx.helper.make_node("Sub", [node.input[0]] * 2, node.output))
        self._logits = [node.input[0] for node in proto.graph.node if node.op_type == "Multinomial"]
        self._model, self._spec = with_outputs(proto, self._logits), behavior_spec(sensors, actions)
        if self._model.version == 2:
            self._logits = ["discrete_actions"]
        self._actions = actions
        self._is_adapted = any(INNER in name for name in self._logits)  # its options are not those inside

    def __call__(
        self, obs: Sequence[np.ndarray], allowed: np.ndarray, memory: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The second has all branches' options, end to end."""
        values = self._model.run(self._spec, obs, [~allowed], memory)
        nothing = np.zeros((len(allowed), 0), np.float32)
        odds = self._odds(values) if self._actions.branches else []
        chances = np.hstack([nothing, *(branch / branch.sum(1, keepdims=True) for branch in odds)])
        return values["continuous_actions"] if self._actions.continuous else nothing, chances

    def _odds(self, values: dict[str, np.ndarray]) -> list[np.ndarray]:
        sizes = self._actions.branches
        if self._is_adapted:
            chosen = values["deterministic_discrete_actions"].T
            return [np.eye(size)[options] for size, options in zip(sizes, chosen, strict=True)]
        branches = np.split(np.hstack([values[name] for name in self._logits]), np.cumsum(sizes)[:-1], axis=1)
        return [np.exp(logits - logits.max(1, keepdims=True)) for logits in branches]
