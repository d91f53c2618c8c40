"""An arm is one way to train the target. This turns each into a config for `mlagents-learn`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import attr
from mlagents.trainers.settings import RunOptions, TrainerSettings

from mlagents_transfer.config.run_options import clean_top_level, parse_options
from mlagents_transfer.config.settings import OWN_KEYS, STOCK_TRAINER, TRANSFER_KEYS
from mlagents_transfer.config.yaml_file import read_config
from mlagents_transfer.errors import UserError, quoted

RawConfig = dict[str, Any]  # As YAML gives it, before any check.

# As a `transfer_path` or `init_path`, this word stands for the source of the comparison.
SOURCE = "SOURCE"
AS_WRITTEN = "as-written"
EQUAL_UPDATES = "equal-updates"


@dataclass(frozen=True)
class Arm:
    """A built-in arm if it has one's name, else a variant of the arm `base`.

    `base` defaults to "transfer" if there is a source and no `config`, else to "as-written".
    `config` takes the place of the comparison's config file. `overrides` apply last: each key is a
    hyperparameter, or a dotted path from the behaviour or the top of the config. None removes a key.
    """

    name: str
    overrides: Mapping[str, Any] = field(default_factory=dict)
    base: str | None = None
    config: Path | None = None


def _transfer(settings: RawConfig) -> None:
    _require_our_trainer(settings)
    settings.pop("init_path", None)
    settings["hyperparameters"].update(use_transfer=True, transfer_path=SOURCE)


def _scratch(settings: RawConfig) -> None:
    settings.pop("init_path", None)
    if str(settings.get("trainer_type")) in STOCK_TRAINER:
        _remove(settings["hyperparameters"], [*TRANSFER_KEYS - {"teacher_sensors"}, "use_bisim"])
        settings["hyperparameters"]["separate_model_train"] = True


def _stock(settings: RawConfig) -> None:
    if settings["hyperparameters"].get("teacher_sensors"):
        raise UserError(
            "A stock trainer would read the teacher's sensors too. Compare it in a build without them."
        )
    if str(settings.get("trainer_type")) in STOCK_TRAINER:
        # Stock reads "false" as true and refuses 1e5, so it gets the values as we read them.
        _retype(settings, parse_options({"behaviors": {"scratch": settings}}).behaviors["scratch"].as_dict())
        settings["trainer_type"] = STOCK_TRAINER[settings["trainer_type"]]
        _remove(settings["hyperparameters"], list(OWN_KEYS))


def _retype(written: RawConfig, parsed: RawConfig) -> None:
    for key in written.keys() & parsed.keys():
        if isinstance(written[key], dict):
            _retype(written[key], parsed[key])
        else:
            written[key] = parsed[key]


def _own_model(settings: RawConfig) -> None:
    _require_our_trainer(settings)
    settings["hyperparameters"]["separate_model_train"] = False


def _fine_tune(settings: RawConfig) -> None:
    _scratch(settings)
    _transfer(settings)
    settings["hyperparameters"].update(load_policy=True, load_value=True, load_model=False)


def _random_model(settings: RawConfig) -> None:
    settings["hyperparameters"].pop("transfer_method", None)
    settings["hyperparameters"].update(
        load_model=False, load_action=False, train_model=False, train_action=False
    )


# Name: the arm that it starts from, and what it changes.
BUILT_IN: dict[str, tuple[str | None, Callable[[RawConfig], None] | None]] = {
    "transfer": (None, _transfer),
    "scratch": (None, _scratch),
    "stock": ("scratch", _stock),
    "own-model": ("scratch", _own_model),
    "fine-tune": ("transfer", _fine_tune),
    "random-model": ("transfer", _random_model),
    EQUAL_UPDATES: ("scratch", None),  # `updates.py` sets its rate, once the other arms have run.
    AS_WRITTEN: (None, None),
}


@dataclass(frozen=True)
class ArmBuilder:
    config: Path
    arms: Sequence[Arm]
    behavior: str
    has_source: bool
    common: Mapping[str, Any]  # Overrides from the command line, which every arm starts with.

    def build(self, name: str) -> RawConfig:
        config = clean_top_level(self._build(name, None, ()))
        # Each run gets its own folder, port and seed, and none may start another run.
        config.pop("checkpoint_settings", None)
        _remove(config.get("env_settings") or {}, ["seed", "base_port"])
        for settings in config["behaviors"].values():
            settings.pop("transfer", None)
        return config

    def _build(self, name: str, path: Path | None, chain: tuple[str, ...]) -> RawConfig:
        if name in chain:
            raise UserError(f"Arms are based on each other in a circle: {' -> '.join([*chain, name])}.")
        arm = next((arm for arm in self.arms if arm.name == name), Arm(name))
        path = path or arm.config
        base, change = self._recipe(arm)
        if base is None:
            config = _expanded(path or self.config, self.behavior)
            _override(config, self.behavior, self.common)
        else:
            config = self._build(base, path, (*chain, name))
        if change is not None:
            settings = config["behaviors"][self.behavior]
            _section(settings, "hyperparameters")
            if (trainer := str(settings.get("trainer_type")).strip().lower()) in STOCK_TRAINER:
                settings["trainer_type"] = trainer
            change(settings)
        _override(config, self.behavior, arm.overrides)
        return config

    def _recipe(self, arm: Arm) -> tuple[str | None, Callable[[RawConfig], None] | None]:
        if arm.name in BUILT_IN:
            if arm.base is not None:
                raise UserError(f"{arm.name} is built in and takes no base. Give your arm another name.")
            return BUILT_IN[arm.name]
        if arm.base == EQUAL_UPDATES:
            raise UserError(f"No arm can be based on {EQUAL_UPDATES}. Give the overrides to that arm itself.")
        if arm.base or arm.config or arm.overrides:
            default = "transfer" if self.has_source and arm.config is None else AS_WRITTEN
            return arm.base or default, None
        raise UserError(
            f"{arm.name} is not a built-in arm ({', '.join(BUILT_IN)}). "
            "To define it, give it a base, a config or settings as KEY=VALUE."
        )


def only_behavior(path: Path) -> str:
    names = [str(name) for name in _section(read_config(path), "behaviors")]
    if len(names) != 1:
        raise UserError(f"{path} names {len(names)} behaviours. Say which to compare with --behavior NAME.")
    return names[0]


def _expanded(path: Path, behavior: str) -> RawConfig:
    """`default_settings` is folded into the behaviours, or it would bring back the keys that arms remove."""
    config = read_config(path)
    behaviors = config["behaviors"] = {str(k): v for k, v in _section(config, "behaviors").items()}
    defaults = _section(config, "default_settings")
    del config["default_settings"]
    if defaults:
        defaults.setdefault("reward_signals", {"extrinsic": {}})
        behaviors.setdefault(behavior, {})
    if behavior not in behaviors:
        raise UserError(f"{path} has no behaviour {behavior}. It has: {', '.join(behaviors) or 'none'}.")
    for name in behaviors:
        behaviors[name] = _merged(defaults, _section(behaviors, name))
    return config


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> RawConfig:
    """A deep copy, so that behaviours that share a YAML anchor do not share an arm's changes."""
    merged = copy.deepcopy(dict(base))
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both else copy.deepcopy(value)
    return merged


