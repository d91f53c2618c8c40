"""What a scene is to the player.

Most scenes are an `Arena` of `Agent`s. This script is a whole player, ready for `mlagents-learn --env`:

    #!/usr/bin/env python
    from mlagents_transfer.sim.connection import serve
    from mlagents_transfer.sim.scene import Agent, Arena, Behavior, vector

    class Echo(Agent):
        behavior = Behavior("Echo", [vector(1)], continuous=1)
        max_steps = 10

        def begin(self):
            self.x = self.rng.uniform(-1, 1)

        def observe(self):
            return [[self.x]]

        def act(self, action):
            return -abs(action.continuous[0] - self.x), False

    raise SystemExit(serve(lambda context: Arena(Echo(context) for _ in range(8))))

Agents of one arena may differ in behaviour and team. A scene whose agents affect each other, or do not all
decide at once, implements `Scene` itself.
"""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from mlagents_transfer.sim.parameters import Parameters


@dataclass(frozen=True)
class Sensor:
    """One observation of an agent. The functions below make each kind, and say what its value is."""

    name: str
    shape: tuple[int, ...]
    kind: Literal["vector", "buffer", "image"] = "vector"
    png: bool = False
    goal: bool = False


def vector(size: int, name: str | None = None, *, goal: bool = False) -> Sensor:
    """The value is a list or an array of `size` floats. `goal` marks it as a goal signal."""
    return Sensor(name or f"VectorSensor_size{size}", (size,), goal=goal)


def buffer(entities: int, features: int, name: str = "BufferSensor") -> Sensor:
    """The value is up to `entities` rows of `features` floats. Missing rows are sent as zeros."""
    return Sensor(name, (entities, features), "buffer")


def camera(channels: int, height: int, width: int, name: str = "CameraSensor") -> Sensor:
    """The value is a (channels, height, width) array, uint8 or in [0, 1], or the bytes of `png.encode`."""
    return Sensor(name, (channels, height, width), "image", png=True)


def grid(channels: int, height: int, width: int, name: str = "GridSensor") -> Sensor:
    """The value is a (channels, height, width) array of any floats, sent without compression."""
    return Sensor(name, (channels, height, width), "image")


@dataclass(frozen=True)
class Behavior:
    """Sensors and actions: `continuous` floats, and one choice for each size in `branches`.

    A scene gives its values in the order of `sensors`. The trainer gets them sorted by name, as from Unity.
    """

    name: str
    sensors: Sequence[Sensor]
    continuous: int = 0
    branches: Sequence[int] = ()
    team: int = 0


class Action(NamedTuple):
    continuous: Sequence[float]
    discrete: Sequence[int]


class Report(NamedTuple):
    """What one agent tells the trainer. Unless it is `done`, it asks for an action.

    `agent` is an id that is unique in the scene. `reward` is what it earned since its last report. `mask`
    has a flag for each option of each branch, and true forbids the option. A time-out is also `done`.
    Agents with one `group` above 0 are a multi-agent group, and `group_reward` is what that group earned.
    """

    agent: int
    behavior: Behavior
    obs: Sequence[Any]
    reward: float = 0.0
    done: bool = False
    timed_out: bool = False
    mask: Sequence[bool] = ()
    group: int = 0
    group_reward: float = 0.0


@dataclass
class Context:
    """What the command line and the trainer tell a scene.

    A scene is built before the trainer is reached, so that bad flags fail at once. `rng` and `parameters`
    hold the trainer's seed and environment parameters from the first `reset` on.
    """

    scene: str | None = None
    agents: int | None = None
    observation: str | None = None
    teacher_sensor: bool = False
    edits: Sequence[str] = ()
    rng: random.Random = field(default_factory=random.Random)
    parameters: Parameters = field(default_factory=Parameters)


class Scene(Protocol):
    """Each call returns the reports of one message to the trainer."""

    def reset(self) -> Sequence[Report]:
        """Start every agent's episode anew."""

    def step(self, actions: Mapping[int, Action]) -> Sequence[Report]:
        """Advance, given an action for each agent that asked for one in the last message."""


class Agent(ABC):
    """An agent with episodes of its own. After `max_steps` actions, if that is not 0, it times out."""

    behavior: Behavior
    max_steps = 0

    def __init__(self, context: Context) -> None:
        self.rng = context.rng
        self.parameters = context.parameters

    def begin(self) -> None:  # noqa: B027 (an agent without state needs none)
        """Start an episode."""

    @abstractmethod
    def observe(self) -> Sequence[Any]:
        """One value for each sensor. Called once for each report."""

    @abstractmethod
    def act(self, action: Action) -> tuple[float, bool]:
        """Return the reward, and whether the episode has reached a true end."""

    def mask(self) -> Sequence[bool]:
        """See `Report.mask`."""
        return ()

    def timed_out(self, steps: int) -> bool:
        return steps == self.max_steps


class Arena:
    """A scene of independent agents. One that finishes starts again, and decides, in the same message."""

    def __init__(self, agents: Iterable[Agent]) -> None:
        self._agents = list(agents)
        self._steps = [0] * len(self._agents)

    def reset(self) -> list[Report]:
        return [self._begin(index) for index in range(len(self._agents))]

    def step(self, actions: Mapping[int, Action]) -> list[Report]:
        finished, deciding = [], []
        for index, agent in enumerate(self._agents):
            reward, ended = agent.act(actions[index])
            self._steps[index] += 1
            if ended or agent.timed_out(self._steps[index]):
                finished.append(Report(index, agent.behavior, agent.observe(), reward, True, not ended))
                deciding.append(self._begin(index))
            else:
                deciding.append(Report(index, agent.behavior, agent.observe(), reward, mask=agent.mask()))
        return finished + deciding

    def _begin(self, index: int) -> Report:
        agent = self._agents[index]
        agent.begin()
        self._steps[index] = 0
        return Report(index, agent.behavior, agent.observe(), mask=agent.mask())
