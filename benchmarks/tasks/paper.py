"""The experiment of Sun et al.: from a vector to the difference of two frames, with SAC in DQN's place."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.tasks.task import FIVE, GAMMA, NO_SAMPLE, ONE, OURS, SHIPPED, TEN, Task
from mlagents_transfer.experiments.reporting.runs import Run
from mlagents_transfer.experiments.reporting.stats import intervals
from mlagents_transfer.experiments.running.arms import AS_WRITTEN, Arm

_SOURCE, _SCRATCH, _TRANSFER = (
    SHIPPED / f"sac_transfer/CartPole{end}.yaml" for end in ("", "Pixels", "PixelsTransfer")
)
_EPISODE = 240  # the paper's point of measurement


def _at_episode(runs: Sequence[Run]) -> str:
    """CartPole's return is its episode's length, so a curve tells how many episodes it has had."""
    returns = []
    for curve in (run.curve for run in runs):
        episodes = np.cumsum(np.diff(curve.steps, prepend=0) / curve.returns)
        returns.append(np.interp(_EPISODE, episodes, curve.returns))
    mean, low, high = intervals(np.array(returns))
    return f"return at episode {_EPISODE}: {mean:.0f} ({low:.0f} to {high:.0f})"


def _arms(transfer: float, auxiliary: float, random: float, scratch_rate: float) -> list[Arm]:
    """The first three are weights of the model loss. Each is the better of two on the tuning seeds."""
    own = {"transfer_method": None, "detach_next": None}
    return [
        Arm("transfer", {"model_weight": transfer}),
        Arm("auxiliary", own | {"train_model": None, "model_weight": auxiliary}, AS_WRITTEN),
        Arm("random", own | {"model_weight": random}, AS_WRITTEN),
        Arm("no-models", own | _no_models(scratch_rate), AS_WRITTEN),
    ]


def _no_models(rate: float) -> dict[str, Any]:
    return {"train_model": None, "model_weight": None, "separate_model_train": True, "learning_rate": rate}


TASKS = {
    "paper-source-cart": Task(_SOURCE, "CartPole", [OURS], ONE, NO_SAMPLE),
}
