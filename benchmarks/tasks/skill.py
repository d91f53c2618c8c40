"""Whether a skill is kept, built on, and dropped where it does harm."""

from pathlib import Path

from benchmarks.tasks.task import (
    BALL,
    FIVE,
    GAMMA,
    LATER_FIVE,
    LATER_TEN,
    NO_SAMPLE,
    ONE,
    OURS,
    SCRATCH,
    SHIPPED,
    STOCK,
    TEN,
    THREE,
    TRANSFER,
    UNITY_MODEL,
    Task,
    goal_keys,
    plain_config,
)
from mlagents_transfer.experiments.running.arms import SOURCE, Arm

_ADDED = "3DBallHard --teacher-sensor"
_TAGGED = "Forager --edit add-tag"
_HOLD_ARMS = [TRANSFER, Arm("no-hold", {"hold_skill": False})]
# What was tried for a camera that learns from scratch.
_CAMERA_SETTINGS: dict[str, dict[str, dict[str, float]]] = {
    "ppo": {
        "as-taught": {},
        "small-batches": {"learning_rate": 0.0003, "batch_size": 64, "buffer_size": 1024},
        "more-epochs": {"learning_rate": 0.0005, "num_epoch": 6, "lambd": 0.9},
    },
    "sac": {
        "as-taught": {},
        "small-batches": {"learning_rate": 0.0003, "batch_size": 32, "steps_per_update": 10},
        "longer-returns": {"learning_rate": 0.001, "return_steps": 4},
    },
}
_BEST_CAMERA_SETTINGS = {"ppo": "more-epochs", "sac": "small-batches"}


def _forager(trainer: str) -> Path:
    return SHIPPED / f"{trainer}_transfer/Forager.yaml"


def _grafts(trainer: str) -> dict[str, Task]:
    plain, rays = plain_config(trainer), _forager(trainer)
    source = BALL | {"max_steps": {"ppo": 48000, "sac": 36000}[trainer]}
    tasks = {
        "source-plain": Task(plain, "3DBall", [OURS], ONE, source),
        "source-stock": Task(plain, "3DBall", [STOCK], ONE, source),
        "source-rays": Task(rays, "Forager", [OURS], ONE),
        "source-stock-rays": Task(rays, "Forager", [STOCK], ONE),
    }
    ball, short = BALL | NO_SAMPLE | {"max_steps": 36000}, NO_SAMPLE | {"max_steps": 32000}
    for kind, balls, foragers in (("ours", "plain", "rays"), ("stock", "stock", "stock-rays")):
        tasks[f"graft-{kind}"] = Task(plain, _ADDED, _HOLD_ARMS, FIVE, ball, 90, f"source-{balls}-{trainer}")
        tasks[f"graft-rays-{kind}"] = Task(
            rays, _TAGGED, _HOLD_ARMS, THREE, short, 6, f"source-{foragers}-{trainer}"
        )
    heavy = BALL | NO_SAMPLE | {"max_steps": 24000, "environment_parameters.gravity": 105}
    arms = [*_HOLD_ARMS, Arm("stock", {"init_path": SOURCE})]
    long = NO_SAMPLE | {"max_steps": {"ppo": 160000, "sac": 80000}[trainer], "summary_freq": 4000}
    tasks["new-tag"] = Task(
        rays, _TAGGED, [TRANSFER, SCRATCH], THREE, long, 6, f"source-stock-rays-{trainer}"
    )
    half = NO_SAMPLE | {"max_steps": 40000, "summary_freq": 4000, "learning_rate_schedule": "constant"}
    tasks["source-half"] = Task(rays, "Forager", [STOCK], ONE, half)
    tasks["half-trained"] = Task(rays, "Forager", arms, FIVE, half, 4, f"source-half-{trainer}")
    hasty = short | {"learning_rate": 0.05, "max_steps": 48000, "summary_freq": 4000}
    tasks["too-fast"] = Task(rays, "Forager", _HOLD_ARMS, FIVE, hasty, 6, f"source-rays-{trainer}")
    return tasks | {"physics": Task(plain, "3DBall", arms, LATER_FIVE, heavy, 90, f"source-stock-{trainer}")}


