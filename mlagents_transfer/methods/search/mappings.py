"""The mappings that a search chooses among, and the source's play through them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from mlagents.trainers.settings import TrainerSettings
from mlagents_envs.base_env import ActionTuple, BehaviorSpec

from mlagents_transfer.methods.choice import without_mapping
from mlagents_transfer.methods.search.player import play
from mlagents_transfer.methods.search.weighing import weighed
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.methods.transfer import Transfer
from mlagents_transfer.scene.alignment import MAX_COST
from mlagents_transfer.scene.doubts import MAX_SHOWN, describe_doubt
from mlagents_transfer.scene.guesses import Guess, guess_mappings
from mlagents_transfer.scene.look import Look
from mlagents_transfer.scene.mapping import SceneMapping, as_yaml
from mlagents_transfer.scene.objections import objections
from mlagents_transfer.sources.opening import restore_source
from mlagents_transfer.supervision.candidates import Candidates

_DOUBTFUL_COST = 1.0


def is_doubtful(transfer: Transfer) -> bool:
    """Whether the shapes show an edit, or several sensors alike, and leave more than one guess."""
    if transfer.readings:
        return not transfer.is_settled
    others = transfer.guesses[1:]
    return bool(others) and (not transfer.mapping.keeps_shapes or others[0].cost < _DOUBTFUL_COST)


class Mappings:
    """A search's `Guesses`. A guess keeps its number from one look to the next."""

    def __init__(self, transfer: Transfer, unseen: Sequence[int], seed: int) -> None:
        """`unseen` are the scene's sensors that the mappings do not count."""
        self._transfer, self._unseen, self._seed = transfer, unseen, seed
        self.is_doubtful, self.keeps_shapes = is_doubtful(transfer), transfer.mapping.keeps_shapes
        self.is_stated = len(transfer.guesses) == 1 and not (transfer.stated.is_empty or transfer.readings)
        self.seen = Look(transfer.scene)
        self._guesses = [transfer.guess]
        self._through = {0: transfer}

    @cached_property
    def source(self) -> Teacher:
        source = self._transfer.mapped_source
        return Teacher(source.export(), self._seed, source.actions)

    def transfer(self, guess: int) -> Transfer:
        if guess not in self._through:
            self._through[guess] = self._transfer.through(self._guesses[guess])
        return self._through[guess]

    def loses_nothing(self, guess: int) -> bool:
        is_changed = any(edit.changes_meaning for edit in self._transfer.readings[:1])
        return self._mapping(guess).loses_nothing and not is_changed

    def has_other_method(self, guess: int) -> bool:
        return without_mapping(self.transfer(guess)) is not None

    def as_yaml(self, guess: int) -> list[str]:
        return as_yaml(self._guesses[guess])

    def describe(self, guesses: Sequence[int]) -> list[str]:
        shown = [self.transfer(guess).mapping for guess in guesses[:MAX_SHOWN]]
        return describe_doubt(shown, len(guesses), self.seen.statistics())

    def see(self, obs: Sequence[np.ndarray], agent_ids: Sequence[str]) -> None:
        self.seen.add(self._counted(obs), agent_ids)

    @property
    def has_seen_enough(self) -> bool:
        return self.seen.is_enough

    def forget(self) -> None:
        self.seen = Look(self._transfer.scene)

    def act(
        self, obs: Sequence[np.ndarray], allowed: np.ndarray, guesses: np.ndarray, agent_ids: Sequence[str]
    ) -> ActionTuple:
        """The source's actions in the scene's terms, each row through its own guess."""
        known = dict.fromkeys(guesses.tolist())
        mappings = [(self.transfer(guess).mapping, np.flatnonzero(guesses == guess)) for guess in known]
        return play(self.source, mappings, self._counted(obs), allowed, agent_ids)

    def look(self) -> Candidates:
        """Weigh the guesses by the values that the scene has sent."""
        seen, source = self.seen.statistics(), self._transfer.mapped_source
        clues = replace(
            self._transfer.clues,
            rows={index: values.rows for index, values in seen.items() if values.rows is not None},
            hints={} if self._transfer.clues.statistics or not seen else source.hints(),
            scene_statistics=seen,
        )
        found = guess_mappings(clues)
        self._guesses = [guess._replace(cost=2 * MAX_COST) for guess in self._guesses]
        mappings = [self._mapping(guess) for guess in range(len(self._guesses))]
        numbers = {mapping.key: number for number, mapping in enumerate(mappings)}
        for guess in [*found, *self._transfer.other_readings, *objections(clues, found[0])]:
            if (mapping := SceneMapping.read(guess, clues)).obstacles():
                continue
            if (number := numbers.setdefault(mapping.key, len(mappings))) == len(mappings):
                mappings.append(mapping)
                self._guesses.append(guess)
            if guess.cost < self._guesses[number].cost and (number or guess in found):
                self._guesses[number] = self._guesses[number]._replace(cost=guess.cost)
        return weighed(source, clues, self._guesses, mappings, self.seen.probes())

    def _mapping(self, guess: int) -> SceneMapping:
        return SceneMapping.read(self._guesses[guess], self._transfer.clues)

    def _counted(self, obs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [values for index, values in enumerate(obs) if index not in self._unseen]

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
        mappings._guesses = guesses
        return mappings
