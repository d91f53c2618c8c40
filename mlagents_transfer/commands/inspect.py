"""`mlagents-transfer inspect`: what a run saw, did and learned."""

import argparse
from pathlib import Path

from mlagents_transfer.experiments.reporting.wording import printable
from mlagents_transfer.returns.ledger import RATE_STEPS
from mlagents_transfer.returns.level import Level
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.sources.paths import behaviors_in, find_checkpoint, locate_run
from mlagents_transfer.supervision.messages import figure, final_figure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="a run's id or folder, a behaviour folder, a .pt or an .onnx file"
    )
    parser.add_argument(
        "--results-dir", default="results", metavar="FOLDER", help="where run ids are looked up"
    )


def run(args: argparse.Namespace) -> int:
    folder = locate_run(args.run, args.results_dir)
    for name in behaviors_in(folder) or [""]:
        print("\n".join(map(printable, _describe(find_checkpoint(folder, name)))))
    return 0


def _describe(path: Path) -> list[str]:
    source = open_source(path)
    lines = ["  Sensors:", *(f"    obs_{index}  {sensor}" for index, sensor in enumerate(source.sensors))]
    if not source.sensors:
        lines.append("    not known, since no export of this checkpoint lies beside it")
    lines.append(f"  Actions: {source.actions}")
    if source.checkpoint is None:
        return [f"{path}: {source.describe()}", *lines, f"  Final reward: {_final_reward(source.level())}"]
    manifest, history, step = source.checkpoint.manifest, source.checkpoint.history, source.checkpoint.step
    if history.method is not None:
        lines.append(f"  Source: {history.source} ({history.method})")
    lines += [
        f"  Parts, on a latent of {manifest.layout.latent_size}:",
        *(f"    {row}" for row in history.table()),
    ]
    return [
        f"{manifest.behavior}: {source.describe()}, step {step:,}, {path}",
        *lines,
        f"  Final reward: {_final_reward(source.level())}",
    ]


def _final_reward(level: Level | None) -> str:
    if level is None:
        return "none recorded that measures its skill"
    unit = f" in {RATE_STEPS:,} steps" if level.is_rate else ""
    return f"{final_figure(level)}{unit}; episodes vary by {figure(level.spread)}"
