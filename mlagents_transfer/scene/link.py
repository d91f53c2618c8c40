"""Where one of a source's sensors is in a scene, given a `sensor_map` entry."""

import itertools
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlagents_transfer.config.settings import Resize
from mlagents_transfer.scene.names import is_grid, stacks_of
from mlagents_transfer.scene.origins import LOST, Origins, check_origins, edited, places_of, read_origins
from mlagents_transfer.scene.rays import (
    DEFAULT_DEGREES,
    DEFAULT_LENGTH,
    RayLayout,
    layouts_of,
    ray_columns,
    with_old_length,
)
from mlagents_transfer.scene.spec import SensorSpec

Entry = dict[str, Any]  # the keys of `SensorEntry` that are set

RAY_KEYS = [
    f"{when}_{key}"
    for when in ("old", "new")
    for key in ("rays_per_direction", "max_ray_degrees", "alternating_ray_order", "ray_length")
]
TAG_KEYS = ["old_tags", "new_tags", "tag_sources"]
COLUMN_KEYS = ["new_columns", "removed_columns", "source_columns"]
UNIT_KEYS = ["scales", "offsets"]
MADE_UP_TAG = re.compile(r"(Tag|New)\d+")  # they count from the start at each edit
_RGB = 3


@dataclass(frozen=True)
class Link:
    sensor: int
    columns: tuple[int, ...]  # for each of the source's: its place now, or LOST
    similar: frozenset[int] = (
        frozenset()
    )  # the source's columns for which a neighbouring ray or frame stands in
    greyed: bool = False  # the scene's colours are averaged first, and `columns` counts the results
    resize: str = Resize.SCALE.value
    units: tuple[tuple[int, float, float], ...] = ()  # a column of the source, its factor and its offset
    merged: tuple[tuple[int, ...], ...] = ()  # like `columns`: further places, whose values are added
    reach: float = 1.0  # of a ray now, as a multiple of what it was
    block: int = 0  # the columns of one of the source's rays, if `reach` is not 1

    def factors_and_offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of the source's columns: it is the scene's times the one, plus the other."""
        factors, offsets = np.ones(len(self.columns), np.float32), np.zeros(len(self.columns), np.float32)
        for column, factor, offset in self.units:
            factors[column], offsets[column] = factor, offset
        return factors, offsets

    @property
    def lost(self) -> list[int]:
        return [index for index, place in enumerate(self.columns) if place == LOST]

    @property
    def exact_columns(self) -> list[int]:
        """With LOST in place of each stand-in, and of each that has other values now."""
        if self.reach != 1:
            return [LOST] * len(self.columns)
        inexact = self.similar | {n for places in self.merged for n, x in enumerate(places) if x != LOST}
        return [LOST if index in inexact else place for index, place in enumerate(self.columns)]

    @property
    def is_plain(self) -> bool:
        """Whether each column is where it was, and as it was."""
        is_changed = self.greyed or self.units or self.merged or self.block
        return self.columns == tuple(range(len(self.columns))) and not is_changed

    @property
    def is_exact(self) -> bool:
        return not (self.lost or self.similar) and self.reach == 1

    def read(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A batch of the scene's sensor as the source's, which has `shape`. Lost columns are 0."""
        if self.greyed:
            values = values.reshape(len(values), -1, _RGB, *values.shape[2:]).mean(2)
        axis = 2 if len(shape) == 2 else 1
        values = sum(_take(values, places, axis) for places in (self.columns, *self.merged))  # type: ignore[assignment]
        if self.reach != 1:
            values = with_old_length(values, self.block, self.reach)
        if self.units:
            factors, offsets = self.factors_and_offsets()
            values = values * factors + offsets
        if len(shape) == 2:  # unused rows are zeros
            return np.pad(values, [(0, 0), (0, max(shape[0] - values.shape[1], 0)), (0, 0)])[:, : shape[0]]
        if values.shape[1:] == shape:
            return values
        down, across = (self.resampling(values.shape[axis + 1], shape[axis]) for axis in (1, 2))
        return down @ values @ across.T

    def resampling(self, size: int, wanted: int) -> np.ndarray:
        """(wanted, size)"""
        if self.resize == Resize.CROP.value:
            return np.eye(wanted, size, (size - wanted) // 2, dtype=np.float32)
        edges = np.linspace(0, size, wanted + 1)[:, None]
        covered = np.diff((edges - np.arange(size)).clip(0, 1), axis=0)
        return (covered * wanted / size).astype(np.float32)


def _take(values: np.ndarray, places: tuple[int, ...], axis: int) -> np.ndarray:
    taken = values.take(np.array(places, int), axis=axis)
    np.moveaxis(taken, axis, 0)[np.equal(places, LOST)] = 0
    return taken


def make_link(entry: Entry, old: SensorSpec, new: SensorSpec, index: int) -> Link:
    """`index` is that of `new`. A ValueError says why the entry does not fit these sensors."""
    if len(old.shape) != len(new.shape):
        raise ValueError("they are different kinds of sensor")
    old_stacks, new_stacks = entry.get("source_stacks") or stacks_of(old), stacks_of(new)
    if old.columns % old_stacks:
        raise ValueError(f"its {old.columns} values are not {old_stacks} frames")
    old_width, new_width = old.columns // old_stacks, new.columns // new_stacks
    colours = len(old.shape) == 3 and {old_width, new_width} == {1, _RGB} and not tells_columns(entry)
    if colours:
        places, similar = [0] * old_width, list(range(old_width)) if old_width == _RGB else []
    else:
        places, similar = _frame(entry, old_width, new_width, is_vector=len(old.shape) == 1)
    greyed = colours and new_width == _RGB
    stride = 1 if greyed else new_width
    columns: list[int] = []
    stand_ins: set[int] = set()
    for age in reversed(range(old_stacks)):  # the oldest frame is first
        frame = max(new_stacks - 1 - age, 0)
        stand_ins.update(
            len(columns) + column for column in (range(old_width) if age >= new_stacks else similar)
        )
        columns += [LOST if place == LOST else frame * stride + place for place in places]
    resize = entry.get("resize") or (Resize.CROP if is_grid(new) else Resize.SCALE).value
    units = _units(entry, columns, new_width, is_vector=len(old.shape) == 1)
    link = Link(index, tuple(columns), frozenset(stand_ins), greyed, resize, units)
    return _with_tags_and_length(link, entry, old_width, new_width, is_vector=len(old.shape) == 1)


def _with_tags_and_length(link: Link, entry: Entry, old: int, new: int, is_vector: bool) -> Link:
    """`old` and `new` are the widths of a frame."""
    length = entry.get("old_ray_length", DEFAULT_LENGTH)
    reach = entry.get("new_ray_length", length) / length
    if reach == 1 and "tag_sources" not in entry:
        return link
    if is_vector:
        old, new = (layout.block for layout in ray_layouts(entry, old, new))
    origins = tag_origins(entry) if "tag_sources" in entry else ()
    firsts = places_of(_first_only(origins), old)
    merged = [
        tuple(x - firsts[origin] + place if n % old == origin else LOST for n, x in enumerate(link.columns))
        for place, origin in enumerate(origins)
        if origin is not None and firsts[origin] != place
    ]
    return replace(link, merged=tuple(merged), reach=reach, block=old * (reach != 1))


def _first_only(origins: Origins) -> Origins:
    return tuple(None if origin in origins[:place] else origin for place, origin in enumerate(origins))


def _units(
    entry: Entry, columns: list[int], width: int, is_vector: bool
) -> tuple[tuple[int, float, float], ...]:
    scales, offsets = ({int(place): x for place, x in entry.get(key, {}).items()} for key in UNIT_KEYS)
    if not (named := {*scales, *offsets}):
        return ()
    if not is_vector:
        raise ValueError("only a vector's values have scales and offsets")
    if unread := named - {place % width for place in columns if place != LOST}:
        raise ValueError(f"scales or offsets names column {min(unread)}, which the source does not read")
    return tuple(
        (column, float(scales.get(place % width, 1)), float(offsets.get(place % width, 0)))
        for column, place in enumerate(columns)
        if place != LOST and place % width in named
    )


def tells_columns(entry: Entry) -> bool:
    return any(key in entry for key in RAY_KEYS + TAG_KEYS + COLUMN_KEYS)


def _frame(entry: Entry, old: int, new: int, is_vector: bool) -> tuple[list[int], list[int]]:
    """Within one frame: each old column's place now, and the columns that have only a stand-in."""
    of_rays = any(key in entry for key in RAY_KEYS)
    of_tags = any(key in entry for key in TAG_KEYS)
    if (of_rays or of_tags) and any(key in entry for key in COLUMN_KEYS):
        raise ValueError("give either tags and rays, or columns")
    if of_rays and not is_vector:
        raise ValueError("it is no ray sensor")
    if is_vector and (of_rays or of_tags):
        before, now = ray_layouts(entry, old, new)
        tags = _first_only(tag_origins(entry)) if of_tags else edited(before.tags)
        return ray_columns(before, now, tags)
    if of_tags:
        if len(entry.get("old_tags", ())) != old:
            raise ValueError(f"the source's grid had {old} tags")
        return places_of(check_origins(_first_only(tag_origins(entry)), old, new, "tags"), old), []
    return places_of(check_origins(column_origins(entry, old, new), old, new, "values a frame"), old), []


def column_origins(entry: Entry, old: int, new: int) -> Origins:
    added, removed = entry.get("new_columns", []), entry.get("removed_columns", [])
    if "source_columns" in entry:
        if added or removed:
            raise ValueError("source_columns replaces new_columns and removed_columns")
        return read_origins(entry["source_columns"])
    for places, size, key in ((added, new, "new_columns"), (removed, old, "removed_columns")):
        if len(set(places)) < len(places) or max(places, default=-1) >= size:
            raise ValueError(f"{key} must be different places from 0 to {size - 1}")
    if (total := old + len(added) - len(removed)) != new:
        less = f", less {len(removed)}," * bool(removed)
        raise ValueError(f"{old} and {len(added)}{less} make {total}, not {new}")
    return edited(old, added, removed)


def tag_origins(entry: Entry) -> Origins:
    """Several tags may have one origin."""
    if not all(key in entry for key in TAG_KEYS[:2]):
        raise ValueError("give both old_tags and new_tags")
    old, new = ([tag.strip() for tag in entry[key]] for key in TAG_KEYS[:2])
    if any(len(set(tags)) < len(tags) for tags in (old, new)):
        raise ValueError("a list names one tag twice")
    sources = {tag.strip(): source.strip() for tag, source in entry.get("tag_sources", {}).items()}
    if unknown := [*({*sources} - {*new}), *({*sources.values()} - {*old})]:
        raise ValueError(
            f"tag_sources names {unknown[0]}. The tags were {', '.join(old)}, and are {', '.join(new)}"
        )
    for tag in set(new) - set(old) - set(sources):
        if tag.lower() in [other.lower() for other in set(old) - set(new)]:
            raise ValueError(f"the two lists spell {tag} differently")
    return tuple(old.index(tag) if tag in old else None for tag in (sources.get(tag, tag) for tag in new))


def has_real_tags(entry: Entry) -> bool:
    """A guess makes up their names."""
    return not all(map(MADE_UP_TAG.fullmatch, entry["old_tags"] + entry["new_tags"]))


def ray_layouts(entry: Entry, old: int, new: int) -> tuple[RayLayout, RayLayout]:
    """As they were and as they are, for frames of these widths."""
    stated = {
        when: (
            len(entry[f"{when}_tags"]) if f"{when}_tags" in entry else None,
            entry.get(f"{when}_rays_per_direction"),
        )
        for when in ("old", "new")
    }
    if not any(value is not None for pair in stated.values() for value in pair):
        raise ValueError("give the tags or the rays per direction too")
    options = {}
    for when, width in (("old", old), ("new", new)):
        tags, rays = stated[when]
        fitting = [item for item in layouts_of(width) if tags in (None, item.tags)]
        options[when] = [item for item in fitting if rays in (None, item.per_direction)]
        if not options[when]:
            raise ValueError(
                f"the {when} tags and rays do not make {width} values, at (tags + 2) x (2 x rays + 1)"
            )
    for before, now in itertools.product(options["old"], options["new"]):
        if before.tags == now.tags or "old_tags" in entry or "new_tags" in entry:
            degrees: Any = entry.get("old_max_ray_degrees", DEFAULT_DEGREES)
            alternating: Any = entry.get("old_alternating_ray_order", True)
            return before._replace(degrees=degrees, alternating=alternating), now._replace(
                degrees=entry.get("new_max_ray_degrees", degrees),
                alternating=entry.get("new_alternating_ray_order", alternating),
            )
    raise ValueError("the number of tags has changed too, so give old_tags and new_tags")
