"""Check a config's values against the attrs classes that they are meant for, and return them clean.

Stock calls `bool("false")`. Here a value comes out as its writer meant it, or the error names its key.
"""

import math
import re
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Union, get_args, get_origin

import attr

from mlagents_transfer.config.settings import NEW, ActionMap, SensorEntry
from mlagents_transfer.config.unknown_keys import LENIENT_SECTIONS, SIGNALS, check_keys
from mlagents_transfer.errors import UserError, quoted

MAX_WIDTH = 8192
MAX_LAYERS = 64
MAX_STEPS_IN_MEMORY = 10**9

_TINY = math.ulp(0)  # as a lower limit: anything above zero
_RANGES = {
    key: limits
    for keys, limits in {
        "hidden_units feature_size action_feature_size memory_size": (1, MAX_WIDTH),
        "num_layers encoder_layers policy_layers value_layers forward_layers": (0, MAX_LAYERS),
        "inverse_layers return_steps": (1, MAX_LAYERS),
        "action_layers": (-MAX_LAYERS, MAX_LAYERS),
        "batch_size buffer_size sequence_length": (1, MAX_STEPS_IN_MEMORY),
        "num_epoch time_horizon summary_freq checkpoint_interval num_envs num_areas window": (1, math.inf),
        "max_steps timeout_wait teacher_steps source_stacks stop_patience delay_steps": (1, math.inf),
        "warmup_steps sample_steps search_episodes": (0, math.inf),
        "old_rays_per_direction new_rays_per_direction": (0, MAX_WIDTH),
        "old_max_ray_degrees new_max_ray_degrees": (0, 180),
        "buffer_init_steps beta epsilon model_weight conv_thres learning_rate steps": (0, math.inf),
        "steps_per_update reward_signal_steps_per_update init_entcoef kl_target": (_TINY, math.inf),
        "max_multiplier old_ray_length new_ray_length": (_TINY, math.inf),
        "target": (_TINY, 1),
        "gamma lambd tau opponent_share play_against_latest_model_ratio": (0, 1),
    }.items()
    for key in keys.split()
}
_BOOLEANS = dict.fromkeys(["true", "yes", "on", "1"], True)
_BOOLEANS |= dict.fromkeys(["false", "no", "off", "0"], False)
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?[\d_]*|\.\d+)(e[-+]?\d+)?", re.ASCII)
_RANGE = re.compile(r"(\d{1,9})(?:\s*(?:-|\u2013|to|\.\.)\s*(\d{1,9}))?", re.ASCII)
_MAX_PLACES = 2**20
DOTTED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+", re.ASCII)


def mapping(value: Any, where: str) -> dict[str, Any]:
    """A copy of a section. One whose lines are all commented out is empty."""
    if value is not None and not isinstance(value, Mapping):
        raise UserError(f"{where} must hold `key: value` lines, not {quoted(value)}.")
    return dict(value or {})


def clean_section(value: Any, cls: type, where: str) -> dict[str, Any]:
    section, fields = mapping(value, where), attr.fields_dict(cls)
    if cls not in LENIENT_SECTIONS:
        check_keys(section, fields, where)
    for name, field in fields.items():
        if field.default is attr.NOTHING and name not in section:
            raise UserError(f"{where} needs the key {name}.")
    known = {key: item for key, item in section.items() if key in fields}
    return section | {key: _clean(item, fields[key], f"{where}.{key}") for key, item in known.items()}


def _clean(value: Any, field: "attr.Attribute[Any]", where: str) -> Any:
    kind: Any = field.type or type(field.default)
    if get_origin(kind) is Union:
        if value is None:
            return None
        kind = get_args(kind)[0]
    if field.name == "reward_signals":
        return _reward_signals(value, where)
    if field.name == "sensor_map":
        return {
            str(name): _sensor_entry(item, f"{where}.{name}") for name, item in mapping(value, where).items()
        }
    if field.name == "action_map":
        return clean_section(value, ActionMap, where)
    if field.name == "options":
        return {str(key): _places(item, f"{where}.{key}") for key, item in mapping(value, where).items()}
    if field.name == "tag_sources":
        return {str(tag): _text(item, f"{where}.{tag}") for tag, item in mapping(value, where).items()}
    if field.name in ("source_columns", "continuous", "branches"):
        return _places(value, where)
    if field.name in ("new_columns", "removed_columns"):
        return _columns(value, where)
    if field.name in ("scales", "offsets"):
        return _units(value, field.name == "scales", where)
    if attr.has(kind):
        return clean_section(value, kind, where)
    if value is None:
        raise UserError(f"{where} has no value. Give it one, or remove the line.")
    if get_origin(kind) is list:
        if not isinstance(value, list):
            raise UserError(f"{where} must be a list in square brackets, with commas, not {quoted(value)}.")
        return [_scalar(item, get_args(kind)[0], field.name, where) for item in value]
    return _scalar(value, kind, field.name, where)


