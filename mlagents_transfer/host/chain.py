"""The post-run hook: work out the run that a `transfer:` block names, check it early, and launch it."""

import json
import os
import shlex
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import attr
import yaml
from mlagents.trainers.settings import RunOptions
from mlagents_envs.env_utils import validate_environment_path
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.checkpoint.atomic import atomic_path
from mlagents_transfer.checkpoint.status import is_complete
from mlagents_transfer.config.plan import layout_of
from mlagents_transfer.config.run_options import (
    DEFAULTS,
    Config,
    clean_top_level,
    our_behaviors,
    parse_config,
    read_anchored,
    sections_of,
)
from mlagents_transfer.config.settings import SETTINGS
from mlagents_transfer.errors import UserError, as_typed
from mlagents_transfer.host.launch import learn_command, resolve_env
from mlagents_transfer.host.preflight import PlannedLayouts, check_run
from mlagents_transfer.host.signals import stop_signals
from mlagents_transfer.sources.paths import as_path

logger = get_logger(__name__)

MAX_RUNS = 32
TARGET_CONFIG_NAME = "target.yaml"
_HANDOVER_VARIABLE = "MLAGENTS_TRANSFER_HANDOVER"
SCENE_FLAG = "--mlagents-scene-name"
SCENE_VARIABLE = "SCENE_NAME"
EDITOR_WAIT_SECONDS = 7 * 24 * 3600  # whoever presses Play may have left for the weekend


@dataclass(frozen=True)
class Target:
    """A run that follows another, as a config that needs no command-line flags."""

    content: dict[str, Any]
    config: Config
    resume: bool
    force: bool


class Handover(NamedTuple):
    """What a target learns from the run that launched it."""

    parent_pid: int
    source_run: str
    editor_scene: str | None  # the scene that a person was asked to open


def take_handover() -> Handover | None:
    text = os.environ.pop(_HANDOVER_VARIABLE, None)
    return None if text is None else Handover(*json.loads(text))


def check_chain(first: Config, first_path: Path | None) -> Target | None:
    """Check every run that will follow `first`, and return the next one."""
    targets: list[Target] = []
    configs = [first_path.resolve()] if first_path else []
    runs = [Path(first.options.checkpoint_settings.write_path).resolve()]
    planned: PlannedLayouts = {}
    earlier_sources: list[Path] = []
    source = first
    while source.block is not None:
        path = Path(source.block.config).resolve()
        if path in configs:
            raise UserError(f"The transfer blocks form a cycle: {' -> '.join(map(str, [*configs, path]))}.")
        if len(runs) == MAX_RUNS:
            raise UserError(f"The transfer blocks chain more than {MAX_RUNS} runs.")
        for name, settings in our_behaviors(source.options).items():
            planned[_folder(runs[-1], name)] = layout_of(settings)
        earlier_sources += _sources(source.options)
        try:
            target = _target(source, path)
            saving = target.config.options.checkpoint_settings
            if Path(saving.write_path).resolve() in runs:
                raise UserError(f"Its run id, {saving.run_id}, is that of an earlier run of the chain.")
            if any(path.is_relative_to(Path(saving.write_path).resolve()) for path in earlier_sources):
                raise UserError(f"Its run id, {saving.run_id}, would overwrite an earlier run's source.")
            saving.resume, saving.force = target.resume, target.force
            check_run(target.config.options, planned)
        except UserError as error:
            raise UserError(f"The target {path} would fail, so nothing was started. {error}") from None
        targets.append(target)
        configs.append(path)
        runs.append(Path(saving.write_path).resolve())
        source = target.config
    return targets[0] if targets else None


