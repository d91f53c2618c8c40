"""When a challenger trains, for how long, and who wins. The source took 100,000 steps to earn 10."""

import random
from dataclasses import replace

import pytest

from benchmarks.simulated import Scene, noisy, source_level
from mlagents_transfer.supervision.commands import (
    BeginChallenge,
    EndChallenge,
    Lesson,
    RestoreActor,
    Rules,
    Status,
)
from mlagents_transfer.supervision.supervisor import Supervisor

MAX_STEPS, LENGTH = 200_000, 250


def run(agent, challenger=None, max_steps=MAX_STEPS, seed=0, **status):
    """Each player gives its return and its use of new inputs, from its own steps. Returns {command: step}."""
    rng = random.Random(seed)
    level = replace(source_level(Scene(noisy(0.2), scale=10), rng), steps=100_000)
    supervisor = Supervisor("Agent", Rules(max_steps, may_hold=True, may_challenge=True), level)
    found, began = {}, None
    for step in range(LENGTH, max_steps + 1, LENGTH):
        mean, use = agent(step) if began is None else challenger(step - began)
        supervisor.ledger.player("agent", 0, supervisor.player)
        supervisor.ledger.earn("agent", rng.gauss(mean, 2), steps=LENGTH)
        supervisor.ledger.end({"agent": 0})
        now = Status(step, has_skill=True, is_free=True, input_use=use)._replace(**status)
        for command in supervisor.review(now, is_last=step == max_steps):
            if isinstance(command, BeginChallenge | EndChallenge | RestoreActor):
                name = (
                    type(command).__name__
                    if not isinstance(command, EndChallenge)
                    else command.keeps_challenger
                )
                assert name not in found
                found[name] = step
                began = (
                    step
                    if isinstance(command, BeginChallenge)
                    else began
                    if command[0:1] == (True,)
                    else None
                )
    return found


def unused(step):
    return 10, 0.05


@pytest.mark.parametrize("seed", range(10))
def test_an_input_that_is_of_no_use_costs_under_a_tenth_of_the_run(seed):
    found = run(unused, lambda age: (age / 10_000, 0.05), seed=seed)
    assert (
        found.keys() == {"BeginChallenge", False} and found[False] - found["BeginChallenge"] < MAX_STEPS / 10
    )


def test_a_challenger_that_takes_up_the_new_input_gets_time_and_takes_over():
    found = run(unused, lambda age: (min(age / 3000, 20), 0.9))
    assert (
        found.keys() == {"BeginChallenge", True} and 30_000 < found[True] - found["BeginChallenge"] < 50_000
    )


@pytest.mark.parametrize("top", [1, 9.5])
def test_one_that_is_not_clearly_better_loses_before_the_runs_last_tenth(top):
    found = run(unused, lambda age: (min(age / 3000, top), 0.9))
    assert True not in found and found[False] <= (0.4 if top == 1 else 0.8) * MAX_STEPS


def test_a_fall_while_new_inputs_are_taken_up_calls_for_one_at_once():
    found = run(lambda step: (10 if step < 3000 else 3, 0.4), lambda age: (20, 0.9))
    assert found["BeginChallenge"] < 8000 and True in found


def test_after_a_fall_a_challenger_must_beat_the_agent_as_it_was():
    found = run(lambda step: (10 if step < 3500 else 3, 0.4), lambda age: (7, 0.9))
    assert False in found and True not in found


@pytest.mark.parametrize(
    ("agent", "status"),
    [
        (lambda step: (10 + step / 20_000, 0.4), {}),
        (lambda step: (10, None), {}),
        (unused, {"is_free": False}),
        (unused, {"lesson": Lesson({"level": 0}, is_last=False)}),
    ],
    ids=["it uses the input", "too short a run to learn anew", "it is being taught", "a curriculum goes on"],
)
def test_no_challenger_trains(agent, status):
    assert run(agent, **status) == {}


def test_a_long_run_that_has_levelled_off_gets_one_without_any_new_input():
    found = run(lambda step: (10, None), lambda age: (min(age / 3000, 20), None), max_steps=1_000_000)
    assert True in found
