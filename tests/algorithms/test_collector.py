"""Our collector and learner against stock's path, on scenes of any timing."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import settings as budget
from hypothesis import strategies as st
from mlagents.trainers.action_info import ActionInfo
from mlagents.trainers.agent_processor import AgentManager
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.stats import StatsReporter
from mlagents.trainers.trainer.trainer_utils import get_gae
from mlagents_envs.base_env import DecisionSteps, TerminalSteps

from benchmarks.synthetic import as_batch
from mlagents_transfer.algorithms.collector import Collector
from mlagents_transfer.algorithms.experience import ExtraKey, with_next_obs
from mlagents_transfer.algorithms.groups import Groupmates
from mlagents_transfer.algorithms.trajectories import NO_WAITING, BatchLimits, Trajectories
from mlagents_transfer.algorithms.values import advantages
from tests.agents import MEMORY, PPO, build, episode, scene

SPEC = scene(3, ("Entities", 2, 2), branches=(2, 3))
AGENTS = st.lists(st.integers(0, 5), unique=True, max_size=5)
# A message is a worker, the agents that end and those that decide. None is a reset of the scene.
MESSAGES = st.lists(st.tuples(st.integers(0, 1), AGENTS, AGENTS) | st.just(None), min_size=12, max_size=40)
LIMITS = st.builds(BatchLimits, st.integers(0, 12), st.integers(0, 24))


class Stats(defaultdict):
    def add_stat(self, key, value):
        self[key].append(value)


def message(rng, ids):
    obs = [rng.standard_normal((len(ids), *item.shape), np.float32) for item in SPEC.observation_specs]
    rewards = {key: rng.standard_normal(len(ids), np.float32) for key in ("reward", "group_reward")}
    return {
        "obs": obs,
        "agent_id": np.array(ids, np.int32),
        "group_id": [(0, 1, 1, 1, 2, 2, 2)[i] for i in ids],
        **rewards,
    }


def collect(kind, policy, messages, horizon, limits=NO_WAITING, with_groupmates=False):
    rng, stats, actions = np.random.default_rng(0), Stats(list), defaultdict(ActionInfo.empty)
    torch.manual_seed(0)
    manager = kind(policy, "Agent", stats, horizon, threaded=False)
    manager.limits, manager.with_groupmates = limits, with_groupmates

    def reset():
        manager.end_episode()
        actions.clear()
        # Stock forgets only the agents that have finished a step, and would join the others' steps across it.
        for agent_id in list(manager._last_step_result):
            manager._clean_agent_data(agent_id)
        manager._group_status.clear()
        manager._current_group_obs.clear()

    for item in messages:
        if item is None:
            reset()
            continue
        worker, ending, deciding = item
        masks = [np.eye(size, dtype=bool)[rng.integers(size, size=len(deciding))] for size in (2, 3)]
        decisions = DecisionSteps(**message(rng, deciding), action_mask=masks)
        terminals = TerminalSteps(**message(rng, ending), interrupted=rng.random(len(ending)) < 0.5)
        manager.add_experiences(decisions, terminals, worker, actions[worker])
        actions[worker] = policy.get_action(decisions, worker)
    reset()
    return [manager.trajectory_queue.get_nowait() for _ in range(manager.trajectory_queue.qsize())], stats


@pytest.fixture(scope="module", params=[{}, MEMORY], ids=["plain", "memory"])
def trainer(request):
    return build(PPO, SPEC, network=request.param)


@budget(max_examples=40)
@given(messages=MESSAGES, horizon=st.integers(1, 4), limits=LIMITS)
def test_the_buffers_are_stocks(trainer, messages, horizon, limits):
    stock, stock_stats = collect(AgentManager, trainer.policy, messages, horizon)
    batches, stats = collect(Collector, trainer.policy, messages, horizon, limits)
    ours = [batch.where(one) for batch in batches for one in np.eye(len(batch.lengths), dtype=bool)]
    assert stats == stock_stats
    for found, trajectory in zip(ours, stock, strict=True):
        expected = trajectory.to_agentbuffer()
        logs = [expected[key] for key in (BufferKey.CONTINUOUS_LOG_PROBS, BufferKey.DISCRETE_LOG_PROBS)]
        expected[ExtraKey.LOG_PROBS] = list(np.hstack(logs))
        expected[BufferKey.ENVIRONMENT_REWARDS] = list(
            np.add(expected[BufferKey.ENVIRONMENT_REWARDS], expected[BufferKey.GROUP_REWARD])
        )
        for batch in (found, as_batch(trajectory, SPEC.action_spec)):
            assert (batch.agent_ids, batch.interrupted) == ([trajectory.agent_id], [trajectory.interrupted])
            assert batch.left_early == (trajectory.done_reached and not trajectory.all_group_dones_reached)
            steps = with_next_obs(trainer.optimizer.read(batch), batch.ends)
            assert len(steps) == 11 + trainer.policy.use_recurrent
            for key, values in steps.items():
                np.testing.assert_array_equal(values, np.array(expected[key], values.dtype), err_msg=str(key))


@budget(max_examples=40)
@given(messages=MESSAGES, horizon=st.integers(1, 4), limits=LIMITS)
def test_the_groupmates_are_stocks(trainer, messages, horizon, limits):
    stock = collect(AgentManager, trainer.policy, messages, horizon)[0]
    batches = collect(Collector, trainer.policy, messages, horizon, limits, with_groupmates=True)[0]
    ours = [batch.where(one) for batch in batches for one in np.eye(len(batch.lengths), dtype=bool)]
    for found, trajectory in zip(ours, stock, strict=True):
        for batch in (found, as_batch(trajectory, SPEC.action_spec, groupmates=True)):
            mates = Groupmates.unpack(batch.fields[ExtraKey.GROUPMATES], SPEC)
            for row, step in enumerate(trajectory.steps):
                assert mates.present[row].sum() == len(step.group_status)
                for place, mate in enumerate(step.group_status):
                    expected = [*mate.obs, mate.action.continuous, mate.action.discrete, mate.reward]
                    arrays = [*mates.obs, mates.continuous, mates.discrete, mates.rewards]
                    np.testing.assert_equal([values[row, place] for values in arrays], expected)
            after = Groupmates.unpack(batch.next_groupmates, SPEC)
            places = np.flatnonzero(after.present[0])
            np.testing.assert_equal(
                [[x[0, place] for x in after.obs] for place in places], trajectory.next_group_obs
            )


@pytest.mark.parametrize(
    ("limits", "sizes"),
    [
        (NO_WAITING, [2] * 24),
        (BatchLimits(), [6, 8, 8, 8, 8, 8, 2]),
        (BatchLimits(fewest=20), [20, 20, 8]),
        (BatchLimits(fewest=20, most=5), [6] * 8),
    ],
)
def test_a_batch_waits_within_its_limits_and_no_step_is_lost(trainer, limits, sizes):
    batches = collect(Collector, trainer.policy, [(0, [], [0])] * 49, 2, limits)[0]
    assert [batch.ends[-1] for batch in batches] == sizes


def test_one_pass_gives_the_values_of_one_trajectory_after_another(trainer):
    messages = [(0, [step % 4] if step % 5 == 4 else [], [0, 1, 2, 3]) for step in range(30)]
    batches, learner, results = (
        collect(Collector, trainer.policy, messages, 6, BatchLimits())[0],
        trainer.optimizer,
        [],
    )
    singles = [batch.where(one) for batch in batches for one in np.eye(len(batch.lengths), dtype=bool)]
    assert len(singles) > len(batches)
    for items in (batches, singles):
        learner.critic_memory_dict.clear()
        evaluated = [learner.evaluate(item, learner.read(item), item.done) for item in items]
        rollouts = [one for many in evaluated for one in many.each(0, trainer.policy.sequence_length)]
        results.append([[one.values, *map(np.asarray, one.steps.values())] for one in rollouts])
    torch.testing.assert_close(*results)


@given(st.lists(st.integers(1, 70), min_size=1, max_size=5), st.floats(0, 1), st.floats(0, 1))
def test_advantages_are_stocks(lengths, gamma, lambd):
    ends = np.cumsum(lengths)
    rewards, values, bootstraps = np.random.default_rng(0).standard_normal((3, ends[-1]))
    parts = zip(np.split(rewards, ends[:-1]), np.split(values, ends[:-1]), bootstraps, strict=False)
    expected = np.concatenate([get_gae(*part, gamma, lambd) for part in parts])
    found = advantages(rewards, values, bootstraps[: len(ends)], ends, gamma, lambd)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_several_workers_get_their_own_rows_of_one_pass():
    policy = build(PPO, SPEC, network=MEMORY | {"deterministic": True}).policy
    rng = np.random.default_rng(0)
    requests = {
        worker: DecisionSteps(**message(rng, ids), action_mask=None)
        for worker, ids in {0: [0, 1], 2: [1, 5, 6]}.items()
    }
    together = policy.choose(requests)
    policy.memory_dict.clear()
    for worker in (0, 2):
        alone = policy.get_action(requests[worker], worker)
        assert together[worker].agent_ids == alone.agent_ids
        np.testing.assert_allclose(
            together[worker].outputs["memory_out"], alone.outputs["memory_out"], atol=1e-6
        )
        np.testing.assert_allclose(
            together[worker].env_action.continuous, alone.env_action.continuous, atol=1e-6
        )


def test_a_burst_is_cut_where_stock_would_write_a_summary(monkeypatch):
    trainer, written = build(PPO, SPEC, top={"summary_freq": 10}), []
    monkeypatch.setattr(trainer, "_write_summary", lambda step: written.append((step, trainer.get_step)))
    (batch,) = collect(Collector, trainer.policy, [(0, [], [0, 1, 2, 3, 4])] * 5, 4)[0]
    trainer._process_trajectory(batch)
    assert written == [(10, 8), (20, 16)]


def test_each_of_an_agents_short_episodes_in_one_batch_is_reported_by_itself():
    trainer, trajectory = build(PPO), episode(build(PPO), 2)
    paid = trajectory._replace(steps=[step._replace(reward=0.5) for step in trajectory.steps])
    trainer._process_trajectory(Trajectories.join([as_batch(paid, scene().action_spec)] * 4))
    assert StatsReporter.stats_dict["Agent"]["Environment/Cumulative Reward"] == [1] * 4
