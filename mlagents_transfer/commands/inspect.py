"""`mlagents-transfer inspect`: what a run saw, did and learned."""

import argparse
from pathlib import Path

from mlagents_transfer.experiments.reporting.measures import final_return
from mlagents_transfer.experiments.reporting.runs import read_curve
from mlagents_transfer.experiments.reporting.wording import printable
from mlagents_transfer.sources.opening import open_source
from mlagents_transfer.sources.paths import as_path, behaviors_in, find_checkpoint


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder, a behaviour folder, a .pt or an .onnx file")


def run(args: argparse.Namespace) -> int:
    folder = as_path(args.run)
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
        return [f"{path}: {source.describe()}", *lines]
    manifest, history, step = source.checkpoint.manifest, source.checkpoint.history, source.checkpoint.step
    if history.method is not None:
        lines.append(f"  Source: {history.source} ({history.method})")
    lines += [
        f"  Parts, on a latent of {manifest.layout.latent_size}:",
        *(f"    {row}" for row in history.table()),
    ]
    folder = path.absolute().parent
    curve = read_curve(folder.parent, folder.name, step)
    reward = f"{final_return(curve):.2f} (last tenth of the steps)" if len(curve.returns) else "none recorded"
    return [
        f"{manifest.behavior}: {source.describe()}, step {step:,}, {path}",
        *lines,
        f"  Final reward: {reward}",
    ]
