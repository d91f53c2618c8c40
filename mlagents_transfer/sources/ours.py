"""A run of our own trainers as a source."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlagents_transfer.checkpoint.reading import MALFORMED, Checkpoint, read_checkpoint
from mlagents_transfer.checkpoint.sample import MIN_STEPS, SAMPLE_KEY, Sample
from mlagents_transfer.config.layout import MODEL_PARTS, Part
from mlagents_transfer.config.start_keys import start_keys
from mlagents_transfer.config.yaml_file import read_config
from mlagents_transfer.errors import UserError
from mlagents_transfer.returns.estimate import Tally
from mlagents_transfer.returns.level import Level
from mlagents_transfer.scene.leftovers import Maps
from mlagents_transfer.scene.statistics import ColumnStatistics
from mlagents_transfer.sources.level import read_level
from mlagents_transfer.sources.source import Source


class OurRun(Source):
    checkpoint: Checkpoint

    @classmethod
    def read(cls, path: Path, states: dict[str, Any]) -> "OurRun":
        checkpoint = read_checkpoint(path, states)
        return cls(path, checkpoint.manifest.sensors, checkpoint.manifest.actions, checkpoint)

    def describe(self) -> str:
        return self.checkpoint.manifest.layout.trainer_type

    def level(self) -> Level | None:
        """A best model has a figure of its own."""
        if "best" not in self.checkpoint.states:
            return super().level()
        best, recorded = self.checkpoint.states["best"], read_level(self.folder, None)
        returns, is_rate = Tally(*best["returns"]), best["conditions"][1]
        if not returns.count:  # under self-play
            return None
        if recorded is None or recorded.is_rate != is_rate:
            recorded = Level(returns.estimate(), is_rate=is_rate)
        return replace(
            recorded,
            final=returns.estimate(),
            spread=returns.spread,
            extremes=(returns.low, returns.high),
            rise=0.0,
            span=None,
        )

    def applied_maps(self) -> list[Maps]:
        return applied_maps(self.checkpoint)

    def why_not_load(self, parts: Collection[Part]) -> str:
        is_converted = Part.DYNAMICS not in self.checkpoint.history.origins
        return super().why_not_load(parts) if is_converted and set(parts) & set(MODEL_PARTS) else ""

    def statistics(self) -> dict[int, ColumnStatistics]:
        """The sample for `align` is the largest record, and the only one before format 3."""
        with suppress(*MALFORMED):
            if not self.why_no_sample():
                rows = self.sample()[0].steps().obs.cpu().numpy()
                ends = np.cumsum([sensor.columns for sensor in self.sensors])
                if len(rows) >= MIN_STEPS:
                    rows = rows[:: len(rows) // MIN_STEPS]
                    return dict(enumerate(map(ColumnStatistics.of, np.split(rows, ends[:-1], axis=1))))
        return super().statistics()

    def why_no_sample(self) -> str:
        return "" if SAMPLE_KEY in self.checkpoint.states else super().why_no_sample()

    def sample(self) -> tuple[Sample, dict[str, Any]]:
        sample = Sample.from_state(self.checkpoint.states[SAMPLE_KEY])
        values = sum(sensor.shape[0] for sensor in self.sensors)
        options = self.actions.continuous + sum(self.actions.branches)
        if any(
            (item.obs.shape[1], item.actions.shape[1]) != (values, options) for item in sample.trajectories()
        ):
            raise ValueError("it does not fit the sensors and actions")
        return sample, self.checkpoint.states


def recorded_keys(checkpoint: Checkpoint) -> dict[str, Any]:
    """Those that acted at the run's start. Before format 3, only its `configuration.yaml` has them."""
    with suppress(UserError, *MALFORMED):
        if not checkpoint.history.keys:
            behaviors = read_config(checkpoint.path.parents[1] / "configuration.yaml")["behaviors"]
            return start_keys(behaviors[checkpoint.manifest.behavior])
    return checkpoint.history.keys


def applied_maps(checkpoint: Checkpoint) -> list[Maps]:
    """What its config stated, and the whole mapping that it used, which its log may have printed."""
    keys, used = recorded_keys(checkpoint), checkpoint.history.maps
    return [Maps.of(keys.get("sensor_map"), keys.get("action_map")), *([Maps.of(*used)] if used else [])]
