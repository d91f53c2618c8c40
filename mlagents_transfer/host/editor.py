"""In the Editor, a person opens the target's scene.

This notices when they press Play on the source's again.
"""

from collections.abc import Mapping
from pathlib import Path

from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents_envs.base_env import BehaviorSpec

from mlagents_transfer.checkpoint.manifest import Manifest
from mlagents_transfer.checkpoint.reading import CHECKPOINT_NAME, is_stock, read_checkpoint, read_states
from mlagents_transfer.errors import UserError


def refuse_source_scene(specs: Mapping[str, BehaviorSpec], source_run: str, wanted_scene: str) -> None:
    """Unity does not tell the scene's name, so this goes by its behaviours."""
    verdicts = []
    for behavior_id, spec in specs.items():
        name = BehaviorIdentifiers.from_name_behavior_id(behavior_id).brain_name
        path = Path(source_run, name, CHECKPOINT_NAME)
        if not path.is_file():
            return
        if not is_stock(states := read_states(path)):
            old = read_checkpoint(path, states).manifest
            verdicts.append(old == Manifest.describe(name, spec, old.layout))
    if verdicts and all(verdicts):
        raise UserError(
            "The Editor is playing the source's scene: its behaviours, sensors and actions are the same. "
            f"Open {wanted_scene}, and use the command below. It skips this check, for a scene that differs "
            "only in its physics."
        )
