"""The policies of a pool. Each says what it would have done on the learner's trajectories."""

import copy
import math
from typing import Any

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.buffer import BufferKey
from mlagents_envs.base_env import ActionTuple
from torch import Tensor

from mlagents_transfer.algorithms.experience import to_tensor
from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.methods.search.rival import Rival
from mlagents_transfer.model.actor import LatentActor

SAMPLES = 4


class Member:
    def samples(self, rollouts: Rollouts) -> list[ActionTuple]:
        """`SAMPLES` actions for each step, as the scene would receive them."""
        raise NotImplementedError

    def follow(self, steps: int) -> None:
        """Called after an update, with the steps since the last."""

    def state_dict(self) -> dict[str, Any]:
        return {}


class LiveActor(Member):
    """An actor that is being trained: the learner's, or another behaviour's."""

    def __init__(self, actor: LatentActor, sensors: list[int]) -> None:
        """`sensors` are those of the learner's scene that it reads."""
        self.actor, self._sensors = actor, sensors
        self._memories: dict[str, Tensor] = {}

    @torch.no_grad()
    def samples(self, rollouts: Rollouts) -> list[ActionTuple]:
        head, allowed = self.actor.action_model, _allowed(rollouts)
        policy = head.distribution(self._hidden(rollouts), None if allowed is None else to_tensor(allowed))
        drawn = (policy.sample() for _ in range(SAMPLES))
        return [ActionTuple(head.to_env(raw).cpu().numpy(), chosen.cpu().numpy()) for raw, chosen in drawn]

    def _hidden(self, rollouts: Rollouts) -> Tensor:
        batch, body = rollouts.trajectories, self.actor.network_body
        obs = [to_tensor(batch.obs[index]) for index in self._sensors]
        if not body.memory_size:
            return body(obs)[0]
        pieces, blank = [], obs[0].new_zeros(1, 1, body.memory_size)
        for index, agent_id in enumerate(batch.agent_ids):
            memory = self._memories.pop(agent_id, blank)
            rows = slice(batch.starts[index], batch.ends[index])
            hidden, memory = body(
                [values[rows] for values in obs], blank if rollouts.began[index] else memory
            )
            pieces.append(hidden)
            if not batch.done[index]:
                self._memories[agent_id] = memory
        return torch.cat(pieces)


class DelayedCopy(LiveActor):
    """A moving average of the learner's weights."""

    def __init__(self, actor: LatentActor, sensors: list[int], delay: int) -> None:
        super().__init__(copy.deepcopy(actor), sensors)
        self._original, self._delay = actor, delay

    @torch.no_grad()
    def follow(self, steps: int) -> None:
        for slow, weight in zip(self.actor.parameters(), self._original.parameters(), strict=True):
            if weight.requires_grad:
                slow.lerp_(weight, 1 - math.exp(-steps / self._delay))
        for slow, statistic in zip(self.actor.buffers(), self._original.buffers(), strict=True):
            slow.copy_(statistic)

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.actor.state_dict()}


class EarlierAgent(Member):
    """A run or a model, through its mapping."""

    def __init__(self, player: Rival) -> None:
        self._player = player

    def samples(self, rollouts: Rollouts) -> list[ActionTuple]:
        return [self._play(rollouts, number) for number in range(SAMPLES)]

    def _play(self, rollouts: Rollouts, number: int) -> ActionTuple:
        batch, allowed, player = rollouts.trajectories, _allowed(rollouts), self._player
        if not player.has_memory:
            return player.act(batch.obs, allowed, [""] * int(batch.ends[-1]))
        played = []
        for index, agent_id in enumerate(f"{agent_id}/{number}" for agent_id in batch.agent_ids):
            if rollouts.began[index]:
                player.end_episodes([agent_id])
            for row in range(batch.starts[index], batch.ends[index]):
                obs = [values[[row]] for values in batch.obs]
                played.append(player.act(obs, None if allowed is None else allowed[[row]], [agent_id]))
            if batch.done[index]:
                player.end_episodes([agent_id])
        continuous = np.concatenate([action.continuous for action in played])
        return ActionTuple(continuous, np.concatenate([action.discrete for action in played]))

    def state_dict(self) -> dict[str, Any]:
        return {"player": self._player.state_dict()}


def _allowed(rollouts: Rollouts) -> np.ndarray | None:
    steps = rollouts.steps
    return np.asarray(steps[BufferKey.ACTION_MASK]) if BufferKey.ACTION_MASK in steps else None
