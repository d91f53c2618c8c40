"""Our server, which rests on grpcio's private names, against a client with its public ones."""

import grpc
import pytest
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalProtoStub
from mlagents_envs.exception import UnityWorkerInUseException

from mlagents_transfer.host import launch
from mlagents_transfer.host.communicator import Communicator

SECONDS = 60


def message(text):
    return UnityMessageProto(header={"status": 200, "message": text})


@pytest.fixture
def communicator():
    made = Communicator(base_port=launch.free_port())
    yield made
    made.close()


@pytest.fixture
def channel(communicator):
    with grpc.insecure_channel(f"127.0.0.1:{communicator.port}", [("grpc.enable_http_proxy", 0)]) as made:
        yield made


@pytest.mark.parametrize("text", ["", "x" * 3_000_000], ids=["small", "a camera's size"])
def test_each_call_gets_its_own_reply(communicator, channel, text):
    server = communicator.server
    assert not server.poll(0)
    call = UnityToExternalProtoStub(channel).Exchange.future
    reply = call(message(f"{text}0"), SECONDS)
    for step in range(3):
        assert server.poll(SECONDS) and server.recv() == message(f"{text}{step}")
        server.send(message(f"{step}{text}"))
        while not reply.done():  # it writes only while it is called
            server.poll(0.01)
        assert reply.result() == message(f"{step}{text}")
        reply = call(message(f"{text}{step + 1}"), SECONDS)


@pytest.mark.parametrize("was_read", [True, False])
def test_a_player_is_told_of_the_end_and_the_port_is_free(communicator, channel, was_read):
    reply = UnityToExternalProtoStub(channel).Exchange.future(message("step"), SECONDS)
    assert communicator.server.poll(SECONDS)
    if was_read:
        communicator.server.recv()
    with pytest.raises(UnityWorkerInUseException):
        Communicator(base_port=communicator.port)
    communicator.close()
    assert reply.result().header.status == 400
    Communicator(base_port=communicator.port).close()


def test_a_call_of_another_method_is_refused(communicator, channel):
    reply = channel.unary_unary("/Other/Method").future(b"", SECONDS)
    while not reply.done():
        assert not communicator.server.poll(0.01)
    assert reply.code() is grpc.StatusCode.UNIMPLEMENTED
