"""Reading checkpoints: a manifest, and a state dict for each module. See docs/reference/design.md."""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from mlagents.torch_utils import torch
from torch import Tensor, nn

from mlagents_transfer.checkpoint.manifest import FORMAT_VERSION, History, Manifest
from mlagents_transfer.checkpoint.migration import migrated
from mlagents_transfer.config.layout import Part
from mlagents_transfer.errors import UserError, reason

CHECKPOINT_NAME = "checkpoint.pt"
BEST_NAME = "best.pt"
BEST_SUFFIX = "-best.onnx"  # after the behaviour's name, in the run's folder
TEMPERATURE = "Temperature"
LEARNED = ("Part:", "Module:", TEMPERATURE)  # how the keys of weights begin
VECTORS = "Vectors"  # for each vector sensor, some of its `rows`, or else a rough `mean` and `std`
MAX_BYTES = 8 * 2**30

_VARIANCE = "running_variance"
_VAST_VARIANCE = 1e30

Weights = dict[str, Tensor]

# What reading a structure of the wrong form raises.
MALFORMED = (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError, RuntimeError)


class DamagedCheckpointError(UserError):
    pass


class Checkpoint(NamedTuple):
    path: Path
    manifest: Manifest
    history: History
    step: int
    states: dict[str, Any]

    def weights(self, key: str) -> dict[str, Tensor]:
        stored = self.states.get(key)
        if not isinstance(stored, dict):
            raise DamagedCheckpointError(f"{self.path} is damaged: it lacks {key}.")
        return stored

    def checked(self, stored: dict[str, Any], module: nn.Module, key: str) -> dict[str, Tensor]:
        """A state dict that fits `module`. Only a reward signal's head may be new or gone."""
        wanted = module.state_dict()
        for name, tensor in wanted.items():
            found = stored.get(name)
            if found is None and ".heads." in f".{name}":
                continue
            if not isinstance(found, Tensor) or found.shape != tensor.shape:
                shape = tuple(found.shape) if isinstance(found, Tensor) else "nothing"
                raise UserError(
                    f"{self.path} has {shape} for {key} {name}, where {tuple(tensor.shape)} is needed."
                )
        return {name: stored.get(name, tensor) for name, tensor in wanted.items()}

    def load_into(self, module: nn.Module, key: str) -> None:
        """Copy stored weights, all or none."""
        module.load_state_dict(self.checked(self.weights(key), module, key))


def part_key(part: Part) -> str:
    return f"Part:{part.name.lower()}"


def is_finite(weights: Weights) -> bool:
    return all(torch.isfinite(tensor).all() for tensor in weights.values())


def is_stock(states: dict[str, Any]) -> bool:
    return "manifest" not in states and "Policy" in states


def read_checkpoint(path: Path, states: dict[str, Any] | None = None) -> Checkpoint:
    """`states` spares reading the file again."""
    states = read_states(path) if states is None else states
    if is_stock(states):
        raise UserError(f"{path} was written by a stock trainer.")
    if "manifest" not in states:
        raise DamagedCheckpointError(f"{path} is a PyTorch file, but not a checkpoint of ML-Agents.")
    try:
        version = states["manifest"]["format_version"]
        if version > FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {version}, and this mlagents-transfer reads up to "
                f"{FORMAT_VERSION}. Upgrade the package."
            )
        manifest, history = Manifest.from_dict(states["manifest"]), History.from_dict(states["history"])
        return Checkpoint(path, manifest, history, int(states["step"]), migrated(states, version))
    except MALFORMED as error:
        raise DamagedCheckpointError(
            f"{path} is damaged: its manifest cannot be used ({reason(error)})."
        ) from None


def read_states(path: Path) -> dict[str, Any]:
    """Read a file that may be a stranger's: no code in it runs, and its size is known first."""
    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(entry.file_size for entry in archive.infolist())) > MAX_BYTES:
                raise UserError(
                    f"{path} unpacks to {size / 2**30:.0f} GiB; the limit is {MAX_BYTES // 2**30} GiB."
                )
            if archive.testzip():  # torch does not check the sums
                raise zipfile.BadZipFile("wrong checksum")
        states = torch.load(path, map_location="cpu", weights_only=True)
        if not isinstance(states, dict):
            raise TypeError("not a dictionary")
        _check_tensors(path, states)
    except UserError:
        raise
    except OSError as error:
        raise DamagedCheckpointError(f"Cannot read {path}: {error.strerror or error}.") from None
    except Exception:  # the unpickler raises many kinds
        raise DamagedCheckpointError(
            f"{path} is no readable checkpoint: it is cut short, altered, or holds more than weights."
        ) from None
    return states


def _check_tensors(path: Path, states: dict[str, Any]) -> None:
    for key, state in states.items():
        for name, tensor in state.items() if isinstance(state, dict) else ():
            if not isinstance(tensor, Tensor):
                continue
            # With strides of 0, a few stored bytes can stand for any shape.
            if tensor.nbytes > tensor.untyped_storage().nbytes():
                raise DamagedCheckpointError(f"{path} is damaged: {key} {name} is larger than its data.")
            if name.endswith(_VARIANCE) and (lost := tensor.isposinf()).any() and is_stock(states):
                _keep_reading_0(state, name, lost)
            if not torch.isfinite(tensor).all():
                raise DamagedCheckpointError(f"{path} is damaged: {key} {name} is not finite.")


def _keep_reading_0(state: Weights, name: str, lost: Tensor) -> None:
    """One huge value makes stock's variance infinite. Its model then works, and sees that column as 0."""
    state[name][lost] = _VAST_VARIANCE
    if (
        isinstance(mean := state.get(name.replace(_VARIANCE, "running_mean")), Tensor)
        and mean.shape == lost.shape
    ):
        mean[lost] = 0
