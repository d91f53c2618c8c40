"""The learning experiments behind docs/results.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlagents_transfer.experiments.arms import AS_WRITTEN, EQUAL_UPDATES, SOURCE, Arm

_HERE = Path(__file__).resolve().parent
_SHIPPED = _HERE.parent / "config"
_UNITY_MODEL = _HERE.parents[1] / "shared" / "unity-data" / "3DBall.onnx"
# Tuning used seeds below 10.
_ONE, _THREE, _FIVE = [10], range(11, 14), range(11, 16)
_OURS, _STOCK, _TRANSFER, _SCRATCH = (
    Arm("ours", base=AS_WRITTEN),
    Arm("stock"),
    Arm("transfer"),
    Arm("scratch"),
)
_GAMMA = "reward_signals.extrinsic.gamma"
# The ball's 12 agents finish their first full episodes together, at step 12,000.
_BALL = {"summary_freq": 12000}
_NO_SAMPLE = {"sample_steps": 0}  # for runs that will be no source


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
    few_seeds: Sequence[str] = ()  # arms that get only the first three seeds

    @property
    def env_args(self) -> list[str]:
        return ["--scene", *self.scene.split()]

    @property
    def behavior(self) -> str:
        return self.scene.split()[0].removeprefix("gym:").rsplit("-v", 1)[0]


def _plain(trainer: str) -> Path:
    return _HERE / "configs" / f"{trainer}.yaml"


def _goal(trainer: str, steps: int | None = None) -> dict[str, Any]:
    """By default, until scratch has levelled off."""
    steps, tuned = {
        "ppo": (steps or 24000, {"buffer_size": 1024, "batch_size": 128, "summary_freq": 1000}),
        "sac": (steps or 12000, {"summary_freq": 500}),
    }[trainer]
    return {_GAMMA: 0.9, "max_steps": steps, **tuned}


def _parity(trainer: str) -> dict[str, Task]:
    plain, arms = _plain(trainer), [_OURS, _STOCK]
    gym = {"max_steps": {"ppo": 40000, "sac": 24000}[trainer], "summary_freq": 8000}
    return {
        "parity-ball": Task(plain, "3DBall", arms, _THREE, _BALL, 90),
        "parity-discrete": Task(plain, "Goal2DDiscrete", arms, _THREE, {"max_steps": 20000, _GAMMA: 0.9}),
        "parity-gym": Task(plain, "gym:InvertedPendulum-v5", arms, _THREE, gym, 900),
    }


def _grafts(trainer: str) -> dict[str, Task]:
    plain, added = _plain(trainer), "3DBallHard --teacher-sensor"
    source, short = _BALL | {"max_steps": {"ppo": 48000, "sac": 36000}[trainer]}, _BALL | {"max_steps": 24000}
    goal = _goal(trainer, {"ppo": 32000, "sac": 12000}[trainer]) | _NO_SAMPLE | {"summary_freq": 2000}
    heavy = {"max_steps": 20000, "summary_freq": 4000, "environment_parameters.gravity": 105}
    gentle = [Arm("gentle", {"learning_rate": 0.0003})] * (trainer == "sac")
    ours, stock = f"source-plain-{trainer}", f"source-stock-{trainer}"
    return {
        "source-plain": Task(plain, "3DBall", [_OURS], _ONE, source | _NO_SAMPLE),
        "source-stock": Task(plain, "3DBall", [_STOCK], _ONE, source),
        "source-partial": Task(plain, "Goal2D --observation partial", [_OURS], _ONE, goal),
        "graft-ours": Task(plain, added, [_TRANSFER], _FIVE, short | _NO_SAMPLE, 90, ours),
        "graft-stock": Task(plain, added, [*gentle, _TRANSFER], _FIVE, short | _NO_SAMPLE, 90, stock),
        "graft-goal": Task(
            plain, "Goal2D", [_TRANSFER, _SCRATCH], _FIVE, goal, 8, f"source-partial-{trainer}"
        ),
        "physics": Task(
            plain,
            "3DBall",
            [_TRANSFER, Arm("stock", {"init_path": SOURCE})],
            _FIVE,
            heavy | _NO_SAMPLE,
            90,
            stock,
        ),
    }


def _controls(**overrides: Any) -> list[Arm]:
    """The last is scratch. `overrides` give the random model its pull on the encoder."""
    return [Arm(EQUAL_UPDATES), Arm("random-model", overrides), _SCRATCH]


def _balls(trainer: str) -> dict[str, Task]:
    shipped = _SHIPPED / f"{trainer}_transfer"
    exports = {"checkpoint_interval": {"ppo": 2000, "sac": 1000}[trainer], "keep_checkpoints": 1000}
    with_teacher = {"env_settings.env_args": ["--scene", "3DBallHard", "--teacher-sensor"]}
    arms = [
        Arm("transfer", {"separate_model_train": True}),
        Arm("teach", with_teacher, base="transfer", config=shipped / "3DBallHardTeach.yaml"),
        Arm("regularize", {"separate_model_train": False}, "transfer", shipped / "3DBallHardTransfer.yaml"),
        *_controls(separate_model_train=False, model_weight=0.01),
    ]
    source, scene = f"source-ball-{trainer}", "Visual3DBall --teacher-sensor"
    camera = shipped / "Visual3DBallTeach.yaml"
    taught = {"max_steps": 16000, "summary_freq": 4000, "checkpoint_interval": 2000, "keep_checkpoints": 99}
    alone = {"max_steps": 120000, "checkpoint_interval": 40000, "learning_rate_schedule": "constant"}
    return {
        "source-ball": Task(shipped / "3DBall.yaml", "3DBall", [_OURS], _ONE),
        "align-ball": Task(
            shipped / "3DBallHard.yaml",
            "3DBallHard",
            arms,
            _FIVE,
            exports | _NO_SAMPLE,
            None,
            source,
            24,
            few_seeds=["regularize", EQUAL_UPDATES, "random-model"],
        ),
        "camera-teach": Task(camera, scene, [_TRANSFER], _THREE, taught, 90, _UNITY_MODEL, 16),
        "camera-scratch": Task(camera, scene, [_SCRATCH], _THREE[:1], alone, 90, export_episodes=16),
    }


def _alignments(trainer: str) -> dict[str, Task]:
    """Each target has the settings that served scratch best, and its source has the same."""
    plain, arms = _plain(trainer), [_TRANSFER, *_controls()]
    goal, view = _goal(trainer), "Goal2D --observation nonlinear"
    cart: dict[str, Any] = {
        "max_steps": 24000,
        "summary_freq": 2000,
        "learning_rate": 0.001,
        "learning_rate_schedule": "constant",
    }
    if trainer == "ppo":
        cart |= {"num_epoch": 3, "batch_size": 128, "buffer_size": 1024}
    else:
        cart |= {"max_steps": 20000, "batch_size": 64, "init_entcoef": 0.2}
    hopper = {_GAMMA: 0.99, "summary_freq": 4000} | {
        "ppo": {"max_steps": 80000, "batch_size": 128, "buffer_size": 1024},
        "sac": {"max_steps": 40000},
    }[trainer]
    regularize = Arm("regularize", {"train_model": False})
    tasks = {
        "source-goal": Task(plain, "Goal2D", [_OURS], _ONE, goal),
        "source-reversed": Task(
            plain, "Goal2D", [_OURS], _ONE, goal | {"environment_parameters.action_scale": -1}
        ),
        "source-untrained": Task(
            plain, "Goal2D", [_OURS], _ONE, goal | {"learning_rate": 0, "max_steps": 6000}
        ),
        "source-cart": Task(plain, "CartPole", [_OURS], _ONE, cart | {"max_steps": 40000}),
        "source-hopper": Task(plain, "Hopper", [_OURS], _ONE, hopper),
    }
    targets = {
        "goal": (view, [_TRANSFER, regularize, *_controls()], _FIVE, goal),
        "cart": ("CartPolePixels", arms, _THREE, cart),
        "hopper": ("Hopper --observation nonlinear", arms, _THREE, hopper),
    }
    for name, (scene, some_arms, seeds, keys) in targets.items():
        source = f"source-{name}-{trainer}"
        tasks[f"align-{name}"] = Task(plain, scene, some_arms, seeds, keys | _NO_SAMPLE, None, source)
    for name in ("ball", "reversed", "untrained"):  # to hold against align-goal's scratch
        source = f"source-{name}-{trainer}"
        tasks[f"wrong-{name}"] = Task(plain, view, [_TRANSFER], _FIVE, goal | _NO_SAMPLE, 6, source)
    return tasks


TASKS = {
    f"{name}-{trainer}": task
    for trainer in ("ppo", "sac")
    for group in (_parity, _grafts, _balls, _alignments)
    for name, task in group(trainer).items()
}
