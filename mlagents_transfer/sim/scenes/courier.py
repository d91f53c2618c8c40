"""An agent like those of real games: dozens of raw values, long episodes, and noisy returns.

It runs to one parcel after another in a walled yard, while a guard wanders about. Points are complex numbers:
Unity's x is the real part, and its z the imaginary part.
"""

import cmath
import math
from collections.abc import Collection
from typing import Any

from mlagents_transfer.errors import UserError
from mlagents_transfer.sim.scene import Action, Agent, Arena, Behavior, Context, Scene, vector

EPISODE_STEPS = 500
HALF_WIDTH = 8.0  # metres
REACH = 1.2
PARCEL_REWARD, TREASURE_REWARD, GUARD_REWARD = 1.0, 3.0, -0.1
# In the order of `CollectObservations`.
VALUES = (
    *("position", "velocity", "parcel", "rotation", "spin", "guard", "forward"),
    *("cargo", "flags", "stamina", "clock", "walls", "scale", "team", "grip"),
)
EDITS = (
    *("insert-vector", "remove-vector", "move-vector", "insert-value", "rescale-value"),
    *("scale-rewards", "shift-rewards", "endless", "richer-goal", "crowd"),
    *("steering", "far-goal", "add-turbo", "grey-camera", "larger-camera"),
)

_SECONDS = 0.1  # between two decisions
_SPEED = 5.0
_DASH, _TURBO = 1.5, 2.0
_INERTIA = 0.5
_GRIP = (0.25, 1.0)  # of the ground. Each episode draws its own, and so returns vary.
_PROGRESS_REWARD = 0.05  # for each metre towards a goal, as a share of that goal's reward
_CARGO_KINDS = 4
_BYSTANDERS = 20
_DIRECTIONS = (0, -1, 1)


def _vector3(point: complex, height: float = 0.0) -> list[float]:
    return [point.real, height, point.imag]


def _bystander(offset: complex) -> list[float]:
    """Where it is as a share of the yard, its distance and direction, and two flags."""
    share, direction = offset / (2 * HALF_WIDTH), cmath.rect(1, cmath.phase(offset))
    return [*_vector3(share), abs(share), direction.real, direction.imag, float(abs(offset) < 3 * REACH), 1.0]


def _observed(edits: Collection[str]) -> list[str]:
    names = list(VALUES)
    if "move-vector" in edits:
        names[1:3] = names[2], names[1]
    if "insert-value" in edits:
        names.insert(3, "loudness")
    if "insert-vector" in edits:
        names.insert(2, "wind")
    if "remove-vector" in edits:
        names.remove("velocity")
    if "richer-goal" in edits:
        names.append("treasure")
    if "far-goal" in edits:
        names.append("bearing")
    if "crowd" in edits:
        names.append("crowd")
    return names


