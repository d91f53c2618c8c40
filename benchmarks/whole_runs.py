"""Whole `mlagents-learn` runs to time, with the settings of Unity's own 3DBall configs."""

import functools
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from benchmarks.updates import NEVER, Contender
from mlagents_transfer.host import launch

_SUMMARY = re.compile(r"Step: (\d+)\. Time Elapsed: ([\d.]+) s")
_SETTINGS: dict[str, dict[str, Any]] = {
    "ppo": {
        "hyperparameters": {
            "batch_size": 64,
            "buffer_size": 12000,
            "beta": 0.001,
            "lambd": 0.99,
            "num_epoch": 3,
        },
        "network_settings": {"normalize": True, "hidden_units": 128, "num_layers": 2},
    },
    "sac": {
        "hyperparameters": {
            "batch_size": 64,
            "buffer_size": 200000,
            "steps_per_update": 10,
            "init_entcoef": 0.5,
        },
        "network_settings": {"normalize": True, "hidden_units": 64, "num_layers": 2},
    },
}
# Timed from the first step to the second, which for PPO spans two whole updates.
_WINDOW = {"ppo": (2000, 26000), "sac": (2000, 12000)}


def contenders(algorithm: str, folder: Path) -> dict[str, Contender]:
    run = functools.partial(_seconds_a_step, algorithm, folder)
    named: dict[str, Contender] = {
        "stock": functools.partial(run, algorithm),
        "ours": functools.partial(run, f"{algorithm}_transfer"),
    }
    if algorithm == "ppo":
        named["inference"] = functools.partial(run, algorithm, "--inference")
    return named


def _seconds_a_step(algorithm: str, folder: Path, trainer_type: str, *flags: str) -> float:
    settings = _SETTINGS[algorithm] | {
        "trainer_type": trainer_type,
        "max_steps": NEVER,
        "time_horizon": 1000,
        "summary_freq": 2000,
    }
    config = folder / "config.yaml"
    config.write_text(yaml.safe_dump({"behaviors": {"3DBall": settings}}))
    command = [
        sys.executable,
        "-u",
        "-m",
        "mlagents_transfer.experiments.running.one_thread",
        str(config),
        "--force",
        *flags,
    ]
    command += [
        f"--results-dir={folder}",
        "--seed=1",
        f"--base-port={launch.free_port()}",
        f"--env={launch.player_path()}",
    ]
    (first, last), times = _WINDOW[algorithm], {}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ) as process:
        for line in process.stdout or ():
            if (found := _SUMMARY.search(line)) and last not in times:
                times[int(found[1])] = float(found[2])
                if last in times:
                    process.send_signal(signal.SIGINT)
    return (times[last] - times[first]) / (last - first)
