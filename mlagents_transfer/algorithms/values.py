"""The critic's values of new trajectories, and advantages from them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from mlagents.torch_utils import default_device, torch
from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.trajectory import ObsUtil
from torch import Tensor

from mlagents_transfer.algorithms.experience import to_tensor
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.algorithms.trajectories import Trajectories
from mlagents_transfer.model.networks import Networks


class ValueEstimator:
    def __init__(self, networks: Networks, policy: LatentPolicy, memories: dict[str, Tensor]) -> None:
        """`memories` holds the critic's LSTM memory for each agent. In stock, one can leak to another."""
        self._networks, self._policy, self._memories = networks, policy, memories
        self._critic: Any = networks.critics["v"]

    @torch.no_grad()
    def values(self, trajectories: Trajectories, steps: AgentBuffer) -> tuple[np.ndarray, np.ndarray]:
        """V of each step, and of the observation after each trajectory; both (signals, rows)."""
        networks, count = self._networks, steps.num_experiences
        frames = [
            np.concatenate([steps[ObsUtil.get_name_at(index)], steps[ObsUtil.get_name_at_next(index)]])
            for index in range(len(networks.normalizers))
        ]
        obs = networks.normalizers([to_tensor(values) for values in frames])
        z = networks.encoder(obs).sample() if self._critic.tower.body is None else None
        if self._policy.use_recurrent:
            values = self._with_memory(trajectories, steps, obs, z)
        else:
            values = self._critic(obs, z, None)[0].T.cpu().numpy()
        return values[:, :count], values[:, count:]

    def _with_memory(
        self, trajectories: Trajectories, steps: AgentBuffer, obs: list[Tensor], z: Tensor | None
    ) -> np.ndarray:
        values = torch.zeros(len(self._critic.heads), len(obs[0]), device=default_device())
        blank = torch.zeros(1, 1, self._policy.m_size, device=default_device())

        def run(rows: slice, memory: Tensor) -> Tensor:
            found, memory = self._critic([x[rows] for x in obs], None if z is None else z[rows], memory)
            values[:, rows] = found.T
            return memory

        last = run_sequences(trajectories, steps, self._policy.sequence_length, self._memories, blank, run)
        run(slice(steps.num_experiences, None), last)
        return values.cpu().numpy()


def run_sequences(
    trajectories: Trajectories,
    steps: AgentBuffer,
    length: int,
    memories: dict[str, Tensor],
    blank: Tensor,
    run: Callable[[slice, Tensor], Tensor],
) -> Tensor:
    """Call `run` on each sequence's rows and memory, in order. Returns the memory after each trajectory.

    `steps` is left with the actor's and the critic's memory before each sequence.
    """
    firsts, before, after = [], [], []
    for index, agent_id in enumerate(trajectories.agent_ids):
        memory, end = memories.pop(agent_id, blank), trajectories.ends[index]
        for first in range(trajectories.starts[index], end, length):
            firsts.append(first)
            before.append(memory)
            memory = run(slice(first, min(first + length, end)), memory)
        after.append(memory)
        if not trajectories.done[index]:
            memories[agent_id] = memory
    steps[BufferKey.MEMORY] = steps[BufferKey.MEMORY][firsts]
    steps[BufferKey.CRITIC_MEMORY] = torch.cat(before)[:, 0].cpu().numpy()
    return torch.cat(after, dim=1)


def advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    bootstraps: np.ndarray,
    ends: np.ndarray,
    gamma: float,
    lambd: float,
) -> np.ndarray:
    """GAE for trajectories end to end. `bootstraps` follow their last steps, and `ends` their last rows."""
    following = np.roll(values, -1).astype(float)
    following[ends - 1] = bootstraps
    sums = rewards + gamma * following - values
    discounts = np.full(len(sums), gamma * lambd)
    discounts[ends - 1] = 0
    reach = 1  # each sum covers this many steps, and each pass doubles it
    while discounts.any():
        sums[:-reach] += discounts[:-reach] * sums[reach:]
        discounts[:-reach] *= discounts[reach:].copy()
        reach *= 2
    return sums
