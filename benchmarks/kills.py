"""Kill a run at random moments and resume it: python -m benchmarks.kills [--kills 15]

The runs save so often that most of their time goes to saving. One is SAC with its replay. The other is POCA
under self-play, in the middle of a transfer.
"""

import argparse
import json
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import yaml

from mlagents_transfer.algorithms.replay import Replay
from mlagents_transfer.checkpoint.reading import CHECKPOINT_NAME, read_checkpoint
from mlagents_transfer.checkpoint.status import STATUS_NAME
from mlagents_transfer.host import launch
from mlagents_transfer.host.orphans import is_alive
from mlagents_transfer.model.unity_model import UnityModel

_OFTEN = {"max_steps": 10**9, "time_horizon": 8, "checkpoint_interval": 16, "keep_checkpoints": 3}
_SAC = {"batch_size": 32, "buffer_size": 5000, "steps_per_update": 50, "save_replay_buffer": True}
# By scene
RUNS: dict[str, dict[str, Any]] = {
    "3DBall": {
        "trainer_type": "sac_transfer",
        "hyperparameters": _SAC,
        "network_settings": {"hidden_units": 256},
    },
    "Race": {
        "trainer_type": "poca_transfer",
        "hyperparameters": {"batch_size": 32, "buffer_size": 64},
        "self_play": {"save_steps": 100, "team_change": 200, "swap_steps": 50},
    },
}


class Kill(NamedTuple):
    resumable_step: int
    in_a_write: bool


class LostRunError(Exception):
    pass


def kill_and_resume(folder: Path, kills: int, seed: int, scene: str) -> Iterator[Kill]:
    rng, step, start = random.Random(seed), 0, []
    behavior = folder / "results" / "run" / scene
    if "self_play" in RUNS[scene]:
        source = _command(folder, scene, ["--run-id=source"], max_steps=300, checkpoint_interval=10**6)
        subprocess.run(source, cwd=folder, check=True, capture_output=True)
        start = ["--initialize-from=source"]
    for number in range(kills):
        command = _command(folder, scene, ["--run-id=run", *(["--resume"] if number else start)])
        log = _run_and_kill(command, folder, rng.uniform(0, 1))
        if number and f"Resuming {scene} from step {step} " not in log:
            raise LostRunError(f"Run {number} did not resume from step {step}:\n{log}")
        if warnings := re.findall(r"\[WARNING\].*(?:damaged|Cannot load).*", log):
            raise LostRunError(warnings[0])
        step = _open_everything(behavior)
        if start and not read_checkpoint(behavior / CHECKPOINT_NAME).states["check"]["rival"]:
            raise LostRunError(f"Run {number} has lost its source as an opponent.")
        partial = list(behavior.parent.rglob("*.partial"))
        yield Kill(step, bool(partial))
        for path in partial:
            path.unlink()


def _command(folder: Path, scene: str, flags: list[str], **keys: int) -> list[str]:
    config = folder / "config.yaml"
    config.write_text(yaml.safe_dump({"default_settings": RUNS[scene] | _OFTEN | keys}))
    player = [f"--base-port={launch.free_port()}", "--env", launch.PLAYER, "--env-args", "--scene", scene]
    return [*launch.learn_command(), str(config), *flags, *player]


def _run_and_kill(command: list[str], folder: Path, delay: float) -> str:
    log = folder / "log.txt"
    with (
        log.open("w") as output,
        psutil.Popen(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT) as run,
    ):
        while log.read_text().count("Exported") < 2:  # so one checkpoint is whole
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
    json.loads((behavior.parent / "run_logs" / STATUS_NAME).read_bytes())
    for path in behavior.glob("*.hdf5"):
        with path.open("rb") as file:
            Replay().load_from_file(file)
    return {path.name: read_checkpoint(path).step for path in behavior.glob("*.pt")}[CHECKPOINT_NAME]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=15, help="of each run")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for scene in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            in_writes = 0
            for number, kill in enumerate(kill_and_resume(Path(folder), args.kills, args.seed, scene), 1):
                in_writes += kill.in_a_write
                print(f"kill {number}: every file is whole, at step {kill.resumable_step}", flush=True)
        print(
            f"{scene}: nothing was lost in {args.kills} kills, {in_writes} of them in the middle of a write."
        )


if __name__ == "__main__":
    main()
