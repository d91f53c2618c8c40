"""New values that look like old ones which the agent relies on, as a second goal's position does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlagents_transfer.challengers import use
from mlagents_transfer.model.actor import LatentActor
from mlagents_transfer.scene.additions import NewInput

Column = tuple[int, int]  # a sensor, and a place in it

_ALIKE = 2.5  # the largest ratio of two standard deviations
_RELIED_ON = 0.25  # the old values' least share in how the actions vary


class LookAlike(NamedTuple):
    name: str  # of the new input
    new: list[Column]
    old: list[Column]  # in the same order


def find_look_alike(
    actor: LatentActor, obs: Sequence[np.ndarray], inputs: Sequence[NewInput]
) -> LookAlike | None:
    """Each new input slides along the vectors as a whole, so a Vector3 meets a Vector3, and a tag a tag."""
    vectors = [sensor for sensor, values in enumerate(obs) if values.ndim == 2]
    new_vectors = [item for item in inputs if item.sensor in vectors]
    if not new_vectors:
        return None
    columns = [(sensor, place) for sensor in vectors for place in range(obs[sensor].shape[1])]
    numbers = {column: number for number, column in enumerate(columns)}
    places = [np.array([numbers[item.sensor, place] for place in item.columns]) for item in new_vectors]
    spreads = np.hstack([obs[sensor].std(0) for sensor in vectors])
    shares = np.hstack([part for i, part in enumerate(use.value_shares(actor, obs)) if i in vectors])
    is_old = ~np.isin(np.arange(len(columns)), np.hstack(places))
    best, most = None, _RELIED_ON
    for item, block in zip(new_vectors, places, strict=True):
        for shift in range(-block.max(), len(columns) - block.min()):
            new = block[(block + shift >= 0) & (block + shift < len(columns))]
            low, high = np.sort([spreads[new], spreads[new + shift]], axis=0)
            new = new[is_old[new + shift] & (high < _ALIKE * low)]
            if (share := shares[new + shift].sum()) > most:
                best = LookAlike(item.name, [columns[n] for n in new], [columns[n] for n in new + shift])
                most = share
    return best
