"""The equal-updates arm: scratch, updating as often as the transfer run of the same seed really did."""

import copy
from typing import Any

from mlagents.trainers.sac.optimizer_torch import SACSettings

from mlagents_transfer.config.run_options import parse_options
from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting.runs import GRADIENT_STEPS, Run

MATCHED_ARMS = ("transfer", "scratch")


def match_updates(config: dict[str, Any], transfer: Run, scratch: Run) -> dict[str, Any]:
    """Scale the config's rate of updates by the ratio of the two runs' counts."""
    counts = []
    for run in (transfer, scratch):
        if run.status == "failed":
            raise UserError(f"the {run.arm} run that it has to match failed")
        if not run.curve.gradient_steps:
            raise UserError(f"the {run.arm} run that it has to match reported no {GRADIENT_STEPS}")
        counts.append(run.curve.gradient_steps)
    ratio = counts[0] / counts[1]
    current = parse_options(config).behaviors[scratch.behavior].hyperparameters
    matched = copy.deepcopy(config)
    hyperparameters = matched["behaviors"][scratch.behavior]["hyperparameters"]
    if isinstance(current, SACSettings):
        hyperparameters["steps_per_update"] = current.steps_per_update / ratio
    else:
        hyperparameters["num_epoch"] = max(1, round(current.num_epoch * ratio))
    return matched
