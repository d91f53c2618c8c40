"""A player's messages to arrays and back, for a whole step at once. Stock goes float by float.

They work on shallow messages, and give what stock's `steps_from_proto` and `_generate_step_input` give.
"""

import functools
import itertools
import math
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
from mlagents_envs import rpc_utils
from mlagents_envs.base_env import ActionTuple, BehaviorSpec, DecisionSteps, ObservationSpec, TerminalSteps
from mlagents_envs.communicator_objects.observation_pb2 import ObservationProto
from mlagents_envs.exception import UnityEnvironmentException, UnityObservationException

# Of an ObservationProto's `float_data`, and of the list in that.
_FLOAT_DATA_TAG = b"\x22"
_FLOATS_TAG = b"\x0a"


class NotFiniteError(UnityEnvironmentException):
    pass


def read_steps(infos: Iterable[Any], spec: BehaviorSpec) -> tuple[DecisionSteps, TerminalSteps]:
    deciding: list[Any] = []
    ended: list[Any] = []
    for info in infos:
        (ended if info.done else deciding).append(info)
    interrupted = np.array([info.max_step_reached for info in ended], dtype=bool)
    return (
        DecisionSteps(action_mask=_masks(deciding, spec), **_common(deciding, spec)),
        TerminalSteps(interrupted=interrupted, **_common(ended, spec)),
    )


def _common(infos: list[Any], spec: BehaviorSpec) -> dict[str, Any]:
    sent = [info.observations[:] for info in infos]
    return {
        "obs": [
            _sensor(index, sensor, [each[index] for each in sent])
            for index, sensor in enumerate(spec.observation_specs)
        ],
        "reward": _finite(np.array([info.reward for info in infos], np.float32), "a reward"),
        "agent_id": np.array([info.id for info in infos], np.int32),
        "group_id": [info.group_id for info in infos],
        "group_reward": _finite(
            np.array([info.group_reward for info in infos], np.float32), "a group reward"
        ),
    }


def _sensor(index: int, sensor: ObservationSpec, sent: list[bytes]) -> np.ndarray:
    """`sent` has each agent's ObservationProto."""
    size = 4 * math.prod(sensor.shape)
    if not (sent and size):  # protobuf sends no bytes for an empty list
        return np.zeros((len(sent), *sensor.shape), np.float32)
    if len(sensor.shape) == 3:
        infos = [SimpleNamespace(observations={index: ObservationProto.FromString(each)}) for each in sent]
        return rpc_utils._process_maybe_compressed_observation(index, sensor, infos)
    inner = _header(_FLOATS_TAG, size)
    header = _header(_FLOAT_DATA_TAG, len(inner) + size) + inner
    floats = bytearray().join([each.partition(header)[2][:size] for each in sent])
    if len(floats) != size * len(sent):
        raise UnityObservationException(
            f"An agent's sensor {index} ({sensor.name}) does not have {size // 4} values."
        )
    values = np.frombuffer(floats, "<f4").reshape(len(sent), *sensor.shape)
    return _finite(values, f"a sensor {index} ({sensor.name}) value")


def _finite(values: np.ndarray, what: str) -> np.ndarray:
    if not np.isfinite(values).all():
        raise NotFiniteError(f"The scene sent {what} that is not finite.")
    return values


def _masks(infos: list[Any], spec: BehaviorSpec) -> list[np.ndarray] | None:
    branches = spec.action_spec.discrete_branches
    if not (branches and infos):
        return None
    forbidden = np.zeros((len(infos), sum(branches)), bool)
    for row, info in enumerate(infos):
        if len(mask := info.action_mask) == forbidden.shape[1]:
            forbidden[row] = mask[:]
    ends = itertools.accumulate(branches)
    return [forbidden[:, end - size : end] for size, end in zip(branches, ends, strict=True)]


def write_actions(action: ActionTuple) -> dict[str, Any]:
    """The fields of a behaviour's ListAgentActionProto."""
    agents = [
        {"vector_actions_deprecated": own + chosen, "continuous_actions": own, "discrete_actions": chosen}
        for own, chosen in zip(action.continuous.tolist(), action.discrete.tolist(), strict=True)
    ]
    return {"value": agents}


@functools.cache
def _header(tag: bytes, length: int) -> bytes:
    """The tag, and the length in groups of seven bits."""
    groups = [length >> shift & 127 for shift in range(0, max(length.bit_length(), 1), 7)]
    return tag + bytes([*(group | 128 for group in groups[:-1]), groups[-1]])
