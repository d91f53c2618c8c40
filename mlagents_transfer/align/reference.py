"""What a target aligns to: a source's sample and its world model."""

from dataclasses import dataclass
from typing import Any

from mlagents.torch_utils import default_device

from mlagents_transfer.align.sample import SAMPLE_KEY, Sample
from mlagents_transfer.align.world import WORLD_KEY, World, fit_world


@dataclass(frozen=True)
class Reference:
    sample: Sample
    world: World

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Reference":
        return cls.with_world(Sample.from_state(state[SAMPLE_KEY]), state)

    @classmethod
    def with_world(cls, sample: Sample, state: dict[str, Any]) -> "Reference":
        """Only a completed run's `state` has the world model. Without it, that is fitted now."""
        steps = sample.steps()
        if WORLD_KEY not in state:
            return cls(sample, fit_world(steps))
        world = World(steps.obs.shape[1], steps.actions.shape[1]).to(default_device())
        world.load_state_dict(state[WORLD_KEY])
        return cls(sample, world.requires_grad_(False))

    def state_dict(self) -> dict[str, Any]:
        return {SAMPLE_KEY: self.sample.state_dict(), WORLD_KEY: self.world.state_dict()}
