"""Find each of a source's sensors among a scene's.

Unity writes sizes into names, as in `StackingSensor_size3_VectorSensor_size8`, and stacks frames oldest
first. Stock's checkpoints and exported models keep no names, so their sensors are known only by shape.
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from mlagents_transfer.config.settings import SensorEntry
from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.spec import SensorSpec

NEW = "new"
_STACKING = re.compile(r"^StackingSensor_size(\d+)_")
_SIZE = re.compile(r"_size\d+")
_DEFAULT_VECTOR = "VectorSensor"


class Link(NamedTuple):
    """Where a source's sensor is in the scene. `columns[i]` is the place of its column, or channel, i."""

    sensor: int
    columns: tuple[int, ...]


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
        [*map(_base, sensors)],
    ):
        if name and names.count(name) == 1:
            return names.index(name)
    raise UserError(f"{key} names {name}, which is not one sensor of {owner}. It has {listed(sensors)}.")


def match(
    source: Sequence[SensorSpec],
    scene: Sequence[SensorSpec],
    sensor_map: Mapping[str, Mapping[str, Any]],
    for_teacher: Collection[int] = (),
) -> dict[int, Link]:
    """Links by the source's sensor number. One that the scene lacks has none."""
    matcher = _Matcher(source, scene)
    for name, entry in sensor_map.items():
        matcher.as_told(name, SensorEntry(**entry))
    matcher.by_name()
    matcher.by_shape(matcher.unlinked(), [index for index in matcher.free if index in for_teacher])
    unnamed = [index for index in matcher.unlinked() if not source[index].name]
    matcher.by_shape(unnamed, list(matcher.free))
    matcher.by_growth(unnamed)
    return dict(sorted(matcher.links.items()))


def _base(sensor: SensorSpec) -> str:
    return _SIZE.sub("", _STACKING.sub("", sensor.name))


def _stacks(sensor: SensorSpec) -> int:
    found = _STACKING.match(sensor.name)
    stacks = int(found[1]) if found else 1
    return stacks if stacks and sensor.shape[0] % stacks == 0 else 1


def _columns(
    old: SensorSpec, old_stacks: int, new: SensorSpec, added: Sequence[int] | None = None
) -> tuple[int, ...] | None:
    """None if `new` cannot hold `old`. Only a vector gains columns without being told which."""
    if old.shape == new.shape and not added and old_stacks == _stacks(new):
        return tuple(range(old.shape[0]))
    if old.shape[1:] != new.shape[1:] or len(old.shape) == 2 or old.shape[0] % old_stacks:
        return None
    stacks, old_width = _stacks(new), old.shape[0] // old_stacks
    width = new.shape[0] // stacks
    if added is None:
        added = range(old_width, width) if len(old.shape) == 1 else ()
    kept = sorted(set(range(width)) - set(added))
    if old_stacks > stacks or len(kept) != old_width or len(kept) + len(added) != width:
        return None
    return tuple(frame * width + column for frame in range(stacks - old_stacks, stacks) for column in kept)


def _possible_stacks(old: SensorSpec, new: SensorSpec, added: Sequence[int] | None = None) -> list[int]:
    """How many frames `old` may have stacked. Without a name, one change is likelier than two."""
    if old.name:
        return [] if _columns(old, _stacks(old), new, added) is None else [_stacks(old)]
    possible = [count for count in range(1, _stacks(new) + 1) if _columns(old, count, new, added)]
    width = new.shape[0] // _stacks(new)
    return [count for count in possible if count == _stacks(new) or count * width == old.shape[0]] or possible


