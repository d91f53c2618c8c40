"""What a supervisor needs to know of the mappings that a look has listed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlagents_transfer.methods.search.distances import distances_of
from mlagents_transfer.scene.guesses import Clues, Guess
from mlagents_transfer.scene.link import tells_columns
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.names import find_sensor, label
from mlagents_transfer.scene.origins import say_places
from mlagents_transfer.scene.sensor_guesses import is_hidden_edit
from mlagents_transfer.sources.source import Source
from mlagents_transfer.supervision.candidates import Candidates

_MAX_SUSPECTS = 16
# By how much the values must fit a rare edit better than the likeliest mapping, or any than a stated one
_SUSPICIOUS_LEAD, _LEAD_OVER_STATED = 4.5, 0.5


def weighed(
    source: Source,
    clues: Clues,
    guesses: Sequence[Guess],
    mappings: Sequence[SceneMapping],
    obs: list[np.ndarray],
) -> Candidates:
    """The first is the mapping that the run started with."""
    costs = np.array([guess.cost for guess in guesses])
    means = {old: values._replace(rows=None) for old, values in clues.statistics.items()}
    is_stated = any(map(tells_columns, clues.sensor_map.values()))
    needs_play = [
        number
        for number in np.argsort(costs, kind="stable").tolist()
        if any(map(is_hidden_edit, guesses[number].sensor_map.values()))
        or _lost(mappings[number]) > _lost(mappings[0])
        or not _agrees(guesses[number], guesses[0], clues)
    ]
    plain = mappings[min({*range(len(costs))} - {*needs_play} or {0}, key=costs.__getitem__)]
    leads = clues.leads(plain.links, [mappings[number].links for number in needs_play[:_MAX_SUSPECTS]])
    bar = _LEAD_OVER_STATED if is_stated else _SUSPICIOUS_LEAD
    estimated = [number for number, item in enumerate(mappings) if _units(item) - _units(mappings[0])]
    strange = clues.strange_columns(mappings[int(costs.argmin())].links)
    return Candidates(
        costs,
        distances_of(source, (mapping.with_estimates(means) for mapping in mappings), obs),
        needs_play,
        suspects=[number for number, lead in zip(needs_play, leads, strict=False) if lead > bar] + estimated,
        # How often rays hit a tag depends too much on how the agent plays.
        never_ruled_out=[
            number
            for number, guess in enumerate(guesses)
            if number not in needs_play and _differ_only_in_tags(guess, guesses[int(costs.argmin())])
        ],
        estimated=estimated,
        strange=[
            f"{say_places('column', places)} of {label(clues.scene, sensor)}"
            for sensor, places in strange.items()
            if places
        ],
        strange_share=max(
            (len(places) / clues.scene[i].columns for i, places in strange.items()), default=None
        ),
    )


def _differ_only_in_tags(guess: Guess, other: Guess) -> bool:
    """In where they are, not in how many."""

    def counted(item: Guess) -> dict[str, Any]:
        return {
            name: entry | {"new_tags": len(entry.get("new_tags", ()))}
            for name, entry in item.sensor_map.items()
        }

    return guess.action_map == other.action_map and counted(guess) == counted(other)


def _lost(mapping: SceneMapping) -> int:
    return sum(len(mapping.lost_columns(old)) for old in range(len(mapping.source)))


def _units(mapping: SceneMapping) -> set[tuple[int, float, float]]:
    return {units for link in mapping.links.values() for units in link.units}


def _agrees(guess: Guess, first: Guess, clues: Clues) -> bool:
    """With the user, on the sensors whose columns the config states."""
    stated = [
        find_sensor(name, clues.scene, "sensor_map")
        for name, x in clues.sensor_map.items()
        if tells_columns(x)
    ]
    names = [label(clues.scene, index) for index in stated]
    return all(guess.sensor_map[name] == first.sensor_map[name] for name in names)
