"""ML-Agents' messages, with their observations left as bytes and their maps as lists of entries.

On the wire they are the same. Protobuf is slow to parse each sensor's fields, and copies a whole map at the
first look into it.
"""

from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import MessageFactory
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto

_POOL = DescriptorPool()


def _make_shallow(message: DescriptorProto) -> None:
    message.ClearField("options")  # which mark a map's entry
    for field in message.field:
        if field.type_name.endswith(".ObservationProto"):
            field.type = FieldDescriptorProto.TYPE_BYTES
            field.ClearField("type_name")
    for nested in message.nested_type:
        _make_shallow(nested)


def _add(file: Any) -> None:
    for needed in file.dependencies:
        _add(needed)
    description = FileDescriptorProto.FromString(file.serialized_pb)
    for message in description.message_type:
        _make_shallow(message)
    _POOL.Add(description)


_add(UnityMessageProto.DESCRIPTOR.file)
ShallowMessage: Any = MessageFactory(_POOL).GetPrototype(
    _POOL.FindMessageTypeByName(UnityMessageProto.DESCRIPTOR.full_name)
)
