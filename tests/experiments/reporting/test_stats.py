import numpy as np
import pytest
from scipy import stats

from mlagents_transfer.experiments.reporting.stats import interval, intervals

TRIALS = 1000

POPULATIONS = {
    "normal": lambda rng, shape: rng.normal(50, 10, shape),
    "skewed": lambda rng, shape: 100 - rng.exponential(15, shape),
    "learns or not": lambda rng, shape: np.where(rng.random(shape) < 0.5, 90, 20) + rng.normal(0, 2, shape),
}


def clear_share(first, second):
    _, low, high = intervals(first, minus=second)
    return np.mean((low > 0) | (high < 0))


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("population", POPULATIONS)
def test_identical_arms_differ_about_one_time_in_twenty(population, seeds):
    first, second = POPULATIONS[population](np.random.default_rng(1), (2, TRIALS, seeds))
    assert 0.01 < clear_share(first, second) < 0.07


def test_a_plain_percentile_bootstrap_would_be_overconfident():
    samples = POPULATIONS["normal"](np.random.default_rng(1), (2, TRIALS, 3))
    low, high = stats.bootstrap(
        tuple(samples),
        lambda a, b, axis: a.mean(axis) - b.mean(axis),
        axis=-1,
        method="percentile",
        n_resamples=500,
        random_state=0,
    ).confidence_interval
    assert np.mean((low > 0) | (high < 0)) > 0.15


def test_a_large_difference_is_found_with_five_seeds():
    first, second = POPULATIONS["normal"](np.random.default_rng(2), (2, TRIALS, 5))
    assert clear_share(first + 30, second) > 0.95


def test_the_interval_of_a_mean_covers_it():
    _, low, high = intervals(POPULATIONS["normal"](np.random.default_rng(3), (TRIALS, 3)))
    assert 0.93 < np.mean((low < 50) & (high > 50)) < 0.97


def test_symmetric_values_give_students_interval():
    # The standard error is 1 / sqrt(3), and t is 4.303 at two degrees of freedom.
    assert interval([1, 2, 3]) == pytest.approx((2, 2 - 2.484, 2 + 2.484), abs=1e-3)


def test_the_interval_leans_towards_an_outlier():
    mean, low, high = interval([99, 100, 98, 100, 20])
    assert mean - low > 1.5 * (high - mean)


def test_one_value_has_no_interval():
    result = interval([5], minus=[1, 2, 3])
    assert (result.mean, result.sign) == (3, 0)
    assert np.isnan([result.low, result.high]).all()


@pytest.mark.parametrize(("value", "sign"), [(100, 0), (100.00001, 0), (101, 1), (99, -1)])
def test_seeds_that_all_score_the_same(value, sign):
    assert interval([value] * 3, minus=[100] * 3).sign == sign