class _Matcher:
    def __init__(self, source: Sequence[SensorSpec], scene: Sequence[SensorSpec]) -> None:
        self.source, self.scene = source, scene
        self.links: dict[int, Link] = {}
        self.free = list(range(len(scene)))

    def unlinked(self) -> list[int]:
        return [index for index in range(len(self.source)) if index not in self.links]

    def as_told(self, name: str, entry: SensorEntry) -> None:
        new = find_sensor(name, self.scene, "sensor_map")
        if new not in self.free:
            raise UserError(f"sensor_map has two entries for {label(self.scene, new)}.")
        if entry.source.strip().lower() == NEW:
            self.free.remove(new)
            return
        old = find_sensor(entry.source, self.source, "sensor_map", "the source")
        if old in self.links:
            raise UserError(f"sensor_map uses the source's {entry.source} twice.")
        if not self._link(old, new, entry.new_columns, entry.source_stacks):
            raise UserError(
                f"sensor_map: {self.scene[new]} cannot hold the source's {self.source[old]}. It needs as "
                "many frames or more, and in each frame the source's columns plus those of new_columns, "
                "counted from 0."
            )

    def by_name(self) -> None:
        for base in dict.fromkeys(_base(sensor) for sensor in self.source if sensor.name):
            olds = [index for index in self.unlinked() if _base(self.source[index]) == base]
            news = [index for index in self.free if _base(self.scene[index]) == base]
            old_names, new_names = [self.source[i].name for i in olds], [self.scene[i].name for i in news]
            if old_names == new_names or len(olds) == len(news) == 1:
                pairs = list(zip(olds, news, strict=True))
            elif all(old_names.count(name) == new_names.count(name) == 1 for name in old_names):
                pairs = [(old, news[new_names.index(self.source[old].name)]) for old in olds]
            elif news:
                self._ambiguous(olds, news)
            else:
                continue
            for old, new in pairs:
                self._link(old, new)

    def by_shape(self, olds: list[int], news: list[int]) -> None:
        """Sensors of one shape keep their order, since Unity sorts them by name."""
        for shape in dict.fromkeys(self.source[index].shape for index in olds):
            same_old = [index for index in olds if self.source[index].shape == shape]
            same_new = [index for index in news if self.scene[index].shape == shape]
            if len(same_old) == len(same_new):
                for old, new in zip(same_old, same_new, strict=True):
                    self._link(old, new, source_stacks=_stacks(self.scene[new]))
            elif same_new:
                self._ambiguous(same_old, same_new)

    def by_growth(self, olds: list[int]) -> None:
        """Without names, only an agent's own vector and stacked cameras are taken to have grown."""
        for new in list(self.free):
            sensor = self.scene[new]
            if _base(sensor) != _DEFAULT_VECTOR and len(sensor.shape) != 3:
                continue
            fitting = [old for old in olds if _possible_stacks(self.source[old], sensor)]
            unlinked = [old for old in fitting if old not in self.links]
            # One that was linked by its shape alone may be this sensor before it grew.
            doubtful = [
                old
                for old in fitting
                if old in self.links and _base(self.scene[self.links[old].sensor]) != _base(sensor)
            ]
            if len(unlinked) == 1:
                self._link(unlinked[0], new)
            elif unlinked or doubtful:
                self._ambiguous(
                    unlinked or doubtful, [new, *(self.links[old].sensor for old in doubtful if not unlinked)]
                )

    def _link(
        self, old: int, new: int, added: Sequence[int] | None = None, source_stacks: int | None = None
    ) -> bool:
        counts = (
            [source_stacks] if source_stacks else _possible_stacks(self.source[old], self.scene[new], added)
        )
        if len(counts) > 1:
            raise UserError(
                f"The source's {label(self.source, old)} may have stacked {' or '.join(map(str, counts))} "
                "frames. Say which, under hyperparameters:\n  sensor_map:\n    "
                f"{json.dumps(label(self.scene, new))}: "
                f"{{source: {json.dumps(label(self.source, old))}, source_stacks: {counts[0]}}}"
            )
        columns = _columns(self.source[old], counts[0], self.scene[new], added) if counts else None
        if columns is not None:
            self.links[old] = Link(new, columns)
            self.free.remove(new)
        return columns is not None

    def _ambiguous(self, olds: list[int], news: list[int]) -> NoReturn:
        guesses = [label(self.source, old) for old in olds] + [NEW] * len(news)
        lines = [
            f"\n    {json.dumps(label(self.scene, new))}: {json.dumps(guess)}"
            for new, guess in zip(news, guesses, strict=False)
        ]
        raise UserError(
            f"The source's sensors [{listed(self.source)}] match the scene's [{listed(self.scene)}] in more "
            "than one way. Correct this map, and write it under hyperparameters:\n  "
            f"sensor_map:{''.join(lines)}"
        )
