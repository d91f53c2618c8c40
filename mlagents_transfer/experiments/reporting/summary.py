"""From the runs of several arms to each arm's figures, their differences and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from mlagents_transfer.errors import UserError
from mlagents_transfer.experiments.reporting.measures import Measures, measure
from mlagents_transfer.experiments.reporting.runs import Run, SourceLevel
from mlagents_transfer.experiments.reporting.stats import Interval, interval

# If a seed either learns or does not, two against two split cleanly by luck one time in eight.
MIN_SEEDS = 3
THRESHOLD_SHARE = 0.8
# A return is far below the source's if it keeps less of the way there from a beginner's.
KEPT_SHARE = 0.5


class Verdict(Enum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "no clear difference"
    NONE = "no verdict"


@dataclass(frozen=True)
class ArmSummary:
    name: str
    runs: list[Run]
    measures: list[Measures | None]  # One for each run; None where it failed.
    horizon: int

    @property
    def measured(self) -> list[Measures]:
        return [measures for measures in self.measures if measures is not None]

    @property
    def failed(self) -> int:
        return len(self.runs) - len(self.measured)

    @property
    def reached(self) -> int:
        return sum(measures.steps_to_threshold is not None for measures in self.measured)

    @property
    def has_source(self) -> bool:
        return any(run.has_source for run in self.runs)

    @property
    def source_level(self) -> SourceLevel | None:
        """None unless the runs that had a source agree on it."""
        levels = {run.source_level for run in self.runs if run.has_source}
        return levels.pop() if len(levels) == 1 else None

    def mean(self, name: str) -> float:
        return float(np.mean(self.values(name)))

    def values(self, name: str) -> list[float]:
        """One return measure, or `steps_to_threshold`, in which "never" counts as the whole horizon."""
        values = [getattr(measures, name) for measures in self.measured]
        return [self.horizon if value is None else value for value in values]

    def interval(self, name: str) -> Interval | None:
        return interval(self.values(name)) if self.measured else None

    def median(self, name: str) -> float:
        """Of steps or seconds to the threshold. Infinite unless more than half of all runs got there."""
        values = [getattr(measures, name) if measures else None for measures in self.measures]
        return float(np.median([math.inf if value is None else value for value in values]))


@dataclass(frozen=True)
class Contrast:
    """One arm held against another."""

    arm: ArmSummary
    other: ArmSummary

    def difference(self, name: str) -> Interval | None:
        if not (self.arm.measured and self.other.measured):
            return None
        return interval(self.arm.values(name), minus=self.other.values(name))

    @property
    def obstacle(self) -> str:
        """Why there can be no verdict, if there can be none."""
        for arm in (self.arm, self.other):
            # The runs that survive are no fair sample: a failure may be the method's own doing.
            if arm.failed:
                return f"{arm.failed} of {len(arm.runs)} runs of {arm.name} failed"
        if len({run.behavior for run in self.arm.runs + self.other.runs}) > 1:
            return "the runs train different behaviours"
        if (seeds := min(len(self.arm.runs), len(self.other.runs))) < MIN_SEEDS:
            return f"it takes at least {MIN_SEEDS} seeds an arm, not {seeds}"
        return ""

    @property
    def verdict(self) -> Verdict:
        """One measure decides. Taking the best of four would multiply the false verdicts."""
        area = self.difference("mean_return")
        if self.obstacle or area is None:
            return Verdict.NONE
        if area.sign == 0:
            return Verdict.UNCLEAR
        return Verdict.BETTER if area.sign > 0 else Verdict.WORSE


@dataclass(frozen=True)
class Summary:
    arms: dict[str, ArmSummary]
    contrasts: list[Contrast]  # The first is the headline.
    horizon: int
    threshold: float | None  # None only if every run failed.
    threshold_given: bool

    @property
    def runs(self) -> list[Run]:
        return [run for arm in self.arms.values() for run in arm.runs]

    @property
    def failed(self) -> int:
        return sum(arm.failed for arm in self.arms.values())

    @property
    def source_returns(self) -> dict[float, list[str]]:
        """Each source's final return, where known, with the arms that started from it."""
        returns: dict[float, list[str]] = {}
        for arm in self.arms.values():
            if arm.source_level is not None:
                returns.setdefault(arm.source_level.final_return, []).append(arm.name)
        return returns

    def is_far_below_source(self, arm: ArmSummary, name: str) -> bool:
        """Whether the arm's `start_return` or `final_return` lacks most of its source's skill."""
        source = arm.source_level
        if source is None or not arm.measured:
            return False
        fresh = [other for other in self.arms.values() if other.measured and not other.has_source]
        beginner = min((other.mean("start_return") for other in fresh), default=source.start_return)
        skill = source.final_return - beginner
        return skill > 0 and arm.mean(name) < beginner + KEPT_SHARE * skill


def summarize(runs: Sequence[Run], baseline: str | None = None, threshold: float | None = None) -> Summary:
    """Measure every run over the steps that all of them have in common."""
    names = list(dict.fromkeys(run.arm for run in runs))
    check_choices(names, baseline, threshold)
    usable = [run for run in runs if run.status != "failed"]
    horizon = min((run.curve.total_steps for run in usable), default=0)
    level = _default_threshold(usable) if threshold is None else threshold

    def measures(run: Run) -> Measures | None:
        return None if run.status == "failed" or level is None else measure(run.curve, horizon, level)

    arms = {}
    for name in names:
        own = [run for run in runs if run.arm == name]
        arms[name] = ArmSummary(name, own, [measures(run) for run in own], horizon)
    contrasts = [Contrast(arms[name], arms[other]) for name, other in _pairs(names, baseline)]
    return Summary(arms, contrasts, horizon, level, threshold is not None)


def check_choices(arms: Sequence[str], baseline: str | None, threshold: float | None) -> None:
    if not arms:
        raise UserError("There is nothing to compare. Name at least one arm or run.")
    if baseline is not None and baseline not in arms:
        raise UserError(f"--baseline {baseline} is not one of the arms: {', '.join(arms)}.")
    if threshold is not None and not math.isfinite(threshold):
        raise UserError(f"--threshold must be a finite number, not {threshold}.")


def _pairs(names: list[str], baseline: str | None) -> list[tuple[str, str]]:
    """Every arm against the baseline, then transfer against the other controls."""
    names = sorted(names, key=lambda name: name != "transfer")
    if baseline is None:
        baseline = "scratch" if "scratch" in names else names[-1]
    others = [name for name in names if name != baseline]
    pairs = [(name, baseline) for name in others]
    if "transfer" in others:
        pairs += [("transfer", name) for name in others[1:]]
    return pairs


def _default_threshold(runs: list[Run]) -> float | None:
    """Most of the way from the lowest arm's start to the highest arm's end, which favours no arm."""
    arms = [[run.curve for run in runs if run.arm == name] for name in {run.arm for run in runs}]
    if not arms:
        return None
    start = min(float(np.mean([curve.returns[0] for curve in curves])) for curves in arms)
    end = max(float(np.mean([curve.final_return for curve in curves])) for curves in arms)
    return start + THRESHOLD_SHARE * (end - start)
