"""What the log says, where the truth is known."""

import random
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.calibration import GRAFT, STUDENT
from benchmarks.simulated import Guesses, Run, Scene, noisy
from mlagents_transfer.returns.estimate import Estimate
from mlagents_transfer.returns.level import Level
from mlagents_transfer.supervision.candidates import Certainty, Outcome
from mlagents_transfer.supervision.commands import RANDOM, Onto, Restart, Rules, Say, Traits


def level(start, final, spread):
    return Level(
        Estimate(final, spread / 10, 100),
        Estimate(start),
        spread,
        (final - spread, final + spread),
        0,
        3e5,
        (9, 10),
    )


def run_of(source, own, random_actions, spread, steps=100_000, traits=GRAFT, **keys):
    skill = own if callable(own) else lambda step: own
    others = {RANDOM: random_actions} | keys.pop("others", {})
    run = Run(Scene(noisy(spread)), 8, Rules(steps), random.Random(0), skill, source, others, **keys)
    run.supervisor.check_transfer(traits)
    return run


def log(run):
    lines = [
        f"{'[WARNING] ' * item.is_warning}{item.text}" for item in run.commands() if isinstance(item, Say)
    ]
    last = run.supervisor.words.last_line(run.supervisor.ending(None), Path("last.onnx"), Path("best.onnx"))
    return "\n".join(lines), last


def test_an_arrival_names_the_level_that_it_measures_from_and_the_last_line_repeats_it():
    said, last = log(run_of(level(2, 10, 1), 10, 2, 1))
    assert "The skill arrived. Its skill is measured from 2.0, where" in said and "WARNING" not in said
    assert "The skill arrived." in last and last.endswith("Put last.onnx in Unity.")


@pytest.mark.parametrize(
    ("source", "own", "spread"),
    [(level(-1000, -900, 10), -1000, 10), (level(-260, 13, 1), 0, 0), (level(1, 1, 0), 0.6, 0)],
    ids=["negative", "zero", "flat record"],
)
def test_an_agent_that_earns_what_random_actions_do_has_no_skill_and_is_not_recommended(source, own, spread):
    said, last = log(run_of(source, own, own, spread))
    assert said.startswith("[WARNING]") and "The skill did not arrive. Random actions have" in said
    assert "Put" not in last and "The skill did not arrive" in last


def test_a_small_but_clear_shortfall_is_not_hidden():
    said, _ = log(run_of(level(-260, 13, 1), 0, -260, 1))
    assert "Most of the skill arrived, but it is clearly below its source. Random actions have -2" in said


def test_a_first_summary_that_was_already_good_does_not_make_a_small_loss_a_lost_skill():
    said, _ = log(run_of(level(90, 100, 1), 89, 0, 1))
    assert "Most of the skill arrived" in said and "did not" not in said


def test_two_thirds_of_the_skill_get_a_warning():
    said, _ = log(run_of(level(0, 21.3, 5), 14.4, 0, 5))
    assert said.startswith("[WARNING]") and "The skill arrived" not in said


def test_new_rewards_are_not_taken_for_a_lost_skill_or_a_kept_one():
    assert "Unless you changed the rewards" in log(run_of(level(0, 20, 5), 2, 0, 0.5))[0]
    assert "If you raised the rewards" in log(run_of(level(0, 20, 5), 60, 0, 20))[0]


def test_no_evidence_is_not_worded_as_success():
    said, last = log(run_of(replace(level(0, 1, 8), steps=1000), 1, 0, 8, steps=20_000))
    assert "arrived" not in said + last


def test_a_failed_transfer_that_has_caught_up_is_recommended():
    _, last = log(run_of(level(0, 10, 1), lambda step: min(step / 5000, 10), 0, 1))
    assert "did not arrive" in last and last.endswith("Put last.onnx in Unity.")


def test_a_guess_that_no_episode_checked_is_shown_in_a_warning():
    run = run_of(level(0, 10, 1), 10, 0, 1, steps=500)
    run.scene = replace(run.scene, endless=1)
    run.supervisor.check.outcome = Outcome(Certainty.UNKNOWN, ["the map"])
    said, last = log(run)
    assert "[WARNING] Agent: the mapping is a guess" in said and "the map" in said and "Put" not in last


@pytest.mark.parametrize(("after", "verdict"), [(10, "The skill arrived"), (1, "did not arrive")])
def test_a_student_is_missed_only_by_episodes_that_began_after_its_teaching(after, verdict):
    run = run_of(
        level(0, 10, 1), lambda step: after * (step >= 20_000), 0, 1, traits=Traits(), taught_until=20_000
    )
    first, second = log(run)[0].splitlines()
    assert "still being taught" in first and verdict in second


def test_a_run_that_ends_in_its_teaching_gives_no_verdict():
    said, _ = log(run_of(level(0, 10, 1), 1, 0, 1, steps=10_000, traits=Traits(), taught_until=20_000))
    assert "ended before its episodes could show" in said and "did not arrive" not in said


@pytest.mark.parametrize(
    ("skills", "traits", "is_dropped"),
    [
        ([0, 0], GRAFT, True),
        ([-9, 0], GRAFT, True),
        ([-9, 3], GRAFT, False),
        ([0, 0], STUDENT, True),
    ],
)
def test_which_source_is_dropped_when_random_actions_earn_0(skills, traits, is_dropped):
    run = run_of(level(0, 10, 1), skills[0], 0, 1, traits=traits, others=dict(enumerate(skills)))
    run.supervisor.check.begin_search(Guesses(skills))
    restarts = [command.onto for command in run.commands() if isinstance(command, Restart)]
    assert (Onto.SCRATCH in restarts) == is_dropped
