"""Episodes of random actions, against which a source that has lost its skill is held."""

from collections.abc import Sequence

import numpy as np
from mlagents_envs.base_env import ActionTuple

from mlagents_transfer.methods.search.episodes import Episode, finished_returns
from mlagents_transfer.methods.search.verdict import MIN_EPISODES, beats
from mlagents_transfer.scene.actions import random_actions
from mlagents_transfer.scene.spec import Actions

RANDOM = -1  # in place of a guess


class Control:
    def __init__(self, actions: Actions, episodes: int, seed: int) -> None:
        self._actions, self._wanted, self._rng = actions, episodes, np.random.default_rng(seed)
        self._episodes: list[Episode] = []

    @property
    def returns(self) -> list[float]:
        return finished_returns(self._episodes)

    @property
    def wants_episode(self) -> bool:
        return sum(not (episode.dropped or episode.left_early) for episode in self._episodes) < self._wanted

    @property
    def is_complete(self) -> bool:
        return len(self.returns) >= self._wanted

    def begin(self) -> Episode:
        self._episodes.append(Episode(RANDOM))
        return self._episodes[-1]

    def overrule(self, actions: ActionTuple, rows: np.ndarray, allowed: np.ndarray | None) -> None:
        free = np.ones((len(rows), sum(self._actions.branches)), bool) if allowed is None else allowed[rows]
        random = random_actions(self._actions, free, self._rng)
        actions.continuous[rows], actions.discrete[rows] = random.continuous, random.discrete

    def beats(self, returns: Sequence[float]) -> bool:
        return len(self.returns) >= MIN_EPISODES and beats(self.returns, returns)

    def matches(self, returns: Sequence[float]) -> bool:
        """Whether it has played, and those returns are not clearly better."""
        return len(self.returns) >= MIN_EPISODES and not beats(returns, self.returns)
