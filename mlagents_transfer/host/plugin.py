"""The `mlagents.trainer_type` entry point, and the only module that patches ML-Agents.

ML-Agents has no hooks for reading a config or for the end of a run, so we wrap three functions.
Each hands a config that does not concern us straight to the original. The rest holds only during our runs.
"""

import copy
import errno
import functools
import os
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import attr
import numpy as np
from mlagents.torch_utils import default_device, torch
from mlagents.trainers import learn, settings
from mlagents.trainers.agent_processor import AgentManagerQueue
from mlagents.trainers.cli_utils import DetectDefault, StoreConfigFile
from mlagents.trainers.directory_utils import validate_existing_directories
from mlagents.trainers.env_manager import EnvironmentStep, EnvManager
from mlagents.trainers.exception import TrainerConfigError
from mlagents.trainers.settings import RunOptions, TrainerSettings
from mlagents.trainers.subprocess_env_manager import SubprocessEnvManager
from mlagents.trainers.trainer import Trainer
from mlagents.trainers.trainer_controller import TrainerController
from mlagents.trainers.training_analytics_side_channel import TrainingAnalyticsSideChannel
from mlagents_envs import rpc_utils
from mlagents_envs.exception import (
    UnityCommunicatorStoppedException,
    UnityEnvironmentException,
    UnityException,
)
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.policy import LatentPolicy
from mlagents_transfer.checkpoint.atomic import write_whole
from mlagents_transfer.checkpoint.lock import lock_run
from mlagents_transfer.checkpoint.status import is_complete
from mlagents_transfer.config.run_options import (
    Config,
    anchor_blocks,
    clean_top_level,
    concerns_us,
    our_behaviors,
    parse_config,
    read_anchored,
)
from mlagents_transfer.config.settings import SETTINGS
from mlagents_transfer.config.yaml_file import MAX_BYTES
from mlagents_transfer.errors import UserError
from mlagents_transfer.host import chain
from mlagents_transfer.host.editor import refuse_source_scene
from mlagents_transfer.host.launch import resolve_env
from mlagents_transfer.host.orphans import end_with
from mlagents_transfer.host.preflight import check_run
from mlagents_transfer.host.signals import stop_signals
from mlagents_transfer.trainers.saver import save_status
from mlagents_transfer.trainers.trainer import TRAINERS, LatentTrainer

logger = get_logger(__name__)

_NAMES_OUR_TRAINER = re.compile(
    rb"^[^#\n]*trainer_type[^#\n]*(ppo|sac)_transfer", re.IGNORECASE | re.MULTILINE
)

_stock_load_config = settings.load_config
_stock_from_dict = RunOptions.from_dict
_stock_run_training = learn.run_training
_stock_read_sensor = rpc_utils._process_rank_one_or_two_observation
_stock_write_run_options = learn.write_run_options
_parsed: list[Config] = []  # the config of this process's run, if it concerns us


def get_type_and_setting() -> tuple[dict[str, type], dict[str, type]]:
    """Called by ML-Agents before it reads the config, in stock runs too. Safe to call twice."""
    settings.load_config = _load_config
    RunOptions.from_dict = staticmethod(_from_dict)
    learn.run_training = _run_training
    if (script := _running_script("mlagents.trainers.learn")) is not None:
        script.run_training = _run_training  # type: ignore[attr-defined]
    return dict(TRAINERS), dict(SETTINGS)


def _running_script(name: str) -> ModuleType | None:
    """Under `python -m`, the module that runs is a second copy of the one that we import."""
    main = sys.modules["__main__"]
    return main if getattr(main.__spec__, "name", None) == name else None


@contextmanager
def _message_without_traceback() -> Iterator[None]:
    try:
        yield
    except (UserError, UnityException, TrainerConfigError) as error:
        sys.exit(f"[ERROR] {error}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        sys.exit(
            f"[ERROR] Cannot write the results: {error.strerror}. Make room, then continue with --resume."
        )


def _load_config(config_path: str) -> dict[str, Any]:
    with _message_without_traceback():
        try:
            config = read_anchored(Path(config_path))
        except UserError:
            with suppress(OSError), open(config_path, "rb") as file:
                if _NAMES_OUR_TRAINER.search(file.read(MAX_BYTES).replace(b"\0", b"")):
                    raise
            return _stock_load_config(config_path)
        return clean_top_level(config) if concerns_us(config) else _stock_load_config(config_path)


