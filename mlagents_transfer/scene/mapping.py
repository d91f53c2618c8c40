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
from mlagents_transfer.scene.actions import ActionMapping
from mlagents_transfer.scene.guesses import Clues, Guess
from mlagents_transfer.scene.link import Link, make_link
from mlagents_transfer.scene.names import find_sensor, label
from mlagents_transfer.scene.origins import LOST
from mlagents_transfer.scene.spec import SensorSpec
from mlagents_transfer.scene.statistics import ColumnStatistics

Estimate = tuple[np.ndarray, np.ndarray]  # see `ColumnStatistics.estimate`


@dataclass(frozen=True)
class SceneMapping:
    source: tuple[SensorSpec, ...]
    scene: tuple[SensorSpec, ...]
    links: dict[int, Link]  # by the source's sensor; one that the scene lacks has none
    actions: ActionMapping
    estimates: dict[int, Estimate] = field(default_factory=dict)  # of lost columns, by the source's sensor

    @classmethod
    def read(cls, guess: Guess, clues: Clues) -> "SceneMapping":
        source, scene, links = tuple(clues.source), tuple(clues.scene), {}
        for name, entry in guess.sensor_map.items():
            if entry["source"] != NEW:
                old, new = (
                    find_sensor(entry["source"], source, "sensor_map"),
                    find_sensor(name, scene, "sensor_map"),
                )
                links[old] = make_link(entry, source[old], scene[new], new)
        actions = ActionMapping.read(guess.action_map, clues.source_actions, clues.scene_actions)
        return cls(source, scene, dict(sorted(links.items())), actions)

    def with_estimates(self, statistics: Mapping[int, ColumnStatistics]) -> "SceneMapping":
        """Without them, a lost column is 0."""
        lost = {old: self.lost_columns(old) for old in statistics}
        return replace(
            self, estimates={old: statistics[old].estimate(lost[old]) for old in lost if lost[old]}
        )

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
            not (link.lost or link.similar)
            and self.source[old].shape[1:] == self.scene[link.sensor].shape[1:]
            for old, link in self.links.items()
        ]
        return exact == [True] * len(self.source) and LOST not in self.actions.places()

    @property
    def keeps_inputs(self) -> bool:
        """Whether the scene's sensors are the source's, column for column."""
        return len(self.source) == len(self.scene) == len(self.links) and all(
            link.sensor == old and link.columns == tuple(range(self.scene[old].columns)) and not link.greyed
            for old, link in self.links.items()
        )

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

    def table(self, hidden: Collection[int]) -> list[str]:
        """What is kept, added and lost."""
        origins = dict.fromkeys(range(len(self.scene)), "new")
        origins |= {link.sensor: self._describe(old, link) for old, link in self.links.items()}
        for index in hidden:
            origins[index] += ", for the teacher only"
        width = max(len(str(sensor)) for sensor in self.scene)
        lines = [f"{sensor!s:<{width}}  {origins[index]}" for index, sensor in enumerate(self.scene)]
        lost = [old for old in range(len(self.source)) if old not in self.links]
        lines += [f"{'lost':<{width}}  the source's {label(self.source, old)}" for old in lost]
        return lines if self.actions.is_identity else [*lines, self.actions.describe()]

    def _describe(self, old: int, link: Link) -> str:
        before, now = self.source[old], self.scene[link.sensor]
        used = len(set(link.columns) - {LOST})
        counts = {
            "new columns": 0 if link.greyed else now.columns - used,
            "lost columns, which are estimated": len(link.lost),
            "columns taken from the nearest ray, frame or colour": len(link.similar - set(link.lost)),
        }
        changes = [f"{count} {what}" for what, count in counts.items() if count]
        kept = [
            place for index, place in enumerate(link.columns) if place != LOST and index not in link.similar
        ]
        if kept != sorted(kept):
            changes.append("columns in another order")
        if len(now.shape) == 3 and before.shape[1:] != now.shape[1:]:
            changes.append(f"another size ({link.resize})")
        return ", and ".join([f"the source's {label(self.source, old)}", *changes])


def as_yaml(guess: Guess) -> list[str]:
    """The lines to paste under `hyperparameters`."""

    def text(value: Any) -> str:
        return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=math.inf).strip()[1:-1]

    lines = ["sensor_map:", *(f"  {text(name)}: {text(entry)}" for name, entry in guess.sensor_map.items())]
    return [*lines, f"action_map: {text(guess.action_map)}"] if guess.action_map else lines
