import numpy as np
import pytest

from mlagents_transfer.errors import UserError
from mlagents_transfer.sim.player import build_scene
from mlagents_transfer.sim.scene import Action, Context
from mlagents_transfer.sim.scenes.courier import EPISODE_STEPS

PARCEL = [6, 7, 8]


def play(*edits, steps=EPISODE_STEPS, goal=PARCEL):
    """Each agent runs to where these columns point. Returns each step's reports."""
    context = Context("Courier", edits=edits)
    scene = build_scene(context)
    context.rng.seed(0)
    messages = [scene.reset()]
    for _ in range(steps):
        offsets = {item.agent: np.take(item.obs[0], goal[::2]) for item in messages[-1] if not item.done}
        messages.append(scene.step({agent: Action([], [*(1 + (x > 0)), 0]) for agent, x in offsets.items()}))
    return messages


def columns(messages):
    return np.array([item.obs[0] for message in messages for item in message])


def returns(messages):
    return np.sum([[item.reward for item in message[:8]] for message in messages], axis=0)


def test_it_has_raw_values_long_episodes_and_noisy_returns():
    messages = play()
    values, earned = columns(messages), returns(messages)
    assert values.shape[1] == 41 and np.abs(values).max() > 10 and np.sum(values.std(0) == 0) >= 10
    assert [step for step, message in enumerate(messages) if message[0].done] == [EPISODE_STEPS]
    assert earned.min() > 5 and earned.std() > 0.2 * earned.mean()


@pytest.mark.parametrize(
    ("edit", "goal", "old", "new"),
    [
        ("insert-vector", [9, 10, 11], range(41), [*range(6), *range(9, 44)]),
        ("insert-value", PARCEL, range(41), [*range(9), *range(10, 42)]),
        ("remove-vector", [3, 4, 5], [*range(3), *range(6, 41)], range(38)),
        ("move-vector", [3, 4, 5], range(41), [0, 1, 2, 6, 7, 8, 3, 4, 5, *range(9, 41)]),
    ],
)
def test_an_edit_moves_columns_and_nothing_else(edit, goal, old, new):
    np.testing.assert_array_equal(
        columns(play(edit, steps=50, goal=goal))[:, new], columns(play(steps=50))[:, old]
    )


def test_edits_of_units_rewards_and_max_step():
    plain = play(steps=50)
    np.testing.assert_allclose(
        16 * columns(play("rescale-value", steps=50))[:, PARCEL], columns(plain)[:, PARCEL]
    )
    np.testing.assert_allclose(returns(play("scale-rewards", steps=50)), 0.1 * returns(plain))
    np.testing.assert_allclose(returns(play("shift-rewards", steps=50)), returns(plain) - 10)
    assert not any(item.done for message in play("endless", steps=EPISODE_STEPS + 1) for item in message)
    with pytest.raises(UserError, match="insert-vector"):
        play("add-tag")


def test_the_old_goal_still_pays_and_the_richer_one_pays_more():
    old, richer = (returns(play("richer-goal", goal=goal)).mean() for goal in (PARCEL, [41, 42, 43]))
    assert 10 < old < richer / 1.5
