"""What a comparison takes from a source besides its weights: the files beside it, and its return."""

from pathlib import Path

from mlagents_transfer.experiments.reporting.runs import SourceLevel
from mlagents_transfer.sources.opening import open_source


def describe_source(path: Path) -> tuple[dict[str, Path], SourceLevel | None]:
    """The files that must lie beside a copy of this checkpoint or export, by name, and its level."""
    source = open_source(path)
    level = source.level()
    if level is None or level.is_rate:
        return source.companions(), None
    return source.companions(), SourceLevel((level.start or level.final).mean, level.final.mean)
