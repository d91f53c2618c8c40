"""Whether a skill arrived. The skill is the gap between a beginner's return and the source's."""

from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from mlagents_transfer.returns.estimate import (
    CHOICE_RATE,
    Comparison,
    Estimate,
    Tally,
    beats,
    compare,
    reaches,
)
from mlagents_transfer.returns.level import Level

# As shares of the skill
ARRIVED_SHARE = 0.8
LOST_SHARE = 0.7
MOST_SHARE = 0.5
_NO_SHORTFALL = 0.01
_OTHER_REWARDS = 1.5  # no transfer brings more than the skill
# As a share of the spread of results: 15 points in a game that has no draws
_NO_LEAD = 0.3

MIN_EPISODES = 6
_ENOUGH_EPISODES = 32
_MAX_EPISODES = 1000
_MAX_GAMES = 800
_MAX_SHARE_OF_SOURCE = 1 / 3  # of its steps. With more, the agent could have learned much by itself.


class Verdict(Enum):
    ARRIVED = "arrived"
    ABOVE = "above"  # far more than the source's return
    MOST = "most"  # and perhaps all
    MOST_ONLY = "most only"
    EVEN = "even"  # with a source that plays through a mapping which nothing has checked
    SHORT = "short"  # clearly below the source, by an unknown share of its skill
    LOST = "lost"
    FAR_BELOW = "far below"  # as if lost, but better than random actions
    OTHER_RETURN = "other return"  # below the source and above random actions, with the same inputs
    UNCLEAR = "unclear"
    NO_GAIN = "no gain"  # in the source's record
    NO_LEVEL = "no level"
    GIVEN_UP = "given up"
    UNCHECKED = "unchecked"  # the run has ended too soon


FAILURES = (Verdict.SHORT, Verdict.LOST, Verdict.FAR_BELOW, Verdict.OTHER_RETURN)


class Finding(NamedTuple):
    verdict: Verdict
    own: Estimate
    level: Level | None = None  # which starts at `random`, if there is one
    random: Estimate | None = None

    @property
    def least_share(self) -> float:
        """Of the skill, in steps of 5%."""
        shares = (twentieths / 20 for twentieths in range(20, 0, -1))
        return next((share for share in shares if self.level and has_share(self.own, self.level, share)), 0.0)

    @property
    def beats_random(self) -> bool:
        return self.random is not None and beats(self.own, self.random)


def has_share(own: Estimate, level: Level, share: float) -> bool:
    return level.has_gain and beats(own, level.at(share), margin=share * level.rise)


def is_short(returns: Tally, level: Level) -> bool:
    own = returns.estimate(level.possible, is_growing=True)
    return returns.count >= MIN_EPISODES and beats(level.final, own, margin=_NO_SHORTFALL * level.gain)


def is_hopeless(returns: Tally, level: Level) -> bool:
    """Whether more of the same play is unlikely to show that the skill arrived."""
    own = returns.estimate(level.possible, is_growing=True)
    return returns.count >= MIN_EPISODES and beats(level.at(ARRIVED_SHARE), own, rate=CHOICE_RATE)


def is_spent(returns: Tally, steps: int, level: Level) -> bool:
    """Whether to stop waiting for a clear answer."""
    own, final = returns.estimate(level.possible, is_growing=True), level.final
    is_source_the_doubt = 2 * (own.mean - own.lowest()) < final.highest() - final.mean
    is_late = steps >= _MAX_SHARE_OF_SOURCE * level.steps
    return returns.count >= (_ENOUGH_EPISODES if is_late or is_source_the_doubt else _MAX_EPISODES)


def judge(returns: Tally, level: Level, random: Tally | None, is_last: bool) -> Finding | None:
    """None while more episodes may tell more."""
    is_below = is_short(returns, level)
    baseline = random.estimate() if random else None
    if random:  # so few episodes may all have missed a reward
        level = replace(level, start=random.estimate([max(level.possible)]))
    own = returns.estimate(level.possible, is_growing=True)
    if returns.count < MIN_EPISODES:
        verdict = Verdict.UNCHECKED if is_last else None
    elif is_below:
        verdict = _when_below(own, level, baseline, is_last)
    elif not level.has_gain:
        is_known = is_last or reaches(own, level.final) or returns.count >= _ENOUGH_EPISODES
        verdict = Verdict.NO_GAIN if is_known else None
    elif own.mean > level.at(_OTHER_REWARDS).mean and beats(own, level.final):
        verdict = Verdict.ABOVE
    elif has_share(own, level, ARRIVED_SHARE):
        verdict = Verdict.ARRIVED
    elif is_last:
        verdict = Verdict.MOST if has_share(own, level, MOST_SHARE) else Verdict.UNCLEAR
    else:
        verdict = None
    return verdict and Finding(verdict, own, level, baseline)


def _when_below(own: Estimate, level: Level, random: Estimate | None, is_last: bool) -> Verdict | None:
    if not (level.has_gain or random):
        return Verdict.SHORT
    bar = level.start.towards(level.final, LOST_SHARE) if level.start else level.final
    if beats(bar, own):
        return Verdict.LOST
    if has_share(own, level, ARRIVED_SHARE if not is_last else MOST_SHARE):
        return Verdict.MOST_ONLY
    if has_share(own, level, LOST_SHARE) and beats(level.at(ARRIVED_SHARE), own):
        return Verdict.MOST_ONLY
    return Verdict.SHORT if is_last else None


def judge_without_level(returns: Tally, random: Tally | None) -> Finding:
    own, baseline = returns.estimate(), random.estimate() if random else None
    is_lost = baseline is not None and beats(baseline, own)
    return Finding(Verdict.LOST if is_lost else Verdict.NO_LEVEL, own, random=baseline)


def judge_rival(results: Tally, random: Tally, is_last: bool) -> Finding | None:
    """Through any mapping a source is a match for itself, so it must also beat random actions."""
    both = results + random
    own, baseline = (tally.estimate([both.low, both.high], is_growing=True) for tally in (results, random))
    games = min(results.count, random.count)
    if games >= MIN_EPISODES and beats(own, baseline):
        return Finding(Verdict.ARRIVED, own, random=baseline)
    has_no_lead = compare(own, baseline, _NO_LEAD * both.spread) in (Comparison.SAME, Comparison.WORSE)
    if games >= _ENOUGH_EPISODES and both.spread and has_no_lead:
        return Finding(Verdict.LOST, own, random=baseline)
    return Finding(Verdict.UNCLEAR, own, random=baseline) if is_last or games >= _MAX_GAMES else None


def rivals_level(results: Tally, random: Tally) -> Level:
    """What a student must reach against its source. A game may favour one team."""
    both, even = results + random, Estimate(0.0)
    own, start = (tally.estimate([both.low, both.high], is_growing=True) for tally in (results, random))
    is_uneven = compare(own, even, rate=CHOICE_RATE) in (Comparison.BETTER, Comparison.WORSE)
    return Level(own if is_uneven else even, start, both.spread, (both.low, both.high))
