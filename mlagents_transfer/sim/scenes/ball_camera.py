"""Visual3DBall's camera: flat-shaded polygons, painted from back to front."""

from collections.abc import Iterator
from math import cos, radians, sin, sqrt, tan
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from mlagents_transfer.sim import png
from mlagents_transfer.sim.scene import camera
from mlagents_transfer.sim.scenes.ball_physics import HALF_SIDE, Ball, Vector, cube_axes, nearest

SIZE = 84
FRAMES = 4

# Pillow rounds corners to whole pixels, which would hide small tilts. So we paint larger, then subsample.
_CANVAS = 4 * SIZE
_FOCAL = _CANVAS / 2 / tan(radians(30))
_EYE = (0.0, 7.0, -8.0)
# Rows: the camera's right, down and forward. It is pitched down by 30 degrees.
_SIN = sin(radians(30))
_COS = cos(radians(30))
_VIEW = np.array([(1, 0, 0), (0, -_COS, -_SIN), (0, -_SIN, _COS)])
_TO_SUN = (sin(radians(45)) * cos(radians(40)), sin(radians(40)), -cos(radians(45)) * cos(radians(40)))

_CUBE = (0.13, 0.59, 0.95)
_BAND = (0.98, 0.65, 0.16)
_FEATURES = (0.05, 0.05, 0.05)
_BALL = 0.72
_AMBIENT = 0.8
_SUN = 0.7
# Palette indices. 0 is the black background, and each of the cube's six sides has its own shade.
_BAND_INK = 1
_FEATURES_INK = 2
_BALL_INK = 3
_FIRST_SIDE_INK = 4
_BAND_HALF_SIDE = 2.61
_BAND_BOTTOM = 1.225
_BAND_TOP = 2.185

# A rectangle across one of the cube's axes: that axis, the sign of its normal, its ink and its corners.
Face = tuple[int, int, int, list[Vector]]


def _box(half_side: float, bottom: float, top: float, ink: int | None = None) -> Iterator[Face]:
    """The faces of a box, less its underside, which the camera never sees."""
    h = half_side
    for axis, sign, corners in [
        (0, -1, [(-h, bottom, -h), (-h, top, -h), (-h, top, h), (-h, bottom, h)]),
        (0, 1, [(h, bottom, -h), (h, top, -h), (h, top, h), (h, bottom, h)]),
        (2, -1, [(-h, bottom, -h), (-h, top, -h), (h, top, -h), (h, bottom, -h)]),
        (1, 1, [(-h, top, -h), (-h, top, h), (h, top, h), (h, top, -h)]),
    ]:
        yield axis, sign, ink or _FIRST_SIDE_INK + 2 * axis + (sign > 0), corners


def _feature(x: float, y: float, width: float, height: float) -> Face:
    left, right, low, high, z = x - width / 2, x + width / 2, y - height / 2, y + height / 2, -HALF_SIDE
    return 2, -1, _FEATURES_INK, [(left, low, z), (left, high, z), (right, high, z), (right, low, z)]


_FACES = [
    *_box(HALF_SIDE, -HALF_SIDE, _BAND_BOTTOM),
    _feature(-1.5, 0.37, 1.47, 1.47),
    _feature(1.5, 0.37, 1.47, 1.47),
    _feature(0.0, -0.92, 1.38, 0.21),
    *_box(_BAND_HALF_SIDE, _BAND_BOTTOM, _BAND_TOP, _BAND_INK),
    *_box(HALF_SIDE, _BAND_TOP, HALF_SIDE),
]
_CORNERS = np.array([corners for *_, corners in _FACES]).reshape(-1, 3)
_EYE_IN_VIEW = _VIEW @ _EYE


def render(ball: Ball) -> np.ndarray:
    """One (3, SIZE, SIZE) frame of uint8."""
    canvas = Image.new("P", (_CANVAS, _CANVAS))
    draw = ImageDraw.Draw(canvas)
    axes = cube_axes(*ball.rotation)
    # The plane that touches the cube nearest to the ball separates the two. The camera's side is in front.
    distance, *normal = nearest(*ball.rotation, *ball.position)
    in_front = _dot(normal, _EYE) > _dot(normal, ball.position) - distance
    for paint in (_paint_cube, _paint_ball) if in_front else (_paint_ball, _paint_cube):
        paint(draw, ball)
    frame = canvas.resize((SIZE, SIZE), Image.Resampling.NEAREST)
    frame.putpalette(_palette(axes))
    pixels = np.frombuffer(frame.convert("RGB").tobytes(), np.uint8)
    return pixels.reshape(SIZE, SIZE, 3).transpose(2, 0, 1)


def _paint_cube(draw: ImageDraw.ImageDraw, ball: Ball) -> None:
    axes = cube_axes(*ball.rotation)
    eye = [_dot(axis, _EYE) for axis in axes]
    seen = _CORNERS @ (axes @ _VIEW.T) - _EYE_IN_VIEW
    outlines = (seen[:, :2] * (_FOCAL / seen[:, 2:]) + _CANVAS / 2).reshape(-1, 8).tolist()
    for (axis, sign, ink, corners), outline in zip(_FACES, outlines, strict=True):
        if sign * (eye[axis] - corners[0][axis]) > 0:
            draw.polygon(outline, ink)


def _paint_ball(draw: ImageDraw.ImageDraw, ball: Ball) -> None:
    x, y, depth = (_VIEW @ ball.position - _EYE_IN_VIEW).tolist()
    radius = ball.radius
    if depth <= radius:
        return
    # Away from the picture's centre, a sphere's outline is stretched outwards.
    scale = _FOCAL / (depth * depth - radius * radius)
    u, v = _CANVAS / 2 + scale * x * depth, _CANVAS / 2 + scale * y * depth
    du, dv = (scale * radius * sqrt(off * off + depth * depth - radius * radius) for off in (x, y))
    draw.ellipse((u - du, v - dv, u + du, v + dv), _BALL_INK)


def _palette(axes: tuple[Vector, Vector, Vector]) -> bytes:
    # The ball is a few pixels wide, so it gets the mean of its chequers, half lit.
    colours = [0.0, 0.0, 0.0, *_BAND, *_FEATURES, *[_BALL * (_AMBIENT + _SUN / 2)] * 3]
    for axis in axes:
        sun = _SUN * _dot(axis, _TO_SUN)
        for light in (_AMBIENT + max(0.0, -sun), _AMBIENT + max(0.0, sun)):
            colours += [light * channel for channel in _CUBE]
    return bytes([int(255 * value) if value < 1 else 255 for value in colours])


def _dot(a: Any, b: Any) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


_BLANK = png.encode(np.zeros((3, SIZE, SIZE), np.uint8))


class CameraView:
    """Each frame is compressed once, and then sent for as long as it stays in the stack."""

    def __init__(self) -> None:
        self.sensors = [camera(3 * FRAMES, SIZE, SIZE, f"StackingSensor_size{FRAMES}_CameraSensor")]
        self._frames = [_BLANK] * FRAMES

    def observe(self, ball: Ball) -> list[Any]:
        self._frames = [*self._frames[1:], png.encode(render(ball))]
        return [b"".join(self._frames)]
