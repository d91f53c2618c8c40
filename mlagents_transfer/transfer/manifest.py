"""What a checkpoint says of itself, in plain values: its scene, its layout and its history."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlagents_envs.base_env import (
    ActionSpec,
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
)

from mlagents_transfer.config.layout import Layout, Part
from mlagents_transfer.config.settings import Method
from mlagents_transfer.config.values import MAX_LAYERS, MAX_WIDTH
from mlagents_transfer.errors import quoted

FORMAT_VERSION = 1
MAX_SENSORS, MAX_SENSOR_SIZE, MAX_ACTIONS = 1024, 2**26, 2**16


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


def sensors_of(spec: BehaviorSpec) -> tuple[Sensor, ...]:
    return tuple(
        Sensor(item.name, tuple(map(int, item.shape)), item.observation_type is ObservationType.GOAL_SIGNAL)
        for item in spec.observation_specs
    )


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
        sensors = sensors_of(spec)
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
                raise ValueError(f"its {field.name} is {quoted(value)}")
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
