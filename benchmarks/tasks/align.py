"""Transfers with no sensor in common."""

from typing import Any

from benchmarks.tasks.task import (
    GAMMA,
    LATER_FIVE,
    LATER_ONE,
    LATER_TEN,
    LATER_THREE,
    NO_SAMPLE,
    OURS,
    SAC_HOPPER,
    SCRATCH,
    SHIPPED,
    THREE,
    TRANSFER,
    Task,
    export_keys,
    goal_keys,
    plain_config,
)
from mlagents_transfer.experiments.running.arms import EQUAL_UPDATES, Arm


def _controls(**overrides: Any) -> list[Arm]:
    """The last is scratch. `overrides` give the random model its pull on the encoder."""
    return [Arm(EQUAL_UPDATES), Arm("random-model", overrides), SCRATCH]


def _balls(trainer: str) -> dict[str, Task]:
    shipped = SHIPPED / f"{trainer}_transfer"
    exports = export_keys({"ppo": 2000, "sac": 1000}[trainer]) | NO_SAMPLE
    with_teacher = {"env_settings.env_args": ["--scene", "3DBallHard", "--teacher-sensor"]}
    arms = [
        Arm("transfer", {"separate_model_train": True}),
        Arm("teach", with_teacher, base="transfer", config=shipped / "3DBallHardTeach.yaml"),
        Arm("regularize", {"separate_model_train": False}, "transfer", shipped / "3DBallHardTransfer.yaml"),
        *_controls(separate_model_train=False, model_weight=0.01),
    ]
    source, target = f"source-ball-{trainer}", shipped / "3DBallHard.yaml"
    short, stock = exports | {"max_steps": 24000}, f"source-stock-{trainer}"
    return {
        "source-ball": Task(shipped / "3DBall.yaml", "3DBall", [OURS], LATER_ONE),
        "align-ball": Task(target, "3DBallHard", arms, LATER_FIVE, exports, None, source, 24),
        "align-converted": Task(
            target, "3DBallHard", arms[:1], LATER_TEN, short, 80, stock, 24, converted=True
        ),
    }


def _goals(trainer: str) -> dict[str, Task]:
    plain, goal, view = plain_config(trainer), goal_keys(trainer), "Goal2D --observation nonlinear"
    sources = {
        "goal": goal,
        "reversed": goal | {"environment_parameters.action_scale": -1},
        "untrained": goal | {"learning_rate": 0, "max_steps": 6000},
    }
    tasks = {
        f"source-{name}": Task(plain, "Goal2D", [OURS], LATER_ONE, keys) for name, keys in sources.items()
    }
    arms = [TRANSFER, Arm("regularize", {"train_model": False}), *_controls()]
    keys = goal | NO_SAMPLE | {"summary_freq": 500}
    tasks["align-goal"] = Task(plain, view, arms, LATER_FIVE, keys, None, f"source-goal-{trainer}")
    return tasks


def _carts(trainer: str) -> dict[str, Task]:
    """The target has the settings that served scratch best."""
    plain, arms = plain_config(trainer), [TRANSFER, *_controls()]
    target: dict[str, Any] = {"max_steps": 24000, "learning_rate_schedule": "constant"}
    if trainer == "ppo":
        target |= {"num_epoch": 3, "batch_size": 128, "buffer_size": 1024}
        source = target | {"max_steps": 40000}
    else:
        target |= {"learning_rate": 0.0003, "tau": 0.1, "steps_per_update": 5, "batch_size": 32, GAMMA: 0.95}
        source = {"max_steps": 30000, "learning_rate": 0.001, "tau": 0.02, "steps_per_update": 5}
        source["init_entcoef"] = 0.2
    target |= export_keys(2000) | NO_SAMPLE
    return {
        "source-cart": Task(plain, "CartPole", [OURS], LATER_ONE, source),
        "align-cart": Task(
            plain, "CartPolePixels", arms, LATER_THREE, target, None, f"source-cart-{trainer}", 24
        ),
    }


def _hoppers(trainer: str) -> dict[str, Task]:
    """The target has the settings that served scratch best."""
    plain, view = plain_config(trainer), "Hopper --observation nonlinear"
    common: dict[str, Any] = {GAMMA: 0.99, "summary_freq": 2000}
    if trainer == "ppo":
        target = common | {"max_steps": 80000, "batch_size": 128, "buffer_size": 1024}
        source = common | {"max_steps": 150000, "num_epoch": 10}
    else:
        target = common | SAC_HOPPER | {"max_steps": 40000}
        source = common | {"max_steps": 80000}
    keys, arms = target | NO_SAMPLE, [TRANSFER, *_controls()]
    tasks = {
        "source-hopper": Task(plain, "Hopper", [OURS], LATER_ONE, source),
        "align-hopper": Task(plain, view, arms, LATER_THREE, keys, None, f"source-hopper-{trainer}"),
    }
    return tasks


def _grids(trainer: str) -> dict[str, Task]:
    config = SHIPPED / f"{trainer}_transfer/Forager.yaml"
    keys = NO_SAMPLE | {"max_steps": {"ppo": 200000, "sac": 96000}[trainer], "learning_rate": 0.001}
    scene, source = "Forager --observation grid", f"source-rays-{trainer}"
    return {"grid": Task(config, scene, [TRANSFER, SCRATCH], THREE, keys, 2, source)}


GROUPS = (_balls, _goals, _carts, _hoppers, _grids)
