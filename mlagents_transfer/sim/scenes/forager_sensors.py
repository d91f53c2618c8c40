"""What Forager's agents sense, in the layouts of Unity's sensors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from mlagents_transfer.sim.scene import Sensor, buffer, camera, vector
from mlagents_transfer.sim.scenes.forager_edits import Inspector
from mlagents_transfer.sim.scenes.forager_world import (
    BERRIES,
    BLUE,
    HALF_WIDTH,
    KINDS,
    OBJECT_RADIUS,
    PATCH_RADIUS,
    RED,
    WALL,
    World,
)

SIGHT = 5.0
CAST_RADIUS = 0.3
CELL_SIZE = 0.5

_NOTHING = -1


class View(Protocol):
    """One sensor, for all agents."""

    sensor: Sensor

    def observe(self, world: World) -> np.ndarray:
        """An (agents, *sensor.shape) array. Called once at an episode's start, and once after each step."""


class Rays:
    """A Ray Perception Sensor. Each ray gives a flag for each tag, a flag for a miss, and the distance."""

    def __init__(self, agent: Inspector) -> None:
        per_direction, tags, self._length = agent.rays_per_direction, agent.tags, agent.ray_length
        places = list(range(-per_direction, per_direction + 1))
        if agent.alternating_rays:
            places.sort(key=abs)
        angles = np.radians(agent.max_ray_degrees) * np.array(places) / per_direction
        self._directions = 1j * np.exp(1j * angles)
        self._flagged = np.array([*map(KINDS.index, tags), _NOTHING])
        self.sensor = vector(len(places) * (len(tags) + 2), agent.ray_name)

    def observe(self, world: World) -> np.ndarray:
        to_objects = self._to_objects(world)
        to_object = to_objects.min(axis=2)
        to_wall = self._to_wall(world)
        kinds = np.take_along_axis(world.kinds, to_objects.argmin(axis=2), axis=1)
        kinds[to_wall < to_object] = WALL
        share = np.minimum(to_object, to_wall) / self._length
        kinds[share > 1] = _NOTHING
        blocks = np.dstack([kinds[..., None] == self._flagged, np.minimum(share, 1)])
        return blocks.reshape(world.agents, -1)

    def _to_objects(self, world: World) -> np.ndarray:
        """(agents, rays, objects) distances. As in Unity, a cast misses an object in which it starts."""
        centres = world.local_objects()[:, None, :] * self._directions.conj()[:, None]
        squared_half_chord = (OBJECT_RADIUS + CAST_RADIUS) ** 2 - centres.imag**2
        entry = centres.real - np.sqrt(np.abs(squared_half_chord))
        return np.where((squared_half_chord > 0) & (entry > 0), entry, np.inf)

    def _to_wall(self, world: World) -> np.ndarray:
        """(agents, rays) distances."""
        directions = world.rotation[:, None] * self._directions
        starts = world.position[:, None]
        with np.errstate(divide="ignore"):
            along_x, along_z = (
                (np.copysign(HALF_WIDTH - CAST_RADIUS, part(directions)) - part(starts)) / part(directions)
                for part in (np.real, np.imag)
            )
        return np.minimum(along_x, along_z)


class Values:
    """A vector of the named values. Without a name of its own, it is the agent's."""

    def __init__(self, values: Sequence[str], name: str | None = None) -> None:
        self._values = values
        self.sensor = vector(len(values), name)

    def observe(self, world: World) -> np.ndarray:
        velocity = world.velocity / world.rotation
        patch = (world.patch - world.position) / world.rotation / PATCH_RADIUS
        daylight, wind, warmth = world.weather().T
        known = {
            "velocity right": velocity.real,
            "velocity ahead": velocity.imag,
            "patch right": patch.real,
            "patch ahead": patch.imag,
            "good colour": np.where(world.red_is_good, 1.0, -1.0),
            "daylight": daylight,
            "wind": wind,
            "warmth": warmth,
            "facing x": -world.rotation.imag,
            "facing z": world.rotation.real,
        }
        return np.array([known[value] for value in self._values]).T


