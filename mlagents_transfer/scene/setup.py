"""An agent's settings in Unity's Inspector, which tell more than the names and shapes that a player sends."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mlagents_transfer.scene.spec import Actions, SensorSpec

RAYS, GRID, CAMERA, BUFFER, VECTOR = "rays", "grid", "camera", "buffer", "vector"
SCRIPTED = "scripted"  # only code knows its shape
# The settings that a mapping follows, as the Inspector labels them
PER_DIRECTION, DEGREES, LENGTH = "Rays Per Direction", "Max Ray Degrees", "Ray Length"
ALTERNATING, START_OFFSET, END_OFFSET = (
    "Alternating Ray Order",
    "Start Vertical Offset",
    "End Vertical Offset",
)


@dataclass(frozen=True)
class SensorSetup:
    kind: str
    name: str  # without the stack's part
    frame: tuple[int, ...] | None = None  # the shape of one frame, if the files tell it
    stacks: int = 1
    is_goal: bool = False
    tags: tuple[str, ...] = ()
    settings: dict[str, float] = field(default_factory=dict)
    component: int = field(default=0, compare=False)  # Unity's id, which outlasts a new name

    @property
    def full_name(self) -> str:
        return f"StackingSensor_size{self.stacks}_{self.name}" if self.stacks > 1 else self.name

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self.frame and (self.stacks * self.frame[0], *self.frame[1:])

    def fits(self, sensor: SensorSpec) -> bool:
        """A stock run's sensors have no names."""
        return self.shape == sensor.shape and sensor.name in ("", self.full_name)

    def as_spec(self) -> SensorSpec | None:
        return SensorSpec(self.full_name, self.shape, self.is_goal) if self.shape else None

    def describe(self) -> str:
        tags = [f"tags {', '.join(self.tags) or 'none'}"] if self.kind in (RAYS, GRID) else []
        shown = [
            f"{key} {self.settings[key]:g}" for key in (PER_DIRECTION, DEGREES, LENGTH) if self.kind == RAYS
        ]
        return "; ".join(tags + shown)


@dataclass(frozen=True)
class AgentSetup:
    behavior: str
    team: int
    sensors: tuple[SensorSetup, ...]  # in Unity's order
    actions: Actions
    decision_period: int | None = None
    max_step: int | None = None
    has_scripted_parts: bool = False  # whether code may add sensors or actions to these

    def fitted_to(self, sensors: Sequence[SensorSpec], actions: Actions) -> "AgentSetup | None":
        """With one setup for each of these sensors. None unless it gives their shapes, in only one way."""
        known = [sensor for sensor in self.sensors if sensor.frame]
        places = _places(known, sensors)
        from_the_end = _places(known[::-1], sensors[::-1])
        if places is None or from_the_end != [len(sensors) - 1 - place for place in reversed(places)]:
            return None
        if not self.has_scripted_parts and (len(known), self.actions) != (len(sensors), actions):
            return None
        fitted = [SensorSetup(SCRIPTED, sensor.name, is_goal=sensor.is_goal) for sensor in sensors]
        for place, sensor in zip(places, known, strict=True):
            fitted[place] = sensor
        return replace(self, sensors=tuple(fitted), actions=actions)

    def specs(self) -> tuple[SensorSpec, ...]:
        """Of the sensors whose shapes it has."""
        return tuple(filter(None, (sensor.as_spec() for sensor in self.sensors)))

    def without(self, hidden: Sequence[int]) -> "AgentSetup":
        return replace(self, sensors=tuple(x for index, x in enumerate(self.sensors) if index not in hidden))

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "AgentSetup":
        sensors = tuple(SensorSetup(**sensor) for sensor in stored["sensors"])
        return replace(cls(**stored), sensors=sensors, actions=Actions(**stored["actions"]))


def _places(known: Sequence[SensorSetup], sensors: Sequence[SensorSpec]) -> list[int] | None:
    """The earliest place of each, in order."""
    left = iter(enumerate(sensors))
    places = [next((index for index, sensor in left if item.fits(sensor)), -1) for item in known]
    return None if -1 in places else places
