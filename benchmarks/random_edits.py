"""Seeded edits of an agent's own vector, laid over any stand-in scene."""

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import DecisionSteps, TerminalSteps

from mlagents_transfer.scene.origins import Origins, edited

KINDS = ("insert", "remove", "swap", "rescale", "none", "rewards", "stated", "miscounted")
_MAX_VALUES = 4

# From a slow wander and a draw for the episode, both standard normal, to the values that a script might add.
Values = Callable[[np.ndarray, np.ndarray], np.ndarray]
_NEW_VALUES: dict[int, list[Values]] = {
    1: [
        lambda wander, draw: wander[:1],
        lambda wander, draw: np.abs(wander[:1]),
        lambda wander, draw: draw[:1],
    ],
    2: [lambda wander, draw: wander[:2], lambda wander, draw: np.abs([wander[0], draw[0]])],
    3: [
        lambda wander, draw: wander[:3] * [1, 0, 1],
        lambda wander, draw: draw[:3] * [1, 0, 1],
        lambda wander, draw: wander[:3],
    ],
    4: [lambda wander, draw: wander * [1, 0, 1, 1]],
}
_UNIT_VALUES: dict[int, Values] = {
    1: lambda wander, draw: wander[:1] > 0.5,
    2: lambda wander, draw: np.array([np.sin(2 * wander[0]), np.cos(2 * wander[0])]),
    3: lambda wander, draw: np.arange(3) == draw[:3].argmax(),
    4: lambda wander, draw: np.array([0, np.sin(wander[0]), 0, np.cos(wander[0])]),
}


class Edit(NamedTuple):
    origins: Origins
    factors: np.ndarray  # on the old values
    new_values: Values | None = None
    reward_factor: float = 1.0
    reward_shift: float = 0.0

    @classmethod
    def draw(cls, kind: str, width: int, rng: random.Random) -> "Edit":
        count, same = rng.randint(1, min(_MAX_VALUES, width // 2)), cls(edited(width), np.ones(width))
        start = rng.randint(0, width - count)
        if kind in ("insert", "stated", "miscounted"):
            start, size, raw = (
                rng.randint(0, width),
                10 ** rng.uniform(-0.7, 1),
                rng.choice(_NEW_VALUES[count]),
            )
            values = _UNIT_VALUES[count] if rng.random() < 0.35 else lambda *draws: size * raw(*draws)
            return same._replace(origins=edited(width, added=range(start, start + count)), new_values=values)
        if kind == "remove":
            return same._replace(origins=edited(width, removed=range(start, start + count)))
        if kind == "swap":
            first = rng.randint(0, width - 2 * count)
            second, order = rng.randint(first + count, width - count), list(range(width))
            for item in range(count):
                order[first + item], order[second + item] = second + item, first + item
            return same._replace(origins=tuple(order))
        if kind == "rescale":
            same.factors[start : start + count] = rng.choice([1 / 100, 1 / 16, 1 / 8, 10, 57.3])
        if kind == "rewards":
            return rng.choice([same._replace(reward_factor=0.1), same._replace(reward_shift=-0.05)])
        return same


class EditedVector:
    """It changes the last sensor of each message."""

    def __init__(self, edit: Edit, seed: int) -> None:
        self._edit, self._rng = edit, np.random.default_rng(seed)
        self._states: dict[int, np.ndarray] = {}  # by agent: its wander, and its episode's draw
        self._is_new = np.array([origin is None for origin in edit.origins])
        self._kept = [origin for origin in edit.origins if origin is not None]

    def apply(self, decisions: DecisionSteps, ended: TerminalSteps) -> None:
        for steps in (ended, decisions):
            values = np.zeros((len(steps), len(self._is_new)), np.float32)
            values[:, ~self._is_new] = (steps.obs[-1] * self._edit.factors)[:, self._kept]
            for row, agent in enumerate(steps.agent_id.tolist() if self._edit.new_values else ()):
                state = self._states.setdefault(agent, self._rng.standard_normal((2, _MAX_VALUES)))
                state[0] = 0.98 * state[0] + 0.2 * self._rng.standard_normal(_MAX_VALUES)
                values[row, self._is_new] = self._edit.new_values(*state)  # type: ignore[misc]
                if steps is ended:
                    del self._states[agent]
            steps.obs[-1] = values
            steps.reward = steps.reward * self._edit.reward_factor + self._edit.reward_shift
