"""A corridor round a block, with the goal on the far side. The left and the right way are equally good."""

from mlagents_transfer.sim.scene import Action, Agent, Arena, Behavior, Context, Scene, vector

HALF_WIDTH, DEPTH = 4, 4  # in cells
TIME_COST = 0.02

_WHOLE_WAY = 2 * HALF_WIDTH + DEPTH
_MOVES = [(0, 0), (-1, 0), (1, 0), (0, 1), (0, -1)]
_SENSOR_NOISE = 0.03


class Walker(Agent):
    """It earns 1 at the goal and 1 along its way there, less a cost for the time."""

    behavior = Behavior("Routes", [vector(2)], branches=(len(_MOVES),))
    max_steps = 50

    def begin(self) -> None:
        self.x = self.y = 0

    def observe(self) -> list[list[float]]:
        return [[self.rng.gauss(value, _SENSOR_NOISE) for value in (self.x / HALF_WIDTH, self.y / DEPTH)]]

    def act(self, action: Action) -> tuple[float, bool]:
        before, (right, up) = self._way_left(), _MOVES[action.discrete[0]]
        x, y = self.x + right, self.y + up
        if abs(x) <= HALF_WIDTH and 0 <= y <= DEPTH and (abs(x) == HALF_WIDTH or y in (0, DEPTH)):
            self.x, self.y = x, y
        has_arrived = self._way_left() == 0
        return (before - self._way_left()) / _WHOLE_WAY - TIME_COST + has_arrived, has_arrived

    def _way_left(self) -> int:
        return abs(self.x) if self.y == DEPTH else _WHOLE_WAY - abs(self.x) - self.y


def build(name: str, context: Context) -> Scene:
    return Arena(Walker(context) for _ in range(context.agents or 16))
