import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mlagents_transfer.returns.estimate import ERROR_RATE, Comparison, Estimate, Tally, beats, compare

RETURNS = st.lists(st.floats(-1e3, 1e3), max_size=20)


@given(RETURNS, RETURNS)
def test_two_tallies_add_up_to_the_tally_of_all_their_returns(first, second):
    joined, values = Tally.of(first) + Tally.of(second), np.array(first + second)
    assert joined.count == len(values)
    if len(values) > 1:
        expected = (values.mean(), values.std(ddof=1), values.min(), values.max())
        assert (joined.mean, joined.spread, joined.low, joined.high) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("episodes", [12, 50, 1000])
def test_one_look_has_students_bounds(episodes):
    assert Estimate(0, 1, episodes).lowest() == pytest.approx(stats.t.ppf(ERROR_RATE, episodes - 1), rel=0.02)


@pytest.mark.parametrize(
    ("mean", "margin", "answer"),
    [(13, 0, "better"), (7, 0, "worse"), (11, 0, "undecided"), (11, 4, "same"), (13, 1, "undecided")],
)
def test_the_four_answers(mean, margin, answer):
    assert compare(Estimate(mean, 1), Estimate(10), margin) is Comparison(answer)


def test_one_episode_or_none_decides_nothing():
    for returns in ([], [100.0]):
        assert compare(Tally.of(returns).estimate(), Estimate(0)) is Comparison.UNDECIDED


def test_sums_of_32_bit_rewards_are_the_same():
    assert compare(Tally.of([99.99991] * 9).estimate(), Estimate(100)) is Comparison.SAME


@pytest.mark.parametrize("chance", [0.05, 0.5, 0.8, 0.95])
def test_the_error_rate_holds_however_often_one_looks(chance):
    rng, errors = np.random.default_rng(0), 0
    for _ in range(400):
        tally, looks = Tally(), []
        for won in (rng.random(200) < chance).tolist():
            tally.add(won)
            looks.append(
                tally.count % 4 == 0 and beats(tally.estimate([0, 1], is_growing=True), Estimate(chance))
            )
        errors += any(looks)
    assert errors <= 0.02 * 400
