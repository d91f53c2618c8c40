"""The experiment of Sun et al.: from a vector to the difference of two frames, with SAC in DQN's place."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.tasks.task import FIVE, GAMMA, NO_SAMPLE, ONE, OURS, SHIPPED, TEN, Task
from mlagents_transfer.experiments.reporting.runs import Run
from mlagents_transfer.experiments.reporting.stats import intervals
from mlagents_transfer.experiments.running.arms import AS_WRITTEN, Arm

_SOURCE, _TRANSFER = (SHIPPED / f"sac_transfer/CartPole{end}.yaml" for end in ("", "PixelsTransfer"))
_EPISODE = 240  # the paper's point of measurement


def _at_episode(runs: Sequence[Run]) -> str:
    """CartPole's return is its episode's length, so a curve tells how many episodes it has had."""
    returns = []
    for curve in (run.curve for run in runs):
        episodes = np.cumsum(np.diff(curve.steps, prepend=0) / curve.returns)
        returns.append(np.interp(_EPISODE, episodes, curve.returns))
    mean, low, high = intervals(np.array(returns))
    return f"return at episode {_EPISODE}: {mean:.0f} ({low:.0f} to {high:.0f})"


def _arm(kind: str, value: float, name: str | None = None, **keys: Any) -> Arm:
    """`value` is what is tuned: the weight of the model loss, or the learning rate where there is none."""
    alone = {"transfer_method": None, "detach_next": None}
    no_models = {"train_model": None, "model_weight": None, "separate_model_train": True}
    own: dict[str, dict[str, Any]] = {
        "transfer": {"model_weight": value},
        "auxiliary": alone | {"train_model": None, "model_weight": value},
        "random": alone | {"model_weight": value},
        "no-models": alone | no_models | {"learning_rate": value},
    }
    return Arm(name or kind, own[kind] | keys, None if kind == "transfer" else AS_WRITTEN)


_TRIED = {"transfer": (18, 2), "auxiliary": (18, 2), "random": (18, 2), "no-models": (0.001, 0.0005)}
_CHOSEN = {"transfer": 2, "auxiliary": 18, "random": 2, "no-models": 0.0005}  # by their areas
_ARMS = [_arm(kind, value) for kind, value in _CHOSEN.items()]
_TUNING = [_arm(kind, value, f"{kind}-{value}") for kind, values in _TRIED.items() for value in values]

_CART = "CartPolePixels --observation difference"
_ACROBOT = "AcrobotPixels --observation difference --behavior-name CartPolePixels"
_ACROBOT_KEYS = NO_SAMPLE | {
    GAMMA: 0.95,
    "reward_signals.extrinsic.strength": 0.1,
    "return_steps": 3,
    "steps_per_update": 4,
    "buffer_size": 50000,
    "buffer_init_steps": 1000,
    "max_steps": 12000,
    "summary_freq": 2000,
}

TASKS = {
    "paper-source-cart": Task(_SOURCE, "CartPole", [OURS], ONE, NO_SAMPLE),
    "paper-tuning": Task(
        _TRANSFER, _CART, _TUNING, (1, 2), NO_SAMPLE, 60, "paper-source-cart", figure=_at_episode
    ),
    "paper-cart": Task(_TRANSFER, _CART, _ARMS, TEN, NO_SAMPLE, 60, "paper-source-cart", figure=_at_episode),
    "paper-source-acrobot": Task(_SOURCE, "Acrobot --behavior-name CartPole", [OURS], ONE, _ACROBOT_KEYS),
    "paper-acrobot": Task(_TRANSFER, _ACROBOT, _ARMS, FIVE, _ACROBOT_KEYS, -200, "paper-source-acrobot"),
}
