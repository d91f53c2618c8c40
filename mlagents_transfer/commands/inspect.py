"""`mlagents-transfer inspect`: what a run saw, did and learned."""

import argparse
from pathlib import Path

from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.measures import final_return
from mlagents_transfer.experiments.runs import read_curve
from mlagents_transfer.experiments.wording import printable
from mlagents_transfer.transfer.checkpoint import CHECKPOINT_NAME, StockCheckpointError, part_key, read_checkpoint
from mlagents_transfer.transfer.source import as_path, behaviors_in, find_checkpoint


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder, a behaviour folder or a checkpoint")


def run(args: argparse.Namespace) -> int:
    folder = as_path(args.run)
    paths = [folder / name / CHECKPOINT_NAME for name in behaviors_in(folder)] or [find_checkpoint(folder, "")]
    for path in paths:
        try:
            lines = _ours(path)
        except StockCheckpointError:
            lines = _stock(path)
        curve = read_curve(path.parent.parent, path.parent.name)
        reward = f"{final_return(curve):.2f} (last tenth of the run)" if len(curve.returns) else "none recorded"
        print("\n".join(map(printable, [*lines, f"  Final reward: {reward}"])))
    return 0


def _ours(path: Path) -> list[str]:
    checkpoint = read_checkpoint(path)
    manifest, layout = checkpoint.manifest, checkpoint.manifest.layout
    lines = [f"{manifest.behavior}: {layout.trainer_type}, step {checkpoint.step:,}, {path}", "  Sensors:"]
    lines += [f"    obs_{index}  {sensor}" for index, sensor in enumerate(manifest.sensors)]
    lines += [f"  Actions: {manifest.actions}", f"  Parts, on a latent of {layout.latent_size}:"]
    return lines + [f"    {row}" for row in checkpoint.history.table()]


def _stock(path: Path) -> list[str]:
    """Stock's checkpoints do not describe themselves, but the model exported beside them does."""
    import onnx

    from mlagents_transfer.transfer.checkpoint import Actions

    exported = path.with_suffix(".onnx") if path.name != CHECKPOINT_NAME else Path(f"{path.parent}.onnx")
    if not exported.is_file():
        raise UserError(f"{path} is a stock checkpoint, whose sensors only {exported} would tell.")
    graph = onnx.load(str(exported)).graph
    constants = {item.name: onnx.numpy_helper.to_array(item).ravel().astype(int).tolist() for item in graph.initializer if item.name.endswith("_act_size_vector")}
    lines = [f"{path.parent.name}: a stock trainer, {path}", "  Sensors (stock keeps no names):"]
    for item in graph.input:
        if item.name.startswith("obs_"):
            lines.append(f"    {item.name}  ({', '.join(str(d.dim_value) for d in item.type.tensor_type.shape.dim[1:])})")
    actions = Actions(sum(constants.get("continuous_act_size_vector", [])), tuple(constants.get("discrete_act_size_vector", [])))
    return [*lines, f"  Actions: {actions}", "  Parts: policy and critic, with no latent models"]
