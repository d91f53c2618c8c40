import dataclasses
import math

import numpy as np
import pytest

from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting import wording
from mlagents_transfer.experiments.reporting.measures import Measures, measure
from mlagents_transfer.experiments.reporting.plots import curves_svg
from mlagents_transfer.experiments.reporting.runs import Curve, SourceLevel
from mlagents_transfer.experiments.reporting.summary import Verdict, summarize

RAMP = np.arange(10.0, 101, 10)


@pytest.fixture
def arm(make_run):
    return lambda name, curve, seeds=3: [make_run(name, curve + seed, seed) for seed in range(seeds)]


def test_measures_of_a_ramp(make_run):
    assert measure(make_run("a", RAMP).curve, 1000, 65) == Measures(10, 55, 100, 700, 14)


@pytest.mark.parametrize(
    ("returns", "step"),
    [([1, 0.2, 0.5, 1], 400), ([1, 1, 0.2, 1], 100), ([1, 1, 0.2, *[1] * 27], 400), ([0, 1, 0.2, 1], 200)],
    ids=["a lucky summary", "a later dip", "two lucky summaries", "an ordinary start"],
)
def test_the_quick_successes_that_open_a_run_do_not_reach_the_threshold(make_run, returns, step):
    curve = make_run("a", np.array(returns)).curve
    assert measure(curve, curve.total_steps, 0.9).steps_to_threshold == step


def test_nothing_after_the_horizon_counts_but_the_runs_own_final_return(make_run):
    assert measure(make_run("a", RAMP).curve, 500, 65) == Measures(10, 30, RAMP[-1], None, None)


def test_steps_without_a_finished_episode_still_count():
    curve = Curve(np.array([300.0, 400]), np.array([1.0, 11]), np.array([3.0, 4]), 500, 5, 11)
    assert measure(curve, 500, 10) == Measures(1, (3 * 1 + 2 * 11) / 5, 11, 400, 4)


@pytest.mark.parametrize(
    ("shift", "headline"),
    [
        (20, "Transfer helped, compared with scratch."),
        (-20, "Transfer hurt, compared with scratch."),
        (1, "No clear difference between transfer and scratch."),
        (0, "No clear difference between transfer and scratch."),
    ],
)
def test_verdicts(arm, shift, headline):
    summary = summarize(arm("scratch", RAMP) + arm("transfer", RAMP + shift))
    assert wording.headline(summary) == headline
    assert summary.contrasts[0].difference("mean_return").mean == pytest.approx(shift)


def test_noisy_curves_of_identical_arms_rarely_get_a_verdict(make_run):
    rng = np.random.default_rng(0)

    def runs(name):
        onsets = rng.lognormal(2, 0.4, 3)
        return [make_run(name, 100 / (1 + np.exp(t - np.arange(20))) + rng.normal(0, 3, 20)) for t in onsets]

    verdicts = [summarize(runs("transfer") + runs("scratch")).contrasts[0].verdict for _ in range(300)]
    assert 0.92 < verdicts.count(Verdict.UNCLEAR) / len(verdicts) < 1


@pytest.mark.parametrize("seeds", [1, 2])
def test_too_few_seeds_give_no_verdict(arm, seeds):
    summary = summarize(arm("transfer", RAMP + 1000, seeds) + arm("scratch", RAMP, 5))
    assert wording.headline(summary) == f"No verdict: it takes at least 3 seeds an arm, not {seeds}."
    assert "nan" not in wording.terminal_text(summary)


def test_a_failed_run_is_counted_and_withholds_the_verdict(arm, make_run):
    failed = make_run("transfer", [5], 9, status="failed", error="exit status 1")
    summary = summarize([*arm("transfer", RAMP + 50, 4), failed, *arm("scratch", RAMP)], threshold=60)
    assert summary.horizon == 1000
    text = wording.terminal_text(summary)
    assert "No verdict: 1 of 5 runs of transfer failed." in text
    assert "transfer, seed 9, failed: exit status 1" in text
    assert "4 of 5" in text


