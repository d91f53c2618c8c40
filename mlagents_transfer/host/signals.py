"""The signals that ask a run to save and stop.

A signal can come between any two lines, so it only leaves a request. That becomes an interruption where the
run waits for its player, when no trainer is in the middle of anything.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_PRESSES_TO_KILL = 3  # of Ctrl-C. A chain's first process passes signals on, so one may arrive twice.


def stop_signals() -> list[signal.Signals]:
    """Ctrl-C, a request to end, Ctrl-Break on Windows, and a closed terminal unless under nohup."""
    optional = [getattr(signal, name) for name in ("SIGBREAK", "SIGHUP") if hasattr(signal, name)]
    heeded = [number for number in optional if signal.getsignal(number) != signal.SIG_IGN]
    return [signal.SIGINT, signal.SIGTERM, *heeded]


class StopRequest:
    def __init__(self) -> None:
        self._signals = 0
        self._is_waiting = False

    def __bool__(self) -> bool:
        return self._signals > 0

    @contextmanager
    def listening(self) -> Iterator[None]:
        self._signals = 0
        with ExitStack() as stack:
            for number in stop_signals() if threading.current_thread() is threading.main_thread() else ():
                stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
            yield

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """The only place where a request interrupts."""
        self._is_waiting = True
        try:
            self._interrupt()
            yield
        finally:
            self._is_waiting = False

    def _on_signal(self, *_: Any) -> None:
        self._signals += 1
        if self._signals == _PRESSES_TO_KILL - 1:  # the next ends the process, with no half-made save
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        self._interrupt()

    def _interrupt(self) -> None:
        if self._signals and self._is_waiting:
            self._is_waiting = False
            raise KeyboardInterrupt


STOP = StopRequest()
