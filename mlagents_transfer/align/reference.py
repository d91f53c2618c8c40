"""What a target aligns to: a source's sample and its world model."""

from dataclasses import dataclass
from typing import Any

from mlagents.torch_utils import default_device

from mlagents_transfer.align.sample import SAMPLE_KEY, Sample
from mlagents_transfer.align.steps import Steps
from mlagents_transfer.align.world import WORLD_KEY, World, fit_world
from mlagents_transfer.transfer.checkpoint import MALFORMED, Checkpoint, DamagedCheckpointError

MIN_STEPS = 3000


@dataclass(frozen=True)
class Reference:
    sample: Sample
    world: World

    @classmethod
    def read(cls, checkpoint: Checkpoint) -> "Reference | None":
        """None if the source ran too briefly. Only a completed run's last checkpoint has the model fitted."""
        manifest = checkpoint.manifest
        sizes = (
            sum(sensor.shape[0] for sensor in manifest.sensors),
            manifest.actions.continuous + sum(manifest.actions.branches),
        )
        try:
            sample = Sample.from_state(checkpoint.states[SAMPLE_KEY])
            if not has_enough(sample):
                return None
            steps = sample.steps()
            if (steps.obs.shape[1], steps.actions.shape[1]) != sizes:
                raise ValueError("it does not fit the sensors and actions")
        except MALFORMED as error:
            raise DamagedCheckpointError(
                f"{checkpoint.path} is damaged: its sample cannot be used ({error})."
            ) from None
        if WORLD_KEY not in checkpoint.states:
            return cls(sample, fit_world(steps))
        world = _blank_world(steps)
        checkpoint.load_into(world, WORLD_KEY)
        return cls(sample, world)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Reference":
        sample = Sample.from_state(state[SAMPLE_KEY])
        world = _blank_world(sample.steps())
        world.load_state_dict(state[WORLD_KEY])
        return cls(sample, world)

    def state_dict(self) -> dict[str, Any]:
        return {SAMPLE_KEY: self.sample.state_dict(), WORLD_KEY: self.world.state_dict()}


def has_enough(sample: Sample) -> bool:
    return len(sample) >= MIN_STEPS


def _blank_world(steps: Steps) -> World:
    return World(steps.obs.shape[1], steps.actions.shape[1]).to(default_device()).requires_grad_(False)
