"""What a source that kept no observations still tells of its vector sensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlagents_transfer.scene.spec import SensorSpec
from mlagents_transfer.scene.statistics import ColumnStatistics, WeightHints

_ALIAS = "network_body.processors."  # a second name of some weights
_ROUNDING = 1e-3
_MIN_NORMALIZER_STEPS = 10_000  # an export does not say how many it had
_MAX_ZERO_ODDS = 20.0


def from_optimizers(states: dict[str, Any], first_layer: str) -> dict[str, np.ndarray]:
    """Of the inputs of a stock checkpoint's first layers, from Adam's moments. Empty if it has none.

    A weight's gradient is its bias's times its input. Adam numbers the actor's weights, then the critic's.
    """
    adam = states.get("Optimizer:policy_optimizer") or states["Optimizer:value_optimizer"]
    shape = states["Policy"][f"{first_layer}weight"].shape
    names = [
        name
        for name in [*states["Policy"], *states.get("Optimizer:critic", ())]
        if not name.startswith(_ALIAS)
    ]
    numbers = [number for number, name in enumerate(names) if name == f"{first_layer}weight"]
    sizes, angles, constants = [], [], []
    for weight, bias in ((adam["state"].get(n), adam["state"].get(n + 1)) for n in numbers):
        if not (weight and bias and weight["exp_avg"].shape == shape):
            continue
        scale = bias["exp_avg_sq"].double().sqrt().numpy()
        if not (alive := scale > 1e-15).any():
            continue
        ratios = weight["exp_avg_sq"].double().sqrt().numpy()[alive] / scale[alive, None]
        of_weights, of_bias = weight["exp_avg"].numpy()[alive] / scale[alive, None], bias["exp_avg"].numpy()
        of_bias = of_bias[alive] / scale[alive]
        length = np.linalg.norm(of_bias) + 1e-30
        mean = of_bias @ of_weights / length**2
        rest = np.linalg.norm(of_weights - np.outer(of_bias, mean), axis=0) / length
        sizes.append(np.median(ratios, axis=0))
        angles.append(np.arctan2(mean, rest))
        constants.append(np.ptp(ratios, axis=0) + rest <= _ROUNDING * sizes[-1])
    if not sizes:
        return {}
    # An actor learns most where it is undecided, which is where the inputs that it follows are near 0.
    size, angle = np.max(sizes, axis=0), np.mean(angles, axis=0)
    found = {"mean": size * np.sin(angle), "std": size * np.cos(angle) * ~np.all(constants, axis=0)}
    return found if np.isfinite([*found.values()]).all() else {}


def from_normalizers(model: bytes, sensors: Sequence[SensorSpec]) -> dict[int, ColumnStatistics]:
    """An export takes a mean from each vector, and divides by a standard deviation."""
    import onnx  # late: stock runs load this package too

    from mlagents_transfer.model.graphs import with_outputs

    proto, names = onnx.load_from_string(model), {}
    readers = {(node.op_type, node.input[0]): node for node in proto.graph.node if node.input}
    for index, sensor in enumerate(sensors):
        centring = readers.get(("Sub", f"obs_{index}"))
        if centring and (scaling := readers.get(("Div", centring.output[0]))) and len(sensor.shape) == 1:
            names[index] = centring.input[1], scaling.input[1]
    if not names:
        return {}
    values = with_outputs(proto, [name for pair in names.values() for name in pair]).on_zeros
    found = {}
    for index, (mean, std) in ((i, [values[name].ravel() for name in pair]) for i, pair in names.items()):
        is_sound = np.isfinite([mean, std]).all() and std.all() if mean.shape == std.shape else False
        if is_sound and mean.size and mean.shape == sensors[index].shape:
            variance = std.astype(float) ** 2
            steps = max(np.max((1 + mean**2) / variance), _MIN_NORMALIZER_STEPS)  # exact, given a constant
            found[index] = ColumnStatistics.of_normalizer(mean, variance, np.array(steps))
    return found


def from_weights(model: bytes, sensors: Sequence[SensorSpec]) -> dict[int, WeightHints]:
    """Biases start at 0, and Adam moves a steady input's weights as it moves them.

    The weights of an input that was always 0 keep the size that they were drawn with.
    """
    import onnx

    from mlagents_transfer.model.unity_model import INNER

    graph, ends = onnx.load_from_string(model).graph, np.cumsum([sensor.columns for sensor in sensors])
    stored = {item.name: item for item in graph.initializer}
    layer = next(
        (node for node in graph.node if node.op_type == "Gemm" and INNER not in node.output[0]), None
    )
    if any(len(sensor.shape) > 1 for sensor in sensors) or not (layer and {*layer.input[1:]} <= {*stored}):
        return {}
    weight, *bias = (onnx.numpy_helper.to_array(stored[name]).astype(float) for name in layer.input[1:])
    if not any(item.name == "transB" and item.i for item in layer.attribute):
        weight = weight.T
    if not (bias and bias[0].any() and weight.shape == (bias[0].size, ends[-1])):
        return {}
    length, sizes = np.linalg.norm(bias[0]), np.sqrt(np.mean(weight**2, axis=0)) + 1e-12
    growth, drawn = np.log(sizes * np.sqrt(ends[-1])), 1 / np.sqrt(2 * len(weight))
    spread = np.hypot(growth.std(), drawn)
    log_odds = (
        ((growth - growth.mean()) / spread) ** 2 / 2 - (growth / drawn) ** 2 / 2 + np.log(spread / drawn)
    )
    odds = np.exp(log_odds.clip(-np.log(_MAX_ZERO_ODDS), np.log(_MAX_ZERO_ODDS)))
    hints = ((bias[0] @ weight / length**2).clip(-1.5, 1.5), sizes / length, odds)
    parts = zip(*(np.split(values, ends[:-1]) for values in hints), strict=True)
    return {index: WeightHints(*part) for index, part in enumerate(parts)}
