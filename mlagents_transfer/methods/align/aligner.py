"""From the target's trajectories to the observations that the source would have had."""

import math

import numpy as np
from mlagents.torch_utils import torch

from mlagents_transfer.checkpoint.steps import Steps
from mlagents_transfer.methods.align.anchors import Anchors, find_anchors
from mlagents_transfer.methods.align.decoder import ObservationDecoder, fit_decoder
from mlagents_transfer.methods.align.reference import Reference
from mlagents_transfer.model.cost import Job

_MAX_NEW_STEPS = 4000
_SOURCE_STEPS = 800
_MISFIT_FACTOR = 2.0
_MISFIT_SLACK = 0.3


class Aligner:
    def __init__(self, reference: Reference) -> None:
        self.reference = reference
        self._new: list[Steps] = []
        self._open: dict[str, int] = {}  # where in `_new` each agent's latest trajectory is
        self._anchored: list[tuple[Steps, Anchors]] = []
        self._decoder: ObservationDecoder | None = None

    def add(self, steps: Steps, agent_id: str) -> None:
        """An episode that `time_horizon` cut up is joined again, so that particles can follow it."""
        if not steps.began and agent_id in self._open:
            self._new[self._open[agent_id]] = self._new[self._open[agent_id]].followed_by(steps)
        else:
            self._open[agent_id] = len(self._new)
            self._new.append(steps)

    def explains_the_scene(self) -> Job[bool]:
        """Whether the world model accounts for the target's steps nearly as well as for the source's own."""
        yield from self._anchor_new()
        own = Steps.join(self.reference.sample.trajectories("early"), _SOURCE_STEPS)
        usual = (yield from find_anchors(self.reference, own)).misfit.mean()
        found = torch.cat([anchors.misfit for _, anchors in self._anchored]).mean()
        return bool(found < _MISFIT_FACTOR * usual + _MISFIT_SLACK)

    def refit(self) -> Job[None]:
        yield from self._anchor_new()
        steps, anchors = zip(*self._anchored, strict=True)
        joined = Anchors(*map(torch.cat, zip(*anchors, strict=True)))
        self._decoder = yield from fit_decoder(self.reference.world, Steps.join(steps), joined)

    def source_obs(self, steps: Steps) -> np.ndarray:
        """One row for each step."""
        assert self._decoder is not None
        world = self.reference.world
        return (
            world.obs_of(self._decoder.read(steps.obs[steps.row]).clamp(world.low, world.high)).cpu().numpy()
        )

    def _anchor_new(self) -> Job[None]:
        yield from self.reference.fit()
        if self._new:
            # An even spread, since the first to arrive are the shortest.
            stride = math.ceil(sum(map(len, self._new)) / _MAX_NEW_STEPS)
            steps = Steps.join(self._new[stride // 2 :: stride] or self._new[:1])
            guesses = None if self._decoder is None else self._decoder.read(steps.obs[steps.row])
            anchors = yield from find_anchors(self.reference, steps, guesses)
            self._anchored.append((steps, anchors))
            self._new, self._open = [], {}
