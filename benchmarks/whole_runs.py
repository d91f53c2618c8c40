"""Whole `mlagents-learn` commands to time from start to exit, with the settings of Unity's 3DBall configs."""

import contextlib
import functools
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from mlagents_envs.environment import UnityEnvironment

from mlagents_transfer.host import launch

Contender = Callable[[], float]

_ONE_THREAD = "mlagents_transfer.experiments.running.one_thread"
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
# With many agents, ML-Agents' default sizes.
_MANY_AGENTS = {"batch_size": 1024, "buffer_size": 10240}
_SETTINGS["poca"] = _SETTINGS["ppo"]


class Run(NamedTuple):
    algorithm: str
    scene: str
    agents: int
    steps: int
    step_ms: int = 0

    @property
    def env_args(self) -> list[str]:
        return ["--scene", self.scene, "--agents", str(self.agents), "--step-ms", str(self.step_ms)]


def contenders(run: Run, folder: Path) -> dict[str, Contender]:
    return {
        "stock": functools.partial(seconds, run, folder, run.algorithm),
        "ours": functools.partial(seconds, run, folder, f"{run.algorithm}_transfer"),
        "limit": functools.partial(_timed, [sys.executable, "-m", __name__, *map(str, run)]),
    }


def seconds(run: Run, folder: Path, trainer_type: str, plain_way: str = "") -> float:
    """`plain_way` names one of `plain_ways.PATCHES`."""
    settings: dict[str, Any] = _SETTINGS[run.algorithm] | {
        "trainer_type": trainer_type,
        "max_steps": run.steps,
    }
    if run.agents > 16:
        settings["hyperparameters"] = settings["hyperparameters"] | _MANY_AGENTS
    else:
        settings["time_horizon"] = 1000
    config = folder / "config.yaml"
    config.write_text(yaml.safe_dump({"behaviors": {run.scene: settings}}))
    module = ["benchmarks.plain_ways", plain_way] if plain_way else [_ONE_THREAD]
    command = [sys.executable, "-m", *module, str(config)]
    command += ["--force", f"--results-dir={folder}", "--seed=1", f"--base-port={launch.free_port()}"]
    return _timed([*command, f"--env={launch.player_path()}", "--env-args", *run.env_args])


def _timed(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def _step_with_constant_actions(run: Run) -> None:
    """The limit: the same player through `mlagents_envs`, with no torch and no training."""
    env = UnityEnvironment(launch.player_path(), base_port=launch.free_port(), additional_args=run.env_args)
    with contextlib.closing(env):
        env.reset()
        (behavior,) = env.behavior_specs
        steps = 0
        while steps < run.steps:
            steps += len(env.get_steps(behavior)[0])
            env.step()


if __name__ == "__main__":
    algorithm, scene, *numbers = sys.argv[1:]
    _step_with_constant_actions(Run(algorithm, scene, *map(int, numbers)))
