"""People miscount, so a stated map is held against the scene's values too."""

from contextlib import suppress
from dataclasses import replace

from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.guesses import Clues, Guess, guess_mappings
from mlagents_transfer.scene.link import COLUMN_KEYS, RAY_KEYS, TAG_KEYS, tells_columns
from mlagents_transfer.scene.mapping import SceneMapping

_STATED_COST = 3.0  # of any other mapping
_MIN_LEAD = 1.0
_LIKELY_COST = 2.5  # above that of the likeliest, had nothing been stated
_MAX_OBJECTIONS = 8


def objections(clues: Clues, stated: Guess) -> list[Guess]:
    """The mappings that the values suggest, if they fit better. The stated one has a cost of 0."""
    if not (clues.scene_statistics and any(map(tells_columns, clues.sensor_map.values()))):
        return []
    open_map = {
        name: {key: value for key, value in entry.items() if key not in COLUMN_KEYS + TAG_KEYS + RAY_KEYS}
        for name, entry in stated.sensor_map.items()
    }
    found: list[Guess] = []
    with suppress(UserError):
        own = clues.fit(SceneMapping.read(stated, clues).links)
        for guess in guess_mappings(
            replace(clues, sensor_map=open_map, action_map=stated.action_map, is_complete=False)
        ):
            if guess.cost > _LIKELY_COST or len(found) == _MAX_OBJECTIONS:
                break
            if (lead := clues.fit(SceneMapping.read(guess, clues).links) - own) > _MIN_LEAD:
                found.append(guess._replace(cost=_STATED_COST - lead))
    return found
