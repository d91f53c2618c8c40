"""From a config as written to ML-Agents' `RunOptions` and the `transfer:` block, which stock cannot hold."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attr
import cattr
from mlagents.plugins import all_trainer_settings
from mlagents.plugins.trainer_type import register_trainer_plugins
from mlagents.trainers.exception import TrainerConfigError
from mlagents.trainers.settings import (
    RunOptions,
    TorchSettings,
    TrainerSettings,
    check_hyperparam_schedules,
    deep_update_dict,
)
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.config import values
from mlagents_transfer.config.plan import make_plan
from mlagents_transfer.config.settings import OWN_KEYS, STOCK_TRAINER, TransferBlock
from mlagents_transfer.config.unknown_keys import check_keys, ignored_keys
from mlagents_transfer.config.yaml_file import read_config
from mlagents_transfer.errors import UserError, quoted

logger = get_logger(__name__)

DEFAULTS = "default_settings"
RUN_SECTIONS = ("env_settings", "engine_settings", "checkpoint_settings", "torch_settings")
_BLOCK_EXAMPLE = (
    "    transfer:\n      config: Target.yaml   # relative to this file\n      scene: TargetScene"
)


class Config(NamedTuple):
    options: RunOptions
    block: TransferBlock | None
    block_owner: str | None  # the behaviour that holds the block, or DEFAULTS
    notices: list[str]
    ignored_keys: list[str]  # as dotted paths
    written: dict[str, Any]  # each section as the file has it, with what it takes from DEFAULTS


def parse_options(config: Mapping[str, Any]) -> RunOptions:
    return parse_config(config).options


def concerns_us(config: Any) -> bool:
    """Whether a config names one of our trainers or uses one of our keys. All others are left to stock."""
    return isinstance(config, Mapping) and any(
        str(section.get("trainer_type")).strip().lower() in STOCK_TRAINER or _misplaced_keys(section)
        for section in sections_of(config).values()
    )


def our_behaviors(options: RunOptions) -> dict[str, TrainerSettings]:
    """The settings that use our trainers, by behaviour name or DEFAULTS."""
    named = {**options.behaviors, DEFAULTS: options.default_settings}
    return {name: item for name, item in named.items() if item and item.trainer_type in STOCK_TRAINER}


def sections_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """The behaviours' sections as written, and DEFAULTS if there is one."""
    behaviors = config.get("behaviors")
    sections = {DEFAULTS: config.get(DEFAULTS), **(behaviors if isinstance(behaviors, Mapping) else {})}
    return {name: section for name, section in sections.items() if isinstance(section, dict)}


def read_anchored(path: Path) -> dict[str, Any]:
    return anchor_blocks(read_config(path), path)


def anchor_blocks(config: dict[str, Any], path: Path) -> dict[str, Any]:
    """Make each transfer block's `config` independent of the file at `path` that names it."""
    for section in sections_of(config).values():
        block = section.get("transfer")
        if isinstance(block, dict) and isinstance(block.get("config"), str):
            relative = os.path.expanduser(block["config"].replace("\\", "/"))
            block["config"] = str(path.absolute().parent / relative)
    return config


def clean_top_level(config: Mapping[str, Any]) -> dict[str, Any]:
    """A copy with today's key names, and with the sections outside the behaviours checked."""
    clean = copy.deepcopy(dict(config))
    if "parameter_randomization" in clean:
        if clean.get("environment_parameters"):
            raise UserError(
                "Move what is under parameter_randomization to environment_parameters, its new name."
            )
        logger.warning(
            "parameter_randomization is read as environment_parameters, its name in ML-Agents 1.x."
        )
        clean["environment_parameters"] = clean.pop("parameter_randomization")
    fields = attr.fields_dict(RunOptions)
    check_keys(clean, fields, "The config")
    for name in clean.keys() & RUN_SECTIONS:
        clean[name] = values.clean_section(clean[name], fields[name].type, name)  # type: ignore[arg-type]
    if "environment_parameters" in clean:
        clean["environment_parameters"] = values.parameter_values(clean["environment_parameters"])
    if "debug" in clean:
        clean["debug"] = values.boolean(clean["debug"], "debug")
    return clean


