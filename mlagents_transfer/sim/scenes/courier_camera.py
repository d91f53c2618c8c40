"""A camera that looks down on the courier from above, and follows it."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mlagents_transfer.sim.scene import camera

_SIGHT = 16.0  # metres to each side, which is the whole yard
_COLOURS = {"parcel": (1.0, 0.8, 0.6), "guard": (0.0, 0.1, 0.6), "treasure": (0.4, 0.6, 0.0)}
_BLUR = 1.6  # metres


class Overhead:
    def __init__(self, edits: Collection[str]) -> None:
        self._is_grey, size = "grey-camera" in edits, 28 if "larger-camera" in edits else 20
        self._places = (np.arange(size) + 0.5) / size * 2 * _SIGHT - _SIGHT
        self.sensor = camera(1 if self._is_grey else 3, size, size)

    def observe(self, offsets: dict[str, complex]) -> Any:
        """Each thing is a soft spot of its colour."""
        picture = np.zeros((3, len(self._places), len(self._places)))
        for name, offset in offsets.items():
            down, across = (np.exp(-(((self._places - x) / _BLUR) ** 2)) for x in (offset.imag, offset.real))
            picture += np.multiply.outer(_COLOURS[name], np.outer(down, across))
        picture = picture.mean(0, keepdims=True) if self._is_grey else picture
        return (picture.clip(0, 1) * 255).round().astype(np.uint8)
