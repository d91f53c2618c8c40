"""Gather a sample for a source that kept none: poor play first, then mixed play, then its own.

A good agent never fails, so its own steps could not explain those of a beginner.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from mlagents.torch_utils import torch
from mlagents_envs.base_env import ActionTuple, DecisionSteps, TerminalSteps

from mlagents_transfer.checkpoint.sample import THIRDS, Sample
from mlagents_transfer.checkpoint.steps import Steps
from mlagents_transfer.methods.teach.teacher import Teacher
from mlagents_transfer.model.actions import one_hot
from mlagents_transfer.scene.actions import random_actions
from mlagents_transfer.sources.source import Source

_TRAJECTORY_STEPS = 64
_BURST_STEPS = 8  # on average. Single random actions would hardly disturb a good agent.


@dataclass
class _Trajectory:
    began: bool
    random_share: float
    noise: float  # the spread of its random continuous actions
    is_random: bool = False
    obs: list[np.ndarray] = field(default_factory=list)
    continuous: list[np.ndarray] = field(default_factory=list)
    discrete: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


class Gatherer:
    def __init__(self, source: Source, steps: int, seed: int) -> None:
        self._actions, self._rng = source.actions, np.random.default_rng(seed)
        self._player = Teacher(source.export(), seed, source.actions)
        self.sample = Sample(steps, sum(sensor.columns for sensor in source.sensors))
        self._open: dict[str, _Trajectory | None] = {}  # None for one that the sample does not want
        self._steps = 0

    @property
    def progress(self) -> float:
        return self._steps / self.sample.capacity

    def play(self, decisions: DecisionSteps, ended: TerminalSteps) -> ActionTuple | None:
        for row, agent in enumerate(map(str, ended.agent_id)):
            self._player.memories.pop(agent, None)
            if trajectory := self._open.pop(agent, None):
                _add_outcome(trajectory, ended, row)
                self._finish(trajectory, not ended.interrupted[row])
        if not (agents := list(map(str, decisions.agent_id))):
            return None
        allowed = ~np.hstack(decisions.action_mask or [np.zeros((len(agents), 0), bool)])
        actions = self._player.act(decisions.obs, allowed, agents)
        for row, agent in enumerate(agents):
            if trajectory := self._trajectory_of(agent, decisions, row):
                self._act(trajectory, actions, allowed, row)
        return actions

    def _trajectory_of(self, agent: str, decisions: DecisionSteps, row: int) -> _Trajectory | None:
        if agent not in self._open:
            wanted = self.sample.wants(max(len(decisions), len(self._open)))
            self._open[agent] = self._begin(True, decisions, row) if wanted else None
        elif trajectory := self._open[agent]:
            _add_outcome(trajectory, decisions, row)
            if len(trajectory.rewards) == _TRAJECTORY_STEPS:
                self._finish(trajectory, ended=False)
                self._open[agent] = self._begin(False, decisions, row)
        return self._open[agent]

    def _begin(self, began: bool, decisions: DecisionSteps, row: int) -> _Trajectory:
        third = min(int(self.progress * len(THIRDS)), len(THIRDS) - 1)
        share = (1.0, self._rng.random(), 0.0)[third]
        noise = self._rng.choice([1 / 3, 2 / 3])  # as an untrained PPO agent's, and a SAC agent's
        return _Trajectory(began, share, noise, self._rng.random() < share, [_joined(decisions.obs, row)])

    def _act(self, trajectory: _Trajectory, actions: ActionTuple, allowed: np.ndarray, row: int) -> None:
        if self._rng.random() < 1 / _BURST_STEPS:
            trajectory.is_random = self._rng.random() < trajectory.random_share
        if trajectory.is_random:
            random = random_actions(self._actions, allowed[row, None], self._rng, trajectory.noise)
            actions.continuous[row], actions.discrete[row] = random.continuous[0], random.discrete[0]
        trajectory.continuous.append(actions.continuous[row])
        trajectory.discrete.append(actions.discrete[row])

    def _finish(self, trajectory: _Trajectory, ended: bool) -> None:
        actions = [torch.tensor(np.array(trajectory.continuous))]
        if branches := self._actions.branches:
            actions.append(one_hot(torch.tensor(np.array(trajectory.discrete)).long(), branches))
        length = len(trajectory.rewards)
        self._steps += length
        self.sample.add(
            Steps(
                torch.tensor(np.array(trajectory.obs)),
                torch.cat(actions, dim=1),
                torch.tensor(trajectory.rewards),
                *(torch.tensor([value]) for value in (length, trajectory.began, ended)),
            )
        )


def _add_outcome(trajectory: _Trajectory, steps: DecisionSteps | TerminalSteps, row: int) -> None:
    trajectory.obs.append(_joined(steps.obs, row))
    trajectory.rewards.append(float(steps.reward[row] + steps.group_reward[row]))


def _joined(obs: Sequence[np.ndarray], row: int) -> np.ndarray:
    return np.concatenate([sensor[row] for sensor in obs])
