"""What a learning experiment is, and what many of them share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlagents_transfer.experiments.reporting.runs import Run
from mlagents_transfer.experiments.running.arms import AS_WRITTEN, Arm

HERE = Path(__file__).resolve().parents[1]
SHIPPED = HERE.parent / "config"
UNITY_MODEL = HERE.parents[1] / "shared" / "unity-data" / "3DBall.onnx"
# Tuning used seeds below 10.
ONE, THREE, FIVE, TEN = [10], range(11, 14), range(11, 16), range(11, 21)
# For tasks whose tuning has seen those too.
LATER_ONE, LATER_THREE, LATER_FIVE, LATER_TEN = [20], range(21, 24), range(21, 26), range(21, 31)
OURS, STOCK, TRANSFER, SCRATCH = (
    Arm("ours", base=AS_WRITTEN),
    Arm("stock"),
    Arm("transfer"),
    Arm("scratch"),
)
GAMMA = "reward_signals.extrinsic.gamma"
# The ball's 12 agents finish their first full episodes together, at step 12,000.
BALL = {"summary_freq": 12000}
NO_SAMPLE = {"sample_steps": 0}  # for runs that will be no source
SAC_HOPPER = {"learning_rate": 0.004, "tau": 0.1, "steps_per_update": 5}


@dataclass(frozen=True)
class Task:
    """A config in a scene of the stand-in player."""

    config: Path
    scene: str  # and the player's other arguments
    arms: Sequence[Arm]  # the last is the baseline
    seeds: Sequence[int]
    overrides: Mapping[str, Any] = field(default_factory=dict)
    threshold: float | None = None  # with a task as the source, 80% of the way from random to that by default
    source: str | Path | None = None  # a task, whose first run it is, or a file
    export_episodes: int = 0  # to play each exported model for, until one reaches the threshold
    converted: bool = False  # whether the source goes through `mlagents-transfer convert` first
    figure: Callable[[Sequence[Run]], str] | None = None  # a measure of its own, from one arm's runs

    @property
    def env_args(self) -> list[str]:
        return ["--scene", *self.scene.split()]

    @property
    def behavior(self) -> str:
        return self.scene.rpartition("--behavior-name ")[2].split()[0].removeprefix("gym:").rsplit("-v", 1)[0]


def plain_config(trainer: str) -> Path:
    return HERE / "configs" / f"{trainer}.yaml"


def goal_keys(trainer: str, steps: int | None = None) -> dict[str, Any]:
    """By default, until scratch has levelled off."""
    steps, tuned = {
        "ppo": (steps or 24000, {"buffer_size": 1024, "batch_size": 128, "summary_freq": 1000}),
        "sac": (steps or 12000, {"summary_freq": 500}),
    }[trainer]
    return {GAMMA: 0.9, "max_steps": steps, **tuned}


def export_keys(interval: int) -> dict[str, Any]:
    return {"checkpoint_interval": interval, "keep_checkpoints": 1000}
