"""What a sensor's name tells, and how a config or a message names a sensor.

Unity writes sizes into names, as in `StackingSensor_size3_VectorSensor_size8`. Stock's checkpoints and
exported models keep no names.
"""

import re
from collections.abc import Sequence

from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.spec import SensorSpec

_STACKING = re.compile(r"^StackingSensor_size(\d+)_")
_SIZE = re.compile(r"_size\d+")
_IN_FIRST_TEAM: dict[str, str] = {}  # by a sensor's name in another team


def note_teams(teams: Sequence[Sequence[SensorSpec]]) -> None:
    """The teams of one behaviour may name its sensors differently. A config may use any team's names."""
    own = {name for sensor in teams[0] for name in (sensor.name, base_name(sensor))}
    for team in teams[1:]:
        for first, sensor in zip(teams[0], team, strict=False):
            _IN_FIRST_TEAM.update(dict.fromkeys({sensor.name, base_name(sensor)} - own, first.name))


def label(sensors: Sequence[SensorSpec], index: int) -> str:
    """How a config names this sensor."""
    name = sensors[index].name
    return name if name and [sensor.name for sensor in sensors].count(name) == 1 else f"obs_{index}"


def listed(sensors: Sequence[SensorSpec]) -> str:
    return ", ".join(
        f"{label(sensors, i)} ({', '.join(map(str, sensor.shape))})" for i, sensor in enumerate(sensors)
    )


def find_sensor(name: str, sensors: Sequence[SensorSpec], key: str, owner: str = "the scene") -> int:
    """By full name, by `obs_N`, or by the name without the sizes that Unity adds."""
    for names in (
        [s.name for s in sensors],
        [f"obs_{i}" for i in range(len(sensors))],
        [*map(base_name, sensors)],
    ):
        if name and names.count(name) == 1:
            return names.index(name)
    if (first := _IN_FIRST_TEAM.get(name)) in (full_names := [sensor.name for sensor in sensors]):
        return full_names.index(first)
    raise UserError(f"{key} names {name}, which is not one sensor of {owner}. It has {listed(sensors)}.")


def base_name(sensor: SensorSpec) -> str:
    return without_sizes(sensor.name)


def without_sizes(name: str) -> str:
    """Those that Unity adds."""
    return _SIZE.sub("", _STACKING.sub("", name))


def stacks_of(sensor: SensorSpec) -> int:
    found = _STACKING.match(sensor.name)
    stacks = int(found[1]) if found else 1
    return stacks if stacks and sensor.columns % stacks == 0 else 1


def is_grid(sensor: SensorSpec) -> bool:
    return len(sensor.shape) == 3 and ("grid" in sensor.name.lower() or sensor.name.endswith("-OneHot"))
