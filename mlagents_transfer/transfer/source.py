"""A source of any kind, behind one description: our checkpoint, stock's, or an exported model."""

from dataclasses import dataclass
from pathlib import Path

from mlagents_transfer.align.reference import Reference
from mlagents_transfer.align.sample import MAX_WIDTH, MIN_STEPS, SAMPLE_KEY, Sample, can_model
from mlagents_transfer.errors import UserError
from mlagents_transfer.transfer import stock
from mlagents_transfer.transfer.checkpoint import (
    MALFORMED,
    Checkpoint,
    DamagedCheckpointError,
    is_stock,
    read_checkpoint,
    read_states,
)
from mlagents_transfer.transfer.exported import Export, read_export
from mlagents_transfer.transfer.manifest import Actions, Sensor


@dataclass(frozen=True)
class Source:
    path: Path
    sensors: tuple[Sensor, ...]
    actions: Actions
    checkpoint: Checkpoint | None  # None for an exported model
    export: Export | None  # None for a checkpoint of ours

    @property
    def has_models(self) -> bool:
        return self.export is None

    def why_no_sample(self) -> str:
        """Empty if the source has the sample of its steps that `align` needs."""
        if not can_model([sensor.shape for sensor in self.sensors]):
            return f"the source's sensors must all be vectors, of at most {MAX_WIDTH} values together"
        if self.checkpoint is None or not self.has_models:
            return "only a run of ppo_transfer or sac_transfer keeps a sample of its steps"
        return "" if SAMPLE_KEY in self.checkpoint.states else "the source ran with sample_steps: 0"

    def reference(self) -> Reference | None:
        """For a source that has a sample. None if that is too small."""
        assert self.checkpoint is not None
        sizes = (
            sum(sensor.shape[0] for sensor in self.sensors),
            self.actions.continuous + sum(self.actions.branches),
        )
        try:
            sample = Sample.from_state(self.checkpoint.states[SAMPLE_KEY])
            if len(sample) < MIN_STEPS:
                return None
            steps = sample.steps()
            if (steps.obs.shape[1], steps.actions.shape[1]) != sizes:
                raise ValueError("it does not fit the sensors and actions")
            return Reference.with_world(sample, self.checkpoint.states)
        except MALFORMED as error:
            raise DamagedCheckpointError(
                f"{self.path} is damaged: its sample cannot be used ({error})."
            ) from None

    def with_models(self, behavior: str) -> Checkpoint:
        """The checkpoint, for a behaviour that needs its latent models."""
        if self.checkpoint is None or not self.has_models:
            raise UserError(
                f"{behavior} cannot load from {self.path}: it holds no latent models. Graft a stock run into "
                "its own scene for a short while (--initialize-from), and use that run as the source."
            )
        return self.checkpoint


def open_source(path: Path) -> Source:
    if path.suffix.lower() == ".onnx":
        export = read_export(path)
        return Source(path, export.sensors, export.actions, None, export)
    states = read_states(path)
    beside = read_export(stock.export_beside(path)) if is_stock(states) else None
    checkpoint = read_checkpoint(path, states) if beside is None else stock.convert(path, states, beside)
    return Source(path, checkpoint.manifest.sensors, checkpoint.manifest.actions, checkpoint, beside)
