"""The gRPC server that a player calls, with no threads.

Stock's hands each message back and forth between three, which costs as much as a small scene's step.
grpcio's public server always has threads, so this uses the layer below it.
"""

import time
from collections import deque
from enum import Enum, auto
from types import SimpleNamespace
from typing import Any

from grpc._cython import cygrpc
from mlagents_envs.communicator import PollCallback
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.exception import UnityWorkerInUseException
from mlagents_envs.rpc_communicator import RpcCommunicator

from mlagents_transfer.host.shallow import ShallowMessage
from mlagents_transfer.host.signals import STOP

_EXCHANGE = b"/communicator_objects.UnityToExternalProto/Exchange"
_OK, _CLOSED = 200, 400
_NO_FLAGS = 0
_GOODBYE_SECONDS = 1


class _Done(Enum):
    """What an event of the completion queue reports. That of a message has its call instead."""

    CALL = auto()
    REPLY = auto()
    SHUTDOWN = auto()


class Server:
    """It reads and writes only while it is called. Stock's communicator uses it as its end of a pipe."""

    def __init__(self, address: str) -> None:
        self._events = cygrpc.CompletionQueue()
        self._server = cygrpc.Server(((b"grpc.so_reuseport", 1),), False)
        self._server.register_completion_queue(self._events)
        if not self._server.add_http2_port(address.encode()):
            raise OSError(f"Cannot listen on {address}.")
        self._server.start()
        self._server.request_call(self._events, self._events, _Done.CALL)
        self._arrived: deque[tuple[Any, bytes]] = deque()
        self._caller: Any = None  # the call whose message was received last, until it is answered
        self._unsent_replies = 0
        self._is_playing = False  # whether a player has been answered, and so will call again

    def poll(self, timeout: float | None) -> bool:
        """Whether a message has arrived within so many seconds."""
        deadline = None if timeout is None else time.time() + timeout
        with STOP.waiting():
            while not self._arrived and self._handle_event(deadline):
                pass
        return bool(self._arrived)

    def recv(self, kind: Any = UnityMessageProto) -> Any:
        if not self._arrived:
            self.poll(None)
        self._caller, message = self._arrived.popleft()
        self._is_playing = False
        return kind.FromString(message)

    def send(self, message: Any) -> None:
        call, self._caller = self._caller, None
        body = cygrpc.SendMessageOperation(message.SerializeToString(), _NO_FLAGS)
        self._reply(call, cygrpc.StatusCode.ok, body)
        self._is_playing = True

    def close(self, goodbye: UnityMessageProto) -> None:
        """A player in the middle of a long step gets no goodbye, and ends when its next call fails."""
        deadline = time.time() + _GOODBYE_SECONDS
        while self._is_playing and not self._arrived and self._handle_event(deadline):
            pass
        if self._arrived:
            self.recv()
        if self._caller is not None:
            self.send(goodbye)
        deadline = time.time() + _GOODBYE_SECONDS
        while self._unsent_replies and self._handle_event(deadline):
            pass
        self._server.shutdown(self._events, _Done.SHUTDOWN)
        self._server.cancel_all_calls()
        self._arrived.clear()  # the shutdown waits for every call that is still referred to
        while self._events.poll(deadline + _GOODBYE_SECONDS).tag not in (_Done.SHUTDOWN, None):
            pass

    def _handle_event(self, deadline: float | None) -> bool:
        """False if none came in time."""
        event = self._events.poll(deadline)
        if event.completion_type == cygrpc.CompletionType.queue_timeout:
            return False
        if event.tag is _Done.CALL:
            self._accept(event)
        elif event.tag is _Done.REPLY:
            self._unsent_replies -= 1
        elif (message := event.batch_operations[0].message()) is not None:  # unless its player has gone
            self._arrived.append((event.tag, message))
        return True

    def _accept(self, event: Any) -> None:
        self._server.request_call(self._events, self._events, _Done.CALL)
        if event.call_details.method == _EXCHANGE:
            event.call.start_server_batch([cygrpc.ReceiveMessageOperation(_NO_FLAGS)], event.call)
        elif event.success:
            self._reply(event.call, cygrpc.StatusCode.unimplemented)

    def _reply(self, call: Any, code: int, *body: Any) -> None:
        operations = [
            cygrpc.SendInitialMetadataOperation(None, _NO_FLAGS),
            *body,
            cygrpc.SendStatusFromServerOperation(None, code, b"", _NO_FLAGS),
            cygrpc.ReceiveCloseOnServerOperation(_NO_FLAGS),
        ]
        call.start_server_batch(operations, _Done.REPLY)
        self._unsent_replies += 1


class Communicator(RpcCommunicator):
    """With the two halves of stock's `exchange` apart, for shallow messages."""

    server: Server

    def create_server(self) -> None:
        self.check_port(self.port)
        try:
            self.server = Server(f"[::]:{self.port}")  # as in stock, so that a container's player can connect
        except OSError:
            raise UnityWorkerInUseException(self.worker_id) from None
        self.unity_to_external = SimpleNamespace(parent_conn=self.server)
        self.is_open = True

    def send(self, inputs: dict[str, Any]) -> None:
        self.server.send(ShallowMessage(header={"status": _OK}, unity_input=inputs))

    def receive(self, poll_callback: PollCallback) -> Any:
        """None if the player has said goodbye."""
        self.poll_for_timeout(poll_callback)
        message = self.server.recv(ShallowMessage)
        return message.unity_output if message.header.status == _OK else None

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self.server.close(UnityMessageProto(header={"status": _CLOSED}))
