"""A step between the trainer and a worker, as plain tuples and bytes.

Pickle takes five times as long over ML-Agents' own objects and their small arrays, and the player waits.
"""

from collections.abc import Callable, Mapping
from multiprocessing.queues import Queue
from typing import Any

import numpy as np
from mlagents.trainers.action_info import ActionInfo
from mlagents.trainers.subprocess_env_manager import EnvironmentCommand, EnvironmentResponse, StepResponse
from mlagents_envs.base_env import ActionTuple, DecisionSteps, TerminalSteps

_Array = tuple[tuple[int, ...], str, bytes]


class Packed:
    """It arrives as `unpack(*fields)`, so the receiver is ML-Agents' own."""

    def __init__(self, unpack: Callable[..., Any], *fields: Any) -> None:
        self.unpack, self.fields = unpack, fields

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return self.unpack, self.fields


def packed_actions(actions: Mapping[str, ActionTuple]) -> Packed:
    return Packed(_actions, {name: (_pack(x.continuous), _pack(x.discrete)) for name, x in actions.items()})


def _actions(packed: Mapping[str, tuple[_Array, _Array]]) -> dict[str, ActionInfo]:
    """A worker reads only `env_action`, and whether there is any agent."""
    return {name: ActionInfo([], ActionTuple(*map(_unpack, pair)), {}, [0]) for name, pair in packed.items()}


class PackingQueue:
    """A worker's end of the queue of steps."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue

    def put(self, response: EnvironmentResponse) -> None:
        if response.cmd is not EnvironmentCommand.STEP:
            self.queue.put(response)
            return
        results, timers, stats = response.payload
        packed = {name: _pack_steps(*steps) for name, steps in results.items()}
        self.queue.put(Packed(_response, response.worker_id, packed, timers, dict(stats)))

    def close(self) -> None:
        self.queue.close()


def _response(worker_id: int, packed: Mapping[str, Any], timers: Any, stats: Any) -> EnvironmentResponse:
    results = {name: _unpack_steps(*steps) for name, steps in packed.items()}
    return EnvironmentResponse(EnvironmentCommand.STEP, worker_id, StepResponse(results, timers, stats))


def _pack_steps(decisions: DecisionSteps, ended: TerminalSteps) -> tuple[Any, ...]:
    masks = decisions.action_mask and [*map(_pack, decisions.action_mask)]
    return _pack_common(decisions), masks, _pack_common(ended), _pack(ended.interrupted)


def _unpack_steps(
    decisions: Any, masks: list[_Array] | None, ended: Any, interrupted: _Array
) -> tuple[DecisionSteps, TerminalSteps]:
    return (
        DecisionSteps(
            action_mask=None if masks is None else [*map(_unpack, masks)], **_unpack_common(*decisions)
        ),
        TerminalSteps(interrupted=_unpack(interrupted), **_unpack_common(*ended)),
    )


def _pack_common(steps: DecisionSteps | TerminalSteps) -> tuple[Any, ...]:
    arrays = [steps.reward, steps.agent_id, steps.group_reward, *steps.obs]
    return list(steps.group_id), [*map(_pack, arrays)]


def _unpack_common(groups: list[int], arrays: list[_Array]) -> dict[str, Any]:
    reward, agents, group_reward, *obs = [_unpack(array) for array in arrays]
    return {
        "obs": obs,
        "reward": reward,
        "agent_id": agents,
        "group_id": groups,
        "group_reward": group_reward,
    }


def _pack(array: np.ndarray) -> _Array:
    return array.shape, array.dtype.char, array.tobytes()


def _unpack(packed: _Array) -> np.ndarray:
    return np.ndarray(*packed).copy()  # or it would be read-only