def _places(value: Any, where: str, example: str = "[0, new, 1-3]") -> list[int | str]:
    """A range includes both of its ends."""
    places: list[int | str] = []
    for word in (str(item).strip().lower() for item in (value if isinstance(value, list) else [value])):
        if word == NEW and NEW in example:
            places.append(word)
            continue
        found = _RANGE.fullmatch(word)
        run = range(int(found[1]), int(found[2] or found[1]) + 1) if found else ()
        if not run:
            raise UserError(f"{where} must be a list such as {example}, not {quoted(value)}.")
        if len(places) + len(run) > _MAX_PLACES:
            raise UserError(f"{where} may name at most {_MAX_PLACES:,} places.")
        places += run
    return places


def _columns(value: Any, where: str) -> list[int | str]:
    return _places(value, where, "[2, 6-8]")


def _units(value: Any, is_factor: bool, where: str) -> dict[str, float]:
    units: dict[str, float] = {}
    for key, item in mapping(value, where).items():
        number = _number(item, float, (-math.inf, math.inf), f"{where}.{key}")
        if is_factor and not number:
            raise UserError(f"{where}.{key} must not be 0. List that value in removed_columns.")
        for place in map(str, _columns(key, where)):
            if place in units:
                raise UserError(f"{where} names column {place} twice.")
            units[place] = number
    return units


def _sensor_entry(value: Any, where: str) -> dict[str, Any]:
    return clean_section(value if isinstance(value, Mapping) else {"source": value}, SensorEntry, where)


def _scalar(value: Any, kind: type, key: str, where: str) -> Any:
    if kind is bool:
        return boolean(value, where)
    if kind in (int, float):
        return _number(value, kind, _RANGES.get(key, (-math.inf, math.inf)), where)
    if issubclass(kind, Enum):
        return choice(value, [member.value for member in kind], where)
    return _text(value, where)


def boolean(value: Any, where: str) -> bool:
    word = str(value).strip().lower()
    if word not in _BOOLEANS:
        raise UserError(f"{where} must be true or false, not {quoted(value)}.")
    return _BOOLEANS[word]


def choice(value: Any, choices: Iterable[str], where: str) -> str:
    by_word = {name.lower(): name for name in choices}
    word = str(value).strip().lower()
    if word not in by_word:
        raise UserError(f"{where} must be one of {', '.join(by_word.values())}, not {quoted(value)}.")
    return by_word[word]


def parameter_values(value: Any, key: str = "") -> Any:
    """`environment_parameters`, with the numbers and flags that YAML left as text (1e2, "false") read."""
    if isinstance(value, Mapping):
        return {name: parameter_values(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [parameter_values(item) for item in value]
    if key in ("signal_smoothing", "require_reset"):
        return boolean(value, f"environment_parameters: {key}")
    if (
        isinstance(value, str)
        and key not in ("name", "behavior")
        and _NUMBER.fullmatch(value.strip().lower())
    ):
        return float(value.replace("_", ""))
    return value


def _text(value: Any, where: str) -> str:
    if value is None or isinstance(value, Mapping | list):
        raise UserError(f"{where} must be text, not {quoted(value)}.")
    return str(value)


def _number(value: Any, kind: type, limits: tuple[float, float], where: str) -> int | float:
    word = str(value).strip().lower()
    if kind is int and DOTTED_THOUSANDS.fullmatch(word):
        raise UserError(
            f"{where}: {word} is ambiguous, since YAML takes a dot for a decimal point. "
            f"If the dot marks thousands, write {word.replace('.', '')}."
        )
    number = float(word.replace("_", "")) if _NUMBER.fullmatch(word) else math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise UserError(f"{where} must be a {'whole ' if kind is int else ''}number, not {quoted(value)}.")
    low, high = limits
    if number < low:
        raise UserError(f"{where} must be {'above 0' if low == _TINY else f'at least {low}'}, not {value}.")
    if number > high:
        raise UserError(f"{where} must be at most {high:,}, not {value}.")
    return kind(number)


def _reward_signals(value: Any, where: str) -> dict[str, Any]:
    signals = mapping(value, where)
    if not signals:
        raise UserError(f"{where} is empty. Name a signal, such as extrinsic, or remove the line.")
    check_keys(signals, SIGNALS, where)
    return {name: clean_section(item, SIGNALS[name], f"{where}.{name}") for name, item in signals.items()}
