"""Keys that a section does not have: where they belong, and whether stock would train in spite of them."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

import attr
from mlagents.trainers import settings as stock

from mlagents_transfer.config.settings import PPO, SAC, SETTINGS, NoveltyBlock, TransferBlock
from mlagents_transfer.errors import UserError

# Stock skips the unknown keys of these sections, and refuses those of all others.
LENIENT_SECTIONS = (
    stock.NetworkSettings,
    stock.NetworkSettings.MemorySettings,
    stock.SelfPlaySettings,
    stock.BehavioralCloningSettings,
    stock.TorchSettings,
)
SIGNALS = {kind.value: kind.to_settings() for kind in stock.RewardSignalType}

_SIGNAL_IN_PATH = re.compile(rf"\.reward_signals\.({'|'.join(SIGNALS)})\b")
_HOMES = {
    "directly under the behaviour": stock.TrainerSettings,
    f"under hyperparameters of {PPO}": SETTINGS[PPO],
    f"under hyperparameters of {SAC}": SETTINGS[SAC],
    "under hyperparameters: novelty": NoveltyBlock,
    "under network_settings": stock.NetworkSettings,
    "under network_settings: memory": stock.NetworkSettings.MemorySettings,
    "under a reward signal": stock.RewardSignalSettings,
    "under self_play": stock.SelfPlaySettings,
    "under behavioral_cloning": stock.BehavioralCloningSettings,
    "under transfer": TransferBlock,
    "under env_settings": stock.EnvironmentSettings,
    "under checkpoint_settings": stock.CheckpointSettings,
    "at the top level": stock.RunOptions,
}


def check_keys(section: Mapping[str, Any], known: Iterable[str], where: str) -> None:
    names = list(known)
    for key in section:
        if key not in names:
            raise UserError(f"{where}: unknown key {key}. {_hint(key, names, where)}")


def ignored_keys(section: Any, cls: Any, where: str) -> Iterator[tuple[str, str]]:
    """The path of each key that stock would skip, at any depth, with a hint."""
    if not (isinstance(section, Mapping) and attr.has(cls)):
        return
    fields = attr.fields_dict(cls)
    for key, value in section.items():
        if key not in fields:
            if cls in LENIENT_SECTIONS:
                yield f"{where}.{key}", _hint(key, list(fields), where)
        elif key == "reward_signals":
            for name, signal in value.items():
                yield from ignored_keys(signal, SIGNALS[name], f"{where}.{key}.{name}")
        else:
            kind = fields[key].type
            yield from ignored_keys(value, next(iter(get_args(kind)), kind), f"{where}.{key}")


def _hint(key: str, known: list[str], where: str) -> str:
    if homes := _homes_in_signal(key, where) or _homes(key, _HOMES):
        return f"It belongs {' or '.join(homes)}."
    if key == "transfer":
        return "It belongs directly under the behaviour."
    if near := difflib.get_close_matches(str(key).lower(), known, n=1):
        return f"Did you mean {near[0]}?"
    return f"The keys here are {', '.join(known)}."


def _homes_in_signal(key: str, where: str) -> list[str]:
    """A reward signal has its own learning rate and network."""
    if not (found := _SIGNAL_IN_PATH.search(where)):
        return []
    name = found[1]
    places = {f"directly under {name}": SIGNALS[name]}
    if name != stock.RewardSignalType.EXTRINSIC.value:
        places[f"under {name}: network_settings"] = stock.NetworkSettings
    return _homes(key, places)


def _homes(key: str, places: Mapping[str, Any]) -> list[str]:
    return [place for place, cls in places.items() if key in attr.fields_dict(cls)]
