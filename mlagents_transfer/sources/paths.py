"""Find the file that a target starts from."""

import glob
import os
from pathlib import Path

from mlagents_transfer.checkpoint.atomic import newest_version
from mlagents_transfer.checkpoint.reading import BEST_NAME, BEST_SUFFIX, CHECKPOINT_NAME
from mlagents_transfer.errors import UserError, some_of

_MAX_LISTED = 20


class MissingBehaviorError(UserError):
    pass


def as_path(path: str | Path) -> Path:
    """A path as people give it: perhaps with ~, or with the backslashes of a config written on Windows."""
    given = Path(os.path.expanduser(path))
    return given if given.exists() else Path(os.path.expanduser(str(path).replace("\\", "/")))


def locate_run(name: str, results: str | Path) -> Path:
    """A run id, or else a path."""
    as_run_id, as_given = as_path(os.path.join(results, name)), as_path(name)
    is_path = as_given.exists() or as_given.suffix in (".onnx", ".pt")
    return as_given if is_path and not as_run_id.exists() else as_run_id


def numbered_files(folder: Path, behavior: str, suffix: str) -> dict[int, Path]:
    """A behaviour's checkpoints or exports, by step. `behavior` is a glob pattern."""
    files = sorted(folder.glob(f"{behavior}-*{suffix}"))
    return {int(step): file for file in files if (step := file.stem.rpartition("-")[2]).isdecimal()}


def behaviors_in(run: Path) -> list[str]:
    return [] if _latest_in(run) else sorted(_files_of_run(run))


def find_checkpoint(path: str | Path, behavior: str) -> Path:
    """`path` is a run folder, a behaviour folder or a file. A run's only behaviour serves under any name.

    Where the checkpoints are gone, the result is an export.
    """
    source = as_path(path)
    if (best := _checkpoint_of_best(source)).is_file():
        return newest_version(best) if best.suffix == ".pt" else best
    if found := source if source.is_file() else _latest_in(source):
        return found
    files = _files_of_run(source)
    if behavior in files:
        return files[behavior]
    if len(files) == 1:
        return next(iter(files.values()))
    if files:
        raise MissingBehaviorError(
            f"The run {source} has no behaviour {behavior}. Name one of its own: "
            f"{', '.join(str(files[name]) for name in sorted(files))}."
        )
    raise UserError(f"There is no checkpoint at {source.absolute()}. {_runs_near(source)}")


def _checkpoint_of_best(export: Path) -> Path:
    """It can be grafted, where the export could only teach."""
    if not export.name.endswith(BEST_SUFFIX):
        return export
    return export.parent / export.name.removesuffix(BEST_SUFFIX) / BEST_NAME


def _latest_in(folder: Path) -> Path | None:
    """A behaviour folder's latest checkpoint, or else its final export, or else its latest one."""
    if (folder / CHECKPOINT_NAME).is_file():
        return newest_version(folder / CHECKPOINT_NAME)
    name = glob.escape(folder.absolute().name)
    if checkpoints := numbered_files(folder, name, ".pt"):
        return checkpoints[max(checkpoints)]
    if exports := numbered_files(folder, name, ".onnx"):
        final = Path(f"{folder}.onnx")
        return final if final.is_file() else exports[max(exports)]
    return None


def _files_of_run(run: Path) -> dict[str, Path]:
    # A later kind replaces an earlier one. A Barracuda model is found only so that it can be named.
    files = {file.stem: file for pattern in ("*.nn", "*.onnx") for file in run.glob(pattern)}
    files = {name: file for name, file in files.items() if not file.name.endswith(BEST_SUFFIX)} or files
    return files | {folder.name: file for folder in run.glob("*") if (file := _latest_in(folder))}


def _runs_near(path: Path) -> str:
    folders = dict.fromkeys([path, *list(path.parents)[:2], Path("results")])
    runs = sorted({file.parents[1] for folder in folders for file in folder.glob(f"*/*/{CHECKPOINT_NAME}")})
    if not runs:
        return "Train the source first, or correct the path."
    return f"These runs exist: {some_of(runs, _MAX_LISTED)}."
