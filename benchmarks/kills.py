"""Kill a run at random moments and resume it: python -m benchmarks.kills [--kills 50]

The run saves so often that most of its time goes to saving.
"""

import argparse
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml

from mlagents_transfer.algorithms.replay import Replay
from mlagents_transfer.checkpoint.reading import CHECKPOINT_NAME, read_checkpoint
from mlagents_transfer.host import launch
from mlagents_transfer.host.orphans import is_alive
from mlagents_transfer.model.unity_model import UnityModel

_CONFIG = {
    "trainer_type": "sac_transfer",
    "hyperparameters": {
        "batch_size": 32,
        "buffer_size": 5000,
        "steps_per_update": 50,
        "save_replay_buffer": True,
    },
    "network_settings": {"hidden_units": 256},
    "max_steps": 10**9,
    "time_horizon": 8,
    "checkpoint_interval": 16,
    "keep_checkpoints": 3,
}


class Kill(NamedTuple):
    resumable_step: int
    in_a_write: bool


class LostRunError(Exception):
    pass


def kill_and_resume(folder: Path, kills: int, seed: int) -> Iterator[Kill]:
    config, rng, step = folder / "config.yaml", random.Random(seed), 0
    config.write_text(yaml.safe_dump({"default_settings": _CONFIG}))
    behavior = folder / "results" / "run" / "3DBall"
    for number in range(kills):
        command = [*launch.learn_command(), str(config), "--run-id=run", f"--base-port={launch.free_port()}"]
        command += ["--resume"] * (number > 0) + ["--env", launch.PLAYER]
        log = _run_and_kill(command, folder, rng.uniform(0, 1))
        if number and f"Resuming 3DBall from step {step} " not in log:
            raise LostRunError(f"Run {number} did not resume from step {step}:\n{log}")
        if warnings := re.findall(r"\[WARNING\].*(?:damaged|Cannot load).*", log):
            raise LostRunError(warnings[0])
        step = _open_everything(behavior)
        partial = list(behavior.parent.rglob("*.partial"))
        yield Kill(step, bool(partial))
        for path in partial:
            path.unlink()


def _run_and_kill(command: list[str], folder: Path, delay: float) -> str:
    log = folder / "log.txt"
    with (
        log.open("w") as output,
        psutil.Popen(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT) as run,
    ):
        while "Saved the replay" not in log.read_text():
            if run.poll() is not None:
                raise LostRunError(log.read_text())
            time.sleep(0.05)
        time.sleep(delay)
        family = run.children(recursive=True)
        run.kill()
    deadline = time.monotonic() + 20
    while left := list(filter(is_alive, family)):
        if time.monotonic() > deadline:
            raise LostRunError(f"These outlived the trainer: {left}")
        time.sleep(0.05)
    return log.read_text()


def _open_everything(behavior: Path) -> int:
    """Any file under its final name must be whole. Returns the step that a resumed run will start from."""
    for path in behavior.glob("*.onnx"):
        UnityModel(path)
    for path in behavior.glob("*.hdf5"):
        with path.open("rb") as file:
            Replay().load_from_file(file)
    return {path.name: read_checkpoint(path).step for path in behavior.glob("*.pt")}[CHECKPOINT_NAME]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        in_writes = 0
        for number, kill in enumerate(kill_and_resume(Path(folder), args.kills, args.seed), 1):
            in_writes += kill.in_a_write
            print(f"kill {number}: every file is whole, at step {kill.resumable_step}", flush=True)
    print(f"No run was lost in {args.kills} kills, {in_writes} of them in the middle of writing a file.")


if __name__ == "__main__":
    main()
