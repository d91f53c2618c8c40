"""The plausible edits that could have turned one sensor into another, as `sensor_map` entries with costs."""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mlagents_transfer.config.settings import Resize
from mlagents_transfer.scene.alignment import MAX_COST, Scores, plausible_edits
from mlagents_transfer.scene.likeness import Likeness
from mlagents_transfer.scene.link import (
    COLUMN_KEYS,
    RAY_KEYS,
    UNIT_KEYS,
    Entry,
    Link,
    make_link,
    ray_layouts,
    tag_origins,
    tells_columns,
)
from mlagents_transfer.scene.names import base_name, is_grid, stacks_of
from mlagents_transfer.scene.origins import Origins, write_origins
from mlagents_transfer.scene.rays import RayLayout, fits_values, layouts_of
from mlagents_transfer.scene.spec import SensorSpec
from mlagents_transfer.scene.statistics import ColumnStatistics
from mlagents_transfer.scene.units import other_units

_EDIT_COST = 1.5  # for each kind of edit, so that one is likelier than two
_RAY_ORDERS = {(True, True): 0.0, (False, False): 1.5, (True, False): 6.5, (False, True): 7.0}
_NOT_AS_NAMED_COST = 4.0
_SAME_SIZE_COST = 4.0  # for more tags and fewer rays that happen to make as many values
_OTHER_UNITS_COST = 2.0
# How much its values can speak against and for a sensor's being the source's
_FIT_RANGE = (-3.0, 8.0)
_MAX_STACKS = 50  # the Inspector's limit
_RAY_ENTRIES_PER_OPTION = 4


class Option(NamedTuple):
    cost: float
    entry: Entry
    link: Link
    fit: float = 0.0  # of the scene's values, which the cost includes


class Evidence(NamedTuple):
    """What is known of the two sensors beside their names and shapes."""

    rows: np.ndarray | None = None  # that the scene sent, if it is a vector
    old: ColumnStatistics | None = None
    likeness: Likeness | None = None  # once the scene has played
    wanted: int = 2  # so many edits


def sensor_options(
    old: SensorSpec, new: SensorSpec, index: int, stated: Entry, evidence: Evidence, paired: bool
) -> list[Option]:
    """Cheapest first. `paired` means that the two are known to be one sensor, however unlike they are.

    A ValueError says why the `stated` keys cannot hold.
    """
    if not (old.columns and new.columns):  # as a Vector Sensor is until it is given a size
        return [Option(0.0, {}, Link(index, ()))] * (old.shape == new.shape)
    options: dict[Link, Option] = {}
    problems = []
    for cost, entry in sorted(_entries(old, new, stated, evidence, paired), key=lambda guess: guess[0]):
        if evidence.likeness is None and len(options) >= evidence.wanted:
            break
        try:
            link = make_link(entry, old, new, index)
        except ValueError as error:
            problems.append(error)
            continue
        options.setdefault(link, Option(cost, entry, link))
    if problems and not options:
        raise problems[0]
    found = list(options.values())
    if found and evidence.likeness is not None and not _is_beyond_hints(found[0], evidence.likeness):
        found = _weighed(found, new, evidence.likeness)
        if not ("old_tags" in found[0].entry or any(key in stated for key in UNIT_KEYS)):
            found += _in_other_units(found[0], old, new, evidence.likeness)
    found = heapq.nsmallest(evidence.wanted, found, key=lambda option: option.cost)
    return [option for option in found if option.cost <= found[0].cost + MAX_COST]


def is_hidden_edit(entry: Entry) -> bool:
    """Whether it has an edit that no change of size calls for."""
    tags = [tag for tag in tag_origins(entry) if tag is not None] if "old_tags" in entry else []
    is_turned = entry.get("old_alternating_ray_order") != entry.get("new_alternating_ray_order")
    return tags != sorted(tags) or is_turned or any(key in entry for key in ("source_columns", *UNIT_KEYS))


def is_unedited(entry: Entry) -> bool:
    """Whether each frame has the source's columns as they were."""
    return entry.get("old_tags") == entry.get("new_tags") and not any(
        key in entry for key in (*RAY_KEYS, *COLUMN_KEYS, *UNIT_KEYS, "tag_sources")
    )


def _entries(
    old: SensorSpec, new: SensorSpec, stated: Entry, evidence: Evidence, paired: bool
) -> Iterator[tuple[float, Entry]]:
    if len(old.shape) != len(new.shape):
        yield from [(0.0, stated)] if paired else []
        return
    new_width = new.columns // stacks_of(new)
    for stacks, cost in _old_stacks(old, new, stated).items():
        if not (old.name or paired or evidence.old is None or evidence.old.could_stack(stacks)):
            continue
        known = stated | ({} if old.name or stacks == 1 else {"source_stacks": stacks})
        old_width = old.columns // stacks
        if tells_columns(stated):
            edits: Iterable[tuple[float, Entry]] = [(_stated_cost(stated, old_width, new_width), {})]
        elif len(old.shape) == 1:
            edits = _vector_edits(old_width, new_width, old, new, evidence, paired)
        elif len(old.shape) == 2:
            edits = _column_edits(old_width, new_width, paired, evidence.wanted)
        else:
            edits = _image_edits(old, new, old_width, new_width, "resize" in stated, evidence.wanted)
        yield from ((cost + more, known | entry) for more, entry in edits)


