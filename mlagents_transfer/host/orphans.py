"""End a process, and those that it started, once its parent has been killed."""

import contextlib
import os
import threading
import time

import psutil

_POLL_SECONDS = 0.2


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def end_with(parent_pid: int) -> None:
    threading.Thread(target=_watch, args=(parent_pid,), daemon=True).start()


def end_children() -> None:
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()


def _watch(parent_pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while is_alive(parent):
            time.sleep(_POLL_SECONDS)
    end_children()
    os._exit(1)  # without saving: a resumed run may already be writing the same files