def setting_path(key: str, behavior: str) -> list[str]:
    """Where an override's key lies, from the top of the config."""
    path = key.split(".")
    if path[0] in attr.fields_dict(TrainerSettings):
        return ["behaviors", behavior, *path]
    if len(path) == 1 and key not in attr.fields_dict(RunOptions):
        return ["behaviors", behavior, "hyperparameters", key]
    return path


def _override(config: RawConfig, behavior: str, overrides: Mapping[str, Any]) -> None:
    for key, value in overrides.items():
        path = setting_path(key, behavior)
        section = config
        for name in path[:-1]:
            section = _section(section, name)
        if value is not None:
            section[path[-1]] = str(value) if isinstance(value, Path) else copy.deepcopy(value)
        elif path[-1] in section and path not in (["behaviors"], ["behaviors", behavior]):
            del section[path[-1]]
        else:
            raise UserError(f"There is no setting {key} to remove.")


def _section(parent: RawConfig, key: str) -> RawConfig:
    if parent.get(key) is None:
        parent[key] = {}
    if not isinstance(parent[key], dict):
        raise UserError(f"{key} must hold `key: value` settings, not {quoted(parent[key])}.")
    return parent[key]


def _remove(section: RawConfig, keys: list[str]) -> None:
    for key in keys:
        section.pop(key, None)


def _require_our_trainer(settings: RawConfig) -> None:
    if str(settings.get("trainer_type")) not in STOCK_TRAINER:
        found = settings.get("trainer_type", "ppo")
        raise UserError(
            f"It needs trainer_type {' or '.join(STOCK_TRAINER)}, but the config has {quoted(found)}."
        )
