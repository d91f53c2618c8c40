import pytest

from mlagents_transfer.methods.score import Score, Tally
from mlagents_transfer.methods.teach.fade import Fade, default_length
from tests.agents import PPO, SAC, build, settings

GOOD, BAD = Score(5.0, 0.1), Score(2.0, 0.1)


def taught(recall_steps=1000):
    fade = Fade(0, 1000, recall_steps)
    fade.recalled_by(GOOD, 400)
    return fade


def test_a_score_is_the_discounted_return():
    tally = Tally(settings(PPO))  # gamma 0.99
    for _ in range(8):
        assert not tally.has(1)
        tally.add(64.0, 64, False)
    assert tally.has(512) and not tally.has(513)
    assert tally.take() == pytest.approx((100, 0))
    for reward in (1.0, 3.0):
        tally.add(reward, 1, True)
    assert tally.take() == pytest.approx((2, 0.5**0.5))


def test_a_student_that_loses_the_skill_gets_its_teacher_back():
    fade = taught()
    assert not fade.is_over(1500) and fade.weight(1500) == 0
    assert fade.recalled_by(BAD, 1500)
    assert fade.weight(1500) > 0.99 and fade.actor_rate_scale(1749) == 0.5 and fade.weight(2000) == 0
    assert not fade.recalled_by(BAD, 1550)
    assert Fade.from_state(fade.state_dict()) == fade


@pytest.mark.parametrize("score", [Score(4.7, 0.01), Score(2.0, 2.0), Score(9.0, 0.1)])
def test_a_small_drop_an_unsure_one_and_a_gain_recall_nobody(score):
    fade = taught()
    assert not fade.recalled_by(score, 900) and fade.is_over(2000)


def test_the_teacher_leaves_for_good_in_the_end():
    fade = taught()
    assert [fade.recalled_by(BAD, step) for step in range(1000, 3500, 500)] == [True] * 4 + [False]
    assert fade.is_over(3000)


def test_a_short_fade_doubles_at_each_recall_up_to_the_length_of_the_call():
    fade = taught(recall_steps=3000)
    assert not fade.is_over(3999) and fade.is_over(4000)
    assert [fade.recalled_by(BAD, step) and fade.length for step in (3500, 5000, 7000)] == [2000, 3000, 3000]
    assert fade.weight(7000) > 0.99 and fade.weight(8500) == 0


def test_a_slow_sac_critic_keeps_the_teacher_longer_but_not_to_the_end():
    lengths = [
        default_length(build(SAC, tau=tau, top={"max_steps": steps}).optimizer)
        for tau, steps in ((0.5, 10**7), (0.005, 10**7), (0.005, 1000))
    ]
    assert lengths == pytest.approx([40_000, 480_000, 750], abs=1)
