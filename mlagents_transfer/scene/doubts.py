"""The lines that help a user to tell which of several mappings is the right one."""

from collections.abc import Iterator, Mapping, Sequence

from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.names import label, stacks_of
from mlagents_transfer.scene.origins import LOST
from mlagents_transfer.scene.statistics import ColumnStatistics

MAX_SHOWN = 4
_MAX_COLUMNS = 12


def describe_doubt(
    shown: Sequence[SceneMapping], count: int, seen: Mapping[int, ColumnStatistics]
) -> list[str]:
    """Of `count` candidates. The first is in use. Each is told by what sets it apart."""
    parts = [mapping.changes() for mapping in shown]
    names = [name for name in parts[0] if len({own.get(name) for own in parts}) > 1] or list(parts[0])
    texts = [". ".join(f"{name}: {own[name]}" for name in names) for own in parts]
    lines = [f"in use: {texts[0]}", *(f"or: {text}" for text in texts[1:])]
    if more := count - len(shown):
        lines.append(f"or one of {more} more")
    return [*lines, *_typical_values(shown, seen)]


def _typical_values(mappings: Sequence[SceneMapping], seen: Mapping[int, ColumnStatistics]) -> Iterator[str]:
    scene = mappings[0].scene
    for index, values in seen.items():
        origins = [_origins(mapping, index) for mapping in mappings]
        newest = scene[index].columns - scene[index].columns // stacks_of(scene[index])
        places = [
            place
            for place in range(newest, scene[index].columns)
            if len({own.get(place) for own in origins}) > 1
        ]
        if places and not _is_rays(mappings[0], index):
            texts = [f"[{place - newest}] {values.typical(place)}" for place in places[:_MAX_COLUMNS]]
            rest = ["..."] if len(places) > _MAX_COLUMNS else []
            yield f"typical values of {label(scene, index)} now: {'; '.join(texts + rest)}"


def _is_rays(mapping: SceneMapping, sensor: int) -> bool:
    return any(
        "old_tags" in mapping.entries[old] for old, link in mapping.links.items() if link.sensor == sensor
    )


def _origins(mapping: SceneMapping, sensor: int) -> dict[int, tuple[float, ...]]:
    """How the source reads each of the sensor's columns."""
    return {
        place: (old, column, *units)
        for old, link in mapping.links.items()
        if link.sensor == sensor
        for column, (place, *units) in enumerate(zip(link.columns, *link.factors_and_offsets(), strict=True))
        if place != LOST
    }
