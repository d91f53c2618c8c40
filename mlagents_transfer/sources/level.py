"""How well a run played, by its own TensorBoard files."""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlagents_transfer.config.yaml_file import read_config
from mlagents_transfer.errors import UserError
from mlagents_transfer.returns.estimate import CHOICE_RATE, Estimate, Tally, beats
from mlagents_transfer.returns.level import Level
from mlagents_transfer.sources.events import Point, read_points

REWARD = "Environment/Cumulative Reward"
GROUP_REWARD = "Environment/Group Cumulative Reward"
REWARD_RATE = "Transfer/Reward Rate"
BEGINNER_RETURN = "Transfer/Beginner Return"
CHALLENGER_RETURN = "Transfer/Challenger Return"
ELO = "Self-play/ELO"

LENGTH = "Environment/Episode Length"
_LESSON = "Environment/Lesson Number/"
_FINAL_SHARE = 0.1
_EPISODES_FOR_SPREAD = 30  # which they show to within an eighth
_FEW_EPISODES = 12
_SLIGHT_GAIN = 0.1  # as a share of all that it has learned


def read_level(folder: Path, step: int | None) -> Level | None:
    """Of a behaviour's steps up to `step`. None if unknown, or under self-play."""
    try:
        points = [point for point in read_points(folder) if step is None or point.step <= step]
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    config = _config(folder)
    # A game that always ends by its step limit reports no ELO.
    if any(ELO in point.scalars for point in points) or _lookup(
        config, "behaviors", folder.name, "self_play"
    ):
        return None
    record = Record(points)
    if not record.points:
        return None
    level = record.level(step or points[-1].step, _lookup(config, "environment_parameters") or {})
    figures = {level.spread, *level.possible}
    # Stock's ppo and sac leave the group's reward out of their record, and it may be the only one.
    return level if all(map(math.isfinite, figures)) and figures != {0} else None


