"""Real trainers, ours or stock's, fed with made-up trajectories instead of a scene."""

from typing import Any

import numpy as np
from mlagents.plugins import all_trainer_types
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.torch_entities.action_log_probs import LogProbsTuple
from mlagents.trainers.trajectory import AgentExperience, Trajectory
from mlagents_envs.base_env import (
    ActionSpec,
    ActionTuple,
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
)

from mlagents_transfer.config.run_options import parse_options

BEHAVIOR = "Agent"


def behavior_spec(
    shapes: list[tuple[int, ...]], continuous: int = 0, branches: tuple[int, ...] = ()
) -> BehaviorSpec:
    sensors = [
        ObservationSpec(
            shape, (DimensionProperty.UNSPECIFIED,) * len(shape), ObservationType.DEFAULT, f"Sensor{index}"
        )
        for index, shape in enumerate(shapes)
    ]
    return BehaviorSpec(sensors, ActionSpec(continuous, branches))


def make_trainer(section: dict[str, Any], spec: BehaviorSpec, folder: str, resume: bool = False) -> Any:
    """`section` is what a config has under a behaviour's name."""
    settings = parse_options({"behaviors": {BEHAVIOR: section}}).behaviors[BEHAVIOR]
    trainer = all_trainer_types[settings.trainer_type](BEHAVIOR, 1, settings, True, resume, 0, folder)
    identifiers = BehaviorIdentifiers.from_name_behavior_id(BEHAVIOR)
    trainer.add_policy(identifiers, trainer.create_policy(identifiers, spec))
    return trainer


def trajectory(spec: BehaviorSpec, length: int, rng: np.random.Generator, memory_size: int = 0) -> Trajectory:
    """One episode of noise, with 8-bit images, as a standard normal policy would have played it."""

    def observe(shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) == 3:
            return rng.integers(256, size=shape).astype(np.float32) / np.float32(255)
        return rng.standard_normal(shape, dtype=np.float32)

    frames = [[observe(sensor.shape) for sensor in spec.observation_specs] for _ in range(length + 1)]
    branches = np.array(spec.action_spec.discrete_branches, dtype=int)
    steps = []
    for index in range(length):
        continuous = rng.standard_normal(spec.action_spec.continuous_size, dtype=np.float32).clip(-0.99, 0.99)
        step = AgentExperience(
            obs=frames[index],
            reward=float(rng.normal()),
            done=index == length - 1,
            action=ActionTuple(continuous, rng.integers(branches)),
            action_probs=LogProbsTuple(-0.5 * (continuous**2 + np.log(2 * np.pi)), -np.log(branches)),
            action_mask=[np.zeros(size, dtype=bool) for size in branches] or None,
            prev_action=np.zeros(len(branches), dtype=np.int32),
            interrupted=False,
            memory=np.zeros(memory_size, dtype=np.float32) if memory_size else None,
            group_status=[],
            group_reward=0.0,
        )
        steps.append(step)
    return Trajectory(steps, frames[-1], [], "agent_0", BEHAVIOR)


def feed(trainer: Any, steps: int, rng: np.random.Generator, length: int = 64) -> None:
    policy = trainer.policy
    for _ in range(-(-steps // length)):
        trainer._process_trajectory(trajectory(policy.behavior_spec, length, rng, policy.m_size))
