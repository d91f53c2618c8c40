"""What a project's files say of an edit, beneath what the config says."""

from collections.abc import Sequence

from mlagents_transfer.config.settings import NEW
from mlagents_transfer.scene.leftovers import Maps
from mlagents_transfer.scene.link import COLUMN_KEYS, TAG_KEYS, Entry, tells_columns
from mlagents_transfer.scene.names import find_sensor, label
from mlagents_transfer.scene.setup_edit import ACTIONS, SetupEdit
from mlagents_transfer.scene.spec import SensorSpec


def joined(edit: SetupEdit, stated: Maps, source: Sequence[SensorSpec], scene: Sequence[SensorSpec]) -> Maps:
    """Where the two disagree, the config holds."""
    own = _by_sensor(stated, scene)
    claims = {
        new: NEW if _is_new(entry) else find_sensor(entry["source"], source, "sensor_map", "the source")
        for new, (_, entry) in own.items()
        if "source" in entry
    }
    entries = dict(stated.sensor_map)
    for new, entry in edit.entries.items():
        old = entry["source"]
        name, theirs = own.get(new, (label(scene, new), {}))
        is_taken = old != NEW and new not in claims and old in claims.values()
        if claims.get(new, old) != old or is_taken or (old == NEW and theirs):
            continue
        if any(key in theirs for key in COLUMN_KEYS):
            entry = {}
        elif any(key in theirs for key in TAG_KEYS):
            entry = {key: value for key, value in entry.items() if key != "tag_sources"}
        entries[name] = entry | {"source": NEW if old == NEW else label(source, old)} | theirs
    return Maps(entries, stated.action_map)


def left_open(edit: SetupEdit, stated: Maps, scene: Sequence[SensorSpec]) -> list[str]:
    """What neither of the two tells."""
    told = {new for new, (_, x) in _by_sensor(stated, scene).items() if tells_columns(x) or _is_new(x)}
    told |= {ACTIONS} if stated.action_map else set()
    return [text for place, text in edit.unknown.items() if place not in told]


def _is_new(entry: Entry) -> bool:
    return entry.get("source", "").strip().lower() == NEW


def _by_sensor(stated: Maps, scene: Sequence[SensorSpec]) -> dict[int, tuple[str, Entry]]:
    return {
        find_sensor(name, scene, "sensor_map"): (name, entry) for name, entry in stated.sensor_map.items()
    }
