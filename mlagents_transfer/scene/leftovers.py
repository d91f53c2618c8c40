"""A config lasts for weeks, and may still hold the map of an edit that its source has been through."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mlagents_transfer.scene.link import MADE_UP_TAG, Entry
from mlagents_transfer.scene.names import without_sizes


class Maps(NamedTuple):
    sensor_map: dict[str, Entry]
    action_map: dict[str, Any]

    @classmethod
    def of(cls, sensor_map: Mapping[str, Any] | None, action_map: Mapping[str, Any] | None) -> "Maps":
        """Without the keys that are not set."""
        return cls(
            {name: _set_keys(entry) for name, entry in (sensor_map or {}).items()}, _set_keys(action_map)
        )

    @property
    def is_empty(self) -> bool:
        return not (self.sensor_map or self.action_map)


def without_leftovers(stated: Maps, applied: Iterable[Maps]) -> Maps:
    """What the config says beyond the maps that were applied."""
    sensors, actions = stated
    for earlier in applied:
        entries = {without_sizes(name): entry for name, entry in earlier.sensor_map.items()}
        rests = {name: _rest(entry, entries.get(without_sizes(name), {})) for name, entry in sensors.items()}
        sensors = {name: rest for name, rest in rests.items() if rest or not sensors[name]}
        options = _rest(_by_text(actions.get("options")), _by_text(earlier.action_map.get("options")))
        actions = _set_keys(_rest(actions, earlier.action_map) | {"options": options or None})
    return Maps(sensors, actions)


def _rest(entry: Entry, earlier: Entry) -> Entry:
    rest = {key: value for key, value in entry.items() if _text(value) != _text(earlier.get(key))}
    for old in [key for key in entry if key.startswith("old_")]:
        new = old.replace("old_", "new_", 1)
        if old in rest and new in entry:
            rest[new] = entry[new]
        elif new in rest:  # only the new value was brought up to date, so the edit starts from the last one
            is_made_up = old == "old_tags" and all(map(MADE_UP_TAG.fullmatch, entry[old]))
            rest[old] = entry[old] if is_made_up else earlier.get(new, entry[old])
    return rest


def _set_keys(entry: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (entry or {}).items() if value is not None}


def _by_text(options: Mapping[Any, Any] | None) -> dict[str, Any]:
    return {str(branch): origins for branch, origins in (options or {}).items()}


def _text(value: Any) -> Any:
    """A config's places are text, and a search's are numbers."""
    return [*map(str, value)] if isinstance(value, list) else value
