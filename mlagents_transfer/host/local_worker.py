"""What ML-Agents' worker process does for one player, done in the trainer's own process.

Passing each step through another process takes as long as a small scene needs to play it.
"""

import functools
import queue
from collections import deque
from collections.abc import Callable
from typing import Any

import attr
from mlagents.trainers.settings import ParameterRandomizationSettings, RunOptions
from mlagents.trainers.subprocess_env_manager import EnvironmentCommand as Command
from mlagents.trainers.subprocess_env_manager import EnvironmentResponse, StepResponse, UnityEnvWorker
from mlagents.trainers.training_analytics_side_channel import TrainingAnalyticsSideChannel
from mlagents_envs.exception import UnityException
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfig, EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel

from mlagents_transfer.host.environment import Environment


class LocalQueue:
    """In place of the workers' queue of steps. It holds the calls that wait for them."""

    def __init__(self) -> None:
        self.calls: deque[Callable[[], EnvironmentResponse]] = deque()

    def get_nowait(self) -> EnvironmentResponse:
        if not self.calls:
            raise queue.Empty
        return self.calls.popleft()()

    def empty(self) -> bool:
        return not self.calls

    def close(self) -> None:
        pass

    join_thread = close


class LocalWorker(UnityEnvWorker):
    def __init__(
        self, worker_id: int, step_queue: LocalQueue, env_factory: Callable[..., Any], run_options: RunOptions
    ) -> None:
        super().__init__(None, worker_id, None)
        self._calls, self._env_factory, self._options = step_queue.calls, env_factory, run_options
        self._parameters, self._stats = EnvironmentParametersChannel(), StatsSideChannel()
        self._analytics = TrainingAnalyticsSideChannel()
        self._reply: EnvironmentResponse | None = None

    @functools.cached_property
    def _env(self) -> Environment:
        """The player starts with the first reset."""
        engine, settings = EngineConfigurationChannel(), attr.asdict(self._options.engine_settings)
        engine.set_configuration(EngineConfig(**{key: settings[key] for key in EngineConfig._fields}))
        env = self._env_factory(self.worker_id, [self._parameters, engine, self._stats, self._analytics])
        if env.academy_capabilities.trainingAnalytics:
            self._analytics.environment_initialized(self._options)
        return env

    def send(self, cmd: Command, payload: Any = None) -> None:
        match cmd:
            case Command.STEP:
                self._env.begin_step({name: x.env_action for name, x in payload.items() if len(x.agent_ids)})
                self._calls.append(self._finish_step)
            case Command.RESET:
                self._env.reset()
                self._reply = self._response(cmd, self._results())
            case Command.BEHAVIOR_SPECS:
                self._reply = self._response(cmd, self._env.behavior_specs)
            case Command.ENVIRONMENT_PARAMETERS:
                for key, value in payload.items():
                    if isinstance(value, ParameterRandomizationSettings):
                        value.apply(key, self._parameters)
            case Command.TRAINING_STARTED if self._env.academy_capabilities.trainingAnalytics:
                self._analytics.training_started(*payload)

    def recv(self) -> EnvironmentResponse | None:
        return self._reply

    def request_close(self) -> None:
        if (env := self.__dict__.pop("_env", None)) is not None:
            env.close()
        self._calls.clear()
        self._calls.append(lambda: self._response(Command.CLOSED, None))

    def _finish_step(self) -> EnvironmentResponse:
        try:
            self._env.finish_step()
        except UnityException as error:  # the manager may start another player
            self.request_close()
            return self._response(Command.ENV_EXITED, error)
        step = StepResponse(self._results(), None, self._stats.get_and_reset_stats())
        return self._response(Command.STEP, step)

    def _results(self) -> dict[str, Any]:
        return {name: self._env.get_steps(name) for name in self._env.behavior_specs}

    def _response(self, cmd: Command, payload: Any) -> EnvironmentResponse:
        return EnvironmentResponse(cmd, self.worker_id, payload)
