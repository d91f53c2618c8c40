"""The mappings that a search chooses among, and the source's play through them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from mlagents.trainers.settings import TrainerSettings
from mlagents_envs.base_env import ActionTuple, BehaviorSpec

from mlagents_transfer.config.settings import Resize
from mlagents_transfer.methods.choice import without_mapping
from mlagents_transfer.methods.search.player import play
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.returns.level import Level
from mlagents_transfer.scene.guesses import Guess, guess_mappings
from mlagents_transfer.scene.mapping import SceneMapping, as_yaml
from mlagents_transfer.scene.statistics import ColumnStatistics
from mlagents_transfer.sources.opening import restore_source

_DOUBTFUL_COST = 1.0
_ROWS_PER_STEP = 16
_MAX_ROWS = 4000


def is_doubtful(transfer: Transfer) -> bool:
    """Whether the shapes show an edit, or several sensors alike, and leave more than one guess."""
    others = transfer.guesses[1:]
    return bool(others) and (not transfer.mapping.keeps_shapes or others[0].cost < _DOUBTFUL_COST)


def is_worth_trying(transfer: Transfer, level: Level | None) -> bool:
    keys = transfer.settings.hyperparameters
    stated = len(transfer.guesses) == 1 and not transfer.stated.is_empty
    if stated or keys.search_episodes == 0 or transfer.is_untrained:
        return False
    # Under self-play there is no return by which a first guess could pass.
    return level is not None or is_doubtful(transfer) or transfer.settings.self_play is not None


class Mappings:
    """A search's `Guesses`."""

    def __init__(self, transfer: Transfer, unseen: Sequence[int], seed: int) -> None:
        """`unseen` are the scene's sensors that the mappings do not count."""
        self._transfer, self._unseen, self._seed = transfer, unseen, seed
        self.is_doubtful, self.keeps_shapes = is_doubtful(transfer), transfer.mapping.keeps_shapes
        self._guesses = [transfer.guess]
        self._distances: np.ndarray | None = None  # until the guesses are listed
        self._through = {0: transfer}
        self._rows: list[list[np.ndarray]] = []

    @cached_property
    def source(self) -> Teacher:
        source = self._transfer.mapped_source
        return Teacher(source.export(), self._seed, source.actions)

    def transfer(self, guess: int) -> Transfer:
        if guess not in self._through:
            self._through[guess] = self._transfer.through(self._guesses[guess])
        return self._through[guess]

    def loses_nothing(self, guess: int) -> bool:
        return self.transfer(guess).mapping.loses_nothing

    def has_other_method(self, guess: int) -> bool:
        return without_mapping(self.transfer(guess)) is not None

    def as_yaml(self, guess: int) -> list[str]:
        return as_yaml(self._guesses[guess])

    def see(self, obs: Sequence[np.ndarray]) -> None:
        """A batch from the scene. Its statistics will order the guesses."""
        if self._distances is None and len(self._rows) * _ROWS_PER_STEP < _MAX_ROWS:
            self._rows.append([x[:_ROWS_PER_STEP].copy() if x.ndim == 2 else x[:0] for x in self._seen(obs)])

    def act(
        self, obs: Sequence[np.ndarray], allowed: np.ndarray, guesses: np.ndarray, agent_ids: Sequence[str]
    ) -> ActionTuple:
        """The source's actions in the scene's terms, each row through its own guess."""
        known = dict.fromkeys(guesses.tolist())
        mappings = [(self.transfer(guess).mapping, np.flatnonzero(guesses == guess)) for guess in known]
        return play(self.source, mappings, self._seen(obs), allowed, agent_ids)

    def listed(self) -> tuple[np.ndarray, np.ndarray]:
        if self._distances is None:
            self._guesses, self._rows = self._list_guesses(), []
            self._distances = self._measure_distances()
        return np.array([guess.cost for guess in self._guesses]), self._distances

    def _seen(self, obs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [values for index, values in enumerate(obs) if index not in self._unseen]

    def _list_guesses(self) -> list[Guess]:
        sensors = [np.concatenate(batches) for batches in zip(*self._rows, strict=True)]
        rows = {index: values for index, values in enumerate(sensors) if values.ndim == 2}
        live = {index: ColumnStatistics.of(values) for index, values in rows.items()}
        clues = replace(self._transfer.clues, rows=rows, scene_statistics=live)
        first, guesses = self._transfer.mapping, [self._guesses[0]._replace(cost=1.0)]
        for guess in guess_mappings(clues):
            mapping = SceneMapping.read(guess, clues)
            if (mapping.links, mapping.actions) == (first.links, first.actions):
                guesses[0] = guesses[0]._replace(cost=guess.cost)
            elif not mapping.obstacles():
                guesses.append(guess)
        return guesses

    def _measure_distances(self) -> np.ndarray:
        return distances_of([SceneMapping.read(guess, self._transfer.clues) for guess in self._guesses])

    def state_dict(self) -> dict[str, Any]:
        """With the source, since another mapping means another start."""
        return {"source": self._transfer.source.state_dict(), "guesses": [*map(tuple, self._guesses)]}

    @classmethod
    def from_state(
        cls,
        state: dict[str, Any],
        path: Path,
        agent: tuple[str, BehaviorSpec, TrainerSettings],
        unseen: Sequence[int],
        seed: int,
    ) -> "Mappings":
        guesses = [Guess(*guess) for guess in state["guesses"]]
        transfer = Transfer.of(restore_source(path, state["source"]), *agent)
        mappings = cls((transfer.without_hidden() if unseen else transfer).through(guesses[0]), unseen, seed)
        if len(guesses) > 1:
            mappings._guesses = guesses
            mappings._distances = mappings._measure_distances()
        return mappings


def distances_of(mappings: Sequence[SceneMapping]) -> np.ndarray:
    """For each pair: the share of columns that they place differently, summed over sensors and actions."""
    total = np.zeros((len(mappings), len(mappings)))
    for part in zip(*map(_places, mappings), strict=True):
        kinds, kind_of = np.unique(np.array(part), axis=0, return_inverse=True)
        differences = np.array([(kinds != kind).mean(1) for kind in kinds])
        total += differences[np.ix_(kind_of, kind_of)]
    return total


def _places(mapping: SceneMapping) -> list[list[int]]:
    parts = [mapping.actions.places()]
    for old, sensor in enumerate(mapping.source):
        link = mapping.links.get(old)
        where = link and (link.sensor, link.resize == Resize.CROP.value)
        parts.append([hash((where, place)) for place in link.columns] if link else [0] * sensor.columns)
    return parts
