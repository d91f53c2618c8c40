"""The research branch's toy task: walk to a goal in the square [-1, 1]², seen in one of several ways."""

import random
from collections.abc import Callable
from math import hypot, tanh

from mlagents_transfer.errors import UserError
from mlagents_transfer.sim.scene import Action, Agent, Arena, Behavior, Context, Scene, vector

STEP = 0.1
TIME_COST = 0.1

# Seeded apart from the trainer, so that every run and every player sees the same mixtures.
_weights = random.Random(0)
_MIXTURES = [[_weights.gauss(0, 1) for _ in range(4)] + [_weights.gauss(0, 0.5)] for _ in range(24)]


def _noise(count: int, rng: random.Random) -> list[float]:
    return [rng.gauss(0, 1) for _ in range(count)]


def _mix(gx: float, gy: float, x: float, y: float) -> list[float]:
    return [tanh(a * gx + b * gy + c * x + d * y + bias) for a, b, c, d, bias in _MIXTURES]


# Each variant's sensor, and its value given the goal, the position and a source of noise. Only variants that
# still hold the plain state keep Unity's default name, since transfer matches sensors by name.
VARIANTS: dict[str, tuple[str | None, int, Callable[..., list[float]]]] = {
    "normal": (None, 4, lambda gx, gy, x, y, rng: [gx, gy, x, y]),
    "partial": (None, 3, lambda gx, gy, x, y, rng: [gx, gy, x]),
    "rich1": ("Rich1Sensor", 5, lambda gx, gy, x, y, rng: [gx, gy, x + y, x - y, x * y]),
    "rich2": ("Rich2Sensor", 5, lambda gx, gy, x, y, rng: [gx, gy, x * y, 2 * x + y, 2 * x - y]),
    "long-n": (None, 14, lambda gx, gy, x, y, rng: [gx, gy, x, y, *_noise(10, rng)]),
    "longpre-n": (None, 14, lambda gx, gy, x, y, rng: [gx, gy, *_noise(10, rng), x, y]),
    "nonlinear": ("NonlinearSensor", 32, lambda gx, gy, x, y, rng: _mix(gx, gy, x, y) + _noise(8, rng)),
}


class GoalSeeker(Agent):
    max_steps = 40

    def __init__(self, name: str, variant: str, context: Context) -> None:
        super().__init__(context)
        shown = [VARIANTS[item] for item in dict.fromkeys([variant] + ["normal"] * context.teacher_sensor)]
        sensors = [vector(size, sensor_name) for sensor_name, size, _ in shown]
        self._views = [view for _, _, view in shown]
        if name == "Goal2DDiscrete":
            self.behavior = Behavior(name, sensors, branches=(2, 2))
        else:
            self.behavior = Behavior(name, sensors, continuous=2)

    def begin(self) -> None:
        self._gx, self._gy, self._x, self._y = (self.rng.uniform(-1, 1) for _ in range(4))
        self._action_scale = self.parameters.get("action_scale", 1.0)

    def observe(self) -> list[list[float]]:
        return [view(self._gx, self._gy, self._x, self._y, self.rng) for view in self._views]

    def act(self, action: Action) -> tuple[float, bool]:
        """The reward is the progress towards the goal, in steps, less a cost for the time."""
        if action.discrete:
            dx, dy = (STEP if choice else -STEP for choice in action.discrete)
        else:
            dx, dy = (_clip(self._action_scale * value, STEP) for value in action.continuous)
        before = hypot(self._gx - self._x, self._gy - self._y)
        self._x, self._y = _clip(self._x + dx, 1.0), _clip(self._y + dy, 1.0)
        off_x, off_y = abs(self._gx - self._x), abs(self._gy - self._y)
        return (before - hypot(off_x, off_y)) / STEP - TIME_COST, off_x <= STEP and off_y <= STEP


def _clip(value: float, limit: float) -> float:
    return limit if value > limit else -limit if value < -limit else value


def build(name: str, context: Context) -> Scene:
    variant = context.observation or "normal"
    if variant not in VARIANTS:
        raise UserError(f"{name} has no --observation {variant!r}. Choose from {', '.join(VARIANTS)}.")
    return Arena(GoalSeeker(name, variant, context) for _ in range(context.agents or 16))
