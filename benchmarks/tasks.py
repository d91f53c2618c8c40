"""The learning experiments behind docs/results.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlagents_transfer.experiments.arms import AS_WRITTEN, Arm

_HERE = Path(__file__).resolve().parent
_SHIPPED = _HERE.parent / "config"
# Tuning used seeds below 10.
_THREE, _FIVE = range(11, 14), range(11, 16)


@dataclass(frozen=True)
class Training:
    """A config in a scene of the stand-in player."""

    config: Path
    scene: str
    overrides: Mapping[str, Any] = field(default_factory=dict)
    player_args: Sequence[str] = ()

    @property
    def behavior(self) -> str:
        return self.scene.removeprefix("gym:").rsplit("-v", 1)[0]


@dataclass(frozen=True)
class Task:
    target: Training
    arms: Sequence[Arm]  # the last is the baseline
    seeds: Sequence[int]
    threshold: float | None = None
    source: Training | None = None


def _tasks(trainer: str) -> dict[str, Task]:
    plain, shipped = _HERE / "configs" / f"{trainer}.yaml", _SHIPPED / f"{trainer}_transfer"
    one_word = [Arm("ours", base=AS_WRITTEN), Arm("stock")]
    return {
        "parity-ball": Task(Training(plain, "3DBall", {"summary_freq": 12000}), one_word, _THREE, 90),
        "parity-discrete": Task(
            Training(plain, "Goal2DDiscrete", {"max_steps": 20000, "reward_signals.extrinsic.gamma": 0.9}),
            one_word,
            _THREE,
        ),
        "parity-gym": Task(
            Training(plain, "gym:InvertedPendulum-v5", {"max_steps": 48000, "summary_freq": 8000}),
            one_word,
            _THREE,
            900,
        ),
        "paper-ball": Task(
            Training(shipped / "3DBallHardTransfer.yaml", "3DBallHard"),
            [Arm("transfer"), Arm("scratch", config=shipped / "3DBallHard.yaml")],
            _FIVE,
            90,
            source=Training(shipped / "3DBall.yaml", "3DBall"),
        ),
    }


TASKS = {f"{name}-{trainer}": task for trainer in ("ppo", "sac") for name, task in _tasks(trainer).items()}
