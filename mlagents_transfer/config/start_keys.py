"""The keys that act only when a run starts. A run records them, so that `--resume` can name a change."""

from collections.abc import Mapping
from typing import Any

from mlagents.trainers.settings import TrainerSettings

from mlagents_transfer.config.settings import LOAD_KEYS

_HYPERPARAMETERS = (
    *("sensor_map", "action_map", "transfer_method", "use_transfer"),
    *("warmup_steps", "teacher_steps", "search_episodes", "init_entcoef"),
    *sorted(LOAD_KEYS),
)
_IN_BLOCKS = {"self_play": "initial_elo", "novelty": "may_reset"}


def start_keys(settings: TrainerSettings | Mapping[str, Any]) -> dict[str, Any]:
    """From a behaviour's settings, or from its section of `configuration.yaml`. They are plain values."""
    section = settings.as_dict() if isinstance(settings, TrainerSettings) else settings
    keys = section["hyperparameters"]
    found = {name: keys.get(name) for name in _HYPERPARAMETERS}
    for block, name in _IN_BLOCKS.items():
        found[f"{block}.{name}"] = (section.get(block) or keys.get(block) or {}).get(name)
    return found
