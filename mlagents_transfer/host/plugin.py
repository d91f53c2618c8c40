"""The `mlagents.trainer_type` entry point, and the only module that patches ML-Agents.

ML-Agents has no hooks for reading a config or for the end of a run, so we wrap three functions.
Each hands a config that does not concern us straight to the original. The rest holds only during our runs.
"""

import errno
import functools
import gc
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import attr
from mlagents.plugins import stats_writer
from mlagents.trainers import learn, settings
from mlagents.trainers.cli_utils import DetectDefault, StoreConfigFile
from mlagents.trainers.directory_utils import validate_existing_directories
from mlagents.trainers.exception import TrainerConfigError
from mlagents.trainers.policy.checkpoint_manager import ModelCheckpointManager
from mlagents.trainers.settings import RunOptions, TrainerSettings
from mlagents.trainers.stats import TensorboardWriter
from mlagents.trainers.training_status import GlobalTrainingStatus
from mlagents_envs.exception import UnityException
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.checkpoint.atomic import newest_version, write_whole
from mlagents_transfer.checkpoint.lock import lock_run
from mlagents_transfer.checkpoint.status import is_complete
from mlagents_transfer.config.run_options import (
    DEFAULTS,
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
from mlagents_transfer.errors import UserError, print_any_text
from mlagents_transfer.host import chain
from mlagents_transfer.host.allocator import keep_freed_memory
from mlagents_transfer.host.controller import Controller
from mlagents_transfer.host.env_manager import LocalManager
from mlagents_transfer.host.environment import Environment
from mlagents_transfer.host.launch import resolve_env
from mlagents_transfer.host.orphans import end_with
from mlagents_transfer.host.preflight import check_run, source_of_run
from mlagents_transfer.host.replacing import (
    begin_replacing,
    cancel_replacing,
    finish_replacing,
    is_being_replaced,
)
from mlagents_transfer.host.signals import STOP
from mlagents_transfer.host.workers import WorkerManager
from mlagents_transfer.project.setups import Lookup
from mlagents_transfer.trainers.console import Console
from mlagents_transfer.trainers.curriculum import keep_lessons_in_range, measured_by_reward
from mlagents_transfer.trainers.saver import remove_checkpoint, save_status
from mlagents_transfer.trainers.self_play import Factory
from mlagents_transfer.trainers.trainer import LatentTrainer
from mlagents_transfer.trainers.types import TRAINERS

logger = get_logger(__name__)

_NAMES_OUR_TRAINER = re.compile(
    rb"^[^#\n]*trainer_type[^#\n]*(ppo|sac|poca)_transfer", re.IGNORECASE | re.MULTILINE
)

_stock_load_config = settings.load_config
_stock_from_dict = RunOptions.from_dict
_stock_run_training = learn.run_training
_stock_write_run_options = learn.write_run_options
_stock_load_status = GlobalTrainingStatus.load_state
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
            if not isinstance(config := _stock_load_config(config_path), dict):  # stock would crash on it
                raise
            return config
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
    print_any_text()
    with _message_without_traceback():
        options.env_settings.env_path = resolve_env(options.env_settings.env_path)
        Controller.handover = handover = chain.take_handover()
        if handover is not None:
            end_with(handover.parent_pid)
        Lookup.config_folder = (path := _config_path()) and path.absolute().parent
        Console.written, LatentTrainer.by_reward = config.written, measured_by_reward(options)
        LatentTrainer.run_source = source_of_run(options)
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
    """Stock's `run_training` with our controller and env manager. True if it completed."""
    Controller.completed = Controller.has_started = False
    saving, ours = options.checkpoint_settings, our_behaviors(options)
    Controller.after_start = None
    LatentTrainer.peers = dict.fromkeys(ours)
    with ExitStack() as stack:

        def claim_folder(run: str, *flags: Any) -> None:
            validate_existing_directories(run, *flags)
            if saving.inference:
                return
            stack.callback(lock_run(run).release)
            if saving.force and not saving.resume:
                if not is_being_replaced(Path(run)):
                    stack.callback(cancel_replacing, Path(run))
                events = begin_replacing(Path(run))
                Controller.after_start = functools.partial(finish_replacing, Path(run), events, is_ours)
                # Stock would delete them before it is known whether the new run can start.
                stack.enter_context(_replaced(TensorboardWriter, _delete_all_events_files=lambda *_: None))

        def is_ours(name: str) -> bool:
            return (name if name in options.behaviors else DEFAULTS) in ours

        stack.enter_context(
            _replaced(
                learn,
                TrainerController=Controller,
                TrainerFactory=Factory,
                UnityEnvironment=Environment,
                SubprocessEnvManager=LocalManager if options.env_settings.num_envs == 1 else WorkerManager,
                validate_existing_directories=claim_folder,
                write_run_options=_write_run_options,
                write_training_status=_write_status,
            )
        )
        stack.enter_context(
            _replaced(ModelCheckpointManager, remove_checkpoint=staticmethod(remove_checkpoint))
        )
        load_status = staticmethod(functools.partial(_load_status, options))
        stack.enter_context(_replaced(GlobalTrainingStatus, load_state=load_status))
        stack.enter_context(_replaced(stats_writer, ConsoleWriter=Console))
        stack.enter_context(STOP.listening())
        gc.freeze()  # or every full collection, in the workers and at exit too, walks all of torch's objects
        keep_freed_memory()
        _stock_run_training(run_seed, options, num_areas)
    return Controller.completed and not STOP


@contextmanager
def _replaced(owner: ModuleType | type, **replacements: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.callback(setattr, owner, name, vars(owner)[name])
            setattr(owner, name, replacement)
        yield


def _write_status(run_logs: str) -> None:
    if Controller.has_started:
        save_status(run_logs)


def _write_run_options(output_dir: str, options: RunOptions) -> None:
    """Stock also writes its records on the way out of a failed start, over those that were there."""
    if not Controller.has_started:
        return
    with tempfile.TemporaryDirectory() as folder:
        _stock_write_run_options(folder, options)
        for file in Path(folder).iterdir():
            write_whole(Path(output_dir) / file.name, file.read_bytes())


def _load_status(options: RunOptions, path: str) -> None:
    _stock_load_status(str(newest_version(Path(path))))
    keep_lessons_in_range(options)