def _new_inputs(trainer: str) -> dict[str, Task]:
    plain, rays, arms = plain_config(trainer), _forager(trainer), [TRANSFER, SCRATCH]
    goal = goal_keys(trainer) | NO_SAMPLE | {"summary_freq": {"ppo": 2000, "sac": 1000}[trainer]}
    keys = NO_SAMPLE | {"max_steps": {"ppo": 128000, "sac": 64000}[trainer]}
    unsearched = Arm("no-search", {"search_episodes": 0})
    return {
        "source-partial": Task(plain, "Goal2D --observation partial", [OURS], ONE, goal),
        "source-blind": Task(rays, "Forager --edit remove-colour", [OURS], ONE, NO_SAMPLE),
        "input-goal": Task(plain, "Goal2D", arms, TEN, goal, 8, f"source-partial-{trainer}"),
        "input-rays": Task(rays, "Forager", [unsearched, *arms], FIVE, keys, 5, f"source-blind-{trainer}"),
    }


def _students(trainer: str) -> dict[str, Task]:
    """Vector runs last three times the default `teacher_steps`."""
    shipped, teach = SHIPPED / f"{trainer}_transfer", {"transfer_method": "teach"}
    ball = NO_SAMPLE | {"max_steps": {"ppo": 72000, "sac": 120000}[trainer]}
    rays = NO_SAMPLE | teach | {"max_steps": 72000}
    return {
        "teach-ball": Task(
            shipped / "3DBallHardTeach.yaml", _ADDED, [TRANSFER], TEN, ball, 90, f"source-stock-{trainer}"
        ),
        "teach-rays": Task(
            _forager(trainer), _TAGGED, [TRANSFER], TEN, rays, 6, f"source-stock-rays-{trainer}"
        ),
    }


def _cameras(trainer: str) -> dict[str, Task]:
    config, scene = SHIPPED / f"{trainer}_transfer/Visual3DBallTeach.yaml", "Visual3DBall --teacher-sensor"
    steps = {"max_steps": 32000}
    alone = NO_SAMPLE | steps | {"learning_rate_schedule": "constant"}
    tried = [Arm(name, keys, "scratch") for name, keys in _CAMERA_SETTINGS[trainer].items()]
    best = _CAMERA_SETTINGS[trainer][_BEST_CAMERA_SETTINGS[trainer]]
    return {
        "camera-teach": Task(config, scene, [TRANSFER], FIVE, steps, 90, UNITY_MODEL),
        "camera-tuning": Task(config, scene, tried, [1], alone | {"max_steps": 24000}, 90),
        "camera-scratch": Task(config, scene, [SCRATCH], THREE, alone | best, 90),
    }


def _wrong_sources(trainer: str) -> dict[str, Task]:
    """Those on Goal2D are to be held against input-goal's scratch."""
    plain = plain_config(trainer)
    arms = [Arm(method, {"transfer_method": method}) for method in ("graft", "teach", "align")]
    goal = goal_keys(trainer) | NO_SAMPLE | {"summary_freq": {"ppo": 2000, "sac": 1000}[trainer]}
    seeds = {"ppo": LATER_TEN, "sac": LATER_FIVE}[trainer]
    tasks = {
        f"wrong-{name}": Task(plain, "Goal2D", arms, seeds, goal, 8, f"source-{source}-{trainer}")
        for name, source in (("untrained", "untrained"), ("ball", "plain"))
    }
    if trainer == "ppo":  # this source's seed stays weak
        keys = {GAMMA: 0.99, "max_steps": 80000, "batch_size": 128, "buffer_size": 1024, "summary_freq": 4000}
        tasks["source-stuck"] = Task(plain, "Hopper", [OURS], ONE, keys)
        tasks["wrong-stuck"] = Task(
            plain, "Hopper", [*arms, SCRATCH], LATER_FIVE, keys | NO_SAMPLE, 200, "source-stuck-ppo"
        )
    return tasks


GROUPS = (_grafts, _new_inputs, _students, _cameras, _wrong_sources)
