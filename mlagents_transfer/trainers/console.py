"""Stock's console lines, with a run's progress, and with only the settings that its user wrote."""

import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from mlagents.trainers import stats
from mlagents.trainers.stats import ConsoleWriter, StatsPropertyType

from mlagents_transfer.config.run_options import DEFAULTS
from mlagents_transfer.config.settings import STOCK_TRAINER

_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


class Pace:
    """Of one behaviour, since its first step in this process."""

    def __init__(self, step: int, max_steps: int) -> None:
        self._first, self._max_steps, self._began = step, max_steps, time.monotonic()

    def at(self, step: int) -> str:
        done = f"{min(100 * step // self._max_steps, 100)}% done"
        if not self._first < step < self._max_steps:
            return f"{done}."
        seconds = (time.monotonic() - self._began) * (self._max_steps - step) / (step - self._first)
        unit, size = next((item for item in _UNITS if seconds >= 2 * item[1]), ("s", 1))
        return f"{done}, about {max(round(seconds / size), 1)} {unit} left."


class Console(ConsoleWriter):
    written: ClassVar[Mapping[str, Any]] = {}  # the section of each of our behaviours, as the config has it
    paces: ClassVar[dict[str, Pace]] = {}

    def write_stats(self, category: str, values: dict[str, Any], step: int) -> None:
        def add_progress(record: logging.LogRecord) -> bool:
            if category in self.paces and str(record.msg).startswith(f"{category}. Step: {step}."):
                record.msg = f"{record.msg} {self.paces[category].at(step)}"
            return True

        stats.logger.addFilter(add_progress)
        try:
            super().write_stats(category, values, step)
        finally:
            stats.logger.removeFilter(add_progress)

    def add_property(self, category: str, property_type: StatsPropertyType, value: Any) -> None:
        if property_type is StatsPropertyType.HYPERPARAMETERS and value["trainer_type"] in STOCK_TRAINER:
            lines = _lines(self.written.get(category) or self.written.get(DEFAULTS) or {})
            stats.logger.info("\n\t".join([f"Your settings for {category}:", *lines]))
        else:
            super().add_property(category, property_type, value)


def _lines(section: Mapping[str, Any]) -> Iterator[str]:
    for key, value in section.items():
        if isinstance(value, Mapping) and value:
            yield f"{key}:"
            yield from (f"  {line}" for line in _lines(value))
        elif value is not None:
            yield f"{key}: {value}"
