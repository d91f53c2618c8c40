import pytest

from mlagents_transfer.sim.scene import Action
from tests.sim.driving import make_scene

LEFT, RIGHT, UP = 1, 2, 3


def walk(moves):
    scene = make_scene("Routes", agents=1)
    scene.reset()
    reports = [scene.step({0: Action((), (move,))})[0] for move in moves]
    return sum(report.reward for report in reports), reports[-1].done


def test_both_routes_are_equally_good_and_none_leads_through_the_block():
    for out, back in ((LEFT, RIGHT), (RIGHT, LEFT)):
        assert walk([out] * 4 + [UP] * 4 + [back] * 4) == (pytest.approx(1.76), True)
    assert walk([UP] * 12) == (pytest.approx(-0.24), False)
