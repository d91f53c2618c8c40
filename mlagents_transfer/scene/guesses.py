"""The plausible mappings between a source and a scene, the likeliest first.

Shapes do not tell what was edited, so there may be many. Each is written as a user would write it.
"""

import functools
import heapq
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mlagents_transfer.config.settings import NEW
from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.actions import action_guesses
from mlagents_transfer.scene.alignment import MAX_COST
from mlagents_transfer.scene.likeness import Likeness
from mlagents_transfer.scene.link import Entry, Link, tells_columns
from mlagents_transfer.scene.names import base_name, find_sensor, label, listed, stacks_of
from mlagents_transfer.scene.sensor_guesses import Evidence, Option, is_unedited, sensor_options
from mlagents_transfer.scene.spec import Actions, SensorSpec
from mlagents_transfer.scene.statistics import ColumnStatistics, WeightHints

MAX_GUESSES = 256
_MAX_PAIRINGS = 12
_EDITS_FOR_PAIRING = 8
_LOST_COST = 7.0
_RENAMED_COST = 2.0
# Unity sorts sensors by name, so they mostly keep their order. Two of one shape nearly always do.
_SWAPPED_COST, _SWAPPED_ALIKE_COST = 2.0, 5.0
_UNUSED_TEACHER_COST = 5.0


class Guess(NamedTuple):
    cost: float
    sensor_map: dict[str, Entry]
    action_map: dict[str, Any]


@dataclass(frozen=True)
class Clues:
    """All that the guesses rest on."""

    source: Sequence[SensorSpec]
    scene: Sequence[SensorSpec]
    source_actions: Actions
    scene_actions: Actions
    sensor_map: Mapping[str, Entry]  # as far as the user states it
    action_map: Mapping[str, Any]
    for_teacher: Collection[int] = ()
    rows: Mapping[int, np.ndarray] = field(default_factory=dict)  # that the scene's vector sensors sent
    statistics: Mapping[int, ColumnStatistics] = field(default_factory=dict)  # of the source's
    is_complete: bool = True  # whether the maps state all that the shapes do not show
    hints: Mapping[int, WeightHints] = field(default_factory=dict)  # where the source has no statistics
    scene_statistics: Mapping[int, ColumnStatistics] = field(default_factory=dict)  # once it has played

    def likeness(self, old: int, new: int) -> Likeness | None:
        before, now = self.statistics.get(old) or self.hints.get(old), self.scene_statistics.get(new)
        if (old, new) not in self._likenesses:
            self._likenesses[old, new] = Likeness(before, now) if before and now else None
        return self._likenesses[old, new]

    @functools.cached_property
    def _likenesses(self) -> dict[tuple[int, int], Likeness | None]:
        return {}

    def leads(self, base: Mapping[int, Link], others: Sequence[Mapping[int, Link]]) -> np.ndarray:
        """How much better the scene's values bear out each of the other sets of links."""
        fits, candidates = np.zeros(len(others) + 1), [base, *others]
        for old, new in {(old, link.sensor) for links in candidates for old, link in links.items()}:
            if likeness := self.likeness(old, new):
                having = [
                    n for n, links in enumerate(candidates) if old in links and links[old].sensor == new
                ]
                places = np.array([candidates[n][old].exact_columns for n in having])
                fits[having] += likeness.totals(places) / stacks_of(self.scene[new])
        return fits[1:] - fits[0]

    def strange_columns(self, links: Mapping[int, Link]) -> dict[int, list[int]]:
        """By the scene's sensor, if the source has a record of it: those that look nothing like that."""
        return {
            link.sensor: likeness.strange_places(np.array(link.exact_columns))
            for old, link in links.items()
            if old in self.statistics and (likeness := self.likeness(old, link.sensor))
        }


