"""Reports to the bytes of Unity's protobuf messages, and the trainer's replies to actions.

Whatever is constant is serialised once, by protobuf. The rest is packed directly, because protobuf's Python
classes copy floats one at a time. Fields may come in any order, so the pieces are simply joined.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any

from mlagents_envs.communicator_objects.brain_parameters_pb2 import BrainParametersProto
from mlagents_envs.communicator_objects.observation_pb2 import GOAL_SIGNAL, PNG, ObservationProto
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto

from mlagents_transfer.sim.scene import Action, Behavior, Report, Sensor

OK = 200
CLOSED = 400

# The values of `DimensionProperty`, whose module would import numpy and treble the start-up time.
_DIMENSIONS = {"vector": [1], "buffer": [4, 1], "image": [1, 2, 2]}
# Fields 7 to 10 of AgentInfoProto (reward, done, max_step_reached, id), each after its tag.
_STATUS = struct.Struct("<BfB?B?B")
_GROUP_REWARD = struct.Struct("<Bf")  # field 15, after the group's id in field 14


def header(status: int) -> bytes:
    return UnityMessageProto(header={"status": status}).SerializeToString()


def greeting() -> bytes:
    message = UnityMessageProto(header={"status": OK})
    hello = message.unity_output.rl_initialization_output
    hello.name, hello.communication_version, hello.package_version = "AcademySingleton", "1.5.0", "3.0.0"
    for capability in hello.capabilities.DESCRIPTOR.fields:
        setattr(hello.capabilities, capability.name, True)
    return message.SerializeToString()


class Codec:
    """One connection's messages. `rename` replaces the name of the first behaviour, in all its teams."""

    def __init__(self, rename: str | None = None) -> None:
        self._rename = rename
        self._names: dict[str, str] = {}
        self._brains: dict[tuple[str, int], _Brain] = {}
        self._header = header(OK)

    def encode(self, reports: Sequence[Report]) -> bytes:
        announcements = b""
        infos: dict[_Brain, list[bytes]] = {}
        for known in self._brains.values():
            known.waiting.clear()
        for report in reports:
            behavior = report.behavior
            brain = self._brains.get((behavior.name, behavior.team))
            if brain is None:
                brain = self._add(behavior)
                announcements += _field(2, _field(5, brain.parameters))
            infos.setdefault(brain, []).append(brain.info(report))
            if not report.done:
                brain.waiting.append(report.agent)
        entries = [_field(2, brain.key + _field(2, b"".join(agents))) for brain, agents in infos.items()]
        return self._header + _field(2, _field(1, b"".join(entries)) + announcements)

    def actions(self, rl_input: Any) -> dict[int, Action]:
        """The actions in the reply to the last message, by agent."""
        return {
            agent: Action(action.continuous_actions[:], action.discrete_actions[:])
            for brain in self._brains.values()
            for agent, action in zip(brain.waiting, rl_input.agent_actions[brain.name].value, strict=True)
        }

    def _add(self, behavior: Behavior) -> "_Brain":
        if self._rename and not self._names:
            self._names[behavior.name] = self._rename
        name = self._names.get(behavior.name, behavior.name)
        brain = self._brains[behavior.name, behavior.team] = _Brain(f"{name}?team={behavior.team}", behavior)
        return brain


class _Brain:
    """One team of one behaviour, which the protocol calls a brain."""

    def __init__(self, name: str, behavior: Behavior) -> None:
        self.name = name
        self.key = _field(1, name.encode())
        self.waiting: list[int] = []
        actions = {
            "num_continuous_actions": behavior.continuous,
            "num_discrete_actions": len(behavior.branches),
            "discrete_branch_sizes": behavior.branches,
        }
        parameters = BrainParametersProto(brain_name=name, is_training=True, action_spec=actions)
        self.parameters: bytes = parameters.SerializeToString()
        sensors = sorted(enumerate(behavior.sensors), key=lambda pair: collation(pair[1].name))
        self._writers = [(index, _writer(sensor)) for index, sensor in sensors]

    def info(self, report: Report) -> bytes:
        info = _STATUS.pack(0x3D, report.reward, 0x40, report.done, 0x48, report.timed_out, 0x50)
        info += _varint(report.agent)
        if len(report.mask):
            info += _field(11, bytes(map(bool, report.mask)))
        for index, write in self._writers:
            info += write(report.obs[index])
        if report.group:
            info += b"\x70" + _varint(report.group) + _GROUP_REWARD.pack(0x7D, report.group_reward)
        return _field(1, info)


def collation(name: str) -> list[tuple[bool, str]]:
    """Unity sorts by invariant culture: punctuation, then digits, then letters whatever their case."""
    return [(character.isalnum(), character.lower()) for character in name]


def _writer(sensor: Sensor) -> Callable[[Any], bytes]:
    """A function from the sensor's value to its entry in an AgentInfoProto."""
    proto = ObservationProto(
        name=sensor.name,
        shape=sensor.shape,
        dimension_properties=_DIMENSIONS[sensor.kind],
        observation_type=GOAL_SIGNAL if sensor.goal else None,
    )
    if sensor.png:
        return _png_writer(proto)
    if sensor.kind != "vector":
        return _array_writer(proto, padded=sensor.kind == "buffer")
    floats = struct.Struct(f"<{sensor.shape[0]}f")
    prefix = _float_prefix(proto, floats.size)
    return lambda value: prefix + floats.pack(*value)


def _png_writer(proto: Any) -> Callable[[Any], bytes]:
    from mlagents_transfer.sim import png

    channels = proto.shape[0]
    proto.compression_type = PNG
    proto.compressed_channel_mapping.extend([*range(channels), *[-1] * (-channels % 3)])
    constant = proto.SerializeToString()
    return lambda value: _field(
        13, constant + _field(3, value if type(value) is bytes else png.encode(value))
    )


def _array_writer(proto: Any, padded: bool) -> Callable[[Any], bytes]:
    import numpy as np

    array = np.zeros(tuple(proto.shape), "<f4")
    prefix = _float_prefix(proto, array.nbytes)

    def write(value: Any) -> bytes:
        rows = len(value) if padded else len(array)
        array[:rows] = np.reshape(value, (rows, *array.shape[1:]))
        array[rows:] = 0
        return prefix + array.tobytes()

    return write


def _float_prefix(proto: Any, size: int) -> bytes:
    """All of an uncompressed observation's entry but the `size` bytes of floats at its end."""
    entry = _field(13, proto.SerializeToString() + _field(4, _field(1, bytes(size))))
    return entry[: len(entry) - size]


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited field. All our field numbers are under 16, so the tag is one byte."""
    return b"%c%b%b" % (number << 3 | 2, _varint(len(payload)), payload)


def _varint(value: int) -> bytes:
    return b"%c" % value if value < 128 else b"%c" % (value & 127 | 128) + _varint(value >> 7)
