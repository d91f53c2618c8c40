import pytest

from mlagents_transfer.methods.align.trial import Outcomes
from mlagents_transfer.methods.teach.fade import default_length
from tests.agents import PPO, SAC, build, settings


def test_a_score_is_the_discounted_return():
    outcomes = Outcomes(settings(PPO))  # gamma 0.99
    for _ in range(8):
        assert not outcomes.has(1)
        outcomes.add(64.0, 64, False)
    assert outcomes.has(512) and not outcomes.has(513)
    assert outcomes.score()[:2] == pytest.approx((100, 0))
    outcomes = Outcomes(settings(PPO))
    for reward in (1.0, 3.0):
        outcomes.add(reward, 1, True)
    assert outcomes.score()[:2] == pytest.approx((2, 0.5**0.5))


def test_a_slow_sac_critic_keeps_the_teacher_longer_but_not_to_the_end():
    lengths = [
        default_length(build(SAC, tau=tau, top={"max_steps": steps}).optimizer)
        for tau, steps in ((0.5, 10**7), (0.005, 10**7), (0.005, 1000))
    ]
    assert lengths == pytest.approx([24_000, 480_000, 750], abs=1)
