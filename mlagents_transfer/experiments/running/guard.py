"""Run a command, and leave none of its processes behind: `python -m ...guard COMMAND...`.

It stops the command when its own stdin closes, which happens however the parent ends, `kill -9`
included. A process group would not do: ML-Agents starts each player in a session of its own.
"""

import contextlib
import os
import subprocess
import sys
import threading

import psutil

_POLL_SECONDS = 0.25


def main(command: list[str]) -> int:
    released = threading.Event()
    threading.Thread(target=_wait_for_end_of_input, args=(released,), daemon=True).start()
    child = psutil.Popen(command, stdin=subprocess.DEVNULL)
    # Remembered as they appear, because an orphan can no longer be traced to the command.
    family: set[psutil.Process] = set()
    while child.poll() is None and not released.wait(_POLL_SECONDS):
        family.update(_descendants(child))
    if child.poll() is None:
        with contextlib.suppress(psutil.Error):
            child.suspend()  # Or it would replace the players that we end.
        family.update(_descendants(child))
    for process in [child, *family]:
        with contextlib.suppress(psutil.Error):
            process.kill()
    status = child.wait()
    return status if status >= 0 else 128 - status


def _descendants(process: psutil.Process) -> list[psutil.Process]:
    try:
        return process.children(recursive=True)
    except psutil.Error:
        return []


def _wait_for_end_of_input(released: threading.Event) -> None:
    # Not sys.stdin, whose lock a daemon thread must not hold when Python exits.
    while os.read(0, 1024):
        pass
    released.set()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
