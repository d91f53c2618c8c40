"""`mlagents-transfer demo`: train an agent, change its sensors, and run a transfer beside scratch."""

import argparse
import itertools
import statistics
import tempfile
from pathlib import Path
from typing import Any

import yaml

from mlagents_transfer.commands.watched_runs import watch
from mlagents_transfer.errors import UserError
from mlagents_transfer.host import launch

SOURCE_SCENE = "3DBall"
TARGET_SCENE = "3DBallHard"
GOOD = 90
_EPISODES = 24
_SUMMARY_STEPS = 2000
_SOURCE_STEPS = {"ppo": 48_000, "sac": 36_000}
_TARGET_STEPS = {"ppo": 48_000, "sac": 24_000}
# A return shows only when its episode has ended, which takes 1,000 steps of each agent.
_TARGET_PLAYER = [TARGET_SCENE, "--agents", "6"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trainer", choices=["ppo", "sac"], default="ppo", help="default ppo")
    parser.add_argument(
        "--results-dir", type=Path, default=Path("results"), metavar="DIR", help="default results"
    )
    parser.add_argument("--seed", type=int, default=1, help="default 1")


def run(args: argparse.Namespace) -> int:
    source, transfer, scratch = _unused_runs(args.results_dir)
    print(
        f"An agent learns to balance a ball ({SOURCE_SCENE}). Then all its sensors are replaced "
        f"({TARGET_SCENE}).\nOne new agent starts from the old one, and another from scratch. "
        "The best reward is 100.",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        source_config, target_config = _write_configs(args.trainer, Path(folder))
        port = launch.free_port(2)
        commands = [
            _command(source_config, source, args.seed, port, [SOURCE_SCENE]),
            _command(target_config, scratch, args.seed, port + 1, _TARGET_PLAYER),
        ]
        watch(commands, _SOURCE_STEPS[args.trainer] + 2 * _TARGET_STEPS[args.trainer])
    _conclude(transfer, scratch)
    return 0


def _unused_runs(results: Path) -> list[Path]:
    names = ("demo" if number == 1 else f"demo{number}" for number in itertools.count(1))
    groups = ([results / f"{name}{end}" for end in ("", "_transfer", "_scratch")] for name in names)
    return next(runs for runs in groups if not any(map(Path.exists, runs)))


def _write_configs(trainer: str, folder: Path) -> tuple[Path, Path]:
    """The shipped ones, shortened. The transfer and scratch have the same."""
    source, target = folder / "source.yaml", folder / "target.yaml"
    block = {"config": target.name, "env_args": ["--scene", *_TARGET_PLAYER]}
    _write_config(source, trainer, SOURCE_SCENE, max_steps=_SOURCE_STEPS[trainer], transfer=block)
    _write_config(target, trainer, TARGET_SCENE, max_steps=_TARGET_STEPS[trainer])
    return source, target


def _write_config(path: Path, trainer: str, scene: str, **changes: Any) -> None:
    config = yaml.safe_load((_config_folder() / f"{trainer}_transfer/{scene}.yaml").read_bytes())
    config["behaviors"][scene] |= {"summary_freq": _SUMMARY_STEPS, **changes}
    path.write_text(yaml.safe_dump(config), encoding="utf-8")


def _config_folder() -> Path:
    """A wheel carries the configs inside the package; a checkout has them beside it."""
    package = Path(__file__).resolve().parents[1]
    return next(filter(Path.is_dir, [package / "shipped_configs", package.parent / "config"]))


def _command(config: Path, run: Path, seed: int, port: int, scene: list[str]) -> list[str]:
    flags = [f"--run-id={run.name}", f"--results-dir={run.parent}", f"--seed={seed}", f"--base-port={port}"]
    player = ["--env", launch.player_path(), "--env-args", "--scene", *scene]
    return [*launch.learn_command(), str(config), *flags, "--torch-device=cpu", *player]


def sentence(transfer: int | None, scratch: int | None, steps: int) -> str:
    """From the steps at which each first had a good reward, in runs of so many `steps`."""
    ours, theirs = (
        f"took {reached:,} steps" if reached else f"did not get there in {steps:,} steps"
        for reached in (transfer, scratch)
    )
    text = f"To a reward of {GOOD} with the new sensors, the transfer {ours}, and scratch {theirs}"
    if transfer and (ratio := (scratch or steps) / transfer) > 1:
        return f"{text}: {'' if scratch else 'over '}{ratio:.1f} times as many."
    return f"{text}."


def _conclude(transfer: Path, scratch: Path) -> None:
    # Imported late, so that training starts at once.
    from mlagents_transfer.commands.evaluate import episode_returns
    from mlagents_transfer.experiments.reporting.measures import measure
    from mlagents_transfer.experiments.reporting.report import PAGE_NAME, write_report
    from mlagents_transfer.experiments.reporting.runs import read_run

    model = transfer / f"{TARGET_SCENE}.onnx"
    if not model.is_file():
        raise UserError("Training was stopped before the transfer had finished.")
    runs = [read_run(transfer, "transfer"), read_run(scratch, "scratch")]
    steps = runs[1].curve.total_steps
    ours, theirs = (measure(run.curve, steps, GOOD).steps_to_threshold for run in runs)
    result = sentence(ours, theirs, steps)
    write_report(runs, transfer / "report", threshold=GOOD, headline=result)
    returns = episode_returns(model, launch.PLAYER, ["--scene", TARGET_SCENE], episodes=_EPISODES)
    print(f"Model for Unity, which scores {statistics.fmean(returns):.1f}: {model}")
    print(f"Curves: {transfer / 'report' / PAGE_NAME}")
    print(f"This is one seed; `mlagents-transfer compare` runs several.\n\n{result}")
