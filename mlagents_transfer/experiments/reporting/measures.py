"""Single numbers that describe one learning curve over its first `horizon` steps."""

from dataclasses import dataclass

import numpy as np

from mlagents_transfer.experiments.reporting.runs import Curve

_OPENING_SHARE = 0.1


@dataclass(frozen=True)
class Measures:
    start_return: float
    mean_return: float  # The area under the curve, divided by the horizon.
    final_return: float  # At the run's own end, which may lie past the horizon.
    steps_to_threshold: int | None  # None: never reached.
    seconds_to_threshold: float | None


def measure(curve: Curve, horizon: int, threshold: float) -> Measures:
    is_good = (curve.returns >= threshold) & (curve.steps <= horizon)
    reached = np.flatnonzero(is_good & (np.arange(len(is_good)) >= _lucky_start(curve, horizon, threshold)))
    return Measures(
        start_return=float(curve.returns[0]),
        mean_return=mean_return(curve, 0, horizon),
        final_return=curve.final_return,
        steps_to_threshold=int(curve.steps[reached[0]]) if len(reached) else None,
        seconds_to_threshold=float(curve.seconds[reached[0]]) if len(reached) else None,
    )


def _lucky_start(curve: Curve, horizon: int, threshold: float) -> int:
    """How many summaries come before an early fall below the threshold.

    The first episodes to end are the short ones. Where success ends an episode, they are all successes.
    """
    opening = max(np.count_nonzero(curve.steps <= _OPENING_SHARE * horizon), 2)
    below = np.flatnonzero(curve.returns[:opening] < threshold)
    return int(below[0]) if len(below) else 0


def mean_return(curve: Curve, start: float, end: float) -> float:
    """Each summary stands for the steps since the one before it, and the last for any that follow."""
    edges = np.concatenate([[0.0], curve.steps[:-1], [np.inf]])
    return float(np.average(curve.returns, weights=np.diff(np.clip(edges, start, end))))