def test_runs_that_never_reach_the_threshold_are_counted(make_run):
    def runs(name, reaching):
        return [make_run(name, RAMP if seed < reaching else RAMP / 10, seed) for seed in range(3)]

    summary = summarize(runs("most", 2) + runs("one", 1), threshold=40)
    most, one = summary.arms.values()
    assert (most.reached, most.median("steps_to_threshold")) == (2, 400)
    assert (one.reached, one.median("steps_to_threshold")) == (1, math.inf)
    assert one.interval("steps_to_threshold").mean == (400 + 1000 + 1000) / 3
    cells = [cell.text for cell in wording.speed_table(summary)[2]]
    assert cells == ["one", "1 of 3", "not reached", "not reached", "over 800"]


def test_a_head_start_that_ends_lower_says_so(arm):
    summary = summarize(arm("transfer", np.full(10, 75.0)) + arm("scratch", RAMP))
    assert summary.contrasts[0].verdict is Verdict.BETTER
    assert "Its final return, though, was lower." in wording.evidence(summary)


def test_the_default_threshold_suits_negative_returns(arm):
    assert summarize(arm("a", RAMP - 210, 1) + arm("b", RAMP - 200, 1)).threshold == pytest.approx(-120)


def test_runs_of_unequal_length_are_cut_to_the_shortest(arm):
    summary = summarize(arm("transfer", RAMP) + arm("scratch", RAMP[:5]))
    assert summary.contrasts[0].verdict is Verdict.UNCLEAR
    assert "first 500 steps" in wording.notes(summary)[0]


def test_different_behaviours_get_no_verdict(make_run):
    summary = summarize(
        [make_run(name, RAMP + seed, seed, behavior=name) for name in "ab" for seed in range(3)]
    )
    assert "different behaviours" in wording.headline(summary)


def test_transfer_is_also_held_against_each_control(arm):
    runs = arm("stock", RAMP) + arm("scratch", RAMP) + arm("transfer", RAMP)

    def pairs(baseline):
        return [(c.arm.name, c.other.name) for c in summarize(runs, baseline).contrasts]

    assert pairs(None) == [("transfer", "scratch"), ("stock", "scratch"), ("transfer", "stock")]
    assert pairs("stock")[0] == ("transfer", "stock")
    with pytest.raises(UserError, match="not one of the arms: stock, scratch, transfer"):
        pairs("other")


def from_source(runs, final, start=0):
    return [dataclasses.replace(run, has_source=True, source_level=SourceLevel(start, final)) for run in runs]


# Scratch starts at 11, and transfer goes from 31 to 121.
@pytest.mark.parametrize(
    ("source", "ending"),
    [
        (5, "."),
        (50, "."),
        (52, ", but it started at 31.0, far below the source's 52.0, and only later recovered to 121."),
        (230, ", but it started at 31.0, far below the source's 230, and only later recovered to 121."),
        (232, ", but it ended at 121, far below the source's 232."),
    ],
)
def test_the_verdict_says_when_most_of_the_skill_was_lost(arm, source, ending):
    summary = summarize(from_source(arm("transfer", RAMP + 20), source) + arm("scratch", RAMP))
    assert wording.headline(summary) == f"Transfer helped, compared with scratch{ending}"


def test_without_a_fresh_arm_the_beginner_is_the_sources_own_start(arm):
    kept = from_source(arm("other", np.full(10, -41.0)), -10, start=-100)
    lost = from_source(arm("transfer", np.full(10, -61.0)), -10, start=-100)
    sentence = "The arm transfer ended at -60.0, far below the source's -10.0."
    assert wording.headline(summarize(lost + kept)) == f"Transfer hurt, compared with other. {sentence}"
    assert wording.notes(summarize(lost + kept)) == []
    assert wording.notes(summarize(lost + kept, baseline="transfer")) == [sentence]


def test_the_curves_show_the_sources_level(arm):
    assert b"source: 500" in curves_svg(summarize(from_source(arm("transfer", RAMP), 500)), "steps")
    assert b"source:" not in curves_svg(summarize(arm("transfer", RAMP)), "steps")
