"""A ball on a tilting cube, in Unity's axes (y is up) with the cube's centre as the origin.

This is the inner loop of most runs. It is written out in plain floats, because numpy's cost per call is far
above that of arithmetic on three numbers.
"""

import random
from math import cos, radians, sin, sqrt

TICK = 0.02
HALF_SIDE = 2.5

_HALF_TURN = radians(2) / 2  # per tick at full action, halved as quaternions need
_TILT_LIMIT = 0.25  # on a component of the quaternion
_SPIN_KEPT = 1 - 0.01 * TICK
_MAX_SPIN = 7.0
_CONTACT_GAP = 0.02
_CLOSING = 0.8 / TICK  # the share of a gap or an overlap that one tick may remove, as a rate
_FRICTION = 0.6

Vector = tuple[float, float, float]


class Ball:
    """`rotation` is the cube's quaternion (w, x, y, z). The rest of the state is the ball's."""

    def __init__(self) -> None:
        self.rotation = (1.0, 0.0, 0.0, 0.0)
        self.position: Vector = (0.0, 4.0, 0.0)
        self.velocity: Vector = (0.0, 0.0, 0.0)
        self.spin: Vector = (0.0, 0.0, 0.0)
        self.radius = 0.5
        self.gravity = 9.81

    def drop(self, rng: random.Random) -> None:
        """Set up a new episode. The spin carries over, as in Unity's scene."""
        x, z = radians(rng.uniform(-10, 10)) / 2, radians(rng.uniform(-10, 10)) / 2
        self.rotation = (cos(x) * cos(z), sin(x) * cos(z), -sin(x) * sin(z), cos(x) * sin(z))
        self.position = (rng.uniform(-1.5, 1.5), 4.0, rng.uniform(-1.5, 1.5))
        self.velocity = (0.0, 0.0, 0.0)

    def run(self, about_z: float, about_x: float, ticks: int, last_tick: int = -1) -> tuple[int, bool]:
        """Hold an action for `ticks` ticks. Return how many were completed, and whether the ball fell.

        A tick turns the cube, tests for a fall, and moves the ball. A fall, or reaching `last_tick` (counted
        from 0), stops the run before the move.
        """
        half_z = _HALF_TURN * (1.0 if about_z > 1.0 else -1.0 if about_z < -1.0 else about_z)
        half_x = _HALF_TURN * (1.0 if about_x > 1.0 else -1.0 if about_x < -1.0 else about_x)
        cz, sz, cx, sx = cos(half_z), sin(half_z), cos(half_x), sin(half_x)
        qw, qx, qy, qz = self.rotation
        px, py, pz = self.position
        vx, vy, vz = self.velocity
        wx, wy, wz = self.spin
        radius, pull = self.radius, self.gravity * TICK
        tick, fell = 0, False
        while tick < ticks:
            if qz < _TILT_LIMIT if sz > 0 else qz > -_TILT_LIMIT:
                qw, qx, qy, qz = qw * cz - qz * sz, qx * cz + qy * sz, qy * cz - qx * sz, qz * cz + qw * sz
            if qx < _TILT_LIMIT if sx > 0 else qx > -_TILT_LIMIT:
                qw, qx, qy, qz = qw * cx - qx * sx, qx * cx + qw * sx, qy * cx + qz * sx, qz * cx - qy * sx
            fell = py < -2.0 or not (-3.0 <= px <= 3.0 and -3.0 <= pz <= 3.0)
            if fell or tick == last_tick:
                break
            tick += 1

            vy -= pull
            spin = sqrt(wx * wx + wy * wy + wz * wz)
            kept = _SPIN_KEPT if spin * _SPIN_KEPT <= _MAX_SPIN else _MAX_SPIN / spin
            wx, wy, wz = wx * kept, wy * kept, wz * kept

            # The top face decides most ticks: the ball is well above its plane, or well within its edges.
            nx, ny, nz = 2.0 * (qx * qy - qw * qz), 1.0 - 2.0 * (qx * qx + qz * qz), 2.0 * (qy * qz + qw * qx)
            height = px * nx + py * ny + pz * nz
            gap = height - HALF_SIDE - radius
            if gap < _CONTACT_GAP and px * px + py * py + pz * pz - height * height > HALF_SIDE * HALF_SIDE:
                distance, nx, ny, nz = nearest(qw, qx, qy, qz, px, py, pz)
                gap = distance - radius
            # The cube jumps from pose to pose, so its surface has no velocity of its own.
            approach = -(vx * nx + vy * ny + vz * nz)
            push = approach - _CLOSING * gap
            if gap >= _CONTACT_GAP or push <= 0.0:
                px, py, pz = px + vx * TICK, py + vy * TICK, pz + vz * TICK
                continue

            # How fast the ball's point of contact slides over the cube.
            tx = vx + approach * nx - radius * (wy * nz - wz * ny)
            ty = vy + approach * ny - radius * (wz * nx - wx * nz)
            tz = vz + approach * nz - radius * (wx * ny - wy * nx)
            slip = sqrt(tx * tx + ty * ty + tz * tz) + 1e-12
            # Taking 2/7 of the slip off a solid sphere's velocity leaves it rolling.
            grip = _FRICTION * push / slip
            grip = grip if grip < 2 / 7 else 2 / 7
            px += (vx + push * nx - grip * tx) * TICK
            py += (vy + push * ny - grip * ty) * TICK
            pz += (vz + push * nz - grip * tz) * TICK
            if gap < 0.0:
                # The push out of an overlap moves the ball but leaves it no speed, or it would bounce.
                push = approach if approach > 0.0 else 0.0
                grip = _FRICTION * push / slip
                grip = grip if grip < 2 / 7 else 2 / 7
            vx, vy, vz = vx + push * nx - grip * tx, vy + push * ny - grip * ty, vz + push * nz - grip * tz
            twist = 2.5 * grip / radius
            wx += twist * (ny * tz - nz * ty)
            wy += twist * (nz * tx - nx * tz)
            wz += twist * (nx * ty - ny * tx)
        self.rotation = (qw, qx, qy, qz)
        self.position, self.velocity, self.spin = (px, py, pz), (vx, vy, vz), (wx, wy, wz)
        return tick, fell


