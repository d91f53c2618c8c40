"""From a file to the kind of source that it is."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from mlagents_transfer.checkpoint.reading import is_stock, read_states
from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.spec import SensorSpec
from mlagents_transfer.sources.onnx import ExportedModel, describe_export
from mlagents_transfer.sources.ours import OurRun
from mlagents_transfer.sources.source import Source
from mlagents_transfer.sources.stock import StockRun

_LFS_POINTER = b"version https://git-lfs"
_OTHER_FORMATS = {
    ".nn": "a model in Barracuda's own format",
    ".sentis": "a model in Sentis's own format",
    ".demo": "a recording for GAIL or behavioural cloning",
    ".hdf5": "a replay buffer",
    **dict.fromkeys(
        [".ckpt", ".index", ".meta", ".pb", ".data-00000-of-00001"],
        "a TensorFlow file of an old ML-Agents",
    ),
}


def open_source(path: Path) -> Source:
    _refuse_other_formats(path)
    if path.suffix.lower() == ".onnx":
        return ExportedModel.read(path)
    states = read_states(path)
    return StockRun.read(path, states) if is_stock(states) else OurRun.read(path, states)


def restore_source(path: Path, state: dict[str, Any]) -> Source:
    """From its `state_dict`. The file at `path` is not read."""
    if "model" not in state:
        return OurRun.read(path, state)
    model = describe_export(state["model"].numpy().tobytes(), str(path))
    sensors = tuple(SensorSpec(*sensor) for sensor in state.get("sensors", ()))  # format 2 has none
    return ExportedModel(path, sensors or model.sensors, model.actions, None, model)


def _refuse_other_formats(path: Path) -> None:
    if kind := _OTHER_FORMATS.get(path.suffix.lower()):
        raise UserError(f"{path} is {kind}, which cannot be a source. Name a .pt or an .onnx file.")
    with suppress(OSError), path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise UserError(f"{path} is only Git LFS's pointer to the file. Fetch that with `git lfs pull`.")
