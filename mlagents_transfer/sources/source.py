"""A source of any kind, behind one description: our checkpoint, stock's, or an exported model."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mlagents_transfer.checkpoint.reading import (
    MALFORMED,
    Checkpoint,
    DamagedCheckpointError,
    is_stock,
    read_checkpoint,
    read_states,
)
from mlagents_transfer.checkpoint.sample import MAX_WIDTH, MIN_STEPS, SAMPLE_KEY, Sample, can_model
from mlagents_transfer.config.layout import MODEL_PARTS, Part
from mlagents_transfer.errors import UserError, reason
from mlagents_transfer.methods.align.reference import Reference
from mlagents_transfer.scene.spec import Actions, Sensor
from mlagents_transfer.sources import stock
from mlagents_transfer.sources.onnx import Export, read_export
from mlagents_transfer.sources.paths import OTHER_FORMATS

_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Source:
    path: Path
    sensors: tuple[Sensor, ...]
    actions: Actions
    checkpoint: Checkpoint | None  # None for an exported model
    export: Export | None  # one that acts as the source does
    has_models: bool = False  # only a checkpoint of ours has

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
            return Reference(sample, self.checkpoint.states)
        except MALFORMED as error:
            raise DamagedCheckpointError(
                f"{self.path} is damaged: its sample cannot be used ({reason(error)})."
            ) from None

    def with_goals(self, goals: Mapping[int, bool]) -> "Source":
        """Stock's files do not say which sensors were goal signals, so the scene does."""
        sensors = tuple(
            sensor if sensor.name else replace(sensor, is_goal=goals.get(index, False))
            for index, sensor in enumerate(self.sensors)
        )
        if self.checkpoint is None:
            return replace(self, sensors=sensors)
        checkpoint = self.checkpoint._replace(manifest=replace(self.checkpoint.manifest, sensors=sensors))
        return replace(self, sensors=sensors, checkpoint=checkpoint)

    def with_parts(self, parts: Collection[Part], behavior: str) -> Checkpoint:
        """The checkpoint, for a behaviour that loads these parts."""
        if self.checkpoint is None or (not self.has_models and set(parts) & set(MODEL_PARTS)):
            raise UserError(
                f"{behavior} cannot load from {self.path}: it holds no latent models. Graft a stock run into "
                "its own scene for a short while (--initialize-from), and use that run as the source."
            )
        if Part.VALUE in parts and not self.has_models and Part.VALUE not in self.checkpoint.history.origins:
            raise UserError(f"{behavior} cannot load a team's critic from {self.path}. Remove load_value.")
        return self.checkpoint


def open_source(path: Path, scenes: Sequence[Sequence[Sensor]] = ()) -> Source:
    """`scenes` are the sensors to try on a stock checkpoint that has no export."""
    _refuse_other_formats(path)
    if path.suffix.lower() == ".onnx":
        export = read_export(path)
        return Source(path, export.sensors, export.actions, None, export)
    states = read_states(path)
    if is_stock(states):
        checkpoint, beside = stock.read_stock(path, states, scenes)
        return Source(path, checkpoint.manifest.sensors, checkpoint.manifest.actions, checkpoint, beside)
    checkpoint = read_checkpoint(path, states)
    return Source(path, checkpoint.manifest.sensors, checkpoint.manifest.actions, checkpoint, None, True)


def _refuse_other_formats(path: Path) -> None:
    if kind := OTHER_FORMATS.get(path.suffix.lower()):
        raise UserError(f"{path} is {kind}, which cannot be a source. Name a .pt or an .onnx file.")
    with suppress(OSError), path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise UserError(f"{path} is only Git LFS's pointer to the file. Fetch that with `git lfs pull`.")