def cube_axes(w: float, x: float, y: float, z: float) -> tuple[Vector, Vector, Vector]:
    """The cube's own x, y and z directions, given its quaternion."""
    x2, y2, z2 = x + x, y + y, z + z
    xx, yy, zz, xy, xz, yz, wx, wy, wz = (
        x * x2,
        y * y2,
        z * z2,
        x * y2,
        x * z2,
        y * z2,
        w * x2,
        w * y2,
        w * z2,
    )
    return (
        (1.0 - yy - zz, xy + wz, xz - wy),
        (xy - wz, 1.0 - xx - zz, yz + wx),
        (xz + wy, yz - wx, 1.0 - xx - yy),
    )


def nearest(
    qw: float, qx: float, qy: float, qz: float, px: float, py: float, pz: float
) -> tuple[float, float, float, float]:
    """The point's distance from the cube (negative inside it), then the three parts of the normal."""
    axes = (ax, ay, az), (bx, by, bz), (cx, cy, cz) = cube_axes(qw, qx, qy, qz)
    a, b, c = ax * px + ay * py + az * pz, bx * px + by * py + bz * pz, cx * px + cy * py + cz * pz
    da, db, dc = _beyond(a), _beyond(b), _beyond(c)
    distance = sqrt(da * da + db * db + dc * dc)
    if distance == 0.0:
        along, (nx, ny, nz) = max(zip((a, b, c), axes, strict=True), key=lambda pair: abs(pair[0]))
        side = 1.0 if along > 0 else -1.0
        return abs(along) - HALF_SIDE, side * nx, side * ny, side * nz
    da, db, dc = da / distance, db / distance, dc / distance
    return distance, da * ax + db * bx + dc * cx, da * ay + db * by + dc * cy, da * az + db * bz + dc * cz


def _beyond(along: float) -> float:
    return along - HALF_SIDE if along > HALF_SIDE else along + HALF_SIDE if along < -HALF_SIDE else 0.0
