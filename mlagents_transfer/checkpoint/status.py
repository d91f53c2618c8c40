"""What `training_status.json` says about how far a run got."""

import json
from pathlib import Path
from typing import Any

from mlagents.trainers.settings import RunOptions, TrainerSettings

from mlagents_transfer.checkpoint.atomic import newest_version
from mlagents_transfer.errors import UserError

STATUS_NAME = "training_status.json"
STOPPED_EARLY = "stopped_early"  # in a behaviour's entry: the stop keys that ended it


def read_status(options: RunOptions) -> dict[str, Any]:
    path = newest_version(Path(options.checkpoint_settings.run_logs_dir) / STATUS_NAME)
    if not path.exists():
        return {}
    try:
        return {name: dict(entry) for name, entry in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError):
        raise UserError(
            f"{path} is damaged. Delete it to resume; curricula then restart at their first lesson."
        ) from None


def stop_keys(settings: TrainerSettings) -> list[float | None]:
    return [getattr(settings.hyperparameters, key, None) for key in ("stop_return", "stop_patience")]


def has_stopped_early(entry: dict[str, Any], settings: TrainerSettings) -> bool:
    """With other stop keys, a resumed run goes on."""
    return entry.get(STOPPED_EARLY) == stop_keys(settings)


def is_complete(options: RunOptions) -> bool:
    """Whether this is a resumed run whose every behaviour has ended, at its max_steps or by its stop keys."""
    if not options.checkpoint_settings.resume:
        return False
    trained = {name: entry for name, entry in read_status(options).items() if "checkpoints" in entry}
    others = options.default_settings or TrainerSettings()
    return bool(trained) and all(
        _has_ended(entry, options.behaviors.get(name, others)) for name, entry in trained.items()
    )


def _has_ended(entry: dict[str, Any], settings: TrainerSettings) -> bool:
    steps = entry.get("final_checkpoint", {}).get("steps", 0)
    return steps >= settings.max_steps or has_stopped_early(entry, settings)
