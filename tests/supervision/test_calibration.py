"""A quick, seeded part of the calibration benchmark, and the cases that once gave false statements."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import calibration
from benchmarks.calibration import GRAFT, SCENES, STUDENT
from benchmarks.simulated import Guesses, Run, Scene, noisy, source_level, wins
from mlagents_transfer.supervision.arrival import FAILURES, Verdict
from mlagents_transfer.supervision.commands import BEST, KeepBest, Restart, RestoreActor, Rules, Say, Stop


def verdicts(scene, skill, runs, agents=8):
    rng = random.Random(0)
    return [calibration.transfer(scene, agents, rng, skill)["verdict"] for _ in range(runs)]


def kinds(run):
    return [type(command) for command in run.commands()]


@pytest.mark.parametrize("name", ["spread 50%", "spread 150%", "rare rewards", "short wins", "short source"])
def test_a_skill_that_lacks_a_quarter_never_arrives_and_a_whole_one_is_seldom_missed(name):
    assert Verdict.ARRIVED not in verdicts(SCENES[name], 0.75, 40)
    assert sum(verdict in (*FAILURES, Verdict.MOST_ONLY) for verdict in verdicts(SCENES[name], 1, 50)) <= 1


@pytest.mark.parametrize("name", ["spread 0", "spread 50%", "short failures", "some endless", "all endless"])
@pytest.mark.parametrize("agents", [1, 512])
def test_an_arrival_and_a_loss_are_told(name, agents):
    assert verdicts(SCENES[name], 1, 10, agents).count(Verdict.ARRIVED) >= 7
    assert set(verdicts(SCENES[name], 0.2, 10, agents)) <= {Verdict.LOST, Verdict.FAR_BELOW}


def test_another_lesson_is_not_compared():
    assert set(verdicts(SCENES["curriculum"], 1, 5)) == {Verdict.NO_LEVEL}


def test_an_unchanging_agent_is_not_rolled_back_in_a_million_steps_and_its_best_is_not_lucky():
    rng = random.Random(0)
    runs = [calibration.training(Scene(noisy(0.3)), 8, rng) for _ in range(20)]
    assert not any(run["rolled back"] or run["stopped"] or run["best named"] for run in runs)
    biases = [run["bias"] for run in runs]
    assert abs(np.mean(biases)) < 2.5 * np.std(biases) / len(runs) ** 0.5


def test_a_gain_is_kept_whole():
    run = Run(
        Scene(noisy(0.3)), 8, Rules(10**6, may_hold=True), random.Random(0), lambda step: 1 + step / 2e6
    )
    assert RestoreActor not in kinds(run)
    assert run.supervisor.progress.best.step > 700_000


def test_a_collapse_is_rolled_back_once_and_the_best_model_is_named():
    run = Run(
        Scene(noisy(0.3)), 8, Rules(300_000, may_hold=True), random.Random(0), lambda step: step < 150_000
    )
    assert kinds(run).count(RestoreActor) == 1
    ending = run.supervisor.ending(None)
    assert ending.best.step < 150_000 and ending.best_and_last is not None


@pytest.mark.parametrize(("goal", "stops"), [(0.95, 0), (0.6, 50)])
def test_four_wins_in_five_reach_only_a_lower_goal(goal, stops):
    rng, rules = random.Random(0), Rules(20_000, stop_return=goal)
    assert (
        sum(Stop in kinds(Run(wins(0, 0.8, 50, 50), 8, rules, rng, lambda step: 1)) for _ in range(50))
        == stops
    )


def test_a_rate_stops_a_run_only_once_its_episodes_have_had_time_to_end():
    run = Run(SCENES["all endless"], 8, Rules(10**6, stop_return=2), random.Random(0), lambda step: 1)
    next(command for command in run.commands() if isinstance(command, Stop))
    assert 80_000 <= run.step < 90_000


def test_the_winner_of_a_search_is_played_again():
    rng = random.Random(0)
    searches = [calibration.search(SCENES["spread 50%"], 8, rng) for _ in range(30)]
    assert sum(search["is_right"] for search in searches) >= 24
    assert all(search["is_right"] for search in searches if search["verdict"] is Verdict.ARRIVED)


@pytest.mark.parametrize(("skill", "arrivals"), [(0.68, range(1)), (1, range(14, 21))], ids=["38%", "50%"])
def test_a_student_arrives_only_if_it_wins_about_half_of_its_games(skill, arrivals):
    rng = random.Random(0)
    found = [calibration.student_against_source(8, rng, skill)["verdict"] for _ in range(20)]
    assert found.count(Verdict.ARRIVED) in arrivals


def test_self_play_keeps_the_model_from_before_a_collapse():
    rules, scene = Rules(100_000, is_contest=True), Scene(calibration.game)
    run = Run(scene, 8, rules, random.Random(0), lambda step: step < 50_000, others={BEST: 1.0})
    assert KeepBest in kinds(run)
    ending = run.supervisor.ending(None)
    assert ending.best.step < 50_000 and ending.best_and_last is not None


def decisions(name, skill, traits, seed, shift=0.0, scale=1.0):
    scene, rng = replace(SCENES[name], shift=shift * scale, scale=scale), random.Random(seed)
    rules = Rules(
        150_000, stop_return=scene.reward(0.9), stop_patience=80_000, may_hold=True, may_freeze=True
    )
    skills = [skill * 0.8 ** abs(guess - 3) for guess in range(8)]
    run = Run(scene, 8, rules, rng, lambda step: skills[0], source_level(scene, rng), dict(enumerate(skills)))
    run.supervisor.check_transfer(traits).begin_search(Guesses(skills))
    found = [
        (
            run.step,
            type(item),
            item if isinstance(item, Restart) else isinstance(item, Say) and item.is_warning,
        )
        for item in run.commands()
    ]
    return found, run.supervisor.check.verdict, run.supervisor.hold.is_on


@settings(max_examples=25)
@given(
    st.sampled_from(["spread 50%", "spread 150%", "skewed", "short source", "rising source"]),
    st.sampled_from([0.2, 0.75, 1.0]),
    st.sampled_from([GRAFT, STUDENT]),
    st.integers(0, 1000),
    st.floats(-20, 20),
    st.floats(1e-4, 1e4),
)
def test_a_shift_or_a_scale_of_all_returns_changes_no_decision(name, skill, traits, seed, shift, scale):
    assert decisions(name, skill, traits, seed, shift, scale) == decisions(name, skill, traits, seed)
