"""Steps as whole arrays behind the `AgentBuffer` interface, and as the tensors of one minibatch."""

from enum import Enum
from functools import cached_property

import numpy as np
from mlagents.torch_utils import default_device, torch
from mlagents.trainers.buffer import AgentBuffer, AgentBufferKey, BufferKey
from mlagents.trainers.trajectory import ObsUtil, Trajectory
from mlagents_envs.base_env import ActionSpec
from torch import Tensor

from mlagents_transfer.algorithms.rollout import Rollout
from mlagents_transfer.checkpoint.steps import Steps, flat
from mlagents_transfer.model.actions import one_hot
from mlagents_transfer.model.actor import LatentActor


class ExtraKey(Enum):
    """Fields of an `AgentBuffer` that stock has no key for."""

    LOG_PROBS = "log_probs"  # a column for each continuous action and each branch
    TEACHER_CONTINUOUS = "teacher_continuous"
    TEACHER_NOISE = "teacher_noise"
    TEACHER_DISCRETE = "teacher_discrete"


class Field(np.ndarray):
    """An array that stock's reward providers accept as an `AgentBufferField`."""

    def to_ndarray(self) -> np.ndarray:
        return np.asarray(self)


def as_buffer(arrays: dict[AgentBufferKey, np.ndarray]) -> AgentBuffer:
    """The first array must have a row for each step: `num_experiences` is its length."""
    buffer = AgentBuffer()
    for key, array in arrays.items():
        buffer[key] = array.view(Field)
    return buffer


def trajectory_buffer(trajectory: Trajectory, actions: ActionSpec, sensors: list[int]) -> AgentBuffer:
    """The fields of `Trajectory.to_agentbuffer` that we need, at a fraction of its cost."""
    steps, arrays = trajectory.steps, {}
    for index, sensor in enumerate(sensors):
        frames = np.array(
            [step.obs[sensor] for step in steps] + [trajectory.next_obs[sensor]], dtype=np.float32
        )
        arrays[ObsUtil.get_name_at(index)], arrays[ObsUtil.get_name_at_next(index)] = frames[:-1], frames[1:]
    arrays[BufferKey.CONTINUOUS_ACTION] = np.array(
        [step.action.continuous for step in steps], dtype=np.float32
    )
    arrays[BufferKey.DISCRETE_ACTION] = np.array([step.action.discrete for step in steps], dtype=np.int32)
    arrays[BufferKey.ENVIRONMENT_REWARDS] = np.array([step.reward for step in steps], dtype=np.float32)
    arrays[BufferKey.GROUP_REWARD] = np.array([step.group_reward for step in steps], dtype=np.float32)
    arrays[BufferKey.DONE] = np.array([step.done for step in steps])
    arrays[BufferKey.MASKS] = np.ones(len(steps), dtype=bool)
    if actions.discrete_size:
        forbidden = np.zeros((len(steps), sum(actions.discrete_branches)), dtype=bool)
        for row, step in enumerate(steps):
            if step.action_mask is not None:
                np.concatenate(step.action_mask, out=forbidden[row], casting="unsafe")
        arrays[BufferKey.ACTION_MASK] = ~forbidden
    return as_buffer(arrays)


def to_tensor(array: np.ndarray) -> Tensor:
    # Torch's default device is local to a thread, so a threaded trainer cannot rely on it.
    return torch.from_numpy(array).to(default_device())


def as_steps(rollout: Rollout, actor: LatentActor) -> Steps:
    steps, head, frames = rollout.steps, actor.action_model, []
    for index in range(len(actor.network_body.normalizers)):
        now, then = steps[ObsUtil.get_name_at(index)], steps[ObsUtil.get_name_at_next(index)]
        frames.append(flat(to_tensor(np.concatenate([now, then[-1:]]))))
    actions = [head.to_env(to_tensor(steps[BufferKey.CONTINUOUS_ACTION]))]
    if branches := tuple(map(int, head.action_spec.discrete_branches)):
        actions.append(one_hot(to_tensor(steps[BufferKey.DISCRETE_ACTION]).long(), branches))
    return Steps(
        torch.cat(frames, dim=1),
        torch.cat(actions, dim=1),
        to_tensor(steps[BufferKey.ENVIRONMENT_REWARDS]),
        *(to_tensor(np.array([value])) for value in (steps.num_experiences, rollout.began, rollout.ended)),
    )


class Batch:
    """A minibatch as tensors, each made when it is first read. Observations come normalised."""

    def __init__(self, buffer: AgentBuffer, actor: LatentActor) -> None:
        self.buffer = buffer
        self._normalizers = normalizers = actor.network_body.normalizers
        self._head, recurrent = actor.action_model, actor.memory_size > 0
        self.obs = normalizers([self[ObsUtil.get_name_at(i)] for i in range(len(normalizers))])
        self.action_mask = self[BufferKey.ACTION_MASK] if BufferKey.ACTION_MASK in buffer else None
        self.mask = self[BufferKey.MASKS] if recurrent else None
        self.memory = self[BufferKey.MEMORY][None] if recurrent else None
        self.critic_memory = self[BufferKey.CRITIC_MEMORY][None] if recurrent else None

    def __getitem__(self, key: AgentBufferKey) -> Tensor:
        return to_tensor(self.buffer[key])

    @cached_property
    def next_obs(self) -> list[Tensor]:
        return self._normalizers([self[ObsUtil.get_name_at_next(i)] for i in range(len(self.obs))])

    @cached_property
    def continuous(self) -> Tensor:
        return self[BufferKey.CONTINUOUS_ACTION]

    @cached_property
    def env_action(self) -> Tensor:
        """The continuous action as the scene received it."""
        return self._head.to_env(self.continuous)

    @cached_property
    def discrete(self) -> Tensor:
        return self[BufferKey.DISCRETE_ACTION].long()
