"""A mapping as a linear map between a layer's old inputs and its new ones, to fold into its weights."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from mlagents.torch_utils import torch
from torch import Tensor

from mlagents_transfer.scene.link import Link
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.origins import LOST


class Wiring(NamedTuple):
    """Each old input is its offset plus a weighted sum of new inputs. The first three list those terms."""

    old: Tensor
    new: Tensor
    factors: Tensor
    offsets: Tensor

    @classmethod
    def of(cls, places: Sequence[int], start: int = 0) -> "Wiring":
        """Each old input is the new one at its place after `start`, or 0 if it is LOST."""
        new = torch.tensor(list(places), dtype=torch.long)
        old = (new != LOST).nonzero()[:, 0]
        return cls(old, start + new[old], torch.ones(len(old)), torch.zeros(len(new)))

    @classmethod
    def join(cls, parts: Sequence["Wiring"]) -> "Wiring":
        """Their old inputs, side by side."""
        starts = itertools.accumulate((len(part.offsets) for part in parts), initial=0)
        moved = [part._replace(old=part.old + start) for part, start in zip(parts, starts, strict=False)]
        return cls(*map(torch.cat, zip(cls.of([]), *moved, strict=True)))

    def fold(self, weight: Tensor, inputs: int) -> Tensor:
        """From (old inputs, ...) to (`inputs`, ...)."""
        if len(weight) != len(self.offsets):
            raise ValueError(f"a layer has {len(weight)} inputs, where {len(self.offsets)} are expected")
        terms = weight[self.old] * self.factors.view(-1, *[1] * (weight.dim() - 1))
        return weight.new_zeros(inputs, *weight.shape[1:]).index_add_(0, self.new, terms)


def vector_wiring(
    mapping: SceneMapping, old: int, mean: Tensor, std: Tensor, constants: Tensor, is_normalized: bool
) -> Wiring:
    """On normalised values, given the source's `mean` and `std`.

    `constants` has the value of each column that is to be held fixed, and NaN for the others.
    """
    link, lost = mapping.links.get(old), torch.tensor(mapping.lost_columns(old), dtype=torch.long)
    places = torch.tensor(link.columns, dtype=torch.long) if link else torch.full(mean.shape, LOST)
    places[~constants.isnan()] = LOST
    scales, shifts = map(torch.from_numpy, link.factors_and_offsets()) if link else (std * 0, std * 0)
    if is_normalized:  # the normaliser takes on the new units
        scales, shifts = scales.sign(), shifts * 0
    wiring = Wiring.of(places.tolist())
    wiring = wiring._replace(factors=scales[wiring.old], offsets=shifts.clone())
    if link is not None:
        wiring = _with_added_terms(wiring, link, places, mean, std)
    if old in mapping.estimates:
        weights, offsets = map(torch.from_numpy, mapping.estimates[old])
        factors = weights * std[:, None] / std[lost] * constants[lost].isnan()
        factors[places == LOST] = 0
        wiring.offsets[lost] = (offsets + mean @ weights - mean[lost]) / std[lost] + shifts @ factors
        kept, estimated = factors.nonzero().T
        terms = (lost[estimated], places[kept], factors[kept, estimated] * scales[kept])
        wiring = Wiring(*map(torch.cat, zip(wiring[:3], terms, strict=True)), wiring.offsets)  # type: ignore[call-arg]
    return wiring._replace(offsets=torch.where(constants.isnan(), wiring.offsets, constants))


def _with_added_terms(wiring: Wiring, link: Link, places: Tensor, mean: Tensor, std: Tensor) -> Wiring:
    """A merged tag has the statistics of its old column.

    A layer cannot turn a far hit into a miss, so it reads that as a hit beyond the old length.
    """
    is_read = places != LOST
    terms = []  # the source's columns, the scene's, the columns whose statistics those have, and a factor
    for merged in map(torch.tensor, link.merged):
        old = (is_read & (merged != LOST)).nonzero()[:, 0]
        terms.append((old, merged[old], old, 1.0))
    if link.reach != 1:
        distances = torch.arange(link.block - 1, len(places), link.block)
        for like, factor in ((distances, link.reach - 1), (distances - 1, 1 - link.reach)):
            known = is_read[distances] & is_read[like]
            terms.append((distances[known], places[like[known]], like[known], factor))
    for old, new, like, factor in terms:
        offsets = wiring.offsets.index_add(0, old, factor * mean[like] / std[old])
        added = (old, new, factor * std[like] / std[old])
        wiring = Wiring(*map(torch.cat, zip(wiring[:3], added, strict=True)), offsets)  # type: ignore[call-arg]
    return wiring


def channel_wiring(link: Link) -> Wiring:
    places, ones = torch.tensor(link.columns), torch.ones(len(link.columns))
    wiring = _with_added_terms(Wiring.of(link.columns), link, places, 0 * ones, ones)
    if not link.greyed:
        return wiring
    colours = (3 * wiring.new[:, None] + torch.arange(3)).flatten()
    return Wiring(wiring.old.repeat_interleave(3), colours, torch.full(colours.shape, 1 / 3), wiring.offsets)
