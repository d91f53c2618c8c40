"""What the folder of a run, ours or stock, says about how it went."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from mlagents_transfer.checkpoint.atomic import newest_version
from mlagents_transfer.checkpoint.status import STOPPED_EARLY
from mlagents_transfer.errors import UserError
from mlagents_transfer.sources.events import event_files, read_points
from mlagents_transfer.sources.level import GROUP_REWARD, REWARD, Record

GRADIENT_STEPS = "Policy/Gradient Steps"

# "stopped" ended before max_steps and is measured as far as it got. "failed" is not measured.
Status = Literal["finished", "stopped", "failed"]


@dataclass(frozen=True, eq=False)
class Curve:
    """`returns[i]` is the mean return of the episodes that ended between `steps[i - 1]` and `steps[i]`."""

    steps: np.ndarray
    returns: np.ndarray
    seconds: np.ndarray
    # Of the last summary, which has no point above if no episode ended in it.
    total_steps: int
    total_seconds: float
    final_return: float  # as the log and `inspect` give it
    gradient_steps: int | None = None


@dataclass(frozen=True)
class SourceLevel:
    """The returns of the run that another started from, in its own scene."""

    start_return: float
    final_return: float


@dataclass(frozen=True)
class Run:
    arm: str
    seed: int | None
    behavior: str
    folder: Path
    curve: Curve
    status: Status = "finished"
    error: str = ""
    earlier_failures: int = 0
    has_source: bool = False
    source_level: SourceLevel | None = None  # Also None for a source whose return is unknown.


def behaviors(folder: Path) -> list[str]:
    """The behaviours that wrote statistics in this run."""
    return sorted(child.name for child in folder.iterdir() if child.is_dir() and event_files(child))


def read_curve(folder: Path, behavior: str, max_steps: int | None = None) -> Curve:
    """The learning curve so far. It has no points if no episode has been reported."""
    # A trainer goes on reporting past max_steps, until the episodes in hand or other behaviours end.
    every = read_points(folder / behavior)
    points = [point for point in every if point.step <= (max_steps or math.inf)]
    rewarded = [point for point in points if REWARD in point.scalars]
    updates = [point.scalars[GRADIENT_STEPS] for point in points if GRADIENT_STEPS in point.scalars]
    return Curve(
        steps=np.array([point.step for point in rewarded], dtype=float),
        returns=np.array([p.scalars[REWARD] + p.scalars.get(GROUP_REWARD, 0.0) for p in rewarded]),
        seconds=np.array([point.seconds for point in rewarded]),
        total_steps=points[-1].step if points else 0,
        total_seconds=points[-1].seconds if points else 0.0,
        final_return=Record([p for p in every if REWARD in p.scalars]).final().mean if rewarded else math.nan,
        gradient_steps=round(updates[-1]) if updates and math.isfinite(updates[-1]) else None,
    )


def read_run(folder: Path, arm: str | None = None, behavior: str | None = None) -> Run:
    """Read a run folder, or one behaviour's folder in it. The arm defaults to the run's name."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give a run's folder, such as results/RUN_ID.")
    folder = folder.resolve()
    if event_files(folder):
        folder, behavior = folder.parent, folder.name
    options = _mapping(folder / "configuration.yaml")
    found = behaviors(folder)
    if not found and not (folder / "run_logs").is_dir():
        raise UserError(f"{folder} holds no ML-Agents run. Give a run's folder, such as results/RUN_ID.")
    if behavior is None and len(found) > 1:
        raise UserError(f"{folder} has several behaviours: {', '.join(found)}. Choose one with --behavior.")
    if behavior is not None and found and behavior not in found:
        raise UserError(f"{folder} has no behaviour {behavior}. It has: {', '.join(found)}.")
    behavior = behavior or next(iter(found), "")

    seed = _integer(options, "env_settings", "seed")
    max_steps = _integer(options, "behaviors", behavior, "max_steps")
    curve = read_curve(folder, behavior, max_steps)
    progress = _mapping(folder / "run_logs" / "training_status.json")
    steps = _integer(progress, behavior, "final_checkpoint", "steps") or curve.total_steps
    status: Status = "finished"
    error = ""
    if not len(curve.returns):
        status, error = "failed", "no summary reports a finished episode"
    elif not np.isfinite(curve.returns).all():
        status, error = "failed", "its return is not a finite number"
    elif max_steps is None:
        status, error = "stopped", "it is still running, or was killed"
    elif steps < max_steps and not _lookup(progress, behavior, STOPPED_EARLY):
        status, error = "stopped", f"it stopped at step {steps:,} of {max_steps:,}"
    # -1 asks ML-Agents for a random seed, which it does not record.
    return Run(arm or folder.name, None if seed == -1 else seed, behavior, folder, curve, status, error)


def _mapping(path: Path) -> Any:
    """ML-Agents writes these files last and in place, so a killed run has none, or half of one."""
    try:
        data = newest_version(path).read_bytes()
        return json.loads(data) if path.suffix == ".json" else yaml.safe_load(data)
    except (OSError, ValueError, yaml.YAMLError):
        return None


def _lookup(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _integer(mapping: Any, *keys: str) -> int | None:
    value = _lookup(mapping, *keys)
    return value if isinstance(value, int) else None
