"""`mlagents-learn` with one optimisation taken out: python -m benchmarks.plain_ways NAME [ARGUMENT ...]"""

import queue
import runpy
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from unittest import mock

import grpc
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto

from mlagents_transfer.experiments.running import one_thread


class PublicServer(grpc.GenericRpcHandler):
    """In place of `communicator.Server`, with grpcio's public names."""

    def __init__(self, address: str) -> None:
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._arrived: deque[bytes] = deque()
        self._handler = grpc.unary_unary_rpc_method_handler(self._exchange)
        self._server = grpc.server(ThreadPoolExecutor(1), [self])
        self._server.add_insecure_port(address)
        self._server.start()

    def service(self, handler_call_details: Any) -> Any:
        return self._handler

    def _exchange(self, request: bytes, context: Any) -> bytes:
        self._requests.put(request)
        return self._replies.get()

    def poll(self, timeout: float | None) -> bool:
        if not self._arrived:
            with suppress(queue.Empty):
                self._arrived.append(self._requests.get(timeout=timeout))
        return bool(self._arrived)

    def recv(self, kind: Any = UnityMessageProto) -> Any:
        self.poll(None)
        return kind.FromString(self._arrived.popleft())

    def send(self, message: Any) -> None:
        self._replies.put(message.SerializeToString())

    def close(self, goodbye: UnityMessageProto) -> None:
        self.poll(1)
        self.send(goodbye)
        self._server.stop(1).wait()


PATCHES: dict[str, Any] = {
    "public-server": mock.patch("mlagents_transfer.host.communicator.Server", PublicServer),
    "default-allocator": mock.patch("mlagents_transfer.host.plugin.keep_freed_memory"),
    "small-batches": mock.patch("mlagents_transfer.algorithms.ppo._BATCHES_A_BUFFER", 10**9),
    "updates-at-once": mock.patch(
        "mlagents_transfer.algorithms.sac.SACLearner._updates_now", lambda self, owed: owed
    ),
}

if __name__ == "__main__":
    with PATCHES[sys.argv.pop(1)]:
        runpy.run_path(one_thread.__file__, run_name="__main__")
