"""Any Gymnasium environment as an agent."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlagents_transfer.errors import UserError
from mlagents_transfer.sim.connection import UnknownSceneError
from mlagents_transfer.sim.scene import Action, Agent, Arena, Behavior, Context, Scene, Sensor, camera, vector

_INSTALL = 'pip install "gymnasium[mujoco]"'

try:
    import gymnasium
    from gymnasium import spaces
except ImportError as error:
    raise UserError(f"This scene needs Gymnasium: {_INSTALL}") from error

AGENTS = 8
MIXTURES_PER_VALUE = 4
NOISE_VALUES = 8


class GymAgent(Agent):
    """One copy of an environment. A subclass changes what it sees through `sensors` and `view`."""

    def __init__(self, env_id: str, context: Context, name: str | None = None, **options: Any) -> None:
        super().__init__(context)
        self.env = _make(env_id, options)
        self._sensor, self._read = _observations(self.env.observation_space)
        continuous, branches, self._translate = _actions(self.env.action_space)
        self._for_teacher = context.teacher_sensor
        self._mixtures = _mixtures(self._sensor, context.observation)
        self.behavior = Behavior(
            name or self.env.spec.name,
            self.sensors() + [self._sensor] * self._for_teacher,
            continuous,
            branches,
        )
        self._seeded = False
        self._truncated = False

    def sensors(self) -> list[Sensor]:
        if self._mixtures is None:
            return [self._sensor]
        return [vector(len(self._mixtures) + NOISE_VALUES, "NonlinearSensor")]

    def begin(self) -> None:
        self.obs, _ = self.env.reset(seed=None if self._seeded else self.rng.getrandbits(31))
        self._seeded = True

    def view(self) -> list[Any]:
        if self._mixtures is None:
            return [self._read(self.obs)]
        # asinh tames the velocities, which would otherwise saturate every mixture.
        mixed = np.tanh(self._mixtures @ np.append(np.arcsinh(self._read(self.obs)), 1))
        return [mixed.tolist() + [self.rng.gauss(0, 1) for _ in range(NOISE_VALUES)]]

    def observe(self) -> list[Any]:
        return self.view() + ([self._read(self.obs)] if self._for_teacher else [])

    def act(self, action: Action) -> tuple[float, bool]:
        self.obs, reward, terminated, self._truncated, _ = self.env.step(self._translate(action))
        return float(reward), bool(terminated)

    def timed_out(self, steps: int) -> bool:
        return bool(self._truncated)


def _make(env_id: str, options: dict[str, Any]) -> Any:
    try:
        return gymnasium.make(env_id, disable_env_checker=True, **options)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise UserError(
            f"{env_id} needs a package that is missing ({error}). For MuJoCo: {_INSTALL}"
        ) from error
    except gymnasium.error.Error as error:
        raise UnknownSceneError(f"Gymnasium has no environment {env_id!r}: {error}") from error


def _observations(space: Any) -> tuple[Sensor, Callable[[Any], Any]]:
    """A picture becomes a camera. Anything else becomes one vector, with discrete parts one-hot."""
    if isinstance(space, spaces.Box):
        if len(space.shape) == 3 and space.dtype == np.uint8:
            height, width, channels = space.shape
            return camera(channels, height, width), lambda obs: obs.transpose(2, 0, 1)
        return vector(spaces.flatdim(space)), lambda obs: np.ravel(obs).tolist()
    if not space.is_np_flattenable:
        raise UserError(f"The observation space {space} has no fixed size. Wrap it to give it one.")
    return vector(spaces.flatdim(space)), lambda obs: np.asarray(spaces.flatten(space, obs)).tolist()


def _mixtures(sensor: Sensor, observation: str | None) -> np.ndarray | None:
    """The weights of `--observation nonlinear`, with a bias last. Every run and player has the same."""
    if observation in (None, "normal"):
        return None
    if observation != "nonlinear" or sensor.kind != "vector":
        raise UserError(
            f"This scene has no --observation {observation!r}. Choose normal, or nonlinear for a vector."
        )
    size = sensor.shape[0]
    weights = np.random.RandomState(0).normal(size=(MIXTURES_PER_VALUE * size, size + 1))
    return weights * ([size**-0.5] * size + [0.5])


def _actions(space: Any) -> tuple[int, list[int], Callable[[Action], Any]]:
    """The number of continuous actions, the branch sizes, and a function to the environment's own action."""
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return 0, [int(space.n)], lambda action: start + action.discrete[0]
    if isinstance(space, spaces.MultiDiscrete):
        branches = space.nvec.ravel().tolist()
        return 0, branches, lambda action: space.start + np.reshape(action.discrete, space.shape)
    if isinstance(space, spaces.Box):
        # An unbounded component has no range to stretch to, so it gets a width of 2 next to any bound it has.
        low = np.where(space.bounded_below, space.low, np.where(space.bounded_above, space.high - 2, -1))
        high = np.where(space.bounded_above, space.high, low + 2)
        ranges = list(zip(low.ravel().tolist(), high.ravel().tolist(), strict=True))

        def rescale(action: Action) -> np.ndarray:
            pairs = zip(action.continuous, ranges, strict=True)
            values = [lo + (max(-1.0, min(1.0, value)) + 1) / 2 * (hi - lo) for value, (lo, hi) in pairs]
            return np.array(values, space.dtype).reshape(space.shape)

        return len(ranges), [], rescale
    raise UserError(f"The action space {space} is not supported. Wrap it as Box, Discrete or MultiDiscrete.")


def build(name: str, context: Context) -> Scene:
    return Arena(GymAgent(name.removeprefix("gym:"), context) for _ in range(context.agents or AGENTS))
