import random

import numpy as np
import pytest

from benchmarks.direct import DirectScene
from mlagents_transfer.sim.player import build_scene
from mlagents_transfer.sim.scene import Action, Context
from mlagents_transfer.sim.scenes.forager_world import BLUE, RED

STILL = Action([], [0, 0, 0])


def started(name, agents, *edits):
    """Far from each other and from the objects."""
    scene = build_scene(Context(name, agents, edits=edits, rng=random.Random(0)))
    scene.reset()
    scene.world.objects[:] = [0, 3, 6, 9]
    scene.world.position[:] = 5j
    return scene


def touch(scene, agent, kind):
    scene.world.position[agent] = scene.world.objects[agent, kind]
    return {
        report.agent: (report.done, report.group_reward)
        for report in scene.step(dict.fromkeys(range(9), STILL))
    }


def test_one_dies_so_that_the_others_escape():
    scene = started("Dungeon", 2, "add-teammate")
    assert touch(scene, 0, BLUE) == dict.fromkeys(range(3), (False, 0))
    scene.world.position[0] = 5j
    assert touch(scene, 1, RED) == {0: (False, 0), 1: (True, 0), 2: (False, 0)}
    assert touch(scene, 2, BLUE) == {0: (True, 1), 2: (True, 1)}
    assert touch(scene, 0, BLUE) == dict.fromkeys(range(3), (False, 0))


@pytest.mark.parametrize(("kind", "result"), [(RED, 1), (BLUE, -1)])
def test_a_race_has_a_winner_and_a_loser_and_leaves_other_arenas_alone(kind, result):
    reports = touch(started("Race", 8), 3, kind)
    assert [reports[agent] for agent in range(8)] == [(True, -result)] * 2 + [(True, result)] * 2 + [
        (False, 0)
    ] * 4


def test_nobody_decides_a_game_that_times_out_and_stacks_start_anew():
    scene = DirectScene(["--scene", "Race", "--agents", "4", "--edit", "stack-rays"], 0)
    steps = scene.reset()
    for _ in range(80):
        steps = scene.step({name: scene.specs[name].action_spec.empty_action(2) for name in steps})
    assert list(steps) == ["Race?team=0", "Race?team=1"]
    assert all(ended.interrupted.all() and not ended.group_reward.any() for _, ended in steps.values())
    decisions = scene.step({})["Race?team=1"][0]
    assert decisions.group_id == [2, 2] and np.flatnonzero(decisions.obs[0].any(0)).min() >= 70
