"""Whether some episodes are as good as the source's, allowing for luck."""

import math
from collections.abc import Sequence

import numpy as np

from mlagents_transfer.sources.level import Level

MIN_EPISODES = 6
MAX_EPISODES = 64
_EPISODES_TO_WARN = 16
# As shares of what the source learned.
_NEAR = 0.12
_FAR = 0.3


def standard_error(returns: Sequence[float], level: Level | None) -> float:
    """A few episodes may all miss a rare reward, so their spread is taken to be at least the source's."""
    spread = max(float(np.std(returns, ddof=1)) if len(returns) > 1 else 0.0, level.spread if level else 0.0)
    return math.hypot(spread / math.sqrt(len(returns)), level.error if level else 0.0)


def beats(returns: Sequence[float], others: Sequence[float], standard_errors: float = 2) -> bool:
    margin = math.hypot(standard_error(returns, None), standard_error(others, None))
    return bool(np.mean(returns) - np.mean(others) > standard_errors * margin)


def _shortfall(returns: Sequence[float], level: Level) -> tuple[float, float]:
    """How far they lie below the source's, and the standard error of that."""
    return level.final - float(np.mean(returns)), standard_error(returns, level)


def plays_as_source(returns: Sequence[float], level: Level) -> bool | None:
    """None while more episodes are needed."""
    if len(returns) < MIN_EPISODES:
        return None
    shortfall, error = _shortfall(returns, level)
    if shortfall + error <= _NEAR * level.gain:
        return True
    if shortfall - 2.5 * error > _NEAR / 2 * level.gain:
        return False
    return None if len(returns) < MAX_EPISODES else shortfall - 2 * error <= _NEAR / 2 * level.gain


def surely_plays_as_source(returns: Sequence[float], level: Level) -> bool | None:
    """`plays_as_source` without the benefit of the doubt, which noisy returns would give to a wrong guess."""
    if not (plays := plays_as_source(returns, level)):
        return plays
    shortfall, error = _shortfall(returns, level)
    if len(returns) >= MAX_EPISODES:
        return shortfall <= _NEAR * level.gain
    return True if shortfall + 2 * error <= _NEAR * level.gain else None


def is_far_below(returns: Sequence[float], level: Level) -> bool | None:
    """None while more episodes are needed."""
    if len(returns) < MIN_EPISODES:
        return None
    shortfall, error = _shortfall(returns, level)
    far = shortfall > _FAR * level.gain and shortfall - 2.5 * error > _NEAR * level.gain
    if far and (len(returns) >= _EPISODES_TO_WARN or shortfall - 4 * error > _FAR * level.gain):
        return True
    if shortfall + 1.5 * error < _FAR * level.gain or len(returns) >= MAX_EPISODES:
        return False
    return None
