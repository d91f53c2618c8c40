"""What an agent senses and does, in plain values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mlagents_envs.base_env import (
    ActionSpec,
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
)

MAX_SENSORS = 1024
MAX_SENSOR_SIZE = 2**26
MAX_ACTIONS = 2**16


@dataclass(frozen=True)
class SensorSpec:
    name: str
    shape: tuple[int, ...]
    is_goal: bool

    @property
    def columns(self) -> int:
        """A vector's values, those of a buffer's row, or an image's channels."""
        return self.shape[1] if len(self.shape) == 2 else self.shape[0]

    def __str__(self) -> str:
        text = f"{self.name or 'unnamed'} ({', '.join(map(str, self.shape))})"
        return f"{text} goal" if self.is_goal else text


@dataclass(frozen=True)
class Actions:
    continuous: int
    branches: tuple[int, ...]

    def __str__(self) -> str:
        kinds = {
            f"{self.continuous} continuous": self.continuous,
            f"discrete branches {list(self.branches)}": self.branches,
        }
        return " and ".join(text for text, present in kinds.items() if present)


def shapes_of(sensors: Sequence[SensorSpec], actions: Actions) -> tuple[object, ...]:
    """Equal for two agents that differ at most in their sensors' names and goals."""
    return *(sensor.shape for sensor in sensors), actions


def check_sizes(sensors: Sequence[SensorSpec], actions: Actions) -> None:
    """A file's own account of its scene, before anything is built from it."""
    shapes = [sensor.shape for sensor in sensors]
    if not 1 <= len(shapes) <= MAX_SENSORS or not all(
        1 <= len(shape) <= 3 and (min(shape) > 0 or shape == (0,)) for shape in shapes
    ):
        raise ValueError(f"it must have 1 to {MAX_SENSORS} sensors, each of 1 to 3 dimensions")
    if sum(map(math.prod, shapes)) > MAX_SENSOR_SIZE:
        raise ValueError(f"its sensors hold more than {MAX_SENSOR_SIZE:,} values")
    sizes = [actions.continuous, *actions.branches]
    if min(sizes) < 0 or 0 in actions.branches or not 0 < sum(sizes) <= MAX_ACTIONS:
        raise ValueError(f"it must have 1 to {MAX_ACTIONS:,} actions and options")


def sensors_of(spec: BehaviorSpec) -> tuple[SensorSpec, ...]:
    return tuple(
        SensorSpec(
            item.name, tuple(map(int, item.shape)), item.observation_type is ObservationType.GOAL_SIGNAL
        )
        for item in spec.observation_specs
    )


def actions_of(spec: BehaviorSpec) -> Actions:
    return Actions(int(spec.action_spec.continuous_size), tuple(map(int, spec.action_spec.discrete_branches)))


def behavior_spec(sensors: Sequence[SensorSpec], actions: Actions) -> BehaviorSpec:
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
