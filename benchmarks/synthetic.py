"""Real trainers, ours or stock's, fed with made-up trajectories instead of a scene."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mlagents.plugins import all_trainer_types
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.torch_entities.action_log_probs import LogProbsTuple
from mlagents.trainers.trajectory import AgentExperience, AgentStatus, Trajectory
from mlagents_envs.base_env import (
    ActionSpec,
    ActionTuple,
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
)

from mlagents_transfer.algorithms.experience import ExtraKey
from mlagents_transfer.algorithms.groups import pack
from mlagents_transfer.algorithms.trajectories import Arrays, Trajectories
from mlagents_transfer.config.run_options import parse_options
from mlagents_transfer.returns.ledger import AGENT
from mlagents_transfer.trainers.trainer import LatentTrainer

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
        hand_over(trainer, trajectory(policy.behavior_spec, length, rng, policy.m_size))


def hand_over(trainer: Any, trajectory: Trajectory) -> None:
    """As a collector would. The agent plays it, whoever the supervisor would have chosen."""
    if not isinstance(trainer, LatentTrainer):
        trainer._process_trajectory(trajectory)
        return
    batch = as_batch(trajectory, trainer.policy.scene.action_spec, trainer.optimizer.NEEDS_GROUPMATES)
    ledger, agent = trainer.supervisor.ledger, trajectory.agent_id
    ledger.player(agent, 0, lambda: AGENT)
    rewards = (
        batch.fields[key].sum().item() for key in (BufferKey.ENVIRONMENT_REWARDS, BufferKey.GROUP_REWARD)
    )
    ledger.earn(agent, next(rewards), next(rewards), len(trajectory.steps))
    if trajectory.done_reached:
        ledger.end({agent: batch.results().item()})
    trainer._process_trajectory(batch)


def as_batch(trajectory: Trajectory, actions: ActionSpec, groupmates: bool = False) -> Trajectories:
    """One of stock's trajectories, as our collector would have sent it."""
    steps = trajectory.steps

    def column(read: Callable[[AgentExperience], Any], dtype: type = np.float32) -> np.ndarray:
        return np.array([read(step) for step in steps], dtype)

    fields: Arrays = {
        BufferKey.CONTINUOUS_ACTION: column(lambda step: step.action.continuous),
        BufferKey.DISCRETE_ACTION: column(lambda step: step.action.discrete, np.int32),
        ExtraKey.LOG_PROBS: np.hstack(
            [
                column(lambda step: step.action_probs.continuous),
                column(lambda step: step.action_probs.discrete),
            ]
        ),
        BufferKey.ENVIRONMENT_REWARDS: column(lambda step: step.reward),
        BufferKey.GROUP_REWARD: column(lambda step: step.group_reward),
    }
    if actions.discrete_size:
        none = [np.zeros(sum(actions.discrete_branches), bool)]
        fields[BufferKey.ACTION_MASK] = ~column(lambda step: np.concatenate(step.action_mask or none), bool)
    if steps[0].memory is not None:
        fields[BufferKey.MEMORY] = column(lambda step: step.memory)
    after = None
    if groupmates:
        own = AgentStatus(steps[0].obs, 0.0, steps[0].action, False)
        fields[ExtraKey.GROUPMATES] = _pack_statuses([step.group_status for step in steps], own)
        after = _pack_statuses([[own._replace(obs=obs) for obs in trajectory.next_group_obs]], own)
    return Trajectories(
        [trajectory.agent_id],
        np.array([len(steps)]),
        np.array([trajectory.done_reached]),
        np.array([trajectory.interrupted]),
        np.array([trajectory.done_reached and not trajectory.all_group_dones_reached]),
        np.array([AGENT]),
        np.array([np.inf]),
        [np.array([values], np.float32) for values in trajectory.next_obs],
        [np.array(sensor, np.float32) for sensor in zip(*(step.obs for step in steps), strict=True)],
        fields,
        after,
    )


def _pack_statuses(steps: Sequence[Sequence[AgentStatus]], like: AgentStatus) -> np.ndarray:
    """From stock's collector: (steps, groupmates, columns)."""

    def row(status: AgentStatus) -> np.ndarray:
        arrays = (*status.obs, status.action.continuous, status.action.discrete)
        return pack(np.array([status.reward]), *(np.asarray(values)[None] for values in arrays))[0]

    packed = np.zeros((len(steps), max(map(len, steps)), len(row(like))), np.float32)
    for index, statuses in enumerate(steps):
        for place, status in enumerate(statuses):
            packed[index, place] = row(status)
    return packed
