"""Stop a run at random moments and resume it: python -m benchmarks.kills [--kills 100]

The runs save so often that most of their time goes to saving. One is SAC with its replay. The other is POCA
under self-play, in the middle of a transfer. Each stop is SIGINT, SIGTERM or SIGKILL, to the trainer alone or
to its whole process group. Half come within the start, and the others in training.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import yaml

from benchmarks.direct import PROCESSES
from mlagents_transfer.algorithms.replay import Replay
from mlagents_transfer.checkpoint.reading import CHECKPOINT_NAME, read_checkpoint
from mlagents_transfer.checkpoint.status import STATUS_NAME
from mlagents_transfer.host import launch
from mlagents_transfer.host.orphans import is_alive
from mlagents_transfer.model.unity_model import UnityModel

_OFTEN = {"max_steps": 10**9, "time_horizon": 8, "checkpoint_interval": 16, "keep_checkpoints": 3}
_SAC = {"batch_size": 32, "buffer_size": 10**6, "steps_per_update": 50, "save_replay_buffer": True}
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
# A stop comes up to a second after one of these lines of the log.
_MOMENTS = ("Version information", "Connected new brain", "Exported", "Exported")
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
_SECONDS_TO_END = 60


class Kill(NamedTuple):
    number: signal.Signals
    resumable_step: int | None  # None before the first checkpoint
    in_a_write: bool


class LostRunError(Exception):
    pass


def kill_and_resume(folder: Path, kills: int, seed: int, scene: str) -> Iterator[Kill]:
    rng, behavior, start = random.Random(seed), folder / "results" / "run" / scene, ["--force"]
    step: int | None = None
    replay = 0
    if "self_play" in RUNS[scene]:
        _launch(folder, scene, ["--run-id=source"], max_steps=300, checkpoint_interval=10**6).join()
        start.append("--initialize-from=source")
    for count in range(kills):
        number = rng.choice(_SIGNALS)
        log = _stop(
            _launch(folder, scene, ["--run-id=run", *(start if step is None else ["--resume"])]),
            folder,
            number,
            rng,
        )
        if " until step " in log and step is not None and f"Resuming {scene} from step {step} " not in log:
            raise LostRunError(f"Run {count} did not resume from step {step}:\n{log}")
        if warnings := re.findall(r"\[(?:WARNING|ERROR)\].*(?:damaged|Cannot load|no checkpoint).*", log):
            raise LostRunError(warnings[0])
        before, replay_before = step, replay
        step, replay = _open_everything(behavior)
        exported = max(map(int, re.findall(r"Exported .*-(\d+)\.onnx", log)), default=before)
        if (exported is not None and (step is None or step < exported)) or replay < replay_before:
            raise LostRunError(f"Run {count} has lost steps that it had saved:\n{log}")
        if number != signal.SIGKILL and "Exported" in log and "Copied" not in log:
            raise LostRunError(f"Run {count} did not save on its way out:\n{log}")
        if (
            step is not None
            and len(start) > 1
            and not read_checkpoint(behavior / CHECKPOINT_NAME).states["supervision"]["rival"]
        ):
            raise LostRunError(f"Run {count} has lost its source as an opponent.")
        partial = list(behavior.parent.rglob("*.partial"))
        yield Kill(number, step, bool(partial))
        for path in partial:
            path.unlink()


def _learn(folder: Path, arguments: list[str]) -> None:
    from mlagents.trainers import learn

    os.chdir(folder)
    os.setsid()
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open("log.txt", os.O_WRONLY | os.O_APPEND), stream.fileno())
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    multiprocessing.set_start_method("fork", force=True)
    sys.argv = ["mlagents-learn", *arguments]
    learn.main()


def _launch(folder: Path, scene: str, flags: list[str], **keys: int) -> Any:
    (folder / "config.yaml").write_text(yaml.safe_dump({"default_settings": RUNS[scene] | _OFTEN | keys}))
    (folder / "log.txt").write_text("")
    player = [f"--base-port={launch.free_port()}", "--env", launch.PLAYER, "--env-args", "--scene", scene]
    process = PROCESSES.Process(target=_learn, args=(folder, ["config.yaml", *flags, *player]))
    process.start()
    return process


def _stop(run: Any, folder: Path, number: signal.Signals, rng: random.Random) -> str:
    log, moment = folder / "log.txt", rng.choice(_MOMENTS)
    while moment not in log.read_text():
        if not run.is_alive():
            raise LostRunError(log.read_text())
        time.sleep(0.01)
    time.sleep(rng.random() ** 2)
    family = psutil.Process(run.pid).children(recursive=True)
    rng.choice([os.kill, os.killpg])(run.pid, number)
    deadline = time.monotonic() + _SECONDS_TO_END
    while run.is_alive() or any(map(is_alive, family)):
        if time.monotonic() > deadline:
            raise LostRunError(f"The run or its players outlived {number.name}:\n{log.read_text()}")
        time.sleep(0.02)
    return log.read_text()


def _open_everything(behavior: Path) -> tuple[int | None, int]:
    """Any file under its final name must be whole. Returns the step to resume from, and the replay's size."""
    for path in behavior.glob("*.onnx"):
        UnityModel(path)
    for path in behavior.parent.glob(f"run_logs/{STATUS_NAME}"):
        json.loads(path.read_bytes())
    replay = Replay()
    for path in behavior.glob("*.hdf5"):
        with path.open("rb") as file:
            replay.load_from_file(file)
    steps = {path.name: read_checkpoint(path).step for path in behavior.glob("*.pt")}
    return steps.get(CHECKPOINT_NAME), replay.num_experiences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=list(RUNS), metavar="SCENE", help=" or ".join(RUNS))
    parser.add_argument("--kills", type=int, default=100, help="of each run")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for scene in args.scenes:
        with tempfile.TemporaryDirectory() as folder:
            in_writes = 0
            for count, kill in enumerate(kill_and_resume(Path(folder), args.kills, args.seed, scene), 1):
                in_writes += kill.in_a_write
                print(
                    f"stop {count}, {kill.number.name}: all is whole, at step {kill.resumable_step}",
                    flush=True,
                )
        print(
            f"{scene}: nothing was lost in {args.kills} stops, {in_writes} of them in the middle of a write."
        )


if __name__ == "__main__":
    main()
