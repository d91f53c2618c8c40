"""A mapping the other way: what a scene's sensor would have sent, given what the source's did."""

import numpy as np

from mlagents_transfer.scene.link import Link
from mlagents_transfer.scene.origins import LOST
from mlagents_transfer.scene.rays import with_old_length


def in_scene(link: Link, values: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, list[int]]:
    """A batch in the scene's `shape`, and the columns that the source tells nothing of. Those are 0."""
    if link.reach != 1:
        values = with_old_length(values, link.block, 1 / link.reach)
    if link.units:
        factors, offsets = link.factors_and_offsets()
        values = (values - offsets) / factors
    axis, colours = 2 if len(shape) == 2 else 1, 3 if link.greyed else 1
    # Where one column stands in for several, its own comes last, and so stays.
    order = sorted(range(len(link.columns)), key=lambda column: column not in link.similar)
    origins = {link.columns[column]: column for column in order if link.columns[column] != LOST}
    places = np.array([origins.get(place // colours, LOST) for place in range(shape[axis - 1])])
    values = values.take(places, axis=axis)
    np.moveaxis(values, axis, 0)[places == LOST] = 0
    if len(shape) == 2:
        values = np.pad(values, [(0, 0), (0, max(shape[0] - values.shape[1], 0)), (0, 0)])[:, : shape[0]]
    elif values.shape[1:] != shape:
        down, across = (link.resampling(values.shape[side + 1], shape[side]) for side in (1, 2))
        values = down @ values @ across.T
    return values, np.flatnonzero(places == LOST).tolist()
