"""How differently two policies act on the same observations, from samples of their actions.

This is half the squared maximum mean discrepancy, averaged over branches and continuous actions. Its mean
is 0 for one policy against itself, however noisy, and 1 for two that are sure and never agree.
"""

import numpy as np
from mlagents_envs.base_env import ActionTuple

_WIDTH = 0.5  # continuous actions that are much closer than this count as the same


def step_novelty(taken: ActionTuple, own: list[ActionTuple], other: list[ActionTuple]) -> np.ndarray:
    """One value for each step. It depends on the action that was `taken`, so that RL can learn from it."""
    among_others = _likeness(other[0], other[1:])
    return (_likeness(taken, own) + among_others) / 2 - _likeness(taken, other)


def _likeness(action: ActionTuple, samples: list[ActionTuple]) -> np.ndarray:
    gaps = np.array([sample.continuous for sample in samples]) - action.continuous
    same = np.array([sample.discrete for sample in samples]) == action.discrete
    return np.concatenate([np.exp(-0.5 * np.square(gaps / _WIDTH)), same], axis=2).mean(axis=(0, 2))
