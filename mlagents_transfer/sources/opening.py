"""From a file to the kind of source that it is."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from mlagents_envs.logging_util import get_logger

from mlagents_transfer.checkpoint.atomic import newest_version
from mlagents_transfer.checkpoint.reading import (
    CHECKPOINT_NAME,
    DamagedCheckpointError,
    is_stock,
    read_states,
)
from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.spec import SensorSpec
from mlagents_transfer.sources.onnx import ExportedModel, describe_export
from mlagents_transfer.sources.ours import OurRun
from mlagents_transfer.sources.paths import as_path, find_checkpoint
from mlagents_transfer.sources.source import Source
from mlagents_transfer.sources.stock import StockRun

logger = get_logger(__name__)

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


def open_run(place: str | Path, behavior: str) -> Source:
    """`place` is as for `find_checkpoint`. A run's damaged latest checkpoint gives way to an earlier one."""
    path = find_checkpoint(place, behavior)
    if as_path(place).is_file() or not path.name.startswith(CHECKPOINT_NAME):
        return open_source(path)
    source, faults = newest_source(path.parent)
    if faults:
        logger.warning(f"{faults} The source is the newest sound one, {source.path}.")
    return source


def newest_source(folder: Path) -> tuple[Source, str]:
    """The last good checkpoint in a behaviour's folder, and what is wrong with those after it."""
    # By time, not by step: a run started with --force leaves its predecessor's files behind.
    numbered = sorted(folder.glob("*-*.pt"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
    faults: list[str] = []
    for path in [newest_version(folder / CHECKPOINT_NAME), *numbered]:
        try:
            return open_source(path), " ".join(faults)
        except DamagedCheckpointError as error:
            faults.append(str(error))
    raise UserError(
        f"{folder} has no sound checkpoint. {' '.join(faults)} An earlier .onnx file can still be a source. "
        "To train this behaviour anew in the same run, move that folder away."
    )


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
