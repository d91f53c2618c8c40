"""With many agents, the first trajectories to arrive are the quickest failures, and the rest come at once."""

import numpy as np
import pytest
from mlagents.trainers.buffer import BufferKey

from benchmarks.synthetic import hand_over
from mlagents_transfer.algorithms.experience import as_buffer
from mlagents_transfer.algorithms.rollout import Rollout
from mlagents_transfer.checkpoint.sample import Sample
from mlagents_transfer.methods.align.trial import Trial
from mlagents_transfer.model import cost
from tests.agents import PPO, build, episode, saved, scene, settings

CAMERA = ("Camera", 3, 84, 84)


def arrive(trial, under_way, agent, length, reward):
    steps = as_buffer({BufferKey.ENVIRONMENT_REWARDS: np.full(length, reward)})
    under_way.discard(agent)
    counted = trial.add(Rollout(agent, steps, [], 0, True, True, True, {}, None))
    under_way.add(agent)
    return counted


def test_a_trial_waits_for_the_slow_episodes_that_began_in_it():
    under_way = {"earlier"}
    trial = Trial(settings(PPO), under_way, steps=16)
    under_way |= {"slow", *map(str, range(8))}
    assert all(arrive(trial, under_way, str(agent), 2, -1) for agent in range(8))
    assert trial.score() is None
    assert not arrive(trial, under_way, "earlier", 60, 100)
    assert [arrive(trial, under_way, str(agent), 2, -1) for agent in range(8)] == [True] * 7 + [False]
    assert trial.score() is None
    assert arrive(trial, under_way, "slow", 60, 1)
    assert trial.score().mean == pytest.approx((60 - 30) / (0.01 * 90 + 0.99 * 16))


def test_a_trial_does_not_wait_for_ever_on_an_agent_that_has_stopped_deciding():
    under_way = set()
    trial = Trial(settings(PPO), under_way, steps=16)
    under_way.add("asleep")
    for _ in range(8 + 3 * 2):
        assert trial.score() is None
        arrive(trial, under_way, "awake", 64, 1)
    assert trial.score() is not None


@pytest.mark.parametrize(("agents", "kept"), [(1, 1024), (32, 1024), (2048, 16)])
def test_a_sample_takes_an_even_share_of_many_agents(agents, kept):
    sample = Sample(24_000, 4)
    assert sum(sample.wants(agents) for _ in range(1024)) == kept


def test_a_burst_of_camera_steps_is_taught_in_slices_while_rl_waits(tmp_path, monkeypatch):
    monkeypatch.setattr(cost, "_OPERATIONS_PER_SECOND", 1e9)
    saved(PPO, tmp_path)
    keys = {"teacher_sensors": ["VectorSensor"], "teacher_steps": 256, "buffer_size": 1000}
    student = build(PPO, scene(CAMERA, 5), transfer_path=tmp_path, **keys)
    for _ in range(4):
        hand_over(student, episode(student, 64))
    assert student.optimizer.monitor.gradient_steps == 0
    student.advance()
    assert 0 < student.optimizer.monitor.gradient_steps <= 8 and student.optimizer.agent_adams[0].scale == 0
    for _ in range(10):
        student.advance()
    assert (
        student.optimizer.monitor.gradient_steps == 16 + 16 + 4
        and student.optimizer.agent_adams[0].scale == 1
    )
