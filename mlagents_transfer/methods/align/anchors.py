"""First guesses at the source's state behind each of the target's steps.

The two scenes share actions, rewards and episode ends. So replay the target's actions in the world model
from many of the source's states, and keep those that earn the same rewards and end at the same time: a
particle filter. It settles which way round and in what order the state's values go, which gradient descent
from a random start does not.
"""

from typing import NamedTuple

from mlagents.torch_utils import torch
from torch import Tensor

from mlagents_transfer.checkpoint.steps import Steps
from mlagents_transfer.methods.align.reference import Reference
from mlagents_transfer.model.cost import Job, cost, dense_operations

_PARTICLES = 256
_SURVIVORS = 6
# The steps between two fresh starts, and between two selections
_WINDOW = 200
_BLOCK = 24
_GUESS_WEIGHT = 0.2
_MAX_END_LOSS = 5.0
_LOST_VARIANCE = 20.0


class Anchors(NamedTuple):
    """One row for each step."""

    mean: Tensor
    variance: Tensor
    misfit: Tensor  # how badly the surviving particles explain the rewards and ends


@torch.no_grad()
def find_anchors(reference: Reference, steps: Steps, guesses: Tensor | None = None) -> Job[Anchors]:
    """`guesses` has a state for each step. Windows of the trajectories run side by side, longest first."""
    world, candidates = reference.world, _Candidates(reference, steps, guesses)
    heads = ((steps.lengths[steps.trajectory] - steps.left) % _WINDOW == 0).nonzero()[:, 0]
    lengths, order = steps.left[heads].clamp(max=_WINDOW).sort(descending=True)
    heads = heads[order]
    mean, variance = torch.zeros(2, len(steps), len(world.mean))
    anchors = Anchors(mean, variance, torch.zeros(len(steps)))
    particles, lost = candidates.draw(heads), torch.zeros(len(heads))
    for start in range(0, int(lengths[0]), _BLOCK):
        misfit, doubt = torch.zeros(2, len(particles), _PARTICLES)
        path = []
        for offset in range(start, min(start + _BLOCK, int(lengths[0]))):
            index = heads[lengths > offset] + offset
            particles = particles[: len(index)]
            path.append((index, particles))
            state, reward_error, end_loss = world.predict(
                particles.flatten(0, 1), steps, index.repeat_interleave(_PARTICLES)
            )
            surprise = reward_error.square().log1p() + end_loss.clamp(max=_MAX_END_LOSS)
            misfit[: len(index)] += surprise.view(-1, _PARTICLES)
            if guesses is not None:
                doubt[: len(index)] += (4 * (particles - guesses[index, None]).square()).log1p().sum(2)
            state += 0.5 * world.error * torch.randn_like(state)
            particles = state.clamp(world.low, world.high).view_as(particles)
            yield cost(len(state) * dense_operations(world))

        best = (misfit + _GUESS_WEIGHT * doubt).topk(_SURVIVORS, largest=False).indices
        misfit = misfit.gather(1, best).mean(1) / (lengths[: len(best)] - start).clamp(max=_BLOCK)
        lost = 0.5 * lost[: len(best)] + _LOST_VARIANCE * misfit.square()
        for index, states in path:
            kept = _pick(states, best)
            anchors.mean[index], anchors.misfit[index] = kept.mean(1), misfit[: len(index)]
            anchors.variance[index] = kept.var(1) + lost[: len(index), None]

        if len(index := heads[lengths > start + _BLOCK] + start + _BLOCK):
            kept = _pick(particles[: len(index)], best)
            copies = kept[:, torch.arange(_PARTICLES // 2) % _SURVIVORS]
            copies += 0.5 * kept.std(1, keepdim=True) * torch.randn_like(copies)
            particles = torch.cat([copies, candidates.draw(index)[:, : _PARTICLES // 2]], dim=1)
    return anchors


def _pick(particles: Tensor, best: Tensor) -> Tensor:
    return particles.take_along_dim(best[: len(particles), :, None], dim=1)


class _Candidates:
    """States that the source saw: at its episodes' starts, near a guess, or else while it was a beginner."""

    def __init__(self, reference: Reference, steps: Steps, guesses: Tensor | None) -> None:
        self._steps, self._guesses = steps, guesses
        early, seen = reference.sample.steps("early"), reference.sample.steps()
        self._early, self._seen = (reference.world.state_of(item.obs) for item in (early, seen))
        self._starts = self._seen[seen.row[seen.first]] if seen.first.any() else self._early

    def draw(self, index: Tensor) -> Tensor:
        """(steps, particles, values)"""

        def some_of(states: Tensor) -> Tensor:
            return states[torch.randint(len(states), (len(index), _PARTICLES))]

        if self._guesses is None:
            others = some_of(self._early)
        else:
            distances = torch.cdist(self._guesses[index], self._seen)
            others = self._seen[distances.topk(_PARTICLES, largest=False).indices]
        return torch.where(self._steps.first[index, None, None], some_of(self._starts), others)
