"""Run `mlagents-learn` commands side by side, under one progress bar."""

import os
import re
import subprocess
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tqdm import tqdm

from mlagents_transfer.errors import UserError

_SUMMARY = re.compile(r"\[INFO\] .+\. Step: (\d+)\.")
# What a newcomer needs of the log
_SHOWN = re.compile(r"\[(WARNING|ERROR)\]|starts at a return")
_BAR = "{percentage:3.0f}% |{bar}| {elapsed} gone, {remaining} left"
_LINES_OF_A_FAILURE = 30


def watch(stages: list[list[list[str]]], total_steps: int) -> None:
    """The commands of a stage run side by side."""
    with tqdm(total=total_steps, bar_format=_BAR, smoothing=0, mininterval=2) as bar:
        for commands in stages:
            _run(commands, bar)


def _run(commands: list[list[str]], bar: tqdm) -> None:
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
    environment.pop("SCENE_NAME", None)
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    command,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    encoding="utf-8",
                    errors="replace",
                    env=environment,
                )
            )
            for command in commands
        ]
        lock = threading.Lock()
        with ThreadPoolExecutor(len(processes)) as pool:
            endings = list(pool.map(lambda process: _follow(process, bar, lock), processes))
    for process, ending in zip(processes, endings, strict=True):
        if process.returncode:
            raise UserError(f"mlagents-learn ended with exit code {process.returncode}:\n{ending}")


def _follow(process: "subprocess.Popen[str]", bar: tqdm, lock: threading.Lock) -> str:
    """Returns the last lines of its log."""
    step = 0
    lines: deque[str] = deque(maxlen=_LINES_OF_A_FAILURE)
    for line in process.stdout or ():
        lines.append(line)
        with lock:
            if summary := _SUMMARY.match(line):
                bar.update(int(summary[1]) - step)
                step = int(summary[1])
            elif _SHOWN.search(line):
                bar.write(line.removeprefix("[INFO] ").rstrip())
    return "".join(lines)
