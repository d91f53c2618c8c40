"""`mlagents-transfer demo`: source, hook and target against the stand-in player."""

import argparse
import itertools
import os
import statistics
import subprocess
from pathlib import Path

from mlagents_transfer.errors import UserError
from mlagents_transfer.host import launch

SOURCE_SCENE = "3DBall"
TARGET_SCENE = "3DBallHard"
_EPISODES = 48
# Lines of mlagents-learn that a newcomer can do without: its logo, versions and settings.
_PROGRESS_MARKS = ("[INFO] ", "[WARNING] ", "[ERROR] ")
_NOISE = ("Hyperparameters for", "Connected", "Exported", "Copied")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trainer", choices=["ppo", "sac"], default="ppo", help="default ppo")
    parser.add_argument(
        "--results-dir", type=Path, default=Path("results"), metavar="DIR", help="default results"
    )
    parser.add_argument("--seed", type=int, default=1, help="default 1")


def run(args: argparse.Namespace) -> int:
    source = _unused_run(args.results_dir)
    config = _config_folder() / f"{args.trainer}_transfer" / f"{SOURCE_SCENE}.yaml"
    command = [
        *launch.learn_command(),
        str(config),
        "--run-id",
        source.name,
        "--results-dir",
        str(args.results_dir),
    ]
    command += ["--seed", str(args.seed), "--base-port", str(launch.free_port()), "--torch-device", "cpu"]
    command += ["--env", launch.player_path(), "--env-args", "--mlagents-scene-name", SOURCE_SCENE]
    print(
        f"Training on {SOURCE_SCENE}, then on {TARGET_SCENE}, whose sensors differ. The best reward is 100.",
        flush=True,
    )
    _show_progress(command)
    _conclude(source, _target_of(source))
    return 0


def _target_of(source: Path) -> Path:
    return source.with_name(f"{source.name}_transfer")


def _unused_run(results: Path) -> Path:
    runs = (results / ("demo" if number == 1 else f"demo{number}") for number in itertools.count(1))
    return next(run for run in runs if not run.exists() and not _target_of(run).exists())


def _config_folder() -> Path:
    """A wheel carries the configs inside the package; a checkout has them beside it."""
    package = Path(__file__).resolve().parents[1]
    return next(filter(Path.is_dir, [package / "shipped_configs", package.parent / "config"]))


def _show_progress(command: list[str]) -> None:
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
    environment.pop("SCENE_NAME", None)
    hidden = []
    showing = False
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=environment,
    ) as process:
        assert process.stdout is not None
        for line in process.stdout:
            if not line.startswith("\t"):  # a message's further lines are indented
                showing = line.startswith(_PROGRESS_MARKS) and not any(word in line for word in _NOISE)
            if showing:
                print(line.removeprefix("[INFO] "), end="", flush=True)
            else:
                hidden.append(line)
    if process.returncode:
        raise UserError(f"mlagents-learn ended with exit code {process.returncode}:\n{''.join(hidden[-30:])}")


def _conclude(source: Path, target: Path) -> None:
    # Imported late, so that training starts at once.
    from mlagents_transfer.commands.evaluate import episode_returns
    from mlagents_transfer.experiments.reporting.measures import final_return
    from mlagents_transfer.experiments.reporting.report import PAGE_NAME, write_report
    from mlagents_transfer.experiments.reporting.runs import read_run

    model = target / f"{TARGET_SCENE}.onnx"
    if not model.is_file():
        raise UserError("Training was stopped before the target had finished.")
    runs = [read_run(source, f"source ({SOURCE_SCENE})"), read_run(target, f"target ({TARGET_SCENE})")]
    write_report(runs, target / "report", threshold=90)
    print(f"\nPlaying the exported model for {_EPISODES} episodes.", flush=True)
    returns = episode_returns(
        model, launch.PLAYER, ["--mlagents-scene-name", TARGET_SCENE], episodes=_EPISODES
    )
    for finished in runs:
        print(f"Final reward of the {finished.arm}: {final_return(finished.curve):.1f}")
    print(f"Reward of the exported model: {statistics.fmean(returns):.1f}")
    print("One run cannot show whether transfer helped; `mlagents-transfer compare` can.")
    print(f"Report: {target / 'report' / PAGE_NAME}\nModel for Unity: {model}")
