"""What each of Forager's actions does to the world's controls."""

from collections.abc import Sequence

import numpy as np

from mlagents_transfer.sim.scene import Action

# What each option, or a continuous action at 1, adds to the push ahead, the push right and the turn right.
_EFFECTS = {
    "nothing": (0, 0, 0),
    "back": (-0.5, 0, 0),
    "forward": (1, 0, 0),
    "sprint": (1.1, 0, 0),
    "lean": (0.02, 0, 0),
    "left": (0, 0, -1),
    "half left": (0, 0, -0.5),
    "right": (0, 0, 1),
    "step left": (0, -0.15, 0),
    "step right": (0, 0.15, 0),
    "nudge left": (0, 0, -0.1),
    "nudge right": (0, 0, 0.1),
    "throttle": (0.1, 0, 0),
    "trim": (0, 0, 0.1),
}


class Actuators:
    def __init__(self, branches: Sequence[Sequence[str]], continuous: Sequence[str]) -> None:
        self._branches = [_effects(options) for options in branches]
        self._continuous = _effects(continuous)

    def controls(self, actions: Sequence[Action]) -> np.ndarray:
        """The (agents, 3) controls of `World.step`."""
        amounts = np.array([action.continuous for action in actions]).clip(-1, 1)
        choices = np.array([action.discrete for action in actions])
        controls = amounts @ self._continuous
        for effects, chosen in zip(self._branches, choices.T, strict=True):
            controls += effects[chosen]
        return controls


def _effects(names: Sequence[str]) -> np.ndarray:
    return np.array([_EFFECTS[name] for name in names], float).reshape(-1, 3)