def _old_stacks(old: SensorSpec, new: SensorSpec, stated: Entry) -> dict[int, float]:
    now = stacks_of(new)
    if "source_stacks" in stated or old.name or len(old.shape) == 2:
        stacks = stated.get("source_stacks", stacks_of(old))
        return {stacks: 0.0 if stacks == now else _EDIT_COST}
    width = new.columns // now
    costs = {stacks: 2 * _EDIT_COST for stacks in range(2, _MAX_STACKS + 1) if old.shape != new.shape}
    # With frames of the same width, a change of the stack alone explains the shapes.
    costs |= {1: _EDIT_COST, max(old.columns // width, 1): _EDIT_COST, now: 0.0}
    return {stacks: cost for stacks, cost in costs.items() if old.columns % stacks == 0}


def _stated_cost(stated: Entry, old_width: int, new_width: int) -> float:
    """Stated tags can fit more rays as well as more frames. What is not stated has probably not changed."""
    with suppress(ValueError):
        before, now = ray_layouts(stated, old_width, new_width)
        if before.per_direction != now.per_direction and "old_rays_per_direction" not in stated:
            return 2 * _EDIT_COST
    return 0.0


def _vector_edits(
    old: int, new: int, source: SensorSpec, sensor: SensorSpec, evidence: Evidence, paired: bool
) -> Iterator[tuple[float, Entry]]:
    own_vector = base_name(sensor) == "VectorSensor"
    layouts = _ray_layouts(sensor, new, evidence.rows)
    rays = [
        (cost + more, entry)
        for now, cost in layouts.items()
        for more, entry in _ray_edits(old, now, evidence.wanted)
    ]
    yield from heapq.nsmallest(_RAY_ENTRIES_PER_OPTION * evidence.wanted, rays, key=lambda edit: edit[0])
    if layouts and min(layouts.values()) < _NOT_AS_NAMED_COST and not paired and old != new:
        return
    penalty = 0.0 if old == new and not layouts else _column_penalty(layouts, own_vector or paired)
    scores: Scores | None = None
    if (likeness := evidence.likeness) is not None and not layouts:

        def scores(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            """In the newest frames."""
            return likeness.scores(ours + source.columns - old, theirs + sensor.columns - new)

    any_size = paired or (own_vector and new > old)
    for cost, entry in _column_edits(old, new, any_size, evidence.wanted, scores, reorder=not layouts):
        yield cost + (penalty if entry else 0.0), entry


def _column_penalty(layouts: Mapping[RayLayout, float], expected: bool) -> float:
    """It is the agent's own vector that usually gains and loses values."""
    if layouts and min(layouts.values()) < _NOT_AS_NAMED_COST:
        return 2 * _NOT_AS_NAMED_COST
    return 0.0 if expected else _EDIT_COST


def _ray_layouts(sensor: SensorSpec, width: int, rows: np.ndarray | None) -> dict[RayLayout, float]:
    """The sensor's values tell its layout. Without them, its name tells that it has one."""
    named = "ray" in sensor.name.lower()
    if base_name(sensor) == "VectorSensor":
        return {}
    layouts = [layout for layout in layouts_of(width) if layout.per_direction or named]
    fitting = [layout for layout in layouts if rows is not None and fits_values(layout, rows[:, -width:])]
    # Most sensors have a few tags and a few rays.
    return {
        layout: 0.0
        if len(fitting) == 1
        else 0.2 * abs(math.log((layout.tags + 0.5) / (layout.per_direction + 0.1)))
        for layout in fitting or (layouts if named else [])
    }


def _ray_edits(old_width: int, now: RayLayout, count: int) -> Iterator[tuple[float, Entry]]:
    for before in layouts_of(old_width):
        cost = 0.0 if before.tags == now.tags else _EDIT_COST + 0.5 * (abs(before.tags - now.tags) - 1)
        spreads: list[tuple[float, Entry]] = [(0.0, {})]
        if before.per_direction != now.per_direction:
            rays = {
                "old_rays_per_direction": before.per_direction,
                "new_rays_per_direction": now.per_direction,
            }
            spreads = [(_EDIT_COST, rays)]
            if before.per_direction and now.per_direction:  # the angle between two rays may be as it was
                most = max(before.per_direction, now.per_direction)
                degrees = {
                    f"{when}_max_ray_degrees": round(90 * layout.per_direction / most, 4)
                    for when, layout in (("old", before), ("new", now))
                }
                spreads.append((_EDIT_COST + 1.5, rays | degrees))
        from_one_ray = not before.per_direction and now.per_direction and before.tags != now.tags
        if from_one_ray or before.tags > 2 * now.tags + 2 or cost > 4 * _EDIT_COST:
            continue
        if before.tags != now.tags and old_width == now.block * (2 * now.per_direction + 1):
            cost += _SAME_SIZE_COST
        for tags, tag_cost in plausible_edits(before.tags, now.tags, count).items():
            for (spread_cost, spread), (order, order_cost) in itertools.product(spreads, _RAY_ORDERS.items()):
                entry = _tags_entry(tags, before.tags) | spread
                if order != (True, True):
                    entry |= {"old_alternating_ray_order": order[0], "new_alternating_ray_order": order[1]}
                if tag_cost + order_cost < MAX_COST - 2:
                    yield cost + tag_cost + spread_cost + order_cost, entry


def _column_edits(
    old: int, new: int, any_size: bool, count: int, scores: Scores | None = None, reorder: bool = True
) -> Iterator[tuple[float, Entry]]:
    """Unless it is known to be the same sensor, it has at most doubled or halved."""
    if any_size or max(old, new) <= 2 * min(old, new):
        resized = _EDIT_COST + abs(math.log(new / old)) if old != new else 0.0
        for origins, cost in plausible_edits(old, new, count, scores, reorder).items():
            yield resized + cost, _columns_entry(origins, old)


def _image_edits(
    old: SensorSpec, new: SensorSpec, old_width: int, new_width: int, resize_is_stated: bool, count: int
) -> Iterator[tuple[float, Entry]]:
    grid = is_grid(new)
    channels: list[tuple[float, Entry]] = []
    if not grid and (old_width == new_width or {old_width, new_width} == {1, 3}):
        channels = [(0.0 if old_width == new_width else _EDIT_COST, {})]
    elif grid or old_width not in (1, 3) or new_width not in (1, 3):
        cost = (0.0 if old_width == new_width else _EDIT_COST) + (0.0 if grid else _NOT_AS_NAMED_COST)
        edits = plausible_edits(old_width, new_width, count).items()
        channels = [(cost + more, _tags_entry(tags, old_width)) for tags, more in edits]
    sizes: list[tuple[float, Entry]] = [(0.0, {})]
    if old.shape[1:] != new.shape[1:] and not resize_is_stated:
        usual, other = (Resize.CROP, Resize.SCALE) if grid else (Resize.SCALE, Resize.CROP)
        sizes = [(_EDIT_COST, {"resize": usual.value}), (_EDIT_COST + 2, {"resize": other.value})]
    for (cost, entry), (more, resize) in itertools.product(channels, sizes):
        yield cost + more, entry | resize


def _tags_entry(origins: Origins, old: int) -> Entry:
    new = [f"New{place}" if origin is None else f"Tag{origin}" for place, origin in enumerate(origins)]
    return {"old_tags": [f"Tag{index}" for index in range(old)], "new_tags": new}


def _columns_entry(origins: Origins, old: int) -> Entry:
    kept = [origin for origin in origins if origin is not None]
    if kept != sorted(kept):
        return {"source_columns": write_origins(origins)}
    changes = {
        "new_columns": [place for place, origin in enumerate(origins) if origin is None],
        "removed_columns": sorted(set(range(old)) - set(kept)),
    }
    return {key: places for key, places in changes.items() if places}


def _is_beyond_hints(option: Option, likeness: Likeness) -> bool:
    """A ray's values sum to nearly a constant, so their weights do not show their means."""
    return "old_tags" in option.entry and not isinstance(likeness.old, ColumnStatistics)


def _weighed(options: list[Option], sensor: SensorSpec, likeness: Likeness) -> list[Option]:
    """Cheapest first, now that the scene's values count. Frames repeat each other, and rays nearly do."""
    places = np.array([option.link.exact_columns for option in options], np.int32)
    frames, first = stacks_of(sensor), options[0].entry
    rays = sensor.columns / frames / (len(first["new_tags"]) + 2) if "new_tags" in first else 1
    priors, repeats = np.array([option.cost for option in options]), frames * math.sqrt(rays)
    likeliest = int(np.argmin(priors - likeness.totals(places) / repeats))
    fits = likeness.totals(places, likeliest) / repeats
    costs = priors - fits
    best = fits[costs.argmin()]
    costs += best - np.clip(best, *_FIT_RANGE)
    weighed = [
        item._replace(cost=cost, fit=fit) for item, cost, fit in zip(options, costs, fits, strict=True)
    ]
    return sorted(weighed, key=lambda option: option.cost)


def _in_other_units(best: Option, old: SensorSpec, new: SensorSpec, likeness: Likeness) -> Iterator[Option]:
    if isinstance(likeness.old, ColumnStatistics):
        for keys in other_units(best.link, new.columns // stacks_of(new), likeness.old, likeness.new):
            link = make_link(best.entry | keys, old, new, best.link.sensor)
            yield Option(best.cost + _OTHER_UNITS_COST, best.entry | keys, link, best.fit)