def launch(source: Config, target: Target, passed_flags: list[str]) -> int:
    """Run the target in a new process, as ML-Agents keeps a run in globals. Returns its exit code."""
    assert source.block is not None
    path = Path(source.options.checkpoint_settings.write_path) / TARGET_CONFIG_NAME
    with atomic_path(path, must_replace=True) as partial:
        partial.write_text(yaml.safe_dump(target.content, sort_keys=False), encoding="utf-8")
    options, scene = target.config.options, source.block.scene
    flags = ["--force"] if target.force else []
    if target.resume:
        flags = ["--resume"]
    logger.info(
        f"The source is complete. Starting {options.checkpoint_settings.run_id}: "
        f"mlagents-learn {as_typed(path)}"
    )
    if in_editor := options.env_settings.env_path is None:
        wanted = scene or f"with {', '.join(options.behaviors) or 'the target'}"
        logger.info(f"Open the scene {wanted} in the Unity Editor, then press Play.")
    handover = Handover(os.getpid(), str(path.parent), scene if in_editor else None)
    environment = {**os.environ, _HANDOVER_VARIABLE: json.dumps(handover)}
    if scene and SCENE_VARIABLE in environment:  # it would overrule the flag
        environment[SCENE_VARIABLE] = scene
    process = subprocess.Popen([*learn_command(), str(path), *passed_flags, *flags], env=environment)
    # A terminal sends Ctrl-C to the target too, and a second one would cut its save short.
    for number in stop_signals():
        signal.signal(number, lambda *_: process.terminate() if os.name == "posix" else None)
    code = process.wait()
    if code:
        words = [
            "mlagents-learn",
            str(path),
            *passed_flags,
            "--resume" if _has_checkpoint(options) else "--force",
        ]
        command = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
        logger.info(f"The source is saved. To continue with the target: {command}")
    return code if code >= 0 else 128 - code


def _sources(options: RunOptions) -> list[Path]:
    """Of stock's behaviours too."""
    sections = [item for item in [*options.behaviors.values(), options.default_settings] if item]
    paths = [item.init_path or getattr(item.hyperparameters, "transfer_path", None) for item in sections]
    return [as_path(path).resolve() for path in paths if path]


def _has_checkpoint(options: RunOptions) -> bool:
    return any(Path(options.checkpoint_settings.write_path).glob("*/*.pt"))


def _folder(run: Path, behavior: str | None) -> Path:
    return run if behavior in (None, DEFAULTS) else run / str(behavior)


def _target(source: Config, path: Path) -> Target:
    """The block comes first, then the target's own file, then what the source ran with."""
    block, finished = source.block, source.options
    assert block is not None
    content = clean_top_level(read_anchored(path))
    saving = finished.checkpoint_settings
    inherited = {
        "env_settings": attr.asdict(finished.env_settings),
        "engine_settings": attr.asdict(finished.engine_settings),
        "torch_settings": attr.asdict(finished.torch_settings),
        "checkpoint_settings": {"run_id": f"{saving.run_id}_transfer", "results_dir": saving.results_dir},
    }
    for name, section in inherited.items():
        content[name] = section | content.get(name, {})
    content.setdefault("debug", finished.debug)
    env, own_saving = content["env_settings"], content["checkpoint_settings"]
    chosen = {"env_path": block.env, "env_args": block.env_args, "num_envs": block.num_envs}
    env |= {key: value for key, value in chosen.items() if value is not None}
    own_saving["run_id"] = block.run_id or own_saving["run_id"]
    if block.scene:
        env["env_args"] = [*_without_scene(env["env_args"] or []), SCENE_FLAG, block.scene]
    env["env_path"] = resolve_env(env["env_path"])
    if env["env_path"] is None:
        env["timeout_wait"] = max(env["timeout_wait"], EDITOR_WAIT_SECONDS)
    elif validate_environment_path(env["env_path"]) is None:
        raise UserError(f"There is no Unity build at {Path(env['env_path']).absolute()}.")

    _name_source(content, source)
    config = parse_config(content)
    saved, force = _has_checkpoint(config.options), saving.force or own_saving.get("force", False)
    # While the source is unfinished, a target's results can only be those of an earlier chain.
    resume = (is_complete(finished) or own_saving.pop("resume", False)) and saved
    # A target that stopped before its first checkpoint has nothing to resume, and nothing to lose.
    return Target(content, config, resume, force or (saving.resume and not saved))


def _without_scene(args: list[str]) -> list[str]:
    return [arg for before, arg in zip([None, *args], args, strict=False) if SCENE_FLAG not in (before, arg)]


def _name_source(content: dict[str, Any], source: Config) -> None:
    """Give each of our behaviours that names no source the run just finished."""
    run = Path(source.options.checkpoint_settings.write_path)
    sections, trained = sections_of(content), our_behaviors(source.options)
    behaviors = our_behaviors(parse_config(content).options)
    if not behaviors:
        raise UserError(f"None of its behaviours has trainer_type {' or '.join(SETTINGS)}.")
    for name, settings in behaviors.items():
        keys = settings.hyperparameters
        named = (
            keys.transfer_path or settings.init_path or content["checkpoint_settings"].get("initialize_from")
        )
        if not named and keys.use_transfer is not False:
            folder = _folder(run, name if name in trained else source.block_owner)
            sections[name]["hyperparameters"] = {
                **(sections[name].get("hyperparameters") or {}),
                "transfer_path": str(folder),
            }
