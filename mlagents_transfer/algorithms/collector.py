"""Collect a whole step of all agents at once. Stock makes several objects for each agent and step."""

import time
from collections import defaultdict
from typing import Any, TypeAlias

import numpy as np
from mlagents.trainers.action_info import ActionInfo
from mlagents.trainers.agent_processor import AgentManager
from mlagents.trainers.behavior_id_utils import get_global_agent_id
from mlagents.trainers.buffer import BufferKey
from mlagents_envs.base_env import DecisionSteps, TerminalSteps

from mlagents_transfer.algorithms.experience import ExtraKey
from mlagents_transfer.algorithms.groups import Groups, pack, widened
from mlagents_transfer.algorithms.strays import SceneGuard
from mlagents_transfer.algorithms.trajectories import NO_WAITING, Arrays, Trajectories
from mlagents_transfer.returns.ledger import AGENT
from mlagents_transfer.supervision.commands import RANDOM

_MESSAGES_WAITED = 8  # by a batch whose size is between its limits

_Steps: TypeAlias = DecisionSteps | TerminalSteps


class _Table:
    """Steps that no trajectory has taken yet. Rows are used again, so it is as large as it ever had to be."""

    def __init__(self) -> None:
        self.columns: Arrays = {}
        self._size = 0
        self._free: list[int] = []

    def new_rows(self, count: int) -> np.ndarray:
        if count > len(self._free):
            size = self._size + max(count, self._size // 4)
            self._free += range(self._size, size)
            self._size = size
            for column in self.columns.values():  # rows leave only as copies, so it may move
                column.resize((size, *column.shape[1:]), refcheck=False)
        rows = np.array(self._free[-count:])
        del self._free[-count:]
        return rows

    def release(self, rows: np.ndarray) -> None:
        self._free += rows.tolist()

    def put(self, rows: np.ndarray, arrays: Arrays) -> None:
        for key, values in arrays.items():
            if key not in self.columns:
                self.columns[key] = np.zeros((self._size, *values.shape[1:]), values.dtype)
            if key is ExtraKey.GROUPMATES:
                self.columns[key] = widened(self.columns[key], values.shape[1])
                values = widened(values, self.columns[key].shape[1])
            self.columns[key][rows] = values


class _Agent:
    """From its episode's first decision to its end."""

    __slots__ = ("began_at", "earlier_steps", "has_acted", "id", "rows")

    def __init__(self, global_id: str) -> None:
        self.id = global_id
        self.rows: list[int] = []  # of its trajectory so far. The last awaits its reward.
        self.has_acted = False  # on the last
        self.earlier_steps = 0
        self.began_at = time.perf_counter()  # its trajectory


class Collector(AgentManager):
    """It puts `Trajectories` in the queue, with the steps that stock's `AgentManager` would put there."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.limits = NO_WAITING
        self.with_groupmates = False
        self._groups: defaultdict[int, Groups] = defaultdict(Groups)  # by worker
        self._finished: list[Trajectories] = []
        self._messages_waited = 0
        self._received: set[int] = set()  # the workers whose latest message is yet to be added
        self._guard = SceneGuard(self.policy.scene.observation_specs, self.policy.stray_warnings)
        self._table = _Table()
        self._agents: defaultdict[int, dict[int, _Agent]] = defaultdict(dict)  # by worker and id

    @classmethod
    def in_place_of(cls, stock: AgentManager, with_groupmates: bool) -> "Collector":
        """With its queues, to which the trainer has already subscribed."""
        collector = cls(stock.policy, stock._behavior_id, stock._stats_reporter, stock._max_trajectory_length)
        collector.trajectory_queue, collector.policy_queue = stock.trajectory_queue, stock.policy_queue
        collector.with_groupmates = with_groupmates
        return collector

    def receive(self, decision_steps: DecisionSteps, terminal_steps: TerminalSteps, worker_id: int) -> None:
        """All that must happen to a message before the policy may answer it."""
        self._received.add(worker_id)
        self._guard.clean(terminal_steps)
        self._guard.clean(decision_steps)
        ended, deciding = (
            [get_global_agent_id(worker_id, agent_id) for agent_id in steps.agent_id.tolist()]
            for steps in (terminal_steps, decision_steps)
        )
        self.policy.remove_memories(ended)
        if (observer := self.policy.observer) is not None:
            observer.see(terminal_steps, ended, decision_steps, deciding)

    def add_experiences(
        self,
        decision_steps: DecisionSteps,
        terminal_steps: TerminalSteps,
        worker_id: int,
        previous_action: ActionInfo,
    ) -> None:
        agents, groups = self._agents[worker_id], self._groups[worker_id]
        if worker_id not in self._received:
            self.receive(decision_steps, terminal_steps, worker_id)
        self._received.remove(worker_id)
        if previous_action.outputs:
            self._add_actions(agents, previous_action)
        if len(terminal_steps):
            self._end_episodes(agents, groups, terminal_steps)
        if len(decision_steps):
            self._add_decisions(agents, groups, decision_steps, worker_id)
        if len(terminal_steps):
            groups.remove(terminal_steps.agent_id.tolist())
        self._messages_waited += 1
        steps = sum(batch.ends[-1] for batch in self._finished)
        has_waited = self._messages_waited >= _MESSAGES_WAITED and not 0 < steps < self.limits.fewest
        if has_waited or steps >= self.limits.most:
            self._publish()

    def _publish(self) -> None:
        if self._finished:
            self.trajectory_queue.put(Trajectories.join(self._finished))
        self._finished, self._messages_waited = [], 0

    def end_episode(self) -> None:
        self._publish()
        self.policy.remove_memories(
            [agent.id for agents in self._agents.values() for agent in agents.values()]
        )
        self._agents.clear()
        self._groups.clear()
        self._table = _Table()

    def _add_actions(self, agents: dict[int, _Agent], action: ActionInfo) -> None:
        outputs = action.outputs
        self._stats_reporter.add_stat("Policy/Entropy", outputs["entropy"][0])
        arrays = {
            BufferKey.CONTINUOUS_ACTION: outputs["action"].continuous,
            BufferKey.DISCRETE_ACTION: outputs["action"].discrete,
            ExtraKey.LOG_PROBS: np.hstack([outputs["log_probs"].continuous, outputs["log_probs"].discrete]),
            ExtraKey.PLAYER: outputs["players"]
            if "players" in outputs
            else np.full(len(action.agent_ids), AGENT),
        }
        if "memory_in" in outputs:
            arrays[BufferKey.MEMORY] = outputs["memory_in"]
        places, rows = [], []
        for place, agent in enumerate(map(agents.get, action.agent_ids)):
            if agent is not None:  # it may have gone in a reset
                agent.has_acted = True
                places.append(place)
                rows.append(agent.rows[-1])
        if len(places) < len(action.agent_ids):
            arrays = {key: values[places] for key, values in arrays.items()}
        self._table.put(np.array(rows, dtype=int), arrays)

    def _end_episodes(self, agents: dict[int, _Agent], groups: Groups, steps: TerminalSteps) -> None:
        latest = {agent_id: place for place, agent_id in enumerate(steps.agent_id.tolist())}
        ending = {key: place for key, place in latest.items() if key in agents and agents[key].has_acted}
        ended, places = [agents.pop(key) for key in ending], list(ending.values())
        if not ended:
            return
        self._add_outcomes(ended, groups, steps, places)
        for agent in ended:  # stock leaves the last step out
            self._stats_reporter.add_stat(
                "Environment/Episode Length", agent.earlier_steps + len(agent.rows) - 1
            )
        self._finish(ended, groups, steps, places)

    def _add_decisions(
        self, agents: dict[int, _Agent], groups: Groups, steps: DecisionSteps, worker_id: int
    ) -> None:
        deciding = []
        for agent_id in steps.agent_id.tolist():
            if (agent := agents.get(agent_id)) is None:
                agent = agents[agent_id] = _Agent(get_global_agent_id(worker_id, agent_id))
            elif not agent.has_acted:  # nothing came of its last decision
                self._table.release(np.array([agent.rows.pop()]))
            deciding.append(agent)
        places = [place for place, agent in enumerate(deciding) if agent.has_acted]
        self._add_outcomes([deciding[place] for place in places], groups, steps, places)
        if full := [place for place in places if len(deciding[place].rows) >= self._max_trajectory_length]:
            self._finish([deciding[place] for place in full], groups, steps, full)

        rows = self._table.new_rows(len(deciding))
        arrays: Arrays = dict(enumerate(steps.obs))
        if options := sum(self.policy.behavior_spec.action_spec.discrete_branches):
            forbidden = steps.action_mask or [np.zeros((len(rows), options), bool)]
            arrays[BufferKey.ACTION_MASK] = ~np.hstack(forbidden)
        self._table.put(rows, arrays)
        for agent, row in zip(deciding, rows.tolist(), strict=True):
            agent.rows.append(row)
            agent.has_acted = False

    def _add_outcomes(self, agents: list[_Agent], groups: Groups, steps: _Steps, places: list[int]) -> None:
        rows, index = np.array([agent.rows[-1] for agent in agents], dtype=int), np.array(places, dtype=int)
        arrays: Arrays = {
            BufferKey.ENVIRONMENT_REWARDS: steps.reward[index],
            BufferKey.GROUP_REWARD: steps.group_reward[index],
        }
        done = isinstance(steps, TerminalSteps)
        if self.with_groupmates and agents:
            columns, rewards, members = self._table.columns, steps.reward[index], _members(steps, places)
            actions = [columns[key][rows] for key in (BufferKey.CONTINUOUS_ACTION, BufferKey.DISCRETE_ACTION)]
            step = pack(rewards, *(columns[sensor][rows] for sensor in range(len(steps.obs))), *actions)
            groups.report(*members, done, step, pack(rewards, *(x[index] for x in steps.obs), *actions))
            arrays[ExtraKey.GROUPMATES] = groups.groupmates(*members, step.shape[1], after=False)
        elif any(steps.group_id):
            groups.report(*_members(steps, places), done)
        self._table.put(rows, arrays)

    def _finish(self, agents: list[_Agent], groups: Groups, steps: _Steps, places: list[int]) -> None:
        lengths = np.array([len(agent.rows) for agent in agents])
        rows = np.array([row for agent in agents for row in agent.rows])
        fields = {key: column.take(rows, axis=0) for key, column in self._table.columns.items()}
        self._table.release(rows)
        began_at, now = np.array([agent.began_at for agent in agents]), time.perf_counter()
        for agent in agents:
            agent.earlier_steps += len(agent.rows)
            agent.rows, agent.began_at = [], now
        done = np.full(len(agents), isinstance(steps, TerminalSteps))
        members, after = _members(steps, places), None
        if self.with_groupmates:
            after = groups.groupmates(*members, fields[ExtraKey.GROUPMATES].shape[2], after=True)
        players, starts = fields.pop(ExtraKey.PLAYER), lengths.cumsum() - lengths
        lowest, highest = np.minimum.reduceat(players, starts), np.maximum.reduceat(players, starts)
        trajectories = Trajectories(
            [agent.id for agent in agents],
            lengths,
            done,
            steps.interrupted[places] if isinstance(steps, TerminalSteps) else done,
            done & groups.go_on(*members),
            np.where(lowest == highest, lowest, RANDOM),  # one that changed hands is of no more use
            began_at,
            [values[places] for values in steps.obs],
            [fields.pop(index) for index in range(len(steps.obs))],
            fields,
            after,
        )
        self._finished.append(trajectories)


def _members(steps: _Steps, places: list[int]) -> tuple[list[int], list[int]]:
    """The groups and ids of the agents at those places."""
    return [steps.group_id[place] for place in places], steps.agent_id[places].tolist()
