"""Steps as whole arrays behind the `AgentBuffer` interface, and as the tensors of one minibatch."""

from enum import Enum
from functools import cached_property

import numpy as np
from mlagents.torch_utils import default_device, torch
from mlagents.trainers.buffer import (
    AgentBuffer,
    AgentBufferKey,
    BufferKey,
    ObservationKeyPrefix,
    RewardSignalUtil,
)
from mlagents.trainers.trajectory import ObsUtil
from numpy.typing import ArrayLike
from torch import Tensor

from mlagents_transfer.checkpoint.steps import Steps, flat
from mlagents_transfer.model.actions import one_hot
from mlagents_transfer.model.actor import LatentActor

PER_SEQUENCE = (BufferKey.MEMORY, BufferKey.CRITIC_MEMORY)  # only the memory before a sequence is read
NOVELTY = RewardSignalUtil.rewards_key("novelty")


class ExtraKey(Enum):
    """Fields of an `AgentBuffer` that stock has no key for."""

    LOG_PROBS = "log_probs"  # a column for each continuous action and each branch
    PLAYER = "player"  # who chose the action, as the ledger numbers them
    GROUPMATES = "groupmates"  # packed as in `groups.py`
    BASELINES = "baselines"  # POCA's, with a column for each reward signal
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


def is_next(key: AgentBufferKey) -> bool:
    return isinstance(key, tuple) and key[0] is ObservationKeyPrefix.NEXT_OBSERVATION


def of_trajectories(
    arrays: dict[AgentBufferKey, np.ndarray], chosen: np.ndarray, lengths: np.ndarray, sequence_length: int
) -> AgentBuffer:
    """The rows of those that are `chosen`. Each has one next observation, and a memory for each sequence."""
    steps, sequences = chosen.repeat(lengths), chosen.repeat(-(-lengths // sequence_length))
    rows = {key: chosen if is_next(key) else sequences if key in PER_SEQUENCE else steps for key in arrays}
    return as_buffer({key: values[rows[key]] for key, values in arrays.items()})


def with_next_obs(steps: AgentBuffer, ends: np.ndarray) -> AgentBuffer:
    """From a next observation for each trajectory to one for each step. `ends` follow their last rows."""
    arrays = dict(steps.items())
    for key in filter(is_next, steps):
        arrays[key] = np.roll(steps[ObsUtil.get_name_at(key[1])], -1, axis=0)
        arrays[key][ends - 1] = steps[key]
    return as_buffer(arrays)


def to_tensor(array: np.ndarray) -> Tensor:
    # Torch's default device is local to a thread, so a threaded trainer cannot rely on it.
    return torch.from_numpy(array).to(default_device())


def as_steps(
    steps: AgentBuffer,
    lengths: ArrayLike,
    began: ArrayLike,
    ended: ArrayLike,
    actor: LatentActor,
) -> Steps:
    """Of trajectories that have one next observation each."""
    head, frames = actor.action_model, []
    for index in range(len(actor.network_body.normalizers)):
        now, then = steps[ObsUtil.get_name_at(index)], steps[ObsUtil.get_name_at_next(index)]
        frames.append(flat(to_tensor(np.insert(now, np.cumsum(lengths), then, axis=0))))
    actions = [head.to_env(to_tensor(steps[BufferKey.CONTINUOUS_ACTION]))]
    if branches := tuple(map(int, head.action_spec.discrete_branches)):
        actions.append(one_hot(to_tensor(steps[BufferKey.DISCRETE_ACTION]).long(), branches))
    return Steps(
        torch.cat(frames, dim=1),
        torch.cat(actions, dim=1),
        to_tensor(steps[BufferKey.ENVIRONMENT_REWARDS]),
        *(to_tensor(np.array(values)) for values in (lengths, began, ended)),
    )


class Batch:
    """A minibatch as tensors, each made when it is first read. Observations come normalised."""

    def __init__(self, buffer: AgentBuffer, actor: LatentActor) -> None:
        self.buffer = buffer
        self._normalizers = actor.network_body.normalizers
        self._head, recurrent = actor.action_model, actor.memory_size > 0
        self.action_mask = self[BufferKey.ACTION_MASK] if BufferKey.ACTION_MASK in buffer else None
        self.mask = self[BufferKey.MASKS] if recurrent else None
        self.memory = self[BufferKey.MEMORY][None] if recurrent else None
        self.critic_memory = self[BufferKey.CRITIC_MEMORY][None] if recurrent else None

    def __getitem__(self, key: AgentBufferKey) -> Tensor:
        return to_tensor(self.buffer[key])

    @cached_property
    def obs(self) -> list[Tensor]:
        return self._normalizers([self[ObsUtil.get_name_at(i)] for i in range(len(self._normalizers))])

    @cached_property
    def next_obs(self) -> list[Tensor]:
        return self._normalizers([self[ObsUtil.get_name_at_next(i)] for i in range(len(self._normalizers))])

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
