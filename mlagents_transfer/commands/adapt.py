"""`mlagents-transfer adapt`: a model for the edited scene that acts as the old one did, with no training."""

import argparse
from pathlib import Path

from mlagents_transfer.checkpoint.atomic import atomic_path
from mlagents_transfer.commands import preview
from mlagents_transfer.commands.rehearsal import Rehearsal
from mlagents_transfer.errors import UserError
from mlagents_transfer.model.adapter import adapted
from mlagents_transfer.supervision.arrival import FAILURES, Verdict
from mlagents_transfer.supervision.candidates import DOUBTS

_CONFIRMING = (Verdict.ARRIVED, Verdict.MOST)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the .onnx file to write")
    parser.add_argument("--force", action="store_true", help="replace that file")
    preview.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.out.suffix.lower() != ".onnx" or args.out.is_dir():
        raise UserError(f"--out must name a file that ends in .onnx, not {args.out}.")
    if not args.out.absolute().parent.is_dir():
        raise UserError(f"There is no folder {args.out.parent} for --out.")
    _check_free(args.out, args.force)
    rehearsals = preview.rehearse(args)
    if not rehearsals:
        raise UserError("No behaviour's sensors can be mapped onto its source's, so only training can help.")
    paths = {name: args.out if len(rehearsals) == 1 else _path_for(args.out, name) for name in rehearsals}
    for name, rehearsal in rehearsals.items():
        _check_free(paths[name], args.force)
        if paths[name].resolve() == rehearsal.transfer.source.path.resolve():
            raise UserError(f"{paths[name]} is the source. Give --out another name.")
    return max(_write(rehearsal, paths[name]) for name, rehearsal in rehearsals.items())


def _check_free(path: Path, may_replace: bool) -> None:
    if path.exists() and not may_replace:
        raise UserError(f"{path} exists. Give --out another name, or add --force.")


def _path_for(out: Path, behavior: str) -> Path:
    return out.with_stem(f"{out.stem}-{Path(behavior).name}")


def _write(rehearsal: Rehearsal, path: Path) -> int:
    transfer, check = rehearsal.transfer, rehearsal.check
    name = transfer.agent.behavior
    if check.verdict is Verdict.LOST:
        preview.say(f"{name}: no model was written, since the skill did not arrive.")
        return 1
    with atomic_path(path, must_replace=True) as partial:
        partial.write_bytes(adapted(transfer.mapped_source.export(), transfer.mapping))
    is_guess = check.outcome is not None and check.outcome.certainty in DOUBTS
    if check.verdict in FAILURES or (is_guess and check.verdict not in _CONFIRMING):
        preview.say(f"Wrote {path}. Nothing shows that it plays as your old model did, so watch it first.")
    else:
        preview.say(f"Wrote {path}. Put it in Unity, as the Model of {name}.")
    return 0
