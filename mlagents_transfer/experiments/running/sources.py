"""What a comparison takes from a source besides its weights: the files beside it, and its return."""

from pathlib import Path
from typing import Any

from mlagents_transfer.checkpoint.reading import is_stock, read_states
from mlagents_transfer.experiments.reporting.runs import SourceLevel
from mlagents_transfer.experiments.reporting.source_level import read_source_level
from mlagents_transfer.sources.events import event_files
from mlagents_transfer.sources.stock import companions


def describe_source(path: Path) -> tuple[dict[str, Path], SourceLevel | None]:
    """The files that must lie beside a copy of this checkpoint or export, by name, and its level."""
    path = path.absolute()
    folder = path.parent
    files: dict[str, Path] = {}
    if path.suffix == ".pt":
        states = read_states(path)
        if is_stock(states):
            files = companions(path)
        step = _checkpoint_step(states)
    elif event_files(path.with_suffix("")):  # The final export, RUN/B.onnx, lies beside the folder RUN/B.
        folder = path.with_suffix("")
        step = None
    else:
        _, dash, number = path.stem.rpartition("-")
        step = int(number) if dash and number.isdecimal() else None
    files |= {file.name: file for file in event_files(folder)}
    return files, read_source_level(folder, step)


def _checkpoint_step(states: dict[str, Any]) -> int | None:
    step = next(iter(states["global_step"].values())) if is_stock(states) else states.get("step")
    return None if step is None else int(step)
