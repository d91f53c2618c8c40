"""The checkpoint format: a manifest of plain values, and a state dict for each module. See docs/design.md."""

import dataclasses
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mlagents.torch_utils import torch
from mlagents_envs.base_env import BehaviorSpec
from mlagents_envs.logging_util import get_logger
from torch import Tensor, nn

from mlagents_transfer.config.layout import Layout, Part
from mlagents_transfer.errors import UserError

logger = get_logger(__name__)

FORMAT_VERSION = 1
CHECKPOINT_NAME = "checkpoint.pt"
MAX_BYTES = 8 * 2**30


class DamagedCheckpointError(UserError):
    pass


@dataclass(frozen=True)
class Sensor:
    name: str
    shape: tuple[int, ...]
    is_goal: bool

    def __str__(self) -> str:
        return f"{self.name or 'unnamed'} ({', '.join(map(str, self.shape))}){' goal' * self.is_goal}"


@dataclass(frozen=True)
class Actions:
    continuous: int
    branches: tuple[int, ...]

    def __str__(self) -> str:
        kinds = [f"{self.continuous} continuous"] * (self.continuous > 0)
        return " and ".join(kinds + [f"discrete branches {list(self.branches)}"] * bool(self.branches))


@dataclass(frozen=True)
class Manifest:
    behavior: str
    sensors: tuple[Sensor, ...]
    actions: Actions
    layout: Layout

    @classmethod
    def describe(cls, behavior: str, spec: BehaviorSpec, layout: Layout) -> "Manifest":
        sensors = tuple(
            Sensor(item.name, tuple(map(int, item.shape)), item.observation_type.name == "GOAL_SIGNAL")
            for item in spec.observation_specs
        )
        actions = Actions(
            int(spec.action_spec.continuous_size), tuple(map(int, spec.action_spec.discrete_branches))
        )
        return cls(behavior, sensors, actions, layout)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Manifest":
        sensors = tuple(
            Sensor(str(item["name"]), tuple(map(int, item["shape"])), bool(item["is_goal"]))
            for item in stored["sensors"]
        )
        actions = Actions(
            int(stored["actions"]["continuous"]), tuple(map(int, stored["actions"]["branches"]))
        )
        for field in dataclasses.fields(Layout):
            if not isinstance(stored["layout"][field.name], field.type):  # type: ignore[arg-type]
                raise TypeError(field.name)
        return cls(str(stored["behavior"]), sensors, actions, Layout(**stored["layout"]))

    def as_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}


class Checkpoint(NamedTuple):
    path: Path
    manifest: Manifest
    step: int
    states: dict[str, Any]

    def load_into(self, module: nn.Module, key: str) -> None:
        """Copy stored weights, all or none. Only a reward signal's head may be new or gone."""
        stored, wanted = self.states.get(key), module.state_dict()
        if not isinstance(stored, dict):
            raise DamagedCheckpointError(f"{self.path} is damaged: it lacks {key}.")
        for name, tensor in wanted.items():
            found = stored.get(name)
            if found is None and ".heads." in name:
                continue
            if not isinstance(found, Tensor) or found.shape != tensor.shape:
                shape = tuple(found.shape) if isinstance(found, Tensor) else "nothing"
                raise UserError(
                    f"{self.path} has {shape} for {key} {name}, where {tuple(tensor.shape)} is needed."
                )
            if not torch.isfinite(found).all():
                raise DamagedCheckpointError(f"{self.path} is damaged: {key} {name} is not finite.")
        module.load_state_dict({name: stored.get(name, tensor) for name, tensor in wanted.items()})


def part_key(part: Part) -> str:
    return f"Part:{part.name.lower()}"


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a file that may be a stranger's: no code in it runs, and its size is known first."""
    states = _read_states(path)
    if "manifest" not in states:
        raise UserError(
            f"{path} was not written by ppo_transfer or sac_transfer, so it holds no latent models. "
            "Train the source with one of those as its trainer_type."
        )
    try:
        version = states["manifest"]["format_version"]
        if version > FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {version}, and this mlagents-transfer reads up to {FORMAT_VERSION}. "
                "Upgrade the package."
            )
        return Checkpoint(path, Manifest.from_dict(states["manifest"]), int(states["step"]), states)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise DamagedCheckpointError(f"{path} is damaged: its manifest cannot be read ({error}).") from None


def newest_checkpoint(folder: Path) -> Checkpoint:
    """The last good checkpoint in a behaviour's folder."""
    # By time, not by step: a run started with --force leaves its predecessor's files behind.
    numbered = sorted(folder.glob("*-*.pt"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
    faults = []
    for path in [folder / CHECKPOINT_NAME, *numbered]:
        try:
            checkpoint = read_checkpoint(path)
        except DamagedCheckpointError as error:
            faults.append(str(error))
            continue
        if faults:
            logger.warning(f"{' '.join(faults)} Falling back to {path}.")
        return checkpoint
    raise UserError(f"{folder} has no checkpoint to resume from. {' '.join(faults)} Start anew with --force.")


def _read_states(path: Path) -> dict[str, Any]:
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
    except UserError:
        raise
    except OSError as error:
        raise DamagedCheckpointError(f"Cannot read {path}: {error.strerror or error}.") from None
    except Exception as error:  # the unpickler raises many kinds
        raise DamagedCheckpointError(
            f"{path} is damaged, cut short, or holds more than weights ({type(error).__name__})."
        ) from None
    return states