def parse_config(config: Mapping[str, Any]) -> Config:
    """Check everything that needs neither a file nor the scene. No process-wide setting changes."""
    if not all_trainer_settings.keys() >= {*STOCK_TRAINER, *STOCK_TRAINER.values()}:
        register_trainer_plugins()
    config = clean_top_level(config)
    sections = {
        str(name): values.mapping(section, f"behaviors.{name}")
        for name, section in values.mapping(config.pop("behaviors", None), "behaviors").items()
    }
    defaults = values.mapping(config.pop(DEFAULTS, None), DEFAULTS)
    if defaults:
        sections = {DEFAULTS: defaults, **sections}
    running_defaults, TrainerSettings.default_override = TrainerSettings.default_override, None
    try:
        options = _structure(config, RunOptions, "The config")
        blocks, notices = {}, []
        ignored = dict(ignored_keys(config.get("torch_settings"), TorchSettings, "torch_settings"))
        for name, section in sections.items():
            where = name if name == DEFAULTS else f"behaviors.{name}"
            settings = _behavior(section, options.default_settings, defaults, where)
            if settings.trainer_type in STOCK_TRAINER:
                ignored.update(ignored_keys(section, TrainerSettings, where))
            block = _block(section.get("transfer"), where)
            if isinstance(block, TransferBlock):
                blocks[name] = block
            elif block:
                notices.append(
                    f"{where}: `transfer: true` names no target, so none will run. Write:\n{_BLOCK_EXAMPLE}"
                )
            if name == DEFAULTS:
                options.default_settings = settings
            else:
                options.behaviors[name] = settings
    finally:
        TrainerSettings.default_override = running_defaults
    for name, settings in our_behaviors(options).items():
        make_plan(settings, name)
    owner, chosen = next(iter(blocks.items()), (None, None))
    if any(other != chosen for other in blocks.values()):
        raise UserError(
            f"{' and '.join(blocks)} have different transfer blocks, but a run launches one target."
        )
    notices += [
        f"{key} has no effect: ML-Agents has no such key there. {hint}" for key, hint in ignored.items()
    ]
    written = {name: copy.deepcopy(defaults) for name in sections}
    for name, section in sections.items():
        deep_update_dict(written[name], section)
    return Config(options, chosen, owner, notices, list(ignored), written)


def _behavior(
    section: dict[str, Any], defaults: TrainerSettings | None, written_defaults: dict[str, Any], where: str
) -> TrainerSettings:
    trainer = section.get("trainer_type", defaults.trainer_type if defaults else "ppo")
    trainer = values.choice(trainer, all_trainer_settings, f"{where}.trainer_type")
    section = {**section, "trainer_type": trainer}
    if trainer not in STOCK_TRAINER and (keys := _misplaced_keys(section)):
        raise UserError(
            f"{where} has trainer_type {trainer}, which does not know {', '.join(keys)}. "
            f"Set trainer_type to {' or '.join(STOCK_TRAINER)}, or remove those keys."
        )
    merged = _inherited(defaults, written_defaults, trainer) if defaults else {}
    deep_update_dict(merged, section)
    if trainer in STOCK_TRAINER:
        merged = _clean_behavior(merged, trainer, where)
    return _structure(merged, TrainerSettings, where)


def _inherited(defaults: TrainerSettings, written: dict[str, Any], trainer: str) -> dict[str, Any]:
    """Stock's expansion of default_settings, less the hyperparameters that this trainer lacks."""
    inherited = defaults.as_dict()
    same_algorithm = len({STOCK_TRAINER.get(name, name) for name in (trainer, defaults.trainer_type)}) == 1
    keys = attr.fields_dict(all_trainer_settings[trainer]).keys()
    if not same_algorithm:
        keys &= (written.get("hyperparameters") or {}).keys()  # type: ignore[assignment]
    inherited["hyperparameters"] = {k: v for k, v in inherited["hyperparameters"].items() if k in keys}
    return inherited


def _clean_behavior(section: dict[str, Any], trainer: str, where: str) -> dict[str, Any]:
    check_keys(section, [*attr.fields_dict(TrainerSettings), "transfer", "framework"], where)
    apart: dict[str, Any] = {
        key: section.pop(key) for key in ("hyperparameters", "transfer", "framework") if key in section
    }
    hyperparameters = values.clean_section(
        apart.pop("hyperparameters", None), all_trainer_settings[trainer], f"{where}.hyperparameters"
    )
    # Stock lets beta and epsilon follow learning_rate_schedule only under its own trainer names.
    check_hyperparam_schedules(hyperparameters, STOCK_TRAINER[trainer])
    apart.pop("transfer", None)  # `framework` stays, for stock to warn about
    return {
        **values.clean_section(section, TrainerSettings, where),
        "hyperparameters": hyperparameters,
        **apart,
    }


def _block(value: Any, where: str) -> TransferBlock | bool:
    """The research branch had a flag here."""
    if isinstance(value, Mapping):
        return TransferBlock(**values.clean_section(value, TransferBlock, f"{where}.transfer"))
    try:
        return value is not None and values.boolean(value, where)
    except UserError:
        raise UserError(f"{where}.transfer must be a block, not {quoted(value)}:\n{_BLOCK_EXAMPLE}") from None


def _misplaced_keys(section: Mapping[str, Any]) -> list[str]:
    """Our keys in a section, where its trainer does not know them."""
    hyperparameters = section.get("hyperparameters")
    trainer = all_trainer_settings.get(str(section.get("trainer_type")))
    foreign = OWN_KEYS - attr.fields_dict(trainer).keys() if trainer else OWN_KEYS
    keys = [key for key in hyperparameters if key in foreign] if isinstance(hyperparameters, Mapping) else []
    return [*keys, "transfer"] if "transfer" in section else keys


def _structure(section: dict[str, Any], cls: type, where: str) -> Any:
    try:
        return cattr.structure(section, cls)
    except (TrainerConfigError, ValueError, TypeError, KeyError, ZeroDivisionError) as error:
        raise UserError(f"{where}: {error}") from None
