"""ML-Agents' manager of the players, as our runs need it."""

import copy
from collections.abc import Callable
from typing import Any

import attr
from mlagents.trainers.action_info import ActionInfo
from mlagents.trainers.env_manager import EnvironmentStep
from mlagents.trainers.settings import RunOptions, TrainerSettings
from mlagents.trainers.subprocess_env_manager import EnvironmentCommand, SubprocessEnvManager
from mlagents.trainers.training_analytics_side_channel import TrainingAnalyticsSideChannel
from mlagents_envs.base_env import DecisionSteps
from mlagents_envs.exception import UnityCommunicatorStoppedException

from mlagents_transfer.algorithms.collector import Collector
from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.config.run_options import our_behaviors
from mlagents_transfer.config.settings import NoveltyBlock
from mlagents_transfer.host.local_worker import LocalQueue, LocalWorker
from mlagents_transfer.host.protocol import NotFiniteError


class PlayerManager(SubprocessEnvManager):
    """All that does not depend on where the players' connections are."""

    overlaps = False

    def __init__(self, env_factory: Callable[..., Any], run_options: RunOptions, n_env: int = 1) -> None:
        self._queue = self._new_queue()  # stock makes one of its own, and then the workers
        public = copy.deepcopy(run_options)
        for behavior in our_behaviors(public).values():
            _hash_source(behavior)
        super().__init__(env_factory, public, n_env)
        self.step_queue = self._queue

    def _new_queue(self) -> Any:
        raise NotImplementedError

    def _assert_worker_can_restart(self, worker_id: int, exception: Exception) -> None:
        # Stock takes the Editor's Stop button for a crash, and waits for Play with nothing saved.
        in_editor = not self.run_options.env_settings.env_path
        try:
            if isinstance(exception, NotFiniteError) or (
                in_editor and isinstance(exception, UnityCommunicatorStoppedException)
            ):
                raise exception
            super()._assert_worker_can_restart(worker_id, exception)
        except BaseException:
            # Otherwise `close` would wait for a message that is already read.
            self.env_workers[worker_id].closed = True
            self.workers_alive -= 1
            raise

    def reset(self, config: dict[str, Any] | None = None) -> int:
        """For a lesson, and after a player has crashed. Either cuts all episodes short."""
        for policy in self.policies.values():
            if isinstance(policy, LatentPolicy) and (observer := policy.observer) is not None:
                observer.reset()
        return super().reset(config)

    def on_training_started(self, behavior_name: str, trainer_settings: TrainerSettings) -> None:
        super().on_training_started(behavior_name, _hash_source(copy.deepcopy(trainer_settings)))

    def send_actions(self) -> None:
        """To each player that is not busy. One of our policies runs once for all of them."""
        idle = [worker for worker in self.env_workers if not worker.waiting]
        infos: dict[int, dict[str, ActionInfo]] = {worker.worker_id: {} for worker in idle}
        requests: dict[str, dict[int, DecisionSteps]] = {}
        for worker in idle:
            for behavior_id, (decisions, _) in worker.previous_step.current_all_step_result.items():
                policy = self.policies.get(behavior_id) if len(decisions) else None
                if isinstance(policy, LatentPolicy):
                    requests.setdefault(behavior_id, {})[worker.worker_id] = decisions
                elif policy is not None:
                    infos[worker.worker_id][behavior_id] = policy.get_action(decisions, worker.worker_id)
        for behavior_id, by_worker in requests.items():
            for worker_id, info in self.policies[behavior_id].choose(by_worker).items():
                infos[worker_id][behavior_id] = info
        for worker in idle:
            worker.send(EnvironmentCommand.STEP, self._step_request(infos[worker.worker_id]))
            worker.waiting = True
            worker.previous_all_action_info = infos[worker.worker_id]

    def _step_request(self, infos: dict[str, ActionInfo]) -> Any:
        return infos

    def _queue_steps(self) -> None:
        self.send_actions()

    def process_steps(self, new_step_infos: list[EnvironmentStep]) -> int:
        """The players get their actions first, and simulate while the steps are stored and learned from."""
        messages = [
            (self.agent_managers.get(behavior_id), *steps, info.worker_id)
            for info in new_step_infos
            for behavior_id, steps in info.current_all_step_result.items()
        ]
        if self.overlaps and not self.first_step_infos and all(isinstance(x[0], Collector) for x in messages):
            for collector, *message in messages:
                collector.receive(*message)
            self.send_actions()
        return super().process_steps(new_step_infos)


class LocalManager(PlayerManager):
    """For one player, whose connection is in the trainer's own process."""

    def _new_queue(self) -> LocalQueue:
        return LocalQueue()

    def create_worker(
        self, worker_id: int, step_queue: Any, env_factory: Callable[..., Any], run_options: RunOptions
    ) -> LocalWorker:
        return LocalWorker(worker_id, self._queue, env_factory, run_options)


def _hash_source(behavior: TrainerSettings) -> TrainerSettings:
    """Workers pass the settings to Unity's analytics, with stock's paths hashed but not ours."""
    keys = behavior.hyperparameters
    for key in ("transfer_path", "unity_project", "old_unity_project", "opponents", "novelty"):
        if paths := getattr(keys, key, None):
            setattr(keys, key, _hashed(paths))
    return behavior


def _hashed(paths: Any) -> Any:
    if isinstance(paths, NoveltyBlock):
        return attr.evolve(paths, pool=_hashed(paths.pool))
    return [*map(_hashed, paths)] if isinstance(paths, list) else TrainingAnalyticsSideChannel._hash(paths)
