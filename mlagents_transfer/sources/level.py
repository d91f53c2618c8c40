"""How well a source played, by its own TensorBoard files."""

import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlagents_transfer.config.yaml_file import read_config
from mlagents_transfer.errors import UserError
from mlagents_transfer.sources.events import read_points

REWARD = "Environment/Cumulative Reward"
GROUP_REWARD = "Environment/Group Cumulative Reward"
ELO = "Self-play/ELO"
FINAL_SHARE = 0.1


class Level(NamedTuple):
    """Returns of whole episodes."""

    start: float
    final: float
    spread: float = 0.0  # the standard deviation of one episode's, at the end
    error: float = 0.0  # the standard error of `final`
    counts_group: bool = False  # whether the group's reward is part of it
    is_rough: bool = False  # one summary stands for the whole run, so the source probably ended higher

    @property
    def gain(self) -> float:
        """What it learned. Its first summary may already be good, so at least half of its return."""
        return max(self.final - self.start, 0.5 * abs(self.final), 1e-9)


def read_level(folder: Path, step: int | None) -> Level | None:
    """Over the last tenth of a behaviour's steps up to `step`. None if unknown, or under self-play."""
    try:
        points = [point for point in read_points(folder) if step is None or point.step <= step]
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    rewarded = [point for point in points if REWARD in point.scalars and point.step]
    if not rewarded or any(ELO in point.scalars for point in points) or _configured_self_play(folder):
        return None
    last = [point.scalars for point in rewarded if point.step > (1 - FINAL_SHARE) * rewarded[-1].step]
    episodes = np.array([scalars.get(f"{REWARD}_hist/count", 1.0) for scalars in last])
    final = float(np.average([_total(scalars) for scalars in last], weights=episodes))
    variances = [
        sum(scalars.get(f"{tag}_hist/variance", 0.0) for tag in (REWARD, GROUP_REWARD)) for scalars in last
    ]
    variance = np.average(variances, weights=episodes)
    spread, start = math.sqrt(max(variance, 0)), _total(rewarded[0].scalars)
    # Stock's ppo and sac leave the group's reward out of their record, and it may be the only one.
    if not math.isfinite(start + final + spread) or start == final == spread == 0:
        return None
    return Level(
        start, final, spread, spread / math.sqrt(episodes.sum()), GROUP_REWARD in last[-1], len(rewarded) == 1
    )


def read_rating(folder: Path, step: int | None) -> float | None:
    """Its last ELO up to `step`, if it played against itself."""
    ratings = [
        point.scalars.get(ELO, math.nan) for point in read_points(folder) if point.step <= (step or math.inf)
    ]
    return next(filter(math.isfinite, reversed(ratings)), None)


def shows_no_gain(folder: Path, step: int | None) -> bool:
    level = read_level(folder, step)
    if level is None or level.is_rough:
        return False
    first = next(point.scalars for point in read_points(folder) if REWARD in point.scalars and point.step)
    first_error = level.spread / math.sqrt(first.get(f"{REWARD}_hist/count", 1.0))
    return level.final - level.start <= 2 * math.hypot(level.error, first_error)


def _total(scalars: dict[str, float]) -> float:
    return scalars[REWARD] + scalars.get(GROUP_REWARD, 0.0)


def _configured_self_play(folder: Path) -> bool:
    """A game that always ends by its step limit reports no ELO."""
    with suppress(UserError, KeyError, TypeError):
        return bool(read_config(folder.parent / "configuration.yaml")["behaviors"][folder.name]["self_play"])
    return False


def counts_group(level: Level | None) -> bool:
    """Whether a return that is held against this level should include the group's reward."""
    return level is None or level.counts_group
