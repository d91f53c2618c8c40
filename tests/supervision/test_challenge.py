"""When a challenger trains, for how long, and who wins. The source took 100,000 steps to earn 10."""

import random
from dataclasses import replace

import pytest

from benchmarks.simulated import Scene, noisy, source_level
from mlagents_transfer.supervision.commands import (
    BeginChallenge,
    EndChallenge,
    Lesson,
    Probation,
    Rules,
    Status,
    Traits,
)
from mlagents_transfer.supervision.supervisor import Supervisor

MAX_STEPS, LENGTH = 200_000, 250


def run(agent, challenger=None, stand_in=None, seed=0, is_flat=False, traits=None, **status):
    """Each player gives its return, its use of new inputs and its likeness to the agent, from its own steps.

    Returns each event with its step. A challenger's end is whether it won.
    """
    rng = random.Random(seed)
    level = replace(source_level(Scene(noisy(0.2), scale=10), rng), steps=100_000, is_flat=is_flat)
    supervisor = Supervisor("Agent", Rules(MAX_STEPS, may_hold=True, may_challenge=True), level)
    if traits:
        supervisor.check_transfer(traits)
    found, player, began = [], agent, 0
    for step in range(LENGTH, MAX_STEPS + 1, LENGTH):
        mean, use, *likeness = player(step - began)
        supervisor.ledger.player("agent", 0, supervisor.player)
        supervisor.ledger.earn("agent", rng.gauss(mean, 2), steps=LENGTH)
        supervisor.ledger.end({"agent": 0})
        now = Status(step, has_skill=True, is_free=True, input_use=use, likeness=next(iter(likeness), None))
        now = now._replace(look_alike=stand_in and "column 3", **status)
        for command in supervisor.review(now, is_last=step == MAX_STEPS):
            if isinstance(command, BeginChallenge):
                player, began = stand_in if command.is_stand_in else challenger, step
                found.append(("stand-in" if command.is_stand_in else "loosened", step))
            elif isinstance(command, EndChallenge):
                player, began = (player, began) if command.keeps_challenger else (agent, 0)
                found.append((command.keeps_challenger, step))
    return [event for event, _ in found], [step for _, step in found]


def unused(step):
    return 10, 0.05


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("stand_in", [None, lambda age: (2, 0.9)], ids=["unlike the old ones", "alike"])
def test_an_input_that_is_of_no_use_costs_under_a_tenth_of_the_run(seed, stand_in):
    events, steps = run(unused, lambda age: (age / 10_000, 0.05, 0.9), stand_in, seed)
    assert events == ["stand-in", False] * bool(stand_in) + ["loosened", False]
    assert sum(steps[1::2]) - sum(steps[::2]) < MAX_STEPS / 10


@pytest.mark.parametrize(
    ("mean", "is_flat", "has_additions", "is_at_once"),
    [(10, True, False, True), (10, False, False, False), (10, True, True, False), (6, True, False, False)],
    ids=["on its plateau", "it was still learning", "the edit added something", "the scene is harder"],
)
def test_a_plateau_that_the_source_has_shown_is_not_waited_for_again(
    mean, is_flat, has_additions, is_at_once
):
    agent = lambda step: (mean, None)  # noqa: E731
    events, steps = run(agent, lambda age: (0, None), is_flat=is_flat, has_additions=has_additions)
    assert events[0] == "loosened" and (steps[0] < 10_000) == is_at_once


def test_a_verdict_that_is_slow_to_come_keeps_it_waiting_for_a_tenth_of_the_run_only():
    players = (lambda step: (8.3, None)), (lambda age: (0, None))
    flat, rising = (run(*players, is_flat=x, traits=Traits(acts_as_source=True))[1][0] for x in (True, False))
    assert MAX_STEPS / 10 <= flat < MAX_STEPS / 8 < rising


def test_a_stand_in_that_pays_takes_over_at_once_and_is_the_last():
    events, steps = run(unused, stand_in=lambda age: (20, 0.9))
    assert events == ["stand-in", True] and steps[1] < 6000


def test_a_challenger_that_takes_up_the_new_input_gets_time_and_takes_over():
    events, steps = run(unused, lambda age: (min(age / 3000, 20), 0.9))
    assert events == ["loosened", True] and 30_000 < steps[1] - steps[0] < 50_000


@pytest.mark.parametrize("top", [1, 9.5])
def test_one_that_is_not_clearly_better_loses_before_the_runs_last_tenth(top):
    events, steps = run(unused, lambda age: (min(age / 3000, top), 0.9))
    assert events == ["loosened", False] and steps[1] <= (0.4 if top == 1 else 0.8) * MAX_STEPS


def test_a_fall_while_new_inputs_are_taken_up_calls_for_one_at_once():
    events, steps = run(lambda step: (10 if step < 3000 else 3, 0.4), lambda age: (20, 0.9))
    assert events == ["loosened", True] and steps[0] < 8000


def test_after_a_fall_a_challenger_must_beat_the_agent_as_it_was():
    assert run(lambda step: (10 if step < 3500 else 3, 0.4), lambda age: (7, 0.9))[0] == ["loosened", False]


@pytest.mark.parametrize(
    ("agent", "status"),
    [
        (lambda step: (10 + step / 5000, 0.4), {}),
        (unused, {"is_free": False}),
        (unused, {"lesson": Lesson({"level": 0}, is_last=False)}),
    ],
    ids=["it uses the input and gains", "it is being taught", "a curriculum goes on"],
)
def test_no_challenger_trains(agent, status):
    assert run(agent, **status)[0] == []


@pytest.mark.parametrize(
    ("challenger", "wins"),
    [
        (lambda age: (min(age / 3000, 20), None, 0.3), True),
        (lambda age: (min(age / 3000, 10), None, 0.9), False),
        (lambda age: (-age / 10_000, None, 0.3), False),
    ],
    ids=["it relies on other inputs", "it learns the old habit again", "it learns nothing"],
)
def test_a_run_that_has_levelled_off_gets_one_without_any_new_input(challenger, wins):
    events, steps = run(lambda step: (10, None), challenger)
    assert events == ["loosened", wins] and (wins or steps[1] - steps[0] < MAX_STEPS / 10)


def test_sac_keeps_its_actor_until_its_source_has_had_a_score_and_saves_that_until_it_has_gained():
    supervisor = Supervisor("Agent", Rules(MAX_STEPS, may_freeze=True, may_challenge=True))
    frozen, probations = [], {}
    for step in range(LENGTH, 60 * LENGTH, LENGTH):
        supervisor.ledger.player("agent", 0, supervisor.player)
        supervisor.ledger.earn("agent", step % 7 + 20 * (step > 40 * LENGTH), steps=LENGTH)
        supervisor.ledger.end({"agent": 0})
        commands = supervisor.review(Status(step, acts_as_source=True, input_use=0.0))
        probations |= {item.is_on: step // LENGTH for item in commands if isinstance(item, Probation)}
        frozen.append(supervisor.freezes_actor)
    assert frozen == [True] * 12 + [False] * 47 and probations[True] == 13 and 40 < probations[False] < 50
