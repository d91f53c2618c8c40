"""Train one run in a process of its own, on this machine."""

import contextlib
import copy
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mlagents_transfer.experiments.running.inputs import file_settings
from mlagents_transfer.host import launch

LOG_NAME = "train.log"

_ports_in_use: set[int] = set()
_ports_lock = threading.Lock()


@dataclass(frozen=True)
class Job:
    arm: str
    seed: int
    config: dict[str, Any]
    inputs: tuple[str, ...]  # The config names these files relative to a folder of inputs.


def train(job: Job, folder: Path, inputs: Path, one_thread: bool, cancelled: Callable[[], bool]) -> str:
    """Make `folder` an ML-Agents run folder. Returns what went wrong, or nothing."""
    folder = folder.resolve()
    env = write_config(job, folder, inputs)["env_settings"]
    learn = [sys.executable, "-m", f"{__package__}.one_thread"] if one_thread else launch.learn_command()
    threads = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"} if one_thread else {}
    with _reserved_ports(int(env.get("num_envs", 1))) as port:
        # --force only lets ML-Agents use a folder that exists already.
        options = [
            f"--results-dir={folder.parent}",
            f"--run-id={folder.name}",
            f"--base-port={port}",
            "--force",
        ]
        command = [*learn, str(folder / "config.yaml"), *options]
        status = _run(
            command, {**os.environ, **threads, "PYTHONUNBUFFERED": "1"}, folder / LOG_NAME, cancelled
        )
    return "" if status == 0 else f"exit status {status}{_last_error(folder / LOG_NAME)}"


def write_config(job: Job, folder: Path, inputs: Path) -> dict[str, Any]:
    folder.mkdir(parents=True, exist_ok=True)
    config = copy.deepcopy(job.config)
    env = config["env_settings"]
    env.update(seed=job.seed, env_path=launch.resolve_env(env["env_path"]))
    for section, key in file_settings(config["behaviors"]):
        if section[key] in job.inputs:
            section[key] = str(inputs.resolve() / section[key])
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return config


def _run(command: list[str], environment: dict[str, str], log: Path, cancelled: Callable[[], bool]) -> int:
    guarded = [sys.executable, "-m", f"{__package__}.guard", *command]
    # On leaving, Popen closes the guard's stdin and waits.
    with (
        log.open("wb") as output,
        subprocess.Popen(
            guarded,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            **_out_of_reach_of_ctrl_c(),
        ) as guard,
    ):
        while guard.poll() is None and not cancelled():
            with contextlib.suppress(subprocess.TimeoutExpired):
                guard.wait(0.2)
    return guard.returncode


def _out_of_reach_of_ctrl_c() -> dict[str, Any]:
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


@contextlib.contextmanager
def _reserved_ports(count: int) -> Iterator[int]:
    """A run binds its ports seconds after it starts, and until then they look free to the next run."""
    with _ports_lock:
        while True:
            first = launch.free_port(count)
            ports = set(range(first, first + count))
            if not ports & _ports_in_use:
                break
        _ports_in_use.update(ports)
    try:
        yield first
    finally:
        with _ports_lock:
            _ports_in_use.difference_update(ports)


def _last_error(log: Path) -> str:
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
    errors = [line for line in lines if re.match(r"\[ERROR\]|[\w.]*([Ee]rror|Exception)\b", line)]
    return f": {errors[-1][:300]}" if errors else ""
