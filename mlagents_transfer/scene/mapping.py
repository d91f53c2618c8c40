"""The source's inputs computed from a scene's, and the scene's actions from the source's.

One mapping serves every method: a graft folds it into the weights, and a teacher is wrapped in it.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import yaml

from mlagents_transfer.config.settings import NEW
from mlagents_transfer.errors import some_of
from mlagents_transfer.scene.actions import ActionMapping
from mlagents_transfer.scene.guesses import Clues, Guess
from mlagents_transfer.scene.link import (
    COLUMN_KEYS,
    RAY_KEYS,
    UNIT_KEYS,
    Entry,
    Link,
    column_origins,
    has_real_tags,
    make_link,
    tag_origins,
)
from mlagents_transfer.scene.names import find_sensor, label, stacks_of
from mlagents_transfer.scene.origins import LOST, changes_of, say_places, write_ranges
from mlagents_transfer.scene.spec import SensorSpec
from mlagents_transfer.scene.statistics import ColumnStatistics, Estimate

_MAX_NAMED = 8


@dataclass(frozen=True)
class SceneMapping:
    source: tuple[SensorSpec, ...]
    scene: tuple[SensorSpec, ...]
    links: dict[int, Link]  # by the source's sensor; one that the scene lacks has none
    actions: ActionMapping
    estimates: dict[int, Estimate] = field(default_factory=dict)  # of lost columns, by the source's sensor
    entries: dict[int, Entry] = field(default_factory=dict, compare=False)  # behind the links, for `table`

    @classmethod
    def read(cls, guess: Guess, clues: Clues) -> "SceneMapping":
        source, scene, links, entries = tuple(clues.source), tuple(clues.scene), {}, {}
        for name, entry in guess.sensor_map.items():
            if entry["source"] != NEW:
                old, new = (
                    find_sensor(entry["source"], source, "sensor_map"),
                    find_sensor(name, scene, "sensor_map"),
                )
                links[old], entries[old] = make_link(entry, source[old], scene[new], new), entry
        actions = ActionMapping.read(guess.action_map, clues.source_actions, clues.scene_actions)
        return cls(source, scene, dict(sorted(links.items())), actions, entries=entries)

    def with_estimates(self, statistics: Mapping[int, ColumnStatistics]) -> "SceneMapping":
        """Without them, a lost column is 0."""
        lost = {old: self.lost_columns(old) for old in statistics}
        return replace(
            self, estimates={old: statistics[old].estimate(lost[old]) for old in lost if lost[old]}
        )

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for two guesses that come to the same."""
        return *self.links.items(), self.actions

    def lost_columns(self, old: int) -> list[int]:
        return self.links[old].lost if old in self.links else list(range(self.source[old].columns))

    @property
    def keeps_shapes(self) -> bool:
        """Whether nothing shows that the source's sensors or actions were edited."""
        shapes = [self.scene[link.sensor].shape for link in self.links.values()]
        return (
            shapes == [sensor.shape for sensor in self.source] and self.actions.source == self.actions.scene
        )

    @property
    def loses_nothing(self) -> bool:
        """Whether the source gets exactly its inputs, and has all its actions."""
        exact = [
            link.is_exact and self.source[old].shape[1:] == self.scene[link.sensor].shape[1:]
            for old, link in self.links.items()
        ]
        return exact == [True] * len(self.source) and LOST not in self.actions.places()

    @property
    def keeps_inputs(self) -> bool:
        """Whether the scene's sensors are the source's, column for column."""
        return len(self.source) == len(self.scene) == len(self.links) and all(
            (link.sensor, len(link.columns)) == (old, self.scene[old].columns) and link.is_plain
            for old, link in self.links.items()
        )

    def keeps_sensor(self, old: int) -> bool:
        """Whether one of the scene's sensors sends just what this one of the source's did."""
        link = self.links[old]
        return self.scene[link.sensor].shape == self.source[old].shape and link.is_plain

    def source_obs(self, obs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """From a batch of each of the scene's sensors."""
        result = []
        for old, sensor in enumerate(self.source):
            if (link := self.links.get(old)) is None:
                values = np.zeros((len(obs[0]), *sensor.shape), np.float32)
            else:
                values = link.read(np.asarray(obs[link.sensor], np.float32), sensor.shape)
            if old in self.estimates:
                weights, offsets = self.estimates[old]
                values[:, self.lost_columns(old)] = values @ weights + offsets
            result.append(values)
        return result

    def obstacles(self) -> list[str]:
        if not self.links:
            names = [label(self.source, old) for old in range(len(self.source))]
            return [f"the scene lacks the source's {', '.join(names)}"]
        if set(self.actions.places()) == {LOST}:
            return [f"the actions are {self.actions.source} there and {self.actions.scene} here"]
        return []

    def changes(self) -> dict[str, str]:
        """Where each of the scene's sensors comes from, and its actions."""
        origins = dict.fromkeys(range(len(self.scene)), "new")
        origins |= {link.sensor: self._describe(old, link) for old, link in self.links.items()}
        found = {label(self.scene, index): text for index, text in origins.items()}
        return found | {"the actions": self.actions.describe()}

    def table(self, hidden: Collection[int]) -> list[str]:
        """What is kept, added and lost."""
        *origins, actions = self.changes().values()
        rows = [
            (str(sensor), origin + ", for the teacher only" * (index in hidden))
            for index, (sensor, origin) in enumerate(zip(self.scene, origins, strict=True))
        ]
        rows += [
            ("lost", f"the source's {label(self.source, old)}, which {self._stand_in(old)}")
            for old in range(len(self.source))
            if old not in self.links
        ]
        rows += [] if self.actions.is_identity else [(str(self.actions.scene), actions)]
        width = max(len(name) for name, _ in rows)
        return [f"{name:<{width}}  {text}" for name, text in rows]

    def _describe(self, old: int, link: Link) -> str:
        before, now, entry = self.source[old], self.scene[link.sensor], self.entries.get(old, {})
        old_width = before.columns // (entry.get("source_stacks") or stacks_of(before))
        changes = []
        if "old_tags" in entry:
            changes = _tag_changes(entry)
        elif any(key in entry for key in COLUMN_KEYS):
            origins = column_origins(entry, old_width, now.columns // stacks_of(now))
            changes = changes_of("column", origins, old_width)
        changes += [
            f"{old.removeprefix('old_').replace('_', ' ')} {entry[new]}, not {entry.get(old, 'the default')}"
            for old, new in zip(RAY_KEYS[: len(RAY_KEYS) // 2], RAY_KEYS[len(RAY_KEYS) // 2 :], strict=True)
            if new in entry and entry.get(old) != entry[new]
        ]
        if old_width and (frames := before.columns // old_width) != stacks_of(now):
            changes.append(f"{stacks_of(now)} stacked frames, not {frames}")
        for key, verb in zip(UNIT_KEYS, ("times", "plus"), strict=True):
            for value, places in _by_value(entry.get(key, {})).items():
                changes.append(f"{say_places('column', places)} {verb} {value:g}")
        if link.lost:
            changes.append(f"what is gone {self._stand_in(old)}")
        if similar := len(link.similar - set(link.lost)):
            changes.append(f"{similar} columns from a nearby ray, frame or colour")
        if len(now.shape) == 3 and before.shape[1:] != now.shape[1:]:
            changes.append(f"another size ({link.resize})")
        return "; ".join([f"the source's {label(self.source, old)}", *changes])

    def _stand_in(self, old: int) -> str:
        weights, offsets = self.estimates.get(old, (np.zeros(0), np.zeros(0)))
        if weights.any():
            return "is estimated from the other values"
        if offsets.any():
            return f"reads as its old mean ({some_of([f'{x:.2g}' for x in offsets], _MAX_NAMED)})"
        return "reads as 0"


def _tag_changes(entry: Entry) -> list[str]:
    origins, old, new = tag_origins(entry), entry["old_tags"], entry["new_tags"]
    if not has_real_tags(entry):
        return changes_of("tag", origins, len(old))
    kept = [origin for origin in origins if origin is not None]
    return [
        *(f"new tag {tag}" for tag, origin in zip(new, origins, strict=True) if origin is None),
        *(f"removed tag {tag}" for origin, tag in enumerate(old) if origin not in kept),
        *(f"{tag} stands for {source}" for tag, source in entry.get("tag_sources", {}).items()),
        *["tags in another order"] * (kept != sorted(kept)),
    ]


def _by_value(units: Mapping[str, float]) -> dict[float, list[int]]:
    return {value: [int(place) for place in units if units[place] == value] for value in units.values()}


def as_yaml(guess: Guess) -> list[str]:
    """The lines to paste under `hyperparameters`."""

    def text(value: Any) -> str:
        options: dict[str, Any] = {"sort_keys": False, "width": math.inf, "allow_unicode": True}
        return yaml.safe_dump([value], default_flow_style=True, **options).strip()[1:-1]

    def short(entry: Entry) -> Entry:
        return entry | {key: write_ranges(entry[key]) for key in COLUMN_KEYS[:2] if key in entry}

    entries = [f"  {text(name)}: {text(short(entry))}" for name, entry in guess.sensor_map.items()]
    return ["sensor_map:", *entries, *([f"action_map: {text(guess.action_map)}"] if guess.action_map else ())]