def guess_mappings(clues: Clues, count: int = MAX_GUESSES) -> list[Guess]:
    try:
        actions = action_guesses(clues.source_actions, clues.scene_actions, clues.action_map)
    except ValueError as error:
        raise UserError(
            f"action_map does not fit: {error}. The source has {clues.source_actions}, and the scene has "
            f"{clues.scene_actions}."
        ) from None
    sensors = _SensorGuesses(clues, count).likeliest()
    pairs = heapq.nsmallest(
        count, itertools.product(sensors, actions), key=lambda pair: pair[0][0] + pair[1][0]
    )
    least = pairs[0][0][0] + pairs[0][1][0]
    guesses = [Guess(float(cost + more - least), entries, acts) for (cost, entries), (more, acts) in pairs]
    return [guess for guess in guesses if guess.cost <= MAX_COST]


class _SensorGuesses:
    def __init__(self, clues: Clues, count: int) -> None:
        self._count = count
        self._clues, self._source, self._scene = clues, clues.source, clues.scene
        self._stated: dict[int, Entry] = {}  # by the scene's sensor
        self._paired: dict[int, int] = {}  # the scene's sensor, by the source's
        self._declared_new: set[int] = set()
        self._problems: dict[tuple[int, int, int], str] = {}  # by the gap in size, and the two sensors
        self._options = functools.cache(self._list_options)
        for name, entry in clues.sensor_map.items():
            self._take_stated(name, {key: value for key, value in entry.items() if value is not None})
        self._pair_by_name()

    def likeliest(self) -> list[tuple[float, dict[str, Entry]]]:
        guesses = [guess for pairing in self._pairings() for guess in self._with_edits(*pairing)]
        return heapq.nsmallest(self._count, guesses, key=lambda guess: guess[0])

    def _take_stated(self, name: str, entry: Entry) -> None:
        new = find_sensor(name, self._scene, "sensor_map")
        if new in self._stated:
            raise UserError(f"sensor_map has two entries for {label(self._scene, new)}.")
        source = entry.pop("source", None)
        self._stated[new] = entry
        if source is not None and source.strip().lower() == NEW:
            self._declared_new.add(new)
        elif source is not None:
            old = find_sensor(source, self._source, "sensor_map", "the source")
            if old in self._paired:
                raise UserError(f"sensor_map uses the source's {source} twice.")
            self._paired[old] = new

    def _pair_by_name(self) -> None:
        """A name that only one sensor has on each side settles it."""
        for name_of in (lambda sensor: sensor.name, base_name):
            olds = [old for old in range(len(self._source)) if old not in self._paired]
            old_names = [name_of(self._source[old]) for old in olds]
            free = self._free(self._paired.values())
            new_names = [name_of(self._scene[new]) for new in free]
            for old, name in zip(olds, old_names, strict=True):
                if name and old_names.count(name) == new_names.count(name) == 1:
                    new = free[new_names.index(name)]
                    if len(self._source[old].shape) == len(self._scene[new].shape):
                        self._paired[old] = new

    def _free(self, taken: Iterable[int | None]) -> list[int]:
        unfree = {*taken, *self._declared_new}
        return [new for new in range(len(self._scene)) if new not in unfree]

    def _list_options(self, old: int, new: int, count: int = _EDITS_FOR_PAIRING) -> list[Option]:
        before, now = self._source[old], self._scene[new]
        stated, paired = self._stated.get(new, {}), self._paired.get(old) == new
        renamed = bool(before.name) and not paired and base_name(before) != base_name(now)
        clues = self._clues
        evidence = Evidence(clues.rows.get(new), clues.statistics.get(old), clues.likeness(old, new), count)
        try:
            options = sensor_options(before, now, new, stated, evidence, paired)
        except ValueError as error:
            text = f"sensor_map: {now} cannot hold the source's {label(self._source, old)}: {error}."
            if paired:
                raise UserError(text) from None
            self._problems[abs(before.columns - now.columns), new, old] = text
            return []
        if (
            renamed and not stated and "ray" not in before.name.lower()
        ):  # an edit as well is too much to believe
            options = [item for item in options if is_unedited(item.entry) and "resize" not in item.entry]
        # A user who states one edit has stated all that the shapes do not show.
        states_edits = (clues.sensor_map or clues.action_map) and clues.is_complete
        if states_edits and options and (tells_columns(stated) or is_unedited(options[0].entry)):
            options = options[:1]
        return [item._replace(cost=item.cost + _RENAMED_COST) if renamed else item for item in options]

    def _pairings(self) -> list[tuple[float, tuple[int | None, ...]]]:
        """For each of the source's sensors the scene's, or None, after a cost without their edits."""
        beam: list[tuple[float, float, tuple[int | None, ...]]] = [(0.0, 0.0, ())]
        for old in range(len(self._source)):
            longer = []
            for cost, edits, chosen in beam:
                known = old in self._paired
                for new in [self._paired[old]] if known else self._free([*self._paired.values(), *chosen]):
                    if options := self._options(old, new):
                        more = 0.0 if known else self._place_cost(old, new, chosen)
                        longer.append((cost + more, edits + options[0].cost, (*chosen, new)))
                if not (known and self._options(old, self._paired[old])):
                    longer.append((cost + _LOST_COST, edits, (*chosen, None)))
            beam = heapq.nsmallest(4 * _MAX_PAIRINGS, longer, key=lambda item: item[0] + item[1])
        edited_sensors = {new for new, entry in self._stated.items() if entry} - self._declared_new
        beam = [item for item in beam if edited_sensors <= set(item[2])]
        if not beam:
            nearest = sorted(key for key in self._problems if key[1] in edited_sensors)
            raise UserError(
                self._problems[nearest[0]]
                if nearest
                else f"sensor_map: no sensor of the source [{listed(self._source)}] fits its edits."
            )
        # To lose a sensor is never worth a try while it could be there.
        fewest, limit = beam[0][2].count(None), beam[0][0] + beam[0][1] + MAX_COST
        beam = [item for item in beam if item[2].count(None) <= fewest and item[0] + item[1] <= limit]
        return [(cost, chosen) for cost, _, chosen in beam[:_MAX_PAIRINGS]]

    def _place_cost(self, old: int, new: int, chosen: tuple[int | None, ...]) -> float:
        cost = -_UNUSED_TEACHER_COST if new in self._clues.for_teacher else 0.0
        if not self._source[old].name or base_name(self._source[old]) == base_name(self._scene[new]):
            passed = [self._scene[other].shape for other in chosen if other is not None and other > new]
            costs = [
                _SWAPPED_ALIKE_COST if shape == self._scene[new].shape else _SWAPPED_COST for shape in passed
            ]
            cost += sum(costs[:2])
        return cost

    def _with_edits(
        self, cost: float, pairing: tuple[int | None, ...]
    ) -> list[tuple[float, dict[str, Entry]]]:
        guesses: list[tuple[float, tuple[Entry, ...]]] = [(cost, ())]
        pairs = [(old, new) for old, new in enumerate(pairing) if new is not None]
        for old, new in pairs:
            options = self._options(old, new, self._count)
            by_entry = {repr(option.entry): option for option in options if option.entry}
            longer = []
            for rank, (so_far, entries) in enumerate(guesses, 1):
                # Two sensors of one kind mostly get the same edit.
                repeated = [by_entry[key] for key in dict.fromkeys(map(repr, entries)) if key in by_entry]
                # Both lists are sorted, so the rest cannot be among the likeliest.
                for option in options[: self._count // rank]:
                    longer += [] if option in repeated else [(so_far + option.cost, entries, option)]
                for option in sorted(repeated, key=lambda option: option.cost):
                    as_likeliest = options[0].cost + options[0].fit - option.fit
                    longer.append((so_far + min(option.cost, as_likeliest), entries, option))
            best = heapq.nsmallest(self._count, longer, key=lambda item: item[0])
            guesses = [(total, (*entries, option.entry)) for total, entries, option in best]
        names = [(label(self._scene, new), {"source": label(self._source, old)}) for old, new in pairs]
        unpaired = {
            label(self._scene, new): {"source": NEW} for new in range(len(self._scene)) if new not in pairing
        }
        return [
            (
                total,
                {name: source | entry for (name, source), entry in zip(names, entries, strict=True)}
                | unpaired,
            )
            for total, entries in guesses
        ]
