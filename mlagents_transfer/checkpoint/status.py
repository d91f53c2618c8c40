"""What `training_status.json` says about how far a run got."""

import json
from pathlib import Path
from typing import Any

from mlagents.trainers.settings import RunOptions, TrainerSettings

from mlagents_transfer.errors import UserError

STATUS_NAME = "training_status.json"


def read_status(options: RunOptions) -> dict[str, Any]:
    path = Path(options.checkpoint_settings.run_logs_dir) / STATUS_NAME
    if not path.exists():
        return {}
    try:
        return {name: dict(entry) for name, entry in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError):
        raise UserError(
            f"{path} is damaged. Delete it to resume; curricula then restart at their first lesson."
        ) from None


def is_complete(options: RunOptions) -> bool:
    """Whether this is a resumed run whose every behaviour has ended at its max_steps."""
    if not options.checkpoint_settings.resume:
        return False
    trained = {name: entry for name, entry in read_status(options).items() if "checkpoints" in entry}
    others = options.default_settings or TrainerSettings()
    return bool(trained) and all(
        entry.get("final_checkpoint", {}).get("steps", 0) >= options.behaviors.get(name, others).max_steps
        for name, entry in trained.items()
    )
