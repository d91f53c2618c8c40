"""The learning experiments behind docs/results.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlagents_transfer.experiments.running.arms import AS_WRITTEN, EQUAL_UPDATES, SOURCE, Arm

_HERE = Path(__file__).resolve().parent
_SHIPPED = _HERE.parent / "config"
_UNITY_MODEL = _HERE.parents[1] / "shared" / "unity-data" / "3DBall.onnx"
# Tuning used seeds below 10. That of `align` has seen the next ones too, so its tasks have their own.
_ONE, _THREE, _FIVE = [10], range(11, 14), range(11, 16)
_ALIGN_ONE, _ALIGN_THREE, _ALIGN_FIVE = [20], range(21, 24), range(21, 26)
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
_SAC_HOPPER = {"learning_rate": 0.004, "tau": 0.1, "steps_per_update": 5}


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


def _exports(interval: int) -> dict[str, Any]:
    return {"checkpoint_interval": interval, "keep_checkpoints": 1000}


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
    exports = _exports({"ppo": 2000, "sac": 1000}[trainer]) | _NO_SAMPLE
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
        "source-ball": Task(shipped / "3DBall.yaml", "3DBall", [_OURS], _ALIGN_ONE),
        "align-ball": Task(
            shipped / "3DBallHard.yaml", "3DBallHard", arms, _ALIGN_FIVE, exports, None, source, 24
        ),
        "camera-teach": Task(camera, scene, [_TRANSFER], _THREE, taught, 90, _UNITY_MODEL, 16),
        "camera-scratch": Task(camera, scene, [_SCRATCH], _THREE[:1], alone, 90, export_episodes=16),
    }


def _goals(trainer: str) -> dict[str, Task]:
    """The wrong sources are to be held against align-goal's scratch."""
    plain, goal, view = _plain(trainer), _goal(trainer), "Goal2D --observation nonlinear"
    sources = {
        "goal": goal,
        "reversed": goal | {"environment_parameters.action_scale": -1},
        "untrained": goal | {"learning_rate": 0, "max_steps": 6000},
    }
    tasks = {
        f"source-{name}": Task(plain, "Goal2D", [_OURS], _ALIGN_ONE, keys) for name, keys in sources.items()
    }
    arms = [_TRANSFER, Arm("regularize", {"train_model": False}), *_controls()]
    keys = goal | _NO_SAMPLE | {"summary_freq": 500}
    tasks["align-goal"] = Task(plain, view, arms, _ALIGN_FIVE, keys, None, f"source-goal-{trainer}")
    for name in ("ball", "reversed", "untrained"):
        source = f"source-{name}-{trainer}"
        tasks[f"wrong-{name}"] = Task(plain, view, [_TRANSFER], _ALIGN_FIVE, keys, 6, source)
    return tasks


def _carts(trainer: str) -> dict[str, Task]:
    """The target has the settings that served scratch best."""
    plain, arms = _plain(trainer), [_TRANSFER, *_controls()]
    target: dict[str, Any] = {"max_steps": 24000, "learning_rate_schedule": "constant"}
    if trainer == "ppo":
        target |= {"num_epoch": 3, "batch_size": 128, "buffer_size": 1024}
        source = target | {"max_steps": 40000}
    else:
        target |= {"learning_rate": 0.0003, "tau": 0.1, "steps_per_update": 5, "batch_size": 32, _GAMMA: 0.95}
        source = {"max_steps": 30000, "learning_rate": 0.001, "tau": 0.02, "steps_per_update": 5}
        source["init_entcoef"] = 0.2
    target |= _exports(2000) | _NO_SAMPLE
    return {
        "source-cart": Task(plain, "CartPole", [_OURS], _ALIGN_ONE, source),
        "align-cart": Task(
            plain, "CartPolePixels", arms, _ALIGN_THREE, target, None, f"source-cart-{trainer}", 24
        ),
    }


def _hoppers(trainer: str) -> dict[str, Task]:
    """The target has the settings that served scratch best."""
    plain, view = _plain(trainer), "Hopper --observation nonlinear"
    common: dict[str, Any] = {_GAMMA: 0.99, "summary_freq": 2000}
    if trainer == "ppo":
        target = common | {"max_steps": 80000, "batch_size": 128, "buffer_size": 1024}
        source = common | {"max_steps": 150000, "num_epoch": 10}
    else:
        target = common | _SAC_HOPPER | {"max_steps": 40000}
        source = common | {"max_steps": 80000}
    keys, arms = target | _NO_SAMPLE, [_TRANSFER, *_controls()]
    tasks = {
        "source-hopper": Task(plain, "Hopper", [_OURS], _ALIGN_ONE, source),
        "align-hopper": Task(plain, view, arms, _ALIGN_THREE, keys, None, f"source-hopper-{trainer}"),
    }
    if trainer == "ppo":  # this seed never gets past diving forward
        tasks["source-stuck"] = Task(plain, "Hopper", [_OURS], _ONE, target | {"summary_freq": 4000})
        tasks["wrong-stuck"] = Task(plain, view, [_TRANSFER], _ALIGN_THREE, keys, 200, "source-stuck-ppo")
    return tasks


def _fewer_steps(trainer: str) -> dict[str, Task]:
    """Both arms have the settings that served plain SAC best, of three."""
    if trainer != "sac":
        return {}
    arms = [Arm("return-steps", {"return_steps": 4, **_NO_SAMPLE}, AS_WRITTEN), _STOCK]
    keys = _SAC_HOPPER | {_GAMMA: 0.99, "max_steps": 32000, "learning_rate_schedule": "constant"}
    return {
        f"steps-{scene.lower()}": Task(_plain(trainer), scene, arms, _THREE, keys, threshold)
        for scene, threshold in (("Hopper", 500), ("Walker2d", 350))
    }


TASKS = {
    f"{name}-{trainer}": task
    for trainer in ("ppo", "sac")
    for group in (_parity, _grafts, _balls, _goals, _carts, _hoppers, _fewer_steps)
    for name, task in group(trainer).items()
}
