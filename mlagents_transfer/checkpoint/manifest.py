"""What a checkpoint says of itself, in plain values: its scene, its layout and its history."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from mlagents_envs.base_env import (
    BehaviorSpec,
)

from mlagents_transfer.config.layout import Layout, Part
from mlagents_transfer.config.values import MAX_LAYERS, MAX_WIDTH
from mlagents_transfer.errors import quoted
from mlagents_transfer.scene.setup import AgentSetup
from mlagents_transfer.scene.spec import Actions, SensorSpec, actions_of, check_sizes, sensors_of

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Manifest:
    behavior: str
    sensors: tuple[SensorSpec, ...]
    actions: Actions
    layout: Layout

    @classmethod
    def describe(cls, behavior: str, spec: BehaviorSpec, layout: Layout) -> "Manifest":
        return cls(behavior, sensors_of(spec), actions_of(spec), layout)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Manifest":
        sensors = tuple(
            SensorSpec(str(item["name"]), tuple(map(int, item["shape"])), bool(item["is_goal"]))
            for item in stored["sensors"]
        )
        actions = Actions(
            int(stored["actions"]["continuous"]), tuple(map(int, stored["actions"]["branches"]))
        )
        check_sizes(sensors, actions)
        layout = Layout(**stored["layout"])
        for field in dataclasses.fields(Layout):
            value = getattr(layout, field.name)
            limit = MAX_LAYERS if field.name.endswith("_layers") else MAX_WIDTH
            if not isinstance(value, field.type) or (isinstance(value, int) and not -1 <= value <= limit):  # type: ignore[arg-type]
                raise ValueError(f"its {field.name} is {quoted(value)}")
        return cls(str(stored["behavior"]), sensors, actions, layout)

    def as_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}


@dataclass(frozen=True)
class History:
    """Where a run's parts came from."""

    method: str | None
    source: str
    origins: dict[Part, str]  # "new", "loaded" or "grafted"
    frozen: frozenset[Part] = frozenset()
    keys: dict[str, Any] = dataclasses.field(default_factory=dict)  # those that act only at the start
    maps: tuple[dict[str, Any], dict[str, Any]] | None = None  # of sensors and actions, as it applied them
    run_source: str = ""  # as --initialize-from named it
    setup: AgentSetup | None = None  # its Inspector settings, if a Unity project told them
    changes: tuple[str, ...] = ()  # since the source, in words

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "History":
        return cls(
            stored["method"] and str(stored["method"]),
            str(stored["source"]),
            {Part[name.upper()]: str(origin) for name, origin in stored["origins"].items()},
            frozenset(Part[name.upper()] for name in stored["frozen"]),
            # Formats 1 and 2 have none of these.
            dict(stored.get("keys", {})),
            stored.get("maps") and (dict(stored["maps"][0]), dict(stored["maps"][1])),
            str(stored.get("run_source", "")),
            stored.get("setup") and AgentSetup.from_dict(stored["setup"]),
            tuple(map(str, stored.get("changes", ()))),
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "source": self.source,
            "origins": {part.name.lower(): origin for part, origin in self.origins.items()},
            "frozen": sorted(part.name.lower() for part in self.frozen),
            "keys": self.keys,
            "maps": self.maps,
            "run_source": self.run_source,
            "setup": self.setup and self.setup.as_dict(),
            "changes": self.changes,
        }

    def table(self) -> list[str]:
        return [
            f"{part.value:<16}{origin:<9}{'frozen' if part in self.frozen else 'trained'}"
            for part, origin in self.origins.items()
        ]


def encoded_width(sensor: SensorSpec, layout: Layout) -> int:
    """How many of the first layer's inputs it gives. Variable-length sensors share theirs, at the end."""
    return {1: sensor.shape[0], 2: 0, 3: layout.hidden_units}[len(sensor.shape)]
