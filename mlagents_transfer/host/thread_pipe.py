"""A pipe between two threads. Stock's joins gRPC's thread to the worker's by pickling every message."""

from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

_CLOSED = object()


class _End:
    """What ML-Agents uses of a `multiprocessing` connection."""

    def __init__(self, incoming: SimpleQueue[Any], outgoing: SimpleQueue[Any]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._arrived: list[Any] = []

    def send(self, message: Any) -> None:
        self._outgoing.put(message)

    def poll(self, timeout: float) -> bool:
        if not self._arrived:
            with suppress(Empty):
                self._arrived.append(self._incoming.get(timeout=timeout))
        return bool(self._arrived)

    def recv(self) -> Any:
        message = self._arrived.pop() if self._arrived else self._incoming.get()
        if message is _CLOSED:
            self._incoming.put(_CLOSED)  # for any later call
            raise EOFError
        return message

    def close(self) -> None:
        self.send(_CLOSED)


def thread_pipe() -> tuple[_End, _End]:
    there: SimpleQueue[Any] = SimpleQueue()
    back: SimpleQueue[Any] = SimpleQueue()
    return _End(back, there), _End(there, back)
