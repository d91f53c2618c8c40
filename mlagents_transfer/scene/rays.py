"""Unity's ray sensor: for each ray, one value for each tag, a flag for a miss, and the distance."""

import functools
from typing import NamedTuple

import numpy as np

from mlagents_transfer.scene.origins import LOST, Origins, places_of

DEFAULT_DEGREES, DEFAULT_LENGTH = 70.0, 20.0
_AFTER_TAGS = 2


class RayLayout(NamedTuple):
    tags: int
    per_direction: int
    degrees: float = DEFAULT_DEGREES
    alternating: bool = True

    @property
    def block(self) -> int:
        return self.tags + _AFTER_TAGS

    def angles(self) -> np.ndarray:
        steps = list(range(-self.per_direction, self.per_direction + 1))
        if self.alternating:
            steps.sort(key=abs)
        return np.array(steps) * self.degrees / max(self.per_direction, 1)


def layouts_of(width: int) -> list[RayLayout]:
    """Each way in which one frame of this many values can be rays."""
    counts = [rays for rays in range(1, width // _AFTER_TAGS + 1, 2) if width % rays == 0]
    return [RayLayout(width // rays - _AFTER_TAGS, rays // 2) for rays in counts]


def fits_values(layout: RayLayout, frames: np.ndarray) -> bool:
    """Whether such a sensor could have sent these values, (frames, width)."""
    blocks = frames.reshape(-1, layout.block)
    flags, missed, distance = blocks[:, :-1], blocks[:, -2], blocks[:, -1]
    return bool(
        np.isin(flags, (0, 1)).all()
        and (flags.sum(1) <= 1).all()
        and ((distance >= 0) & (distance <= 1)).all()
        and (distance[missed == 1] == 1).all()
        and distance.any()
    )


def with_old_length(values: np.ndarray, block: int, reach: float) -> np.ndarray:
    """Rays of `block` values each, which are `reach` times as long as they were. A hit beyond was a miss."""
    rays = values.reshape(len(values), -1, block)
    distance = reach * rays[..., -1:]
    is_miss = (distance > 1) | (rays[..., -2:-1] == 1)
    miss = np.arange(block) >= block - _AFTER_TAGS
    rays = np.where(is_miss, miss, np.concatenate([rays[..., :-1], distance], axis=-1))
    return rays.astype(np.float32).reshape(values.shape)


def ray_columns(old: RayLayout, new: RayLayout, tags: Origins) -> tuple[list[int], list[int]]:
    """Each old column's place now, and the old columns whose ray is gone, so that the nearest stands in."""
    in_block = [*places_of(tags, old.tags), new.tags, new.tags + 1]
    places: list[int] = []
    similar: list[int] = []
    for nearest, is_exact in _nearest_rays(old._replace(tags=0), new._replace(tags=0)):
        if not is_exact:
            similar += range(len(places), len(places) + old.block)
        places += [LOST if place == LOST else nearest * new.block + place for place in in_block]
    return places, similar


@functools.lru_cache(maxsize=256)
def _nearest_rays(old: RayLayout, new: RayLayout) -> list[tuple[int, bool]]:
    gaps = np.abs(new.angles() - old.angles()[:, None])
    # Of two that are equally near, the one nearer to the middle, so that left and right stay alike.
    nearest = np.argmin(gaps + 1e-6 * np.abs(new.angles()), axis=1)
    spacing = max(old.degrees, new.degrees) / max(old.per_direction, 1)
    if old.per_direction == new.per_direction and abs(new.degrees - old.degrees) <= spacing:
        # To read one ray twice and another not at all would cost more than so small a turn.
        nearest = np.argsort(new.angles(), kind="stable")[np.argsort(np.argsort(old.angles(), kind="stable"))]
    return [(ray, bool(gap[ray] <= 1e-3)) for ray, gap in zip(nearest.tolist(), gaps, strict=True)]
