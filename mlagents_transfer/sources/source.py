"""What a run can start from. Each kind of source says which of these things it can offer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from mlagents.torch_utils import default_device, torch
from mlagents.trainers.settings import NetworkSettings
from torch import Tensor

from mlagents_transfer.checkpoint.reading import (
    LEARNED,
    MALFORMED,
    TEMPERATURE,
    VECTORS,
    Checkpoint,
    part_key,
)
from mlagents_transfer.checkpoint.sample import MAX_WIDTH, SAMPLE_KEY, Sample, can_model
from mlagents_transfer.config.layout import Part
from mlagents_transfer.errors import UserError, reason
from mlagents_transfer.model.actor import LatentActor
from mlagents_transfer.model.encoder import NORMALIZER_STATE
from mlagents_transfer.model.export import export_model
from mlagents_transfer.model.networks import actor_parts
from mlagents_transfer.returns.level import Level
from mlagents_transfer.scene.leftovers import Maps
from mlagents_transfer.scene.spec import Actions, SensorSpec, behavior_spec
from mlagents_transfer.scene.statistics import MIN_ROWS, ColumnStatistics, WeightHints
from mlagents_transfer.sources.columns import from_normalizers, from_weights
from mlagents_transfer.sources.events import event_files, start_times
from mlagents_transfer.sources.level import read_level, read_rating

AnySource = TypeVar("AnySource", bound="Source")


@dataclass(frozen=True)
class Source:
    path: Path
    sensors: tuple[SensorSpec, ...]
    actions: Actions
    checkpoint: Checkpoint | None  # its weights, as a checkpoint of ours

    def describe(self) -> str:
        """Its kind, for `inspect`."""
        raise NotImplementedError

    def export(self) -> bytes:
        """A policy to ask, as an ONNX model."""
        assert self.checkpoint is not None
        return export_checkpoint(self.checkpoint)

    def companions(self) -> dict[str, Path]:
        """The files that must lie beside a copy of it, by name."""
        return {file.name: file for file in event_files(self.folder)}

    @property
    def folder(self) -> Path:
        """The behaviour's folder, which holds its TensorBoard files."""
        return self.path.absolute().parent

    @property
    def step(self) -> int | None:
        return self.checkpoint.step if self.checkpoint else None

    @property
    def behavior(self) -> str:
        return self.checkpoint.manifest.behavior if self.checkpoint else self.path.stem

    def training_time(self) -> float:
        """When it last began to train, or else when its file was written. In seconds since 1970."""
        return max(start_times(self.folder), default=self.path.stat().st_mtime if self.path.exists() else 0)

    def level(self) -> Level | None:
        return read_level(self.folder, self.step)

    def rating(self) -> float | None:
        return read_rating(self.folder, self.step)

    def applied_maps(self) -> list[Maps]:
        """Those of the edits that it has already been through."""
        return []

    def statistics(self) -> dict[int, ColumnStatistics]:
        """Of the vector sensors for which it has any, from the best record that it has."""
        if self.checkpoint is None:
            return from_normalizers(self.export(), self.sensors)
        found, states = {}, self.checkpoint.states
        for index, sensor in enumerate(self.sensors):
            if not sensor.columns:
                continue
            rows, *rough = _arrays(states.get(VECTORS), index, ("rows", "mean", "std"))
            count, mean, squares = _arrays(states.get(part_key(Part.NORMALIZER)), index, NORMALIZER_STATE)
            if rows.shape[1:] == sensor.shape and len(rows) >= MIN_ROWS:
                found[index] = ColumnStatistics.of(rows)
            elif count.shape == mean.shape == squares.shape == sensor.shape:
                found[index] = ColumnStatistics.of_normalizer(mean, squares / count, count)
            elif rough[0].shape == rough[1].shape == sensor.shape:
                found[index] = ColumnStatistics(rough[0], rough[1], is_rough=True)
        return found

    def hints(self) -> dict[int, WeightHints]:
        """For when it has no statistics."""
        return from_weights(self.export(), self.sensors)

    def state_dict(self) -> dict[str, Any]:
        """All that a method could start from, for `restore_source`."""
        assert self.checkpoint is not None
        checkpoint = self.checkpoint
        kept = (*LEARNED, SAMPLE_KEY, VECTORS)
        states = {key: state for key, state in checkpoint.states.items() if key.startswith(kept)}
        described = {"manifest": checkpoint.manifest.as_dict(), "history": checkpoint.history.as_dict()}
        return states | described | {"step": checkpoint.step}

    def why_no_sample(self) -> str:
        """Empty if it has a sample of its steps."""
        return self.why_no_world_model() or (
            "the source has kept no sample of its steps. Gather one in its old scene, with "
            "`mlagents-transfer convert`"
        )

    def why_no_world_model(self) -> str:
        if self.checkpoint is None:
            return "an .onnx file can only teach"
        if not can_model([sensor.shape for sensor in self.sensors]):
            return f"the source's sensors must all be vectors, of at most {MAX_WIDTH} values together"
        return ""

    def sample(self) -> tuple[Sample, dict[str, Any]]:
        """The sample, and whatever was fitted to it."""
        raise NotImplementedError

    def why_not_load(self, parts: Collection[Part]) -> str:
        """Empty if it has these parts to load."""
        return (
            "a stock run makes no predictions. Go on from it in its own scene for a short while "
            "(--initialize-from), and use that run as the source"
        )

    def log_temperature(self) -> Tensor | None:
        """The logarithms of SAC's entropy coefficients."""
        if self.checkpoint is None or TEMPERATURE not in self.checkpoint.states:
            return None
        stored = self.checkpoint.weights(TEMPERATURE).get("log_coefficients")
        count = min(self.actions.continuous, 1) + len(self.actions.branches)
        if not (isinstance(stored, Tensor) and stored.shape == (count,)):
            raise UserError(f"{self.path} is damaged: its temperature does not fit its actions.")
        return stored

    def completed_by(self: AnySource, scenes: Sequence[Sequence[SensorSpec]], actions: Actions) -> AnySource:
        """With what its file leaves open taken from the first of these sets of sensors that fits."""
        return self

    def with_goals(self: AnySource, goals: Mapping[int, bool]) -> AnySource:
        """Stock's files do not say which sensors were goal signals, so the scene does."""
        sensors = tuple(
            sensor if sensor.name else replace(sensor, is_goal=goals.get(index, False))
            for index, sensor in enumerate(self.sensors)
        )
        return self.with_sensors(sensors)

    def with_sensors(self: AnySource, sensors: tuple[SensorSpec, ...]) -> AnySource:
        if self.checkpoint is None:
            return replace(self, sensors=sensors)
        checkpoint = self.checkpoint._replace(manifest=replace(self.checkpoint.manifest, sensors=sensors))
        return replace(self, sensors=sensors, checkpoint=checkpoint)


