"""Under `--resume`, each changed key either takes effect or is named as one that cannot."""

from pathlib import Path

from mlagents.trainers.settings import TrainerSettings

from mlagents_transfer.checkpoint.reading import Checkpoint
from mlagents_transfer.config.start_keys import start_keys
from mlagents_transfer.errors import UserError, as_typed, quoted
from mlagents_transfer.methods.choice import method_named
from mlagents_transfer.scene.leftovers import Maps, without_leftovers
from mlagents_transfer.sources.ours import applied_maps, recorded_keys


def check_changed_keys(checkpoint: Checkpoint, settings: TrainerSettings, source: Path | None) -> list[str]:
    """`source` is the one that the command names now. Returns notices for the log."""
    name, history, run = checkpoint.manifest.behavior, checkpoint.history, checkpoint.path.parents[1].name
    then, now = recorded_keys(checkpoint), start_keys(settings)
    if not then:
        return []
    stated = Maps.of(now.pop("sensor_map"), now.pop("action_map"))
    notices = []
    if not without_leftovers(stated, applied_maps(checkpoint)).is_empty:
        text = f"{name}: the sensor_map or action_map is new, and --resume cannot apply it"
        if (
            history.method is not None
            and method_named(history.method).uses_mapping()
            and not settings.hyperparameters.novelty
        ):
            raise UserError(
                f"{text}, since {run} has already started through another. To use it, run the same command "
                f"without --resume, and with: --run-id {as_typed(run + '_2')} "
                f"--initialize-from {as_typed(history.source)}\n"
                "To go on as before, take the map out."
            )
        notices.append(f"{text} to the agent.")
    if checkpoint.states.get("supervision", {}).get("mappings") and now["search_episodes"] != 0:
        del now["search_episodes"]  # the search is still on
    changed = [
        f"{key} (it was {quoted(then[key])})"
        for key, value in now.items()
        if value is not None and value != then.get(key)
    ]
    if source is not None and not Path(history.source).resolve().is_relative_to(source.resolve()):
        changed.append(f"the source (it was {history.source or 'none'})")
    if changed:
        notices.append(
            f"{name}: a change to {', '.join(changed)} has no effect on --resume, since it acts only at a "
            "run's start. To use it, start a new run."
        )
    return notices
