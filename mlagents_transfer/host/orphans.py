"""End a process, and those that it started, once its parent has been killed."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from subprocess import DEVNULL

import psutil

_POLL_SECONDS = 0.2


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def end_with(parent_pid: int) -> None:
    threading.Thread(target=_end_after, args=(parent_pid,), daemon=True).start()


def watch_over(pid: int) -> subprocess.Popen[bytes]:
    """Start a process that ends that one, should this one be killed."""
    command = [sys.executable, "-m", __name__, str(os.getpid()), str(pid)]
    return subprocess.Popen(command, start_new_session=True, stdout=DEVNULL, stderr=DEVNULL)


def end_family(pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        _end_family(psutil.Process(pid))


def _end_family(process: psutil.Process) -> None:
    _kill([*process.children(recursive=True), process])


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _wait_for_end(pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while is_alive(process):
            time.sleep(_POLL_SECONDS)


def _end_after(parent_pid: int) -> None:
    _wait_for_end(parent_pid)
    _kill(psutil.Process().children(recursive=True))
    os._exit(1)  # without saving: a resumed run may already be writing the same files


if __name__ == "__main__":
    _watched = psutil.Process(int(sys.argv[2]))  # now, before another can have its number
    _wait_for_end(int(sys.argv[1]))
    _end_family(_watched)