class Courier(Agent):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._edits, self._observed = set(context.edits), _observed(context.edits)
        self.max_steps = 0 if "endless" in self._edits else EPISODE_STEPS
        self._rewards = {"parcel": PARCEL_REWARD}
        if self._edits & {"richer-goal", "far-goal"}:
            self._rewards["treasure"] = TREASURE_REWARD
        self._camera, self._has_vector = None, context.observation != "camera" or context.teacher_sensor
        if context.observation == "camera":
            # Imported here so that the scene otherwise starts without numpy.
            from mlagents_transfer.sim.scenes.courier_camera import Overhead

            self._camera = Overhead(self._edits)
        self.begin()
        sensors = [self._camera.sensor] if self._camera else []
        sensors += [vector(len(self._values()))] if self._has_vector else []
        continuous, branches = (2, ()) if "steering" in self._edits else (0, (3, 3, 2))
        self.behavior = Behavior(
            "Courier", sensors, continuous, branches + (2,) * ("add-turbo" in self._edits)
        )

    def begin(self) -> None:
        self.position, self._guard, self._wind = self._place(), self._place(), self._place() / HALF_WIDTH
        self.goals = {name: self._place() for name in self._rewards}
        self._velocity, self._heading, self._spin = 0j, 0.0, 0.0
        self._stamina, self._steps, self._cargo = 1.0, 0, self.rng.randrange(_CARGO_KINDS)
        self._grip, self._is_dashing = self.rng.uniform(*_GRIP), False
        self._crowd = [self._place() for _ in range(_BYSTANDERS * ("crowd" in self._edits))]

    def observe(self) -> list[Any]:
        things = {
            name: place - self.position for name, place in (self.goals | {"guard": self._guard}).items()
        }
        picture = [self._camera.observe(things)] if self._camera else []
        return picture + ([self._values()] if self._has_vector else [])

    def _values(self) -> list[float]:
        here, half_turn = self.position, self._heading / 2
        values = {name: _vector3(goal - here) for name, goal in self.goals.items()}
        values |= {
            "position": _vector3(here, 0.5),
            "velocity": _vector3(self._velocity),
            "rotation": [0.0, math.sin(half_turn), 0.0, math.cos(half_turn)],
            "spin": [0.0, self._spin, 0.0],
            "guard": _vector3(self._guard - here),
            "forward": [math.sin(self._heading), 0.0, math.cos(self._heading)],
            "cargo": [float(kind == self._cargo) for kind in range(_CARGO_KINDS)],
            "flags": [1.0, float(self._is_dashing), float(abs(self._guard - here) < 3 * REACH)],
            "stamina": [self._stamina],
            "clock": [self._steps % EPISODE_STEPS / EPISODE_STEPS],
            "walls": [1 + side * axis / HALF_WIDTH for axis in (here.real, here.imag) for side in (-1, 1)],
            "scale": [1.0, 1.0, 1.0],
            "team": [1.0, 0.0],
            "grip": [self._grip],
            "wind": _vector3(3 * self._wind),
            "loudness": [abs(self._velocity) / _SPEED],
            "crowd": [value for place in self._crowd for value in _bystander(place - here)],
        }
        if "far-goal" in self._edits:
            bearing = cmath.phase(self.goals["treasure"] - here)
            values["bearing"] = [math.sin(bearing), math.cos(bearing)]
        if "rescale-value" in self._edits:
            values["parcel"] = [value / (2 * HALF_WIDTH) for value in values["parcel"]]
        return [value for name in self._observed for value in values[name]]

    def act(self, action: Action) -> tuple[float, bool]:
        before = self.position
        has_turbo = "add-turbo" in self._edits and bool(action.discrete[-1])
        if "steering" in self._edits:
            push = complex(*(min(max(value, -1.0), 1.0) for value in action.continuous))
            self._move(push / max(abs(push), 1), False, has_turbo)
        else:
            right, ahead, dash = action.discrete[:3]
            push = complex(_DIRECTIONS[right], _DIRECTIONS[ahead])
            self._move(push / (abs(push) or 1), bool(dash), has_turbo)
        self._guard = _inside(self._guard + cmath.rect(_SPEED * _SECONDS, self.rng.uniform(0, math.tau)))
        reward = GUARD_REWARD * (abs(self._guard - self.position) < REACH)
        for name, goal in self.goals.items():
            distance = abs(goal - self.position)
            reward += self._rewards[name] * _PROGRESS_REWARD * (abs(goal - before) - distance)
            if distance < REACH:
                reward += self._rewards[name]
                self.goals[name], self._cargo = self._place(), self.rng.randrange(_CARGO_KINDS)
        if "scale-rewards" in self._edits:
            reward *= 0.1
        if "shift-rewards" in self._edits:
            reward -= 0.2
        return reward, False

    def _move(self, push: complex, dash: bool, has_turbo: bool) -> None:
        self._steps += 1
        self._is_dashing = dash and self._stamina > 0.1
        self._stamina = min(self._stamina + (-0.05 if self._is_dashing else 0.02), 1.0)
        speed = _SPEED * self._grip * (_DASH if self._is_dashing else 1) * (_TURBO if has_turbo else 1)
        self._velocity = _INERTIA * self._velocity + (1 - _INERTIA) * speed * push
        self.position = _inside(self.position + _SECONDS * self._velocity)
        wanted = math.atan2(push.real, push.imag) if push else self._heading
        self._spin = math.remainder(wanted - self._heading, math.tau) / 2
        self._heading = math.remainder(self._heading + self._spin, math.tau)

    def _place(self) -> complex:
        return complex(self.rng.uniform(-HALF_WIDTH, HALF_WIDTH), self.rng.uniform(-HALF_WIDTH, HALF_WIDTH))


def _inside(point: complex) -> complex:
    return complex(*(min(max(axis, -HALF_WIDTH), HALF_WIDTH) for axis in (point.real, point.imag)))


def build(name: str, context: Context) -> Scene:
    for edit in context.edits:
        if edit not in EDITS:
            raise UserError(f"{name} has no --edit {edit!r}. Choose from {', '.join(EDITS)}.")
    if context.observation not in (None, "camera"):
        raise UserError(f"{name} has no --observation {context.observation!r}. Its only other one is camera.")
    return Arena(Courier(context) for _ in range(context.agents or 8))
