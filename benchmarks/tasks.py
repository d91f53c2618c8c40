"""The learning experiments behind docs/results.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlagents_transfer.experiments.arms import AS_WRITTEN, SOURCE, Arm

_HERE = Path(__file__).resolve().parent
_SHIPPED = _HERE.parent / "config"
_UNITY_MODEL = _HERE.parents[1] / "shared" / "unity-data" / "3DBall.onnx"
# Tuning used seeds below 10.
_ONE, _THREE, _FIVE = [10], range(11, 14), range(11, 16)
_OURS = Arm("ours", base=AS_WRITTEN)


@dataclass(frozen=True)
class Task:
    """A config in a scene of the stand-in player."""

    config: Path
    scene: str  # and the player's other arguments
    arms: Sequence[Arm]  # the last is the baseline
    seeds: Sequence[int]
    overrides: Mapping[str, Any] = field(default_factory=dict)
    threshold: float | None = None
    source: tuple[str, str] | Path | None = None  # a task and its arm, whose first run it is, or a file
    export_episodes: int = 0  # to play each exported model for, until one reaches the threshold

    @property
    def env_args(self) -> list[str]:
        return ["--scene", *self.scene.split()]

    @property
    def behavior(self) -> str:
        return self.scene.split()[0].removeprefix("gym:").rsplit("-v", 1)[0]


def _tasks(trainer: str) -> dict[str, Task]:
    plain, shipped = _HERE / "configs" / f"{trainer}.yaml", _SHIPPED / f"{trainer}_transfer"
    one_word, transfer = [_OURS, Arm("stock")], [Arm("transfer"), Arm("scratch")]
    goal = {"max_steps": 20000, "reward_signals.extrinsic.gamma": 0.9}
    goal_steps = {"ppo": 32000, "sac": 12000}[trainer]  # until scratch levels off
    long_goal = goal | {"max_steps": goal_steps, "summary_freq": goal_steps // 8}
    # The ball's 12 agents finish their first full episodes together, at step 12,000.
    ball, short_ball = {"summary_freq": 12000}, {"summary_freq": 12000, "max_steps": 24000}
    exports = {"checkpoint_interval": 1000, "keep_checkpoints": 1000}
    ours, stock = (f"parity-ball-{trainer}", "ours"), (f"parity-ball-{trainer}", "stock")
    with_teacher = {"env_settings.env_args": ["--scene", "3DBallHard", "--teacher-sensor"]}
    teach = Arm("teach", with_teacher, base="transfer", config=shipped / "3DBallHardTeach.yaml")
    ball_source = (f"source-ball-{trainer}", "ours")
    return {
        "parity-ball": Task(plain, "3DBall", one_word, _THREE, ball, 90),
        "parity-discrete": Task(plain, "Goal2DDiscrete", one_word, _THREE, goal),
        "parity-gym": Task(
            plain,
            "gym:InvertedPendulum-v5",
            one_word,
            _THREE,
            {"max_steps": {"ppo": 40000, "sac": 24000}[trainer], "summary_freq": 8000},
            900,
        ),
        "source-ball": Task(shipped / "3DBall.yaml", "3DBall", [_OURS], _ONE),
        "hard-ball": Task(
            shipped / "3DBallHardTransfer.yaml",
            "3DBallHard",
            [
                Arm("transfer"),
                teach,
                Arm("scratch", config=shipped / "3DBallHard.yaml"),
            ],
            _FIVE,
            exports,
            90,
            source=ball_source,
            export_episodes=24,
        ),
        "graft-ours": Task(plain, "3DBallHard --teacher-sensor", transfer[:1], _FIVE, short_ball, 90, ours),
        "graft-stock": Task(plain, "3DBallHard --teacher-sensor", transfer[:1], _FIVE, short_ball, 90, stock),
        "source-goal": Task(plain, "Goal2D --observation partial", [_OURS], _ONE, long_goal),
        "graft-goal": Task(
            plain, "Goal2D", transfer, _FIVE, long_goal, source=(f"source-goal-{trainer}", "ours")
        ),
        "physics": Task(
            plain,
            "3DBall",
            [Arm("transfer"), Arm("stock", {"init_path": SOURCE})],
            _FIVE,
            {"max_steps": 20000, "summary_freq": 4000, "environment_parameters.gravity": 105},
            source=stock,
        ),
        "camera": Task(
            shipped / "Visual3DBallTeach.yaml",
            "Visual3DBall --teacher-sensor",
            transfer,
            _THREE,
            exports,
            90,
            source=_UNITY_MODEL,
            export_episodes=16,
        ),
    }


TASKS = {f"{name}-{trainer}": task for trainer in ("ppo", "sac") for name, task in _tasks(trainer).items()}
