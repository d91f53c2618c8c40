"""Gymnasium's CartPole, seen as its four numbers or through a small camera."""

from math import tan
from typing import Any

import numpy as np

from mlagents_transfer.sim.scene import Arena, Context, Scene, Sensor, camera
from mlagents_transfer.sim.scenes.gym import AGENTS, GymAgent

SIZE = 40
FRAMES = 3

_PIXELS_PER_METRE = 6.0
_CART_ROWS = 6
_POLE_ROWS = 32
_COLUMNS = np.arange(SIZE, dtype=np.float32) + 0.5 - SIZE / 2
# For each row from the top: its height above the cart, and the half-width and brightness of what it shows.
_HEIGHTS = np.maximum(SIZE - _CART_ROWS - 0.5 - np.arange(SIZE, dtype=np.float32), 0)[:, None]
_HALF_WIDTHS = np.where(_HEIGHTS > 0, 1.0, 4.0).astype(np.float32)
_BRIGHTNESS = np.select([_HEIGHTS > _POLE_ROWS, _HEIGHTS > 0], [0, 255], 160).astype(np.float32)


def render(position: float, angle: float) -> np.ndarray:
    """One grey (SIZE, SIZE) frame of uint8.

    A step moves things by a small part of a pixel. So the pole is drawn far longer than it is, and an edge
    pixel is as bright as the share of it that is covered.
    """
    centres = position * _PIXELS_PER_METRE + tan(angle) * _HEIGHTS
    covered = np.minimum(np.maximum(_HALF_WIDTHS + 0.5 - np.abs(_COLUMNS - centres), 0), 1)
    return (covered * _BRIGHTNESS).astype(np.uint8)


class PixelAgent(GymAgent):
    def sensors(self) -> list[Sensor]:
        return [camera(FRAMES, SIZE, SIZE, f"StackingSensor_size{FRAMES}_CameraSensor")]

    def begin(self) -> None:
        super().begin()
        self._frames = [np.zeros((SIZE, SIZE), np.uint8)] * FRAMES

    def view(self) -> list[Any]:
        position, _, angle, _ = self.obs.tolist()
        self._frames = [*self._frames[1:], render(position, angle)]
        return [np.array(self._frames)]


def build(name: str, context: Context) -> Scene:
    kind = PixelAgent if name == "CartPolePixels" else GymAgent
    return Arena(kind("CartPole-v1", context, name) for _ in range(context.agents or AGENTS))
