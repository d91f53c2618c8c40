"""Find the file that a target starts from."""

import os
from pathlib import Path

from mlagents_transfer.errors import UserError
from mlagents_transfer.transfer.checkpoint import CHECKPOINT_NAME

_MAX_LISTED = 20


class MissingBehaviorError(UserError):
    pass


def as_path(path: str | Path) -> Path:
    """A path as people give it: perhaps with ~, or with the backslashes of a config written on Windows."""
    given = Path(os.path.expanduser(path))
    return given if given.exists() else Path(os.path.expanduser(str(path).replace("\\", "/")))


def behaviors_in(run: Path) -> list[str]:
    return sorted(file.parent.name for file in run.glob(f"*/{CHECKPOINT_NAME}"))


def find_checkpoint(path: str | Path, behavior: str) -> Path:
    """`path` is a run folder, a behaviour folder or a file. A run's only behaviour serves under any name."""
    source = as_path(path)
    for candidate in (source, source / CHECKPOINT_NAME, source / behavior / CHECKPOINT_NAME):
        if candidate.is_file():
            return candidate
    behaviors = behaviors_in(source)
    if len(behaviors) == 1:
        return source / behaviors[0] / CHECKPOINT_NAME
    if behaviors:
        raise MissingBehaviorError(
            f"The run {source} has no behaviour {behavior}. Name one of its own: "
            f"{', '.join(str(source / name) for name in behaviors)}."
        )
    raise UserError(f"There is no checkpoint at {source.absolute()}. {_runs_near(source)}")


def _runs_near(path: Path) -> str:
    folders = dict.fromkeys([path, *list(path.parents)[:2], Path("results")])
    runs = sorted({file.parents[1] for folder in folders for file in folder.glob(f"*/*/{CHECKPOINT_NAME}")})
    if not runs:
        return "Train the source first, or correct the path."
    return (
        f"These runs exist: {', '.join(map(str, runs[:_MAX_LISTED]))}{', ...' * (len(runs) > _MAX_LISTED)}."
    )
