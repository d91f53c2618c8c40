"""Forager's task, for all agents at once: each walks its own walled arena and eats the berries of one colour.

Berries grow in a round patch. Each episode moves the patch and chooses the good colour. Rocks and bushes
only block the view. Points are complex numbers: Unity's x is the real part, and its z the imaginary part.
"""

import numpy as np

KINDS = ("Red", "Blue", "Rock", "Bush", "Wall", "Gold")
RED, BLUE, ROCK, BUSH, WALL, GOLD = range(len(KINDS))

EPISODE_STEPS = 100
HALF_WIDTH = 12.0
OBJECT_RADIUS = 0.5
AGENT_RADIUS = 0.4
PATCH_RADIUS = 5.0
SPEED = 0.3
TURN = np.radians(20)

# The berries come first among an arena's objects.
REWARDS = np.array([1.0] * 6 + [-1.0] * 4)
BERRIES = len(REWARDS)
_GOLD_REWARDS = [3.0] * 3
_SCENERY = (ROCK, ROCK, BUSH, BUSH)

_PATCH_SPREAD = 4.0
_CLEARANCE = 2.0
_INERTIA = 0.4
_WEATHER_RATES = np.array([0.05, 0.3, 0.15])


class World:
    """Every array's first axis is the agent. `rotation` is the unit vector to each agent's right."""

    def __init__(self, agents: int, has_gold: bool = False) -> None:
        self.agents = agents
        self._rewards = np.append(REWARDS, _GOLD_REWARDS if has_gold else [])

    def begin(self, rng: np.random.Generator) -> None:
        """Start an episode in every arena."""
        self._rng = rng
        self.steps = np.zeros((self.agents, 1), int)
        self.position = self._in_square(HALF_WIDTH - _PATCH_SPREAD)
        self.rotation = np.exp(2j * np.pi * rng.random(self.agents))
        self.velocity = np.zeros(self.agents, complex)
        self.patch = self._in_square(_PATCH_SPREAD)
        self.red_is_good = rng.random(self.agents) < 0.5
        colours = np.where((REWARDS > 0) == self.red_is_good[:, None], RED, BLUE)
        others = [GOLD] * (len(self._rewards) - BERRIES) + list(_SCENERY)
        self.kinds = np.hstack([colours, np.tile(others, (self.agents, 1))])
        arenas = np.indices(self.kinds.shape)[0]
        self.objects = self._in_patch(arenas)
        self._weather_phases = rng.uniform(0, 2 * np.pi, (self.agents, len(_WEATHER_RATES)))

    def step(self, controls: np.ndarray) -> np.ndarray:
        """Return the rewards."""
        eaten = self.move(controls)[:, : len(self._rewards)]
        if eaten.any():
            arenas, berries = eaten.nonzero()
            self.objects[arenas, berries] = self._in_patch(arenas)
        return eaten @ self._rewards

    def move(self, controls: np.ndarray) -> np.ndarray:
        """Return what each touches. `controls` are (agents, 3): push ahead, push right and turn right."""
        ahead, right, turn = controls.T
        self.steps += 1
        self.rotation = self.rotation * np.exp(-1j * TURN * turn)
        push = SPEED * (right + 1j * ahead) * self.rotation
        moved = _inside_walls(self.position + _INERTIA * self.velocity + (1 - _INERTIA) * push)
        self.velocity = moved - self.position
        self.position = moved
        return np.abs(self.objects - moved[:, None]) < OBJECT_RADIUS + AGENT_RADIUS

    def local_objects(self) -> np.ndarray:
        """(agents, objects) places as each agent sees them: real to its right, and imaginary ahead."""
        return (self.objects - self.position[:, None]) / self.rotation[:, None]

    def weather(self) -> np.ndarray:
        """(agents, 3) waves that have nothing to do with the task: daylight, wind and warmth."""
        return np.sin(self._weather_phases + self.steps * _WEATHER_RATES)

    def _in_square(self, half_width: float) -> np.ndarray:
        x, z = self._rng.uniform(-half_width, half_width, (2, self.agents))
        return x + 1j * z

    def _in_patch(self, arenas: np.ndarray) -> np.ndarray:
        """A random place in each of these arenas' patches, moved clear of the agent."""
        area, angle = self._rng.random((2, *arenas.shape))
        place = self.patch[arenas] + PATCH_RADIUS * np.sqrt(area) * np.exp(2j * np.pi * angle)
        offset = place - self.position[arenas]
        return self.position[arenas] + offset * np.maximum(1, _CLEARANCE / np.abs(offset))


def _inside_walls(points: np.ndarray) -> np.ndarray:
    limit = HALF_WIDTH - AGENT_RADIUS
    return points.view(float).clip(-limit, limit).view(complex)
