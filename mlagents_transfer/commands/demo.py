"""`mlagents-transfer demo`: a stock run, an Inspector edit, and the transfer beside a run from scratch."""

import argparse
import itertools
import statistics
import tempfile
from pathlib import Path

import yaml

from mlagents_transfer.commands.watched_runs import watch
from mlagents_transfer.errors import UserError
from mlagents_transfer.host import launch

_SCENE = "Forager"
_OLD_SCENE = ["--scene", _SCENE]
_NEW_SCENE = [*_OLD_SCENE, "--edit", "insert-tag"]
_GOOD_SHARE = 0.9  # of the source's return
_EPISODES = 100
_SUMMARY_STEPS = 4000
_STEPS = {"ppo": 160_000, "sac": 96_000}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trainer", choices=["ppo", "sac"], default="ppo", help="default ppo")
    parser.add_argument(
        "--results-dir", type=Path, default=Path("results"), metavar="DIR", help="default results"
    )
    parser.add_argument("--seed", type=int, default=1, help="default 1")


def run(args: argparse.Namespace) -> int:
    source, transfer, scratch = _unused_runs(args.results_dir)
    print(
        "Stock ML-Agents trains an agent to collect berries. Then a tag is inserted into its ray sensor's "
        "Detectable Tags.\nOne new agent starts from the old one, and another from scratch.",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        stock, ours = _write_configs(args.trainer, Path(folder))
        port = launch.free_port(3)
        old_run = _command(stock, source, args.seed, port, _OLD_SCENE)
        scratch_run = _command(ours, scratch, args.seed, port + 1, _NEW_SCENE)
        start = f"--initialize-from={source.name}"
        new_run = _command(ours, transfer, args.seed, port + 2, _NEW_SCENE, start)
        watch([[old_run, scratch_run], [new_run]], 3 * _STEPS[args.trainer])
    _conclude(source, transfer, scratch)
    return 0


def _unused_runs(results: Path) -> list[Path]:
    names = ("demo" if number == 1 else f"demo{number}" for number in itertools.count(1))
    groups = ([results / f"{name}{end}" for end in ("", "_transfer", "_scratch")] for name in names)
    return next(runs for runs in groups if not any(map(Path.exists, runs)))


def _write_configs(trainer: str, folder: Path) -> tuple[Path, Path]:
    """Stock's and ours, which differ only in trainer_type."""
    config = yaml.safe_load((_config_folder() / f"{trainer}_transfer/{_SCENE}.yaml").read_bytes())
    stock, ours = folder / f"{trainer}.yaml", folder / f"{trainer}_transfer.yaml"
    for path in (stock, ours):
        changes = {"trainer_type": path.stem, "max_steps": _STEPS[trainer], "summary_freq": _SUMMARY_STEPS}
        config["behaviors"][_SCENE] |= changes
        path.write_text(yaml.safe_dump(config), encoding="utf-8")
    return stock, ours


def _config_folder() -> Path:
    """A wheel carries the configs inside the package; a checkout has them beside it."""
    package = Path(__file__).resolve().parents[1]
    return next(filter(Path.is_dir, [package / "shipped_configs", package.parent / "config"]))


def _command(config: Path, run: Path, seed: int, port: int, scene: list[str], *more: str) -> list[str]:
    flags = [f"--run-id={run.name}", f"--results-dir={run.parent}", f"--seed={seed}", f"--base-port={port}"]
    player = ["--env", launch.player_path(), "--env-args", *scene]
    return [*launch.learn_command(), str(config), *flags, *more, "--torch-device=cpu", *player]


def sentence(transfer: int | None, scratch: int | None, steps: int) -> str:
    """From the steps at which each first had a good return, in runs of so many `steps`."""
    ours, theirs = (
        f"took {reached:,} steps" if reached else f"did not get there in {steps:,} steps"
        for reached in (transfer, scratch)
    )
    text = f"To {_GOOD_SHARE:.0%} of the old agent's return, the transfer {ours}, and scratch {theirs}"
    if transfer and (ratio := (scratch or steps) / transfer) > 1:
        return f"{text}: {'' if scratch else 'over '}{ratio:.1f} times as many."
    return f"{text}."


def _conclude(source: Path, transfer: Path, scratch: Path) -> None:
    # Imported late, so that training starts at once.
    from mlagents_transfer.commands.evaluate import episode_returns
    from mlagents_transfer.experiments.reporting.measures import measure
    from mlagents_transfer.experiments.reporting.report import PAGE_NAME, write_report
    from mlagents_transfer.experiments.reporting.runs import read_run

    model = transfer / f"{_SCENE}.onnx"
    if not model.is_file():
        raise UserError("Training was stopped before the transfer had finished.")
    runs = [read_run(transfer, "transfer"), read_run(scratch, "scratch")]
    good = _GOOD_SHARE * read_run(source, "source").curve.final_return
    steps = runs[1].curve.total_steps
    ours, theirs = (measure(run.curve, steps, good).steps_to_threshold for run in runs)
    result = sentence(ours, theirs, steps)
    write_report(runs, transfer / "report", threshold=good, headline=result)
    returns = episode_returns(model, launch.PLAYER, _NEW_SCENE, episodes=_EPISODES)
    print(f"Model for Unity, which scores {statistics.fmean(returns):.1f}: {model}")
    print(f"Curves: {transfer / 'report' / PAGE_NAME}")
    print(f"This is one seed; `mlagents-transfer compare` runs several.\n\n{result}")
