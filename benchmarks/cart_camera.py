"""CartPole as the paper's target sees it: Gym's picture, cut out around the cart, less the picture before."""

from math import cos, sin

import numpy as np
from PIL import Image

SHAPE = (3, 40, 90)

# Gym's screen, in its pixels. Heights count from the track.
_SCREEN_WIDTH, _PIXELS_PER_METRE = 600, 125
_CART_HALF_WIDTH, _CART_HALF_HEIGHT = 25, 15
_AXLE_HEIGHT, _POLE_HALF_WIDTH, _POLE_REACH = 7.5, 5, 120
_WHITE, _BLACK, _POLE, _AXLE = (255, 255, 255), (0, 0, 0), (204, 153, 102), (127, 127, 204)
# The part that the paper keeps.
_VIEW_WIDTH, _TOP, _BOTTOM = 360, 140, -20


def picture(position: float, angle: float) -> np.ndarray:
    """Of SHAPE, from 0 to 1. The view follows the cart until it meets the screen's edge."""
    cart = position * _PIXELS_PER_METRE + _SCREEN_WIDTH / 2
    left = np.clip(int(cart) - _VIEW_WIDTH // 2, 0, _SCREEN_WIDTH - _VIEW_WIDTH)
    x = np.arange(_VIEW_WIDTH, dtype=np.float32)[None, :] + (left + 0.5 - cart)
    y = np.arange(_TOP, _BOTTOM, -1, dtype=np.float32)[:, None] - 0.5
    above_axle = y - _AXLE_HEIGHT
    along = x * sin(angle) + above_axle * cos(angle)
    across = x * cos(angle) - above_axle * sin(angle)
    parts = (
        (_BLACK, (abs(x) < _CART_HALF_WIDTH) & (abs(y) < _CART_HALF_HEIGHT)),
        (_POLE, (abs(across) < _POLE_HALF_WIDTH) & (along > -_POLE_HALF_WIDTH) & (along < _POLE_REACH)),
        (_AXLE, x**2 + above_axle**2 < _POLE_HALF_WIDTH**2),
    )
    view = Image.new("RGB", (_VIEW_WIDTH, _TOP - _BOTTOM), _WHITE)
    for colour, covered in parts:
        view.paste(colour, mask=Image.fromarray(covered))
    view.paste(_BLACK, (0, _TOP, _VIEW_WIDTH, _TOP + 1))  # the track
    small = view.resize((SHAPE[2], SHAPE[1]), Image.Resampling.BICUBIC)
    return np.asarray(small, np.float32).transpose(2, 0, 1) / 255


class CartCamera:
    """It serves one episode, whose first observation is all zeros."""

    def __init__(self) -> None:
        self._last: np.ndarray | None = None

    def observe(self, state: np.ndarray) -> np.ndarray:
        position, _, angle, _ = state.tolist()
        frame = picture(position, angle)
        change = frame - (frame if self._last is None else self._last)
        self._last = frame
        return change
