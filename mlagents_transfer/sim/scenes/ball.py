"""Unity's ball scenes: their sensors, rewards and timing."""

from collections import deque
from collections.abc import Mapping
from typing import Any, Protocol

from mlagents_transfer.sim.scene import Action, Behavior, Context, Report, Scene, Sensor, vector
from mlagents_transfer.sim.scenes.ball_physics import Ball

TICKS_PER_DECISION = 5
MAX_TICKS = 5000

_HARD_SENSOR = "StackingSensor_size9_ObservableAttribute:Ball3DHardAgent."


class BallView(Protocol):
    """One agent's sensors during one episode. Each `observe` adds a frame to those that stack."""

    sensors: list[Sensor]

    def observe(self, ball: Ball) -> list[Any]: ...


class StateView:
    def __init__(self) -> None:
        self.sensors = [vector(8)]

    def observe(self, ball: Ball) -> list[Any]:
        return [(ball.rotation[3], ball.rotation[1], *ball.position, *ball.velocity)]


class HistoryView:
    def __init__(self) -> None:
        self.sensors = [vector(27, _HARD_SENSOR + "PositionDelta"), vector(18, _HARD_SENSOR + "Rotation")]
        self._positions = (0.0,) * 27
        self._tilts = (0.0,) * 18

    def observe(self, ball: Ball) -> list[Any]:
        self._positions = self._positions[3:] + ball.position
        self._tilts = (*self._tilts[2:], ball.rotation[3], ball.rotation[1])
        return [self._positions, self._tilts]


class BallScene:
    """Unity reports a finished episode on the next tick, which is usually not a tick for decisions.

    Each ball is run up to its next decision in one go, and the messages of the ticks between are queued.
    """

    def __init__(self, name: str, view: type[BallView], agents: int, context: Context) -> None:
        self._context = context
        self._view = view
        self._scale_is_fixed = name == "3DBallHard"
        self._started = False
        self._balls = [Ball() for _ in range(agents)]
        self._views = [view() for _ in range(agents)]
        self._ticks = [0] * agents
        self._queue: deque[list[Report]] = deque()
        self._for_teacher: list[BallView] = [StateView()] * context.teacher_sensor
        sensors = [sensor for item in (self._views[0], *self._for_teacher) for sensor in item.sensors]
        self._behavior = Behavior(name, sensors, continuous=2)

    def reset(self) -> list[Report]:
        self._queue.clear()
        for agent in range(len(self._balls)):
            self._begin(agent)
        self._started = True
        return [self._report(agent, 0.0) for agent in range(len(self._balls))]

    def step(self, actions: Mapping[int, Action]) -> list[Report]:
        if not self._queue:
            self._run(actions)
        return self._queue.popleft()

    def _run(self, actions: Mapping[int, Action]) -> None:
        messages: list[list[Report]] = [[] for _ in range(TICKS_PER_DECISION)]
        decisions = []
        for agent, ball in enumerate(self._balls):
            about_z, about_x = actions[agent].continuous
            ticks, fell = ball.run(about_z, about_x, TICKS_PER_DECISION, MAX_TICKS - 1 - self._ticks[agent])
            self._ticks[agent] += ticks
            # Each tick overwrites the reward, so a decision earns 0.1 once.
            reward = 0.1
            if ticks < TICKS_PER_DECISION:
                messages[ticks].append(self._report(agent, -1.0 if fell else 0.1, True, not fell))
                self._begin(agent)
                ball.run(0.0, 0.0, TICKS_PER_DECISION - ticks)
                # The tick of the reset moves the new ball, but counts for the old episode.
                self._ticks[agent] = TICKS_PER_DECISION - ticks - 1
                reward = 0.1 if self._ticks[agent] else 0.0
            decisions.append(self._report(agent, reward))
        messages[-1] += decisions
        self._queue.extend(message for message in messages if message)

    def _begin(self, agent: int) -> None:
        # `mass` is never read: it cancels out against a cube that the ball cannot move.
        ball, parameters = self._balls[agent], self._context.parameters
        ball.gravity = parameters.get("gravity", 9.81)
        if not (self._scale_is_fixed and self._started):
            ball.radius = max(parameters.get("scale", 1.0), 0.01) / 2
        ball.drop(self._context.rng)
        self._views[agent] = self._view()
        self._ticks[agent] = 0

    def _report(self, agent: int, reward: float, done: bool = False, timed_out: bool = False) -> Report:
        obs = self._views[agent].observe(self._balls[agent])
        for view in self._for_teacher:
            obs += view.observe(self._balls[agent])
        return Report(agent, self._behavior, obs, reward, done, timed_out)


def build(name: str, context: Context) -> Scene:
    if name == "Visual3DBall":
        # Imported here so that the other two scenes start without numpy and Pillow.
        from mlagents_transfer.sim.scenes.ball_camera import CameraView

        return BallScene(name, CameraView, context.agents or 8, context)
    return BallScene(name, HistoryView if name == "3DBallHard" else StateView, context.agents or 12, context)