def _arrays(state: Any, sensor: int, names: Sequence[str]) -> list[np.ndarray]:
    """One that is missing has no shape."""
    found = [state.get(f"{sensor}.{name}") if isinstance(state, dict) else None for name in names]
    return [item.numpy() if isinstance(item, Tensor) else np.zeros(()) for item in found]


def export_checkpoint(checkpoint: Checkpoint) -> bytes:
    manifest = checkpoint.manifest
    spec = behavior_spec(manifest.sensors, manifest.actions)

    def build() -> LatentActor:
        return LatentActor(spec.observation_specs, NetworkSettings(), spec.action_spec, manifest.layout)

    parts = [part for part in (Part.NORMALIZER, Part.ENCODER, Part.POLICY) if part in manifest.layout.parts]
    try:
        with torch.device("meta"):  # allocates nothing until the file has shown that it holds such weights
            outline = actor_parts(build())
    except MALFORMED as error:
        raise UserError(
            f"{checkpoint.path} describes a network that cannot be built ({reason(error)})."
        ) from None
    for part in parts:
        checkpoint.checked(checkpoint.weights(part_key(part)), outline[part], part_key(part))
    actor = build().to(default_device())
    for part in parts:
        checkpoint.load_into(actor_parts(actor)[part], part_key(part))
    return export_model(actor, spec)
