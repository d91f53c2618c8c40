"""How well a source played, by its own TensorBoard files."""

from pathlib import Path

import numpy as np

from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting.measures import final_return
from mlagents_transfer.experiments.reporting.runs import SourceLevel, read_curve, used_self_play


def read_source_level(folder: Path, step: int | None) -> SourceLevel | None:
    """Of a behaviour's folder, up to `step`. None if no return is recorded, or it says nothing of skill."""
    try:
        if step == 0 or used_self_play(folder.parent, folder.name):
            return None
        curve = read_curve(folder.parent, folder.name, step)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if not (len(curve.returns) and curve.total_steps and np.isfinite(curve.returns).all()):
        return None
    return SourceLevel(start_return=float(curve.returns[0]), final_return=final_return(curve))
