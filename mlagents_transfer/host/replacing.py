"""`--force`: the old run stays whole until the new one has started, and can never be resumed in its place."""

import glob
from collections.abc import Callable
from pathlib import Path

from mlagents_transfer.algorithms.replay_file import REPLAY_NAME
from mlagents_transfer.checkpoint.atomic import remove, write_whole
from mlagents_transfer.checkpoint.reading import BEST_NAME, BEST_SUFFIX, CHECKPOINT_NAME
from mlagents_transfer.checkpoint.status import STATUS_NAME
from mlagents_transfer.sources.events import event_files
from mlagents_transfer.sources.paths import numbered_files


def _mark(run: Path) -> Path:
    return run / "run_logs" / "being_replaced"


def is_being_replaced(run: Path) -> bool:
    """A mark that outlasts its process shows a kill."""
    return _mark(run).exists()


def begin_replacing(run: Path) -> list[Path]:
    """Returns the old run's TensorBoard files."""
    write_whole(_mark(run), b"")
    return [file for folder in run.iterdir() for file in event_files(folder)]


def cancel_replacing(run: Path) -> None:
    remove(_mark(run))


def finish_replacing(run: Path, events: list[Path], is_ours: Callable[[str], bool]) -> None:
    """Remove what trainers wrote for the behaviours that are now ours. Stock writes over its own."""
    for folder in [item for item in run.iterdir() if item.is_dir() and is_ours(item.name)]:
        name = glob.escape(folder.name)
        numbered = [
            *numbered_files(folder, name, ".pt").values(),
            *numbered_files(folder, name, ".onnx").values(),
        ]
        named = [folder / file for file in (CHECKPOINT_NAME, BEST_NAME, REPLAY_NAME)]
        for path in [*named, *numbered, *(Path(f"{folder}{end}") for end in (".onnx", ".png", BEST_SUFFIX))]:
            remove(path)
    for path in [*events, run / "run_logs" / STATUS_NAME, _mark(run)]:
        remove(path)
