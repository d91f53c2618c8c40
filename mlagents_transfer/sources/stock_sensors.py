"""The sensors of a stock checkpoint, which does not record them.

An export does, but only the weights can say whether it belongs to the checkpoint.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from mlagents.torch_utils import torch
from mlagents.trainers.exception import UnityTrainerException
from mlagents.trainers.settings import EncoderType
from mlagents.trainers.torch_entities.networks import ObservationEncoder

from mlagents_transfer.checkpoint.reading import Weights
from mlagents_transfer.config.layout import Layout
from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.spec import Actions, SensorSpec, behavior_spec
from mlagents_transfer.sources.onnx import Export, holds_weights, read_export
from mlagents_transfer.sources.paths import numbered_files

SENSORS = "network_body.observation_encoder."
LAYERS = "network_body._body_endoder."
_MAX_EXPORTS = 8


def find_export(path: Path, step: int, policy: Weights, layout: Layout) -> tuple[Path, Export] | None:
    """The export of these very weights, or else the nearest one whose sensors fit them."""
    fitting = []
    for file in _exports_near(path, step):
        with suppress(UserError):
            export = read_export(file)
            if fit(export.sensors, policy, layout):
                if holds_weights(export, policy):
                    return file, export
                fitting.append((file, export))
    return next(iter(fitting), None)


def _exports_near(path: Path, step: int) -> Iterator[Path]:
    folder = path.absolute().parent
    numbered = numbered_files(folder, "*", ".onnx")
    nearest = [numbered[other] for other in sorted(numbered, key=lambda other: abs(other - step))]
    files = [path.with_suffix(".onnx"), *nearest[:_MAX_EXPORTS], Path(f"{folder}.onnx")]
    return filter(Path.is_file, files)


def guess_sensors(
    policy: Weights, layout: Layout, scenes: Sequence[Sequence[SensorSpec]]
) -> tuple[SensorSpec, ...]:
    """Without an export: the first of `scenes` that fits, or what the weights show. Empty if neither."""
    for scene in scenes:
        if scene and fit(scene, policy, layout):
            return tuple(scene)
    sizes = [len(tensor) for name, tensor in _sensor_weights(policy).items() if name.endswith("running_mean")]
    # Without normalisers, the weights show only the sum of the vectors.
    if not sizes and all(len(scene) <= 1 for scene in scenes):
        sizes = [_input_width(policy, layout)]
    vectors = tuple(SensorSpec("", (size,), False) for size in sizes)
    return vectors if vectors and fit(vectors, policy, layout) else ()


def fit(sensors: Sequence[SensorSpec], policy: Weights, layout: Layout) -> bool:
    specs = behavior_spec(sensors, Actions(1, ())).observation_specs
    try:
        with torch.device("meta"):
            encoder = ObservationEncoder(
                specs, layout.hidden_units, EncoderType(layout.vis_encode_type), layout.normalize
            )
    except UnityTrainerException:  # a camera that is too small for this encoder
        return False
    wanted, stored = (
        {name: tensor.shape for name, tensor in weights.items()}
        for weights in (encoder.state_dict(), _sensor_weights(policy))
    )
    return wanted == stored and encoder.total_enc_size == _input_width(policy, layout)


def _sensor_weights(policy: Weights) -> Weights:
    return {name.removeprefix(SENSORS): tensor for name, tensor in policy.items() if name.startswith(SENSORS)}


def _input_width(policy: Weights, layout: Layout) -> int:
    for name, tensor in policy.items():
        if re.fullmatch(rf"{LAYERS}(seq_)?layers\.0\.weight", name):
            return tensor.shape[1]
    # The only layer's weights are a hypernetwork's output.
    return len(policy[f"{LAYERS}layers.0.hypernet.5.bias"]) // layout.hidden_units