def _config_path() -> Path | None:
    if "mlagents.trainers.run_experiment" in sys.modules or _running_script(
        "mlagents.trainers.run_experiment"
    ):
        return Path(sys.argv[-1])
    path = getattr(StoreConfigFile, "trainer_config_path", None)
    return Path(path) if path else None


def _from_dict(options_dict: dict[str, Any]) -> RunOptions:
    if not concerns_us(options_dict):
        return _stock_from_dict(options_dict)
    with _message_without_traceback():
        # mlagents-run-experiment reads its file before we are loaded.
        if (path := _config_path()) is not None:
            anchor_blocks(options_dict, path)
        # Flags such as --deterministic arrive as top-level keys, and stock applies them afterwards.
        flags = DetectDefault.non_default_args - attr.fields_dict(RunOptions).keys()
        _parsed[:] = [parse_config({key: value for key, value in options_dict.items() if key not in flags})]
    defaults = TrainerSettings.default_override = _parsed[0].options.default_settings
    # Stock forgets behaviours that the config does not name.
    if defaults is not None and "deterministic" in flags:
        defaults.network_settings.deterministic = True
    return _parsed[0].options


def _run_training(run_seed: int, options: RunOptions, num_areas: int) -> None:
    if not (_parsed and _parsed[0].options is options):
        return _stock_run_training(run_seed, options, num_areas)
    config = _parsed[0]
    with _message_without_traceback():
        options.env_settings.env_path = resolve_env(options.env_settings.env_path)
        _Controller.handover = handover = chain.take_handover()
        if handover is not None:
            end_with(handover.parent_pid)
        notices = config.notices + check_run(options, planned={})
        target = None if options.checkpoint_settings.inference else chain.check_chain(config, _config_path())
        for notice in notices:
            logger.warning(notice)
        completed = (target is not None and is_complete(options)) or _train(run_seed, options, num_areas)
        if target is not None and not completed:
            logger.info("The run did not complete, so its target was not started. Continue with --resume.")
        elif target is not None and (code := chain.launch(config, target, _passed_flags())):
            sys.exit(code)


def _passed_flags() -> list[str]:
    """Those that a target's config cannot inherit."""
    return ["--deterministic"] if "deterministic" in DetectDefault.non_default_args else []


def _train(run_seed: int, options: RunOptions, num_areas: int) -> bool:
    """Stock's `run_training` with our controller and env manager. True if it reached max_steps."""
    _Controller.completed = _Controller.ending = False
    with ExitStack() as stack:

        def claim_folder(run: str, *flags: Any) -> None:
            validate_existing_directories(run, *flags)
            if not options.checkpoint_settings.inference:
                stack.callback(lock_run(run).release)

        stack.enter_context(
            _replaced(
                learn,
                TrainerController=_Controller,
                SubprocessEnvManager=_EnvManager,
                validate_existing_directories=claim_folder,
                write_run_options=_write_run_options,
                write_training_status=save_status,
            )
        )
        if threading.current_thread() is threading.main_thread():
            for number in stop_signals():
                stack.callback(signal.signal, number, signal.signal(number, _stop_once))
        _stock_run_training(run_seed, options, num_areas)
    return _Controller.completed


@contextmanager
def _replaced(module: ModuleType, **replacements: Any) -> Iterator[None]:
    originals = {name: getattr(module, name) for name in replacements}
    vars(module).update(replacements)
    try:
        yield
    finally:
        vars(module).update(originals)


def _write_run_options(output_dir: str, options: RunOptions) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _stock_write_run_options(folder, options)
        for file in Path(folder).iterdir():
            write_whole(Path(output_dir) / file.name, file.read_bytes())


def _stop_once(*_: Any) -> None:
    """Every stop signal saves. A chain's first process passes them on, so one may arrive twice."""
    for number in stop_signals():
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler))
    _Controller.completed = False
    if not _Controller.ending:
        raise KeyboardInterrupt