class Record:
    """The summaries that have returns. If the run's episodes had stopped ending, those that have rates."""

    def __init__(self, points: list[Point]) -> None:
        rated = [point for point in points if point.step and point.scalars.keys() & {REWARD, REWARD_RATE}]
        self._tag = REWARD_RATE if rated and REWARD_RATE in rated[-1].scalars else REWARD
        self.points = [point for point in rated if self._tag in point.scalars]
        self._steps = [0, *(point.step for point in points)]

    def final(self) -> Tally:
        """The episodes of the last tenth of the steps, as far as they belong to the last lesson."""
        return self._returns(self._last())

    def level(self, steps: int, parameters: dict[str, Any]) -> Level:
        last = self._last()
        earlier = self.points[: -len(last)]
        first = self._enough(earlier, _FEW_EPISODES)
        lesson = _lesson(last[-1])
        # A constant parameter is in lesson 0 too.
        curricula = [name for name, item in parameters.items() if len(_lookup(item, "curriculum") or ()) > 1]
        second_half = [point for point in self.points if 2 * point.step > last[-1].step]
        recent = max(last, self._enough(second_half[::-1], _EPISODES_FOR_SPREAD), key=len)
        final, varied = self.final(), self._returns(recent)
        estimate = final.estimate(extremes := (varied.low, varied.high))
        varied = (
            final if final.count >= _FEW_EPISODES else varied
        )  # earlier ones also vary by what it learned
        span = (max(step for step in self._steps if step < last[0].step), last[-1].step)
        lengths = [self._length(points) for points in (first or last, last)]
        start = self._start(first, last[-1])
        return Level(
            estimate._replace(error=varied.spread / math.sqrt(final.count), episodes=varied.count),
            start,
            varied.spread,
            extremes,
            self._rise(span, steps),
            steps,
            span,
            (lengths[0], lengths[1]) if all(map(math.isfinite, lengths)) and self._tag == REWARD else None,
            len({point.scalars.get(LENGTH) for point in second_half[-3:]}) > 1,
            {name: number for name, number in lesson.items() if number or name in curricula},
            GROUP_REWARD in last[-1].scalars or self._tag == REWARD_RATE,
            self._tag == REWARD_RATE,
            self._is_flat(start, final),
        )

    def _is_flat(self, start: Estimate | None, final: Tally) -> bool:
        end = self.points[-1]
        third_quarter = [point for point in self.points if end.step / 2 < point.step <= 3 * end.step / 4]
        before = self._returns(point for point in third_quarter if _lesson(point) == _lesson(end))
        if start is None or min(before.count, final.count) < _FEW_EPISODES:
            return False
        margin = _SLIGHT_GAIN * max(final.mean - start.mean, 0)
        return not beats(final.estimate(), before.estimate(), margin, CHOICE_RATE)

    def _last(self) -> list[Point]:
        end = self.points[-1]
        last = [point for point in self.points if point.step > (1 - _FINAL_SHARE) * end.step]
        in_lesson = [point for point in last if _lesson(point) == _lesson(end)]
        # The summary in which a lesson begins also has episodes of the one before.
        return last if in_lesson == last else in_lesson[1:] or in_lesson

    def _start(self, first: list[Point], end: Point) -> Estimate | None:
        if BEGINNER_RETURN in end.scalars:  # it had a source, and so was never a beginner itself
            return Estimate(end.scalars[BEGINNER_RETURN])
        return self._returns(first).estimate() if first and _lesson(first[0]) == _lesson(end) else None

    def _rise(self, span: tuple[int, int], steps: int) -> float:
        """If it went on to its last step as it had gained since the span before."""
        width = span[1] - span[0]
        before = self._returns(point for point in self.points if span[0] - width < point.step <= span[0])
        slope = max(self.final().mean - before.mean, 0) / width if before.count else 0.0
        return slope * (steps - sum(span) / 2)

    def _enough(self, points: list[Point], episodes: int) -> list[Point]:
        """The first that have so many episodes together."""
        count = 0
        for index, point in enumerate(points):
            if (count := count + self._returns([point]).count) >= episodes:
                return points[: index + 1]
        return points

    def _length(self, points: list[Point]) -> float:
        """Stock leaves an episode's last step out."""
        steps = sum((1 + p.scalars.get(LENGTH, math.nan)) * self._returns([p]).count for p in points)
        return steps / self._returns(points).count

    def _returns(self, points: Iterable[Point]) -> Tally:
        total = Tally()
        for point in points:
            own = _tally(point, self._tag)
            if self._tag == REWARD and GROUP_REWARD in point.scalars:
                own = _with_group(own, _tally(point, GROUP_REWARD))
            total += own
        return total


def read_rating(folder: Path, step: int | None) -> float | None:
    """Its last ELO up to `step`, if it played against itself."""
    ratings = [
        point.scalars.get(ELO, math.nan) for point in read_points(folder) if point.step <= (step or math.inf)
    ]
    return next(filter(math.isfinite, reversed(ratings)), None)


def shows_no_gain(level: Level | None) -> bool:
    """False if the record is too short to show one."""
    if level is None or level.start is None:
        return False
    is_measured = min(level.start.episodes, level.final.episodes) > 1
    return not beats(level.final, level.start) if is_measured else level.final.mean <= level.start.mean


def _tally(point: Point, tag: str) -> Tally:
    """Without its histogram, a summary counts as one episode."""
    return point.histograms.get(f"{tag}_hist") or Tally.of([point.scalars[tag]])


def _with_group(own: Tally, group: Tally) -> Tally:
    """No record says how the two go together, so their spreads add up, as at worst."""
    count = min(own.count, group.count)
    squares = (own.spread + group.spread) ** 2 * (count - 1)
    return Tally(count, own.mean + group.mean, squares, own.low + group.low, own.high + group.high)


def _lesson(point: Point) -> dict[str, int]:
    numbers = {tag: number for tag, number in point.scalars.items() if tag.startswith(_LESSON)}
    return {tag.removeprefix(_LESSON): int(number) for tag, number in numbers.items()}


def _config(folder: Path) -> dict[str, Any]:
    with suppress(UserError):
        return read_config(folder.parent / "configuration.yaml")
    return {}


def _lookup(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
