"""What a target aligns to: a source's sample and its world model."""

from typing import Any

from mlagents.torch_utils import default_device
from mlagents.trainers.settings import TrainerSettings

from mlagents_transfer.checkpoint.sample import SAMPLE_KEY, Sample
from mlagents_transfer.checkpoint.steps import Steps
from mlagents_transfer.methods.align.trial import Outcomes
from mlagents_transfer.methods.align.world import WORLD_KEY, WorldModel, fit_world
from mlagents_transfer.model.cost import Job
from mlagents_transfer.returns.estimate import Estimate, beats

_MIN_EVENT_SHARE = 0.015  # of the steps
_SOURCE_FIRST_STEPS = 1000
_SOURCE_LAST_STEPS = 3000


class Reference:
    def __init__(self, sample: Sample, state: dict[str, Any]) -> None:
        """Unless `state` holds the world model, `fit` must make it."""
        self.sample = sample
        self._world: WorldModel | None = None
        if WORLD_KEY in state:
            steps = sample.steps()
            self._world = WorldModel(steps.obs.shape[1], steps.actions.shape[1]).to(default_device())
            self._world.requires_grad_(False).load_state_dict(state[WORLD_KEY])

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Reference":
        return cls(Sample.from_state(state[SAMPLE_KEY]), state)

    @property
    def world(self) -> WorldModel:
        assert self._world is not None
        return self._world

    def fit(self) -> Job[None]:
        if self._world is None:
            self._world = yield from fit_world(self.sample.steps())

    def state_dict(self) -> dict[str, Any]:
        world = {} if self._world is None else {WORLD_KEY: self._world.state_dict()}
        return {SAMPLE_KEY: self.sample.state_dict(), **world}


def has_learned(reference: Reference, settings: TrainerSettings) -> bool:
    """Whether a source ended clearly better than it began.

    One untrained policy may well beat another, so it is not enough for a source to beat the new agent.
    """
    first = _score(reference.sample.trajectories(), _SOURCE_FIRST_STEPS, settings)
    return beats(last_score(reference, settings), first)


def has_rare_rewards(sample: Sample) -> bool:
    """Whether a beginner's rewards and episode ends are too few to reveal its state."""
    steps = sample.steps("early")
    events = (steps.rewards != steps.rewards.median()) | steps.terminal
    return events.float().mean().item() < _MIN_EVENT_SHARE


def last_score(reference: Reference, settings: TrainerSettings) -> Estimate:
    return _score(reference.sample.trajectories()[::-1], _SOURCE_LAST_STEPS, settings)


def _score(trajectories: list[Steps], enough: int, settings: TrainerSettings) -> Estimate:
    outcomes = Outcomes(settings)
    for steps in trajectories:
        outcomes.add(float(steps.rewards.sum()), len(steps), bool(steps.ended))
        if outcomes.has(enough):
            break
    return outcomes.score()