class _Controller(TrainerController):
    """Tells completion from an interruption, and lets no trainer thread fail unseen or outlive the save."""

    completed = False
    ending = False  # on the way to the last save, which a signal must not cut short
    handover: chain.Handover | None = None
    _failure: BaseException | None = None

    def _not_done_training(self) -> bool:
        if self._failure is not None:
            raise self._failure
        if super()._not_done_training():
            return True
        _Controller.completed = _Controller.ending = True
        return False

    def _register_new_behaviors(self, env_manager: EnvManager, step_infos: list[EnvironmentStep]) -> None:
        for step in step_infos:
            for behavior_id, (decisions, _) in step.current_all_step_result.items():
                if behavior_id not in self.registered_behavior_ids:
                    LatentTrainer.first_obs[behavior_id] = decisions.obs
        super()._register_new_behaviors(env_manager, step_infos)

    def _create_trainers_and_managers(self, env_manager: EnvManager, behavior_ids: set[str]) -> None:
        if not self.trainers and self.handover is not None and self.handover.editor_scene:
            refuse_source_scene(
                env_manager.training_behaviors, self.handover.source_run, self.handover.editor_scene
            )
        super()._create_trainers_and_managers(env_manager, behavior_ids)

    def trainer_update_func(self, trainer: Trainer) -> None:
        if default_device().type == "cuda":  # the default is local to a thread, and reward signals rely on it
            torch.set_default_device(default_device().type)
        try:
            super().trainer_update_func(trainer)
        except BaseException as error:
            self._failure = error
            while not self.kill_trainers:  # the main thread blocks on a full queue
                for queue in trainer.trajectory_queues:
                    with suppress(AgentManagerQueue.Empty):
                        queue.get_nowait()

    def join_threads(self, timeout_seconds: float = 1.0) -> None:
        _Controller.ending = True
        super().join_threads(timeout_seconds)

    def _save_models(self) -> None:
        _Controller.ending = True
        self.kill_trainers = True
        for thread in self.trainer_threads:
            if thread.is_alive():  # stock waits one second, then saves in the middle of an update
                thread.join()
        super()._save_models()

    def start_learning(self, env_manager: EnvManager) -> None:
        super().start_learning(env_manager)
        if self._failure is not None:
            raise self._failure


class _WaitingQueue:
    """Stock polls in a loop, which takes a core from the player and the GIL from a threaded trainer."""

    def __init__(self, queue: Any) -> None:
        self.queue = queue
        self.waits = False

    def get_nowait(self) -> Any:
        waits, self.waits = self.waits, False
        return self.queue.get(block=waits, timeout=1)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.queue, name)


class _EnvManager(SubprocessEnvManager):
    def __init__(self, env_factory: Callable[..., Any], run_options: RunOptions, n_env: int = 1) -> None:
        super().__init__(env_factory, run_options, n_env)
        self.step_queue: Any = _WaitingQueue(self.step_queue)

    @staticmethod
    def create_worker(
        worker_id: int, step_queue: Any, env_factory: Callable[..., Any], run_options: RunOptions
    ) -> Any:
        public = copy.deepcopy(run_options)
        for behavior in our_behaviors(public).values():
            _hash_source(behavior)
        factory = functools.partial(_watched_env, os.getpid(), env_factory)
        return SubprocessEnvManager.create_worker(
            worker_id, getattr(step_queue, "queue", step_queue), factory, public
        )

    def _assert_worker_can_restart(self, worker_id: int, exception: Exception) -> None:
        # Stock takes the Editor's Stop button for a crash, and waits for Play with nothing saved.
        in_editor = not self.run_options.env_settings.env_path
        try:
            if isinstance(exception, _NotFiniteError) or (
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

    def _step(self) -> list[EnvironmentStep]:
        self.step_queue.waits = True
        return super()._step()

    def close(self) -> None:
        super().close()
        for worker in self.env_workers:  # in the Editor, the next run needs this one's port
            worker.process.join(10)


def _watched_env(trainer_pid: int, env_factory: Callable[..., Any], *args: Any) -> Any:
    """Runs in a worker, which would otherwise outlive a killed trainer and keep its port."""
    end_with(trainer_pid)
    rpc_utils._raise_on_nan_and_inf = _refuse_non_finite
    rpc_utils._process_rank_one_or_two_observation = _read_named_sensor
    return env_factory(*args)


class _NotFiniteError(UnityEnvironmentException):
    pass


def _refuse_non_finite(data: np.ndarray, source: str) -> None:
    if not np.isfinite(data).all():
        raise _NotFiniteError(f"The scene sent a value that is not finite, among its {source}.")


def _read_named_sensor(index: int, sensor: Any, agents: Any) -> np.ndarray:
    try:
        return _stock_read_sensor(index, sensor, agents)
    except _NotFiniteError:
        raise _NotFiniteError(
            f"The scene sent a sensor {index} ({sensor.name}) value that is not finite."
        ) from None


def _hash_source(behavior: TrainerSettings) -> TrainerSettings:
    """Workers pass the settings to Unity's analytics, with stock's paths hashed but not ours."""
    if path := getattr(behavior.hyperparameters, "transfer_path", None):
        behavior.hyperparameters.transfer_path = TrainingAnalyticsSideChannel._hash(path)
    return behavior