class Grid:
    """A Grid Sensor that rotates with the agent. Its axes are the tag, the agent's right, and ahead."""

    def __init__(self, tags: Sequence[str], size: int) -> None:
        self._tagged = np.array([KINDS.index(tag) for tag in tags])
        self._centres = CELL_SIZE * (np.arange(size) - (size - 1) / 2)
        self._cells = self._centres[:, None] + 1j * self._centres
        self.sensor = camera(len(tags), size, size, "GridSensor-OneHot")

    def observe(self, world: World) -> np.ndarray:
        cells = world.position[:, None, None] + world.rotation[:, None, None] * self._cells
        beyond_walls = np.maximum(np.abs(cells.real), np.abs(cells.imag)) > HALF_WIDTH
        shown = np.where(beyond_walls, WALL, _NOTHING)
        objects = world.local_objects()
        farthest_first = np.argsort(-np.abs(objects), axis=1)
        objects = np.take_along_axis(objects, farthest_first, axis=1)
        kinds = np.take_along_axis(world.kinds, farthest_first, axis=1)
        for places, kind, tagged in zip(objects.T, kinds.T, np.isin(kinds, self._tagged).T, strict=True):
            np.copyto(shown, kind[:, None, None], where=self._touched(places) & tagged[:, None, None])
        return shown[:, None] == self._tagged[:, None, None]

    def _touched(self, places: np.ndarray) -> np.ndarray:
        """(agents, size, size) flags for the cells that one object in each arena overlaps."""
        gap_x, gap_z = (
            np.maximum(np.abs(part[:, None] - self._centres) - CELL_SIZE / 2, 0)
            for part in (places.real, places.imag)
        )
        return gap_x[:, :, None] ** 2 + gap_z[:, None, :] ** 2 < OBJECT_RADIUS**2


class NearestBerries:
    """A Buffer Sensor with a row of the named columns for each berry in sight, the nearest first."""

    def __init__(self, rows: int, columns: Sequence[str]) -> None:
        self._rows = rows
        self._columns = columns
        self.sensor = buffer(rows, len(columns))

    def observe(self, world: World) -> np.ndarray:
        berries = world.local_objects()[:, :BERRIES] / SIGHT
        nearest = np.argsort(np.abs(berries), axis=1)[:, : self._rows]
        berries = np.take_along_axis(berries, nearest, axis=1)
        kinds = np.take_along_axis(world.kinds, nearest, axis=1)
        known = {
            "right": berries.real,
            "ahead": berries.imag,
            "distance": np.abs(berries),
            "red": kinds == RED,
            "blue": kinds == BLUE,
        }
        rows = np.dstack([known[column] for column in self._columns])
        rows[known["distance"] > 1] = 0
        return rows


class Stacked:
    """Unity's stack of a vector: the oldest frame first, and zeros from before the episode's start."""

    def __init__(self, inner: View, frames: int) -> None:
        self._inner = inner
        name = f"StackingSensor_size{frames}_{inner.sensor.name}"
        self.sensor = replace(inner.sensor, name=name, shape=(frames * inner.sensor.shape[0],))
        self._stack = np.zeros(self.sensor.shape)

    def observe(self, world: World) -> np.ndarray:
        self._stack = np.where(world.steps == 0, np.zeros(self.sensor.shape), self._stack)
        frame = self._inner.observe(world)
        self._stack = np.hstack([self._stack[:, frame.shape[1] :], frame])
        return self._stack


class Scrambled:
    """The same name and shape, but each column is a nonlinear mixture of all the old ones."""

    def __init__(self, inner: View) -> None:
        self._inner = inner
        self.sensor = inner.sensor
        (size,) = inner.sensor.shape
        # Seeded apart from the trainer, so that every run and every player sees the same mixtures.
        rng = np.random.RandomState(0)
        self._weights = np.linalg.qr(rng.normal(size=(size, size)))[0]
        self._biases = rng.normal(0, 0.5, size)

    def observe(self, world: World) -> np.ndarray:
        return np.tanh(self._inner.observe(world) @ self._weights + self._biases)
