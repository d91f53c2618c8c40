"""Several players, each with one of ML-Agents' worker processes, so that their messages are read at once."""

import functools
import multiprocessing
import os
import signal
from collections.abc import Callable
from typing import Any

from mlagents.trainers.action_info import ActionInfo
from mlagents.trainers.env_manager import EnvironmentStep
from mlagents.trainers.settings import RunOptions

from mlagents_transfer.host.env_manager import PlayerManager
from mlagents_transfer.host.messages import PackingQueue, packed_actions
from mlagents_transfer.host.orphans import end_with
from mlagents_transfer.host.signals import STOP, stop_signals


class _WaitingQueue:
    """Stock polls in a loop, which takes a core from the players and the GIL from a threaded trainer."""

    def __init__(self, queue: Any) -> None:
        self.queue = queue
        self.waits = False

    def get_nowait(self) -> Any:
        waits, self.waits = self.waits, False
        return self.queue.get(block=waits, timeout=1)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.queue, name)


class WorkerManager(PlayerManager):
    def __init__(self, env_factory: Callable[..., Any], run_options: RunOptions, n_env: int = 1) -> None:
        super().__init__(functools.partial(_watched_env, os.getpid(), env_factory), run_options, n_env)

    def _new_queue(self) -> _WaitingQueue:
        return _WaitingQueue(multiprocessing.Queue())

    def create_worker(
        self, worker_id: int, step_queue: Any, env_factory: Callable[..., Any], run_options: RunOptions
    ) -> Any:
        return super().create_worker(worker_id, PackingQueue(self._queue.queue), env_factory, run_options)

    def _step_request(self, infos: dict[str, ActionInfo]) -> Any:
        return packed_actions({name: info.env_action for name, info in infos.items()})

    def _step(self) -> list[EnvironmentStep]:
        self.step_queue.waits = True
        with STOP.waiting():
            return super()._step()

    def _reset_env(self, config: dict[str, Any] | None = None) -> list[EnvironmentStep]:
        with STOP.waiting():
            return super()._reset_env(config)

    def close(self) -> None:
        super().close()
        for worker in self.env_workers:  # a chain's next run needs their ports
            worker.process.join(10)


def _watched_env(trainer_pid: int, env_factory: Callable[..., Any], *args: Any) -> Any:
    """Runs in a worker, which would otherwise outlive a killed trainer and keep its port."""
    end_with(trainer_pid)
    for number in stop_signals():  # the trainer's handler would never end a forked worker
        signal.signal(number, signal.default_int_handler)
    return env_factory(*args)
