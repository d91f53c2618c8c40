"""A run's start, best and final return, the weights that earned the best, and whether to stop early.

Episodes are counted in windows, each long enough for its mean to be fairly sure. The weights at the end of a
window are judged by that window and the next, so that neither a late gain nor a late loss misjudges them.
"""

import copy
import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from mlagents.trainers.buffer import BufferKey

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.trajectories import Trajectories
from mlagents_transfer.checkpoint.reading import TEMPERATURE, part_key
from mlagents_transfer.methods.search.report import figure

_MIN_EPISODES = 12
_MIN_STEPS = 1000
# How long a window waits for a sure mean
_MAX_EPISODES = 200
_MAX_SHARE = 0.1  # of the run
_PRECISION = 0.04  # a window's standard error, as a share of its return or of the gain so far


class Result(NamedTuple):
    step: int
    mean: float
    error: float  # its standard error

    @classmethod
    def of(cls, step: int, returns: list[float]) -> "Result":
        return cls(step, float(np.mean(returns)), float(np.std(returns)) / math.sqrt(len(returns)))

    @property
    def floor(self) -> float:
        return self.mean - self.error


class Snapshot(NamedTuple):
    step: int
    states: dict[str, Any]  # as in a checkpoint


class Progress:
    def __init__(self) -> None:
        self.lesson: list[int] = []  # the number of each environment parameter's
        self._totals: defaultdict[str, float] = defaultdict(float)
        self._groups_end = False  # in some scenes a group goes on for ever, and its agents come and go
        self._forget(step=0)

    def _forget(self, step: int) -> None:
        self.start: float | None = None
        self.best: Result | None = None
        self.best_states: dict[str, Any] = {}
        self.last_gain = Result(step, -math.inf, 0.0)
        self._latest: Result | None = None
        self._candidate: Snapshot | None = None
        self._previous: list[float] = []
        self._returns: list[float] = []
        self._window_start = step
        self._stale = set(self._totals)  # agents whose episodes began in an earlier lesson

    def enter_lesson(self, lesson: list[int], step: int) -> None:
        if lesson != self.lesson:
            self.lesson = lesson
            self._forget(step)

    def forget_episodes(self) -> None:
        self._totals.clear()
        self._stale.clear()

    def take_in(self, batch: Trajectories, learner: Learner, may_be_best: bool = True) -> None:
        rewards = batch.fields[BufferKey.ENVIRONMENT_REWARDS] + batch.fields[BufferKey.GROUP_REWARD]
        rows = zip(batch.agent_ids, batch.sums(rewards).tolist(), batch.done, batch.left_early, strict=True)
        for agent_id, reward, done, left_early in rows:
            self._totals[agent_id] += reward
            if done:
                total = self._totals.pop(agent_id)
                self._groups_end |= not left_early
                if agent_id not in self._stale and not (left_early and self._groups_end):
                    self._returns.append(total)
                self._stale.discard(agent_id)
        step = learner.policy.get_current_step()
        if batch.done.any() and self._is_window_full(step, learner):
            self._close_window(step, learner)
        if not may_be_best:
            self._candidate = None

    def _is_window_full(self, step: int, learner: Learner) -> bool:
        steps = step - self._window_start
        if len(self._returns) < max(_MIN_EPISODES, learner.policy.agents) or steps < _MIN_STEPS:
            return False
        if len(self._returns) >= _MAX_EPISODES or steps >= _MAX_SHARE * learner.trainer_settings.max_steps:
            return True
        result = Result.of(step, self._returns)
        scale = max(abs(result.mean), 0 if self.start is None else result.mean - self.start)
        return result.error <= _PRECISION * scale

    def _close_window(self, step: int, learner: Learner) -> None:
        if self.start is None:
            self.start = float(np.mean(self._returns[: max(2 * _MIN_EPISODES, learner.policy.agents)]))
        if self._candidate is not None:
            self._latest = result = Result.of(self._candidate.step, self._previous + self._returns)
            if self.best is None or result.floor >= self.best.floor:
                self.best, self.best_states = result, self._candidate.states
            if result.floor > self.last_gain.mean:
                self.last_gain = result._replace(step=step)
        modules = {part_key(part): module for part, module in learner.networks.parts.items()}
        modules |= {
            name: module
            for name, module in learner.get_modules().items()
            if name.startswith(("Module:", TEMPERATURE))
        }
        states = {name: copy.deepcopy(module.state_dict()) for name, module in modules.items()}
        self._candidate = Snapshot(step, states)
        self._previous, self._returns, self._window_start = self._returns, [], step

    def reason_to_stop(self, keys: Any) -> str | None:
        latest = self._latest
        if latest is None:
            return None
        if keys.stop_return is not None and latest.mean >= keys.stop_return:
            return f"its return of {figure(latest.mean)} has reached stop_return"
        waited = self._window_start - self.last_gain.step
        if keys.stop_patience is not None and waited >= keys.stop_patience:
            return f"its return has not risen for {waited:,} steps (stop_patience)"
        return None

    def final(self, step: int) -> Result | None:
        """Of the last window, and of the episodes since then."""
        returns = self._previous + self._returns
        return Result.of(step, returns) if returns else None

    def state_dict(self) -> dict[str, Any]:
        """The best weights are in a file of their own."""
        gain = tuple(self.last_gain) if self.best else None
        return {"lesson": self.lesson, "start": self.start, "last_gain": gain}

    def load_state_dict(self, state: dict[str, Any], step: int) -> None:
        self._forget(step)
        self.lesson, self.start = [int(number) for number in state["lesson"]], state["start"]
        if state["last_gain"]:
            self.last_gain = Result(*state["last_gain"])
