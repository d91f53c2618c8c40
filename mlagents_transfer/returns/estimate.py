"""A mean return with its error, and the only way to compare two of them."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from statistics import NormalDist
from typing import NamedTuple

ERROR_RATE = 0.01  # of whatever the log states
CHOICE_RATE = 0.2  # of a choice that nothing is said about, and whose error costs only steps

_TUNED_FOR = 8  # a growing estimate's bounds are tightest at about ten times so many episodes
_ROUNDING = 1e-5  # as a share of a return, since rewards are 32-bit floats
_COUNTLESS = 10**9


class Comparison(Enum):
    BETTER = "better"
    WORSE = "worse"
    SAME = "same"  # within the margin
    UNDECIDED = "undecided"


class Estimate(NamedTuple):
    mean: float
    error: float = 0.0  # its standard error
    episodes: int = _COUNTLESS  # from which that error is known
    # How far one more episode would move the mean, if it had the lowest or the highest return known.
    down: float = 0.0
    up: float = 0.0
    is_growing: bool = False  # whether it is compared again and again, as episodes are added

    def lowest(self, rate: float = ERROR_RATE) -> float:
        """The true mean lies below this with no more than that chance."""
        return self.mean - self._doubt(self.down, self.up, rate)

    def highest(self, rate: float = ERROR_RATE) -> float:
        return self.mean + self._doubt(self.up, self.down, rate)

    def towards(self, other: "Estimate", share: float) -> "Estimate":
        """That share of the way to an estimate from other episodes."""

        def blend(own: float, theirs: float) -> float:
            return math.hypot((1 - share) * own, share * theirs)

        return Estimate(
            self.mean + share * (other.mean - self.mean),
            blend(self.error, other.error),
            self.episodes if (1 - share) * self.error > share * other.error else other.episodes,
            blend(self.down, other.down),
            blend(self.up, other.up),
        )

    def scaled(self, factor: float) -> "Estimate":
        return self._replace(
            mean=factor * self.mean, error=factor * self.error, down=factor * self.down, up=factor * self.up
        )

    def _doubt(self, this_side: float, other_side: float, rate: float) -> float:
        """An outcome that is due log(1 / rate) times in so many episodes may well not have come yet.

        Where returns reach further to one side, a mean that is off has too small an error too (Wilson, 1927).
        """
        if self.episodes < 2:
            return math.inf
        luck, unseen = _standard_errors(self.episodes, self.is_growing, rate) * self.error, math.log(1 / rate)
        skew = unseen * max(this_side - other_side, 0) / 2
        return max(math.hypot(luck, unseen * this_side), skew + math.hypot(skew, luck))


def compare(a: Estimate, b: Estimate, margin: float = 0.0, rate: float = ERROR_RATE) -> Comparison:
    """How `a` stands to `b`. Each answer but UNDECIDED is wrong with no more than the chance `rate`."""
    margin = max(margin, _ROUNDING * abs(b.mean))
    least = a.mean - b.mean - math.hypot(a.mean - a.lowest(rate), b.highest(rate) - b.mean)
    most = a.mean - b.mean + math.hypot(a.highest(rate) - a.mean, b.mean - b.lowest(rate))
    if least > margin:
        return Comparison.BETTER
    if most < -margin:
        return Comparison.WORSE
    return Comparison.SAME if -margin <= least and most <= margin else Comparison.UNDECIDED


def beats(a: Estimate, b: Estimate, margin: float = 0.0, rate: float = ERROR_RATE) -> bool:
    return compare(a, b, margin, rate) is Comparison.BETTER


def reaches(a: Estimate, b: Estimate, rate: float = ERROR_RATE) -> bool:
    return compare(a, b, rate=rate) in (Comparison.BETTER, Comparison.SAME)


@functools.lru_cache(maxsize=4096)
def _standard_errors(count: int, is_growing: bool, rate: float) -> float:
    if is_growing:  # the one-sided normal mixture of Howard et al. (2021), which holds at every count at once
        spread = math.sqrt(1 + count / _TUNED_FOR)
        square = 2 * (1 + _TUNED_FOR / count) * math.log(spread / (2 * rate) + 1)
    else:
        square = NormalDist().inv_cdf(rate) ** 2
    # As for Student's t, since the error is itself an estimate.
    return math.sqrt((count - 1) * math.expm1(square / max(count - 1.5, 0.5)))


@dataclass
class Tally:
    """Some returns, summed up."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # of their distances from the mean
    low: float = math.inf
    high: float = -math.inf

    @classmethod
    def of(cls, returns: Iterable[float]) -> "Tally":
        tally = cls()
        for value in returns:
            tally.add(value)
        return tally

    def add(self, value: float) -> None:
        self.count += 1
        distance = value - self.mean
        self.mean += distance / self.count
        self.squares += distance * (value - self.mean)
        self.low, self.high = min(self.low, value), max(self.high, value)

    def __add__(self, other: "Tally") -> "Tally":
        count, distance = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        return Tally(
            count,
            self.mean + share * distance,
            self.squares + other.squares + self.count * share * distance**2,
            min(self.low, other.low),
            max(self.high, other.high),
        )

    @property
    def spread(self) -> float:
        """The standard deviation of one return."""
        return math.sqrt(self.squares / max(self.count - 1, 1))

    def estimate(self, possible: Iterable[float] = (), is_growing: bool = False) -> Estimate:
        """`possible` are returns that an episode is known to be able to have, beside those here."""
        if not self.count:
            return Estimate(0.0, episodes=0)
        known = (self.low, self.high, *possible)
        down, up = (self.mean - min(known)) / self.count, (max(known) - self.mean) / self.count
        return Estimate(self.mean, self.spread / math.sqrt(self.count), self.count, down, up, is_growing)
