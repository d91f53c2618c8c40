"""Which way round the block an exported model goes in the Routes scene."""

import random
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlagents_transfer.model.unity_model import UnityModel
from mlagents_transfer.scene.spec import Actions, SensorSpec, behavior_spec
from mlagents_transfer.sim.scene import Action, Context
from mlagents_transfer.sim.scenes.routes import DEPTH, Walker

_EPISODES = 40
_SURE = 0.9  # of the episodes


class Play(NamedTuple):
    route: str  # left, right, or mixed if it takes neither nearly always
    mean_return: float


def play(path: Path) -> Play:
    model, walker = UnityModel(path), Walker(Context(rng=random.Random(0)))
    spec = behavior_spec([SensorSpec("", (2,), False)], Actions(0, tuple(walker.behavior.branches)))
    total, sides = 0.0, []
    for _ in range(_EPISODES):
        walker.begin()
        side = ""
        for _ in range(walker.max_steps):
            chosen = model.act(spec, [np.array(walker.observe(), np.float32)])[0]
            reward, has_arrived = walker.act(Action([], chosen.discrete[0].tolist()))
            total += reward
            if 0 < walker.y < DEPTH:
                side = "left" if walker.x < 0 else "right"
            if has_arrived:
                sides.append(side)
                break
    routes = (side for side in ("left", "right") if sides.count(side) >= _SURE * _EPISODES)
    return Play(next(routes, "mixed"), total / _EPISODES)
