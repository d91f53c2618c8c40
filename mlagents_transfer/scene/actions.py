"""Which of a source's actions each of a scene's is, given an `action_map`; and the plausible maps."""

import heapq
import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionTuple

from mlagents_transfer.scene.alignment import plausible_edits
from mlagents_transfer.scene.origins import (
    LOST,
    Origins,
    changes_of,
    check_origins,
    edited,
    places_of,
    read_origins,
    write_origins,
)
from mlagents_transfer.scene.spec import Actions

_MAX_GUESSES = 100
# Unity sorts actuators by name, and nearly every component comes before the agent's own actions.
_IN_FRONT_COST = 0.5
_RESIZED_BRANCH_COST = 2.5


@dataclass(frozen=True)
class ActionMapping:
    source: Actions
    scene: Actions
    continuous: Origins
    branches: Origins
    options: tuple[Origins, ...]  # for each of the scene's branches

    @classmethod
    def read(cls, action_map: Mapping[str, Any], source: Actions, scene: Actions) -> "ActionMapping":
        """What the map leaves out is unchanged. A ValueError says why it does not fit."""

        def origins(words: Sequence[int | str] | None, old: int, new: int, what: str) -> Origins:
            return check_origins(edited(old) if words is None else read_origins(words), old, new, what)

        continuous = origins(
            action_map.get("continuous"), source.continuous, scene.continuous, "continuous actions"
        )
        branches = origins(action_map.get("branches"), len(source.branches), len(scene.branches), "branches")
        stated = dict(action_map.get("options") or {})
        options: list[Origins] = []
        for index, (origin, size) in enumerate(zip(branches, scene.branches, strict=True)):
            if origin is None:
                options.append((None,) * size)
            else:
                words = stated.pop(str(index), None)
                options.append(origins(words, source.branches[origin], size, f"options in branch {index}"))
        if stated:
            raise ValueError(
                f"options names {', '.join(stated)}, which is no branch that comes from the source"
            )
        return cls(source, scene, continuous, branches, tuple(options))

    @property
    def is_identity(self) -> bool:
        return self.source == self.scene and self == self.read({}, self.source, self.scene)

    def option_origins(self) -> Origins:
        """With all branches' options end to end, on both sides."""
        starts = [0, *itertools.accumulate(self.source.branches)]
        return tuple(
            None if origin is None or option is None else starts[origin] + option
            for origin, options in zip(self.branches, self.options, strict=True)
            for option in options
        )

    def places(self) -> list[int]:
        """Where each of the source's continuous actions, and then each of its options, is now."""
        options = places_of(self.option_origins(), sum(self.source.branches))
        return places_of(self.continuous, self.source.continuous) + options

    def source_mask(self, allowed: np.ndarray | None, rows: int) -> np.ndarray:
        """The options that the source may take, (rows, its options), given those that the scene allows."""
        places = np.array(self.places()[self.source.continuous :], dtype=int)
        mask = np.tile(places != LOST, (rows, 1))
        if allowed is not None:
            mask &= np.asarray(allowed, dtype=bool)[:, places]
        for branch in _by_branch(mask, self.source):
            branch |= ~branch.any(1, keepdims=True)
        return mask

    def scene_continuous(self, values: np.ndarray, new: float | np.ndarray = 0.0) -> np.ndarray:
        result = np.zeros((len(values), self.scene.continuous), np.float32) + np.float32(new)
        for index, origin in enumerate(self.continuous):
            if origin is not None:
                result[:, index] = values[:, origin]
        return result

    def scene_discrete(self, chosen: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
        """Where the source has no say, the first option that is allowed: usually "do nothing"."""
        rows = np.arange(len(chosen))
        result = np.zeros((len(rows), len(self.branches)), np.int32)
        allowed = np.ones((len(rows), sum(self.scene.branches))) if allowed is None else allowed
        for index, mask in enumerate(_by_branch(np.asarray(allowed, dtype=bool), self.scene)):
            result[:, index] = mask.argmax(1)
            if (origin := self.branches[index]) is not None:
                wanted = np.array(places_of(self.options[index], self.source.branches[origin]))[
                    chosen[:, origin]
                ]
                result[:, index] = np.where((wanted != LOST) & mask[rows, wanted], wanted, result[:, index])
        return result

    def scene_chances(self, chances: np.ndarray) -> np.ndarray:
        """The probabilities of the scene's options, given those of the source's."""
        padded = np.pad(chances, [(0, 0), (0, 1)])
        result = padded[:, [LOST if origin is None else origin for origin in self.option_origins()]]
        for branch in _by_branch(result, self.scene):
            branch[:, 0] += 1 - branch.sum(1)
        return result

    def describe(self) -> str:
        lists = [
            ("continuous action", "", self.continuous, self.source.continuous),
            ("branch", "", self.branches, len(self.source.branches)),
            *(
                ("option", f" of branch {index}", self.options[index], self.source.branches[origin])
                for index, origin in enumerate(self.branches)
                if origin is not None
            ),
        ]
        changes = [
            f"{text}{of}" for noun, of, origins, old in lists for text in changes_of(noun, origins, old)
        ]
        return "; ".join([f"the source's {self.source}", *changes])


def _by_branch(options: np.ndarray, actions: Actions) -> list[np.ndarray]:
    return np.split(options, np.cumsum(actions.branches), axis=1)[:-1]


def action_guesses(
    source: Actions, scene: Actions, stated: Mapping[str, Any]
) -> list[tuple[float, dict[str, Any]]]:
    """Whole action maps that agree with the `stated` keys, each after its cost."""
    stated = {key: value for key, value in stated.items() if value is not None}
    continuous = _edits(stated.get("continuous"), source.continuous, scene.continuous, "continuous actions")
    branches = _edits(stated.get("branches"), len(source.branches), len(scene.branches), "branches")
    if "branches" not in stated and source.branches != scene.branches:
        moved = plausible_edits(len(source.branches), len(scene.branches), _MAX_GUESSES)
        branches = moved | branches
    discrete = [
        (cost + more, origins, options)
        for origins, cost in branches.items()
        for more, options in _option_guesses(origins, source, scene, stated.get("options", {}))
    ]
    discrete = heapq.nsmallest(_MAX_GUESSES, discrete, key=lambda guess: guess[0])
    guesses = []
    for (floats, cost), (more, origins, options) in itertools.product(continuous.items(), discrete):
        action_map: dict[str, Any] = {"options": options} if options else {}
        if origins != edited(len(source.branches)):
            action_map = {"branches": write_origins(origins), **action_map}
        if floats != edited(source.continuous):
            action_map = {"continuous": write_origins(floats), **action_map}
        with suppress(ValueError):  # stated options may not fit these branches
            ActionMapping.read(action_map, source, scene)
            guesses.append((cost + more, action_map))
    if not guesses:
        ActionMapping.read(stated, source, scene)  # raises the cause
    return heapq.nsmallest(_MAX_GUESSES, guesses, key=lambda guess: guess[0])


def _edits(stated: Sequence[int | str] | None, old: int, new: int, what: str) -> dict[Origins, float]:
    if stated is not None:
        return {check_origins(read_origins(stated), old, new, what): 0.0}
    edits = plausible_edits(old, new, _MAX_GUESSES, reorder=False)
    if 0 < old < new:
        edits[edited(old, added=range(new - old))] = _IN_FRONT_COST
    return dict(heapq.nsmallest(_MAX_GUESSES, edits.items(), key=lambda item: item[1]))


def _option_guesses(
    branches: Origins, source: Actions, scene: Actions, stated: Mapping[str, Any]
) -> list[tuple[float, dict[str, Any]]]:
    guesses: list[tuple[float, dict[str, Any]]] = [(0.0, dict(stated))]
    for index, (origin, size) in enumerate(zip(branches, scene.branches, strict=True)):
        if origin is None or str(index) in stated or source.branches[origin] == size:
            continue
        edits = plausible_edits(source.branches[origin], size, _MAX_GUESSES, reorder=False)
        guesses = [
            (cost + more + _RESIZED_BRANCH_COST, options | {str(index): write_origins(origins)})
            for cost, options in guesses
            for origins, more in edits.items()
        ]
        guesses = heapq.nsmallest(_MAX_GUESSES, guesses, key=lambda guess: guess[0])
    return guesses


def random_actions(
    actions: Actions, allowed: np.ndarray, rng: np.random.Generator, noise: float = 1 / 3
) -> ActionTuple:
    """As an untrained agent would choose them. `allowed` is (agents, all options)."""
    continuous = rng.normal(0, noise, (len(allowed), actions.continuous)).clip(-1, 1)
    discrete = np.zeros((len(allowed), len(actions.branches)), np.int32)
    draws = np.split(rng.random(allowed.shape) + allowed, np.cumsum(actions.branches, dtype=int), axis=1)
    for branch in range(len(actions.branches)):
        discrete[:, branch] = draws[branch].argmax(1)
    return ActionTuple(continuous, discrete)
