"""Ours against stock, from scratch."""

from benchmarks.tasks.task import (
    BALL,
    GAMMA,
    LATER_TEN,
    NO_SAMPLE,
    OURS,
    SAC_HOPPER,
    SHIPPED,
    STOCK,
    TEN,
    THREE,
    Task,
    plain_config,
)
from mlagents_transfer.experiments.running.arms import AS_WRITTEN, Arm


def _parity(trainer: str) -> dict[str, Task]:
    plain, arms = plain_config(trainer), [OURS, STOCK]
    gym = {"max_steps": {"ppo": 40000, "sac": 24000}[trainer], "summary_freq": 8000}
    return {
        "parity-ball": Task(plain, "3DBall", arms, TEN, BALL, 90),
        "parity-discrete": Task(plain, "Goal2DDiscrete", arms, TEN, {"max_steps": 20000, GAMMA: 0.9}),
        "parity-gym": Task(plain, "gym:InvertedPendulum-v5", arms, TEN, gym, 900),
    }


def _parity_with_rays(trainer: str) -> dict[str, Task]:
    """It has twice the seeds, since runs take off at very different steps."""
    if trainer != "ppo":
        return {}
    config, seeds = SHIPPED / "ppo_transfer/Forager.yaml", [*TEN, *LATER_TEN]
    return {"parity-rays": Task(config, "Forager", [OURS, STOCK], seeds, {"max_steps": 128000})}


def _fewer_steps(trainer: str) -> dict[str, Task]:
    """Both arms have the settings that served plain SAC best, of three."""
    if trainer != "sac":
        return {}
    arms = [Arm("return-steps", {"return_steps": 4, **NO_SAMPLE}, AS_WRITTEN), STOCK]
    keys = SAC_HOPPER | {GAMMA: 0.99, "max_steps": 32000, "learning_rate_schedule": "constant"}
    return {
        f"steps-{scene.lower()}": Task(plain_config(trainer), scene, arms, THREE, keys, threshold)
        for scene, threshold in (("Hopper", 500), ("Walker2d", 350))
    }


GROUPS = (_parity, _parity_with_rays, _fewer_steps)
