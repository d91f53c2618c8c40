"""People miscount, so a stated map is held against the scene's values too."""

from contextlib import suppress
from dataclasses import replace

from mlagents_transfer.errors import UserError
from mlagents_transfer.scene.guesses import Clues, Guess, guess_mappings
from mlagents_transfer.scene.link import COLUMN_KEYS, RAY_KEYS, TAG_KEYS, tells_columns
from mlagents_transfer.scene.mapping import SceneMapping

_STATED_COST = 4.5  # of any other mapping, so about one map in a hundred is taken to be miscounted that way
_LIKELY_COST = 6.0  # above that of the likeliest, had nothing been stated
_FAVOURITE_COST = 2.5
_MAX_OBJECTIONS = 16


def objections(clues: Clues, stated: Guess) -> list[Guess]:
    """The mappings that the values suggest. The stated one has a cost of 0."""
    if not (clues.scene_statistics and any(map(tells_columns, clues.sensor_map.values()))):
        return []
    told = COLUMN_KEYS + TAG_KEYS + RAY_KEYS  # rays of another length have values that tell nothing
    open_map = {
        name: entry if "new_ray_length" in entry else {key: entry[key] for key in entry if key not in told}
        for name, entry in stated.sensor_map.items()
    }
    open_clues = replace(clues, sensor_map=open_map, action_map=stated.action_map, is_complete=False)
    with suppress(UserError):
        found = [
            guess for guess in guess_mappings(open_clues)[:_MAX_OBJECTIONS] if guess.cost <= _LIKELY_COST
        ]
        own, *others = (SceneMapping.read(guess, clues).links for guess in [stated, *found])
        return [
            guess._replace(cost=_STATED_COST - lead + (guess.cost > _FAVOURITE_COST) * guess.cost)
            for guess, lead in zip(found, clues.leads(own, others).tolist(), strict=True)
        ]
    return []
