"""The checkpoint format: a manifest of plain values, and a state dict for each module. See docs/design.md."""

import dataclasses
import math
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mlagents.torch_utils import torch
from mlagents_envs.base_env import (
    ActionSpec,
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
)
from torch import Tensor, nn

from mlagents_transfer.config.layout import Layout, Part
from mlagents_transfer.config.settings import Method
from mlagents_transfer.config.values import MAX_LAYERS, MAX_WIDTH
from mlagents_transfer.errors import UserError

FORMAT_VERSION = 1
CHECKPOINT_NAME = "checkpoint.pt"
MAX_BYTES = 8 * 2**30
MAX_SENSORS, MAX_SENSOR_SIZE, MAX_ACTIONS = 1024, 2**26, 2**16

Weights = dict[str, Tensor]

# What reading a structure of the wrong form raises.
MALFORMED = (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError, RuntimeError)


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


def check_sizes(sensors: Sequence[Sensor], actions: Actions) -> None:
    """A file's own account of its scene, before anything is built from it."""
    shapes = [sensor.shape for sensor in sensors]
    if not 1 <= len(shapes) <= MAX_SENSORS or not all(
        1 <= len(shape) <= 3 and min(shape) > 0 for shape in shapes
    ):
        raise ValueError(f"it must have 1 to {MAX_SENSORS} sensors, each of 1 to 3 dimensions")
    if sum(map(math.prod, shapes)) > MAX_SENSOR_SIZE:
        raise ValueError(f"its sensors hold more than {MAX_SENSOR_SIZE:,} values")
    sizes = [actions.continuous, *actions.branches]
    if min(sizes) < 0 or 0 in actions.branches or not 0 < sum(sizes) <= MAX_ACTIONS:
        raise ValueError(f"it must have 1 to {MAX_ACTIONS:,} actions and options")


def behavior_spec(sensors: Sequence[Sensor], actions: Actions) -> BehaviorSpec:
    entities = (DimensionProperty.VARIABLE_SIZE, DimensionProperty.NONE)
    specs = [
        ObservationSpec(
            sensor.shape,
            entities if len(sensor.shape) == 2 else (DimensionProperty.UNSPECIFIED,) * len(sensor.shape),
            ObservationType.GOAL_SIGNAL if sensor.is_goal else ObservationType.DEFAULT,
            sensor.name,
        )
        for sensor in sensors
    ]
    return BehaviorSpec(specs, ActionSpec(actions.continuous, actions.branches))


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
        check_sizes(sensors, actions)
        for field in dataclasses.fields(Layout):
            value = stored["layout"][field.name]
            limit = MAX_LAYERS if field.name.endswith("_layers") else MAX_WIDTH
            if not isinstance(value, field.type) or (isinstance(value, int) and not -1 <= value <= limit):  # type: ignore[arg-type]
                raise ValueError(f"its {field.name} is {value!r}")
        return cls(str(stored["behavior"]), sensors, actions, Layout(**stored["layout"]))

    def as_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}


@dataclass(frozen=True)
class History:
    """Where a run's parts came from."""

    method: Method | None
    source: str
    origins: dict[Part, str]  # "new", "loaded" or "grafted"
    frozen: frozenset[Part] = frozenset()

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "History":
        return cls(
            stored["method"] and Method(stored["method"]),
            str(stored["source"]),
            {Part[name.upper()]: str(origin) for name, origin in stored["origins"].items()},
            frozenset(Part[name.upper()] for name in stored["frozen"]),
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "method": self.method and self.method.value,
            "source": self.source,
            "origins": {part.name.lower(): origin for part, origin in self.origins.items()},
            "frozen": sorted(part.name.lower() for part in self.frozen),
        }

    def table(self) -> list[str]:
        return [
            f"{part.value:<16}{origin:<9}{'frozen' if part in self.frozen else 'trained'}"
            for part, origin in self.origins.items()
        ]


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


def is_stock(states: dict[str, Any]) -> bool:
    return "manifest" not in states and "Policy" in states


def read_checkpoint(path: Path, states: dict[str, Any] | None = None) -> Checkpoint:
    """`states` spares reading the file again."""
    states = read_states(path) if states is None else states
    if is_stock(states):
        raise UserError(
            f"{path} was written by a stock trainer. Start a new run from it with --initialize-from."
        )
    try:
        version = states["manifest"]["format_version"]
        if version > FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {version}, and this mlagents-transfer reads up to "
                f"{FORMAT_VERSION}. Upgrade the package."
            )
        manifest, history = Manifest.from_dict(states["manifest"]), History.from_dict(states["history"])
        return Checkpoint(path, manifest, history, int(states["step"]), states)
    except MALFORMED as error:
        raise DamagedCheckpointError(f"{path} is damaged: its manifest cannot be used ({error}).") from None


def newest_checkpoint(folder: Path) -> tuple[Checkpoint, list[str]]:
    """The last good checkpoint in a behaviour's folder, and what is wrong with those after it."""
    # By time, not by step: a run started with --force leaves its predecessor's files behind.
    numbered = sorted(folder.glob("*-*.pt"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
    faults: list[str] = []
    for path in [folder / CHECKPOINT_NAME, *numbered]:
        try:
            return read_checkpoint(path), faults
        except DamagedCheckpointError as error:
            faults.append(str(error))
    raise UserError(f"{folder} has no checkpoint to resume from. {' '.join(faults)} Start anew with --force.")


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
    except Exception as error:  # the unpickler raises many kinds
        raise DamagedCheckpointError(
            f"{path} is damaged, cut short, or holds more than weights ({type(error).__name__})."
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
            if not torch.isfinite(tensor).all():
                raise DamagedCheckpointError(f"{path} is damaged: {key} {name} is not finite.")
