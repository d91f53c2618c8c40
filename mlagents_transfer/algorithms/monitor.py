"""What updates report: statistics, checks on them, and the after-update callbacks."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from mlagents.torch_utils import torch
from mlagents.trainers.policy.torch_policy import TorchPolicy
from mlagents.trainers.stats import StatsReporter
from mlagents_envs.logging_util import get_logger
from torch import Tensor

from mlagents_transfer.errors import UserError

logger = get_logger(__name__)

CALLBACK_GROUP = "mlagents_transfer.after_update"
LATENT_SPREAD = "Policy/Latent Spread"
COLLAPSED_SPREAD = 1e-3
_MINIBATCHES_PER_REPORT = 100

Stats = dict[str, Tensor | float]


class NonFiniteLossError(UserError):
    def __init__(self, behavior_name: str, names: list[str]) -> None:
        super().__init__(
            f"{behavior_name}: {', '.join(names)} stopped being finite, so training ends. "
            "Check the scene's rewards and observations, or lower learning_rate."
        )


@dataclass(frozen=True)
class Update:
    """What an after-update callback receives. It may return statistics for TensorBoard, by name."""

    behavior_name: str
    step: int
    policy: TorchPolicy
    stats: Mapping[str, float]


class UpdateMonitor:
    def __init__(self, behavior_name: str, policy: TorchPolicy, models_move_encoder: bool) -> None:
        self._models_move_encoder = models_move_encoder
        self._behavior_name, self._policy = behavior_name, policy
        self.gradient_steps = 0
        self._pending: defaultdict[str, list[Any]] = defaultdict(list)
        self._pending_minibatches = 0
        self._warned_of_collapse = False
        self._reporter = StatsReporter(behavior_name)
        self._callbacks: list[Callable[[Update], Mapping[str, float] | None]] = [
            entry.load() for entry in entry_points(group=CALLBACK_GROUP)
        ]

    def minibatch_done(self, stats: Stats, gradient_steps: int) -> None:
        """`gradient_steps` counts the steps that could move the policy or a critic."""
        self.gradient_steps += gradient_steps
        self._pending_minibatches += 1
        self.record(stats)

    def record(self, stats: Stats) -> None:
        """Tensors wait unread, since reading one stalls a GPU."""
        for name, value in stats.items():
            self._pending[name].append(value.detach() if isinstance(value, Tensor) else float(value))

    def update_done(self) -> None:
        if self._callbacks or self._pending_minibatches >= _MINIBATCHES_PER_REPORT:
            update = Update(self._behavior_name, self._policy.get_current_step(), self._policy, self.report())
            for callback in self._callbacks:
                for name, value in (callback(update) or {}).items():
                    self._reporter.add_stat(name, value)

    def report(self) -> dict[str, float]:
        """Hand the means of what was recorded to the stats reporter."""
        means = {
            name: torch.stack(values).mean().item()
            if isinstance(values[0], Tensor)
            else sum(values) / len(values)
            for name, values in self._pending.items()
        }
        if broken := [name for name, mean in means.items() if not math.isfinite(mean)]:
            # They stay pending, so no later save can get past this check.
            raise NonFiniteLossError(self._behavior_name, broken)
        self._pending.clear()
        self._pending_minibatches = 0
        for name, mean in means.items():
            self._reporter.add_stat(name, mean)
        self._reporter.set_stat("Policy/Gradient Steps", self.gradient_steps)
        if means.get(LATENT_SPREAD, math.inf) < COLLAPSED_SPREAD and not self._warned_of_collapse:
            self._warned_of_collapse = True
            remedy = (
                "model_weight or set separate_model_train" if self._models_move_encoder else "learning_rate"
            )
            logger.warning(
                f"{self._behavior_name}: the latent has collapsed (spread {means[LATENT_SPREAD]:.1e}): it "
                f"hardly depends on the observations. If those do vary, lower {remedy}."
            )
        return means
