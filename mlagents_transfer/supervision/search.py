"""Find the mapping by trying it: the source itself plays whole episodes through each guess.

Its choices are only bets. The winner is played again before anything is said of it.
"""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any, Protocol

import numpy as np

from mlagents_transfer.returns.estimate import CHOICE_RATE, ERROR_RATE, Estimate, Tally, beats, reaches
from mlagents_transfer.returns.ledger import Ledger
from mlagents_transfer.returns.level import Level
from mlagents_transfer.supervision.arrival import ARRIVED_SHARE, MIN_EPISODES, MOST_SHARE, has_share
from mlagents_transfer.supervision.candidates import TELLING, Candidates, Certainty, Outcome
from mlagents_transfer.supervision.commands import Rules
from mlagents_transfer.supervision.posterior import Belief, believe, next_trials

CHECK_EPISODES = 64
# Chances that another mapping is the right one
_DOUBT, _SLIGHT_DOUBT = 0.05, 0.001
_OBJECTED = 0.5  # a stated map's own chance
_TURNING_ODDS = 1.5
_PLAUSIBLE_COST = 4.0
_DEFAULT_EPISODES = 400
_EPISODES_PER_AGENT = 4
_LEADER_EPISODES = 10
_LEADER_GAMES = 30  # a win or a loss says less than a return
_PATIENCE = 160  # episodes without a better mapping
_PATIENCE_PER_GUESS = 16
_REPLAN_EVERY = 16
_TOLERATED_REGRET = 0.08  # as a share of the gap between poor play and good
# Of the skill: a guess passes above the first, and is in doubt below the second.
_NEAR_SHARE, _DOUBTED_SHARE = 0.88, 0.94
_NEAR_SPREADS = 0.25  # in its place, where the source's record shows no gain


class Guesses(Protocol):
    """The mappings that may be the right one, by their numbers in `Candidates`."""

    is_doubtful: bool  # whether the shapes show an edit that can be read in several ways
    is_stated: bool
    keeps_shapes: bool

    @property
    def has_seen_enough(self) -> bool: ...

    def look(self) -> Candidates: ...

    def forget(self) -> None:
        """What it has seen, since the source has played through another mapping."""

    def loses_nothing(self, guess: int) -> bool: ...

    def has_other_method(self, guess: int) -> bool: ...

    def as_yaml(self, guess: int) -> list[str]: ...

    def describe(self, guesses: Sequence[int]) -> list[str]: ...


class Search:
    """It looks at the scene's first values, and again with its first returns. Then it may try guesses."""

    def __init__(self, guesses: Guesses, level: Level | None, rules: Rules, ledger: Ledger) -> None:
        self.guesses, self.level, self._rules, self._ledger = guesses, level, rules, ledger
        self.current = 0  # the guess that the run uses
        self.has_begun = False  # to try others
        self.is_like_random = False  # whether the guess in use has shown no lead over random actions
        self.returns: defaultdict[int, Tally] = defaultdict(Tally)
        self._candidates: Candidates | None = None
        self._has_looked_twice = False
        self._leader_episodes = _LEADER_GAMES if rules.is_contest else _LEADER_EPISODES
        self._planned: deque[int] = deque()
        self._record = (-math.inf, 0)  # the best return so far, and after how many episodes it came

    @property
    def candidates(self) -> Candidates:
        self._candidates = self._candidates or self.guesses.look()
        return self._candidates

    @property
    def is_doubtful(self) -> bool:
        """Whether a mapping that acts differently may well be the right one."""
        if self._candidates is None:
            return self.guesses.is_doubtful
        if self.level is None and not self._rules.is_contest:  # trials would be spent on suspicion alone
            return self._candidates.expected_distance(self.current) > TELLING
        return self._candidates.rivals(self.current).sum() > _DOUBT

    @property
    def could_explain_loss(self) -> bool:
        """Whether the values point to another mapping, now that the returns have disappointed."""
        return self.is_doubtful or self.candidates.has_suspects(self.current)

    @property
    def could_hide_edit(self) -> bool:
        """Whether an edit that is merely rare would not show in the values, as two tags that are alike."""
        return self._candidates is None or self._candidates.rivals(self.current).max() > _SLIGHT_DOUBT

    @property
    def may_try_others(self) -> bool:
        if self.has_begun or not self._rules.may_try_mappings:
            return False
        return bool(self.candidates.rivals(self.current).any())

    @property
    def is_look_due(self) -> bool:
        """Without a level, no return is worth waiting for after the first look has changed the mapping."""
        is_hasty = self.level is None and self.current != 0 and not (self._has_looked_twice or self.has_begun)
        return (self._candidates is None or is_hasty) and self.guesses.has_seen_enough

    def look(self, passes: bool | None, is_last: bool) -> int:
        """The guess to go on with. It looks only when it is time to."""
        has_returns = passes is not None or is_last
        is_second = self._candidates is not None
        if self.has_begun or self._has_looked_twice or not (self.is_look_due or has_returns):
            return self.current
        if self._candidates is None or self.guesses.has_seen_enough:
            self._candidates = self.guesses.look()
        self._has_looked_twice = has_returns or is_second
        return self._candidates.likeliest(self.current, 1 / ERROR_RATE if passes else _TURNING_ODDS)

    def outcome(self, has_passed: bool) -> Outcome | None:
        """None if there was never a question."""
        candidates, guesses = self.candidates, self.guesses
        remaining = candidates.remaining(self.current, self._results(), has_passed)
        if guesses.is_stated:
            is_objected = self.current or (candidates.chances()[0] < _OBJECTED and len(remaining) > 1)
            return Outcome(Certainty.OBJECTED, guesses.describe(remaining)) if is_objected else None
        is_suspect = candidates.chances()[0] < 1 / 2 or (self.is_doubtful and not has_passed)
        if not (self.current or guesses.is_doubtful or (is_suspect and len(remaining) > 1)):
            # Values in other units may cost too little to show in a return, and are still worth a word.
            rescaled = [number for number in candidates.estimated if candidates.rivals(0)[number]]
            return Outcome(Certainty.UNKNOWN, guesses.describe([0, *rescaled])) if rescaled else None
        if (certainty := candidates.certainty(remaining)) is Certainty.KNOWN:
            return Outcome(certainty, guesses.as_yaml(self.current))
        return Outcome(certainty, guesses.describe(remaining))

    @property
    def episodes(self) -> int:
        return sum(returns.count for returns in self.returns.values())

    def passes(self, returns: Tally) -> bool | None:
        """Whether the guess in use plays as the source did, by episodes that did not choose it."""
        level, is_doubtful = self.level, self.is_doubtful
        if level is None or (level.start is None and is_doubtful):
            if is_doubtful and self._candidates is not None and not self.has_begun:
                return False  # no return of its own could settle that
            is_open = self._rules.is_contest or self.could_hide_edit or self.could_explain_loss
            return None if returns.count < 2 * MIN_EPISODES else not is_open
        if returns.count < MIN_EPISODES:
            return None
        own = returns.estimate(level.possible, is_growing=True)
        if beats(level.at(_DOUBTED_SHARE), own, rate=CHOICE_RATE if is_doubtful else ERROR_RATE):
            return False
        if reaches(own, self._near(level), CHOICE_RATE) or has_share(own, level, ARRIVED_SHARE):
            return True
        return (
            None if returns.count < CHECK_EPISODES else not is_doubtful or own.mean >= self._near(level).mean
        )

    def next_trial(self) -> int:
        if not self._planned:
            self._plan()
        return self._planned.popleft()

    def is_settled(self) -> bool:
        self._planned.clear()
        guesses, agents, played = (
            int((self._costs() < _PLAUSIBLE_COST).sum()),
            self._ledger.agents,
            self.episodes,
        )
        leader = self._leader()
        returns = self.returns[leader]
        if self._floor(leader) > self._record[0]:
            self._record = (returns.mean, played)
        budget = self._rules.search_episodes or max(_DEFAULT_EPISODES, _EPISODES_PER_AGENT * agents)
        # While no guess plays at all well, the values have misled, and say little of how many are left.
        is_dire = self.is_like_random or bool(self.level and returns.mean < self.level.at(MOST_SHARE).mean)
        guesses = len(self.candidates.costs) if is_dire else max(guesses, 2)
        patience = max(min(_PATIENCE, _PATIENCE_PER_GUESS * guesses), 2 * agents)
        if played >= min(budget, self._record[1] + patience):
            return True
        if returns.count < self._leader_episodes or len(self._results()) == 1:
            return False
        if self._is_good_enough(leader):
            return True
        if self._rules.is_contest and played < patience:
            return False
        belief = self._belief()
        return bool(
            belief.gains((returns.mean + self._floor(leader)) / 2).sum() < _TOLERATED_REGRET * belief.gap
        )

    def winner(self) -> int:
        """Another guess wins only if it seems better than the one in use."""
        leader = self._leader()
        return leader if self._beats(leader, self.current) else self.current

    def turn_to(self, guess: int) -> None:
        self.current, self.is_like_random = guess, False
        if self._rules.is_contest:  # the opponent changes too, and almost any guess beats a very poor one
            self.returns.clear()
            self._record = (-math.inf, 0)

    def _costs(self) -> np.ndarray:
        """That a search has become necessary speaks against the evidence."""
        costs = (self.candidates.costs - self.candidates.costs.min()) / 2
        costs[list(self.candidates.suspects)] /= 2
        return costs

    def _near(self, level: Level) -> Estimate:
        if level.has_gain:
            return level.at(_NEAR_SHARE)
        return level.final._replace(mean=level.final.mean - _NEAR_SPREADS * level.spread)

    def _results(self) -> dict[int, Tally]:
        return {guess: returns for guess, returns in self.returns.items() if returns.count}

    def _floor(self, guess: int) -> float:
        """One standard error below its mean. A few episodes may all miss a rare reward."""
        returns, level = self.returns[guess], self.level
        error = max(returns.spread, level.spread if level else 0.0) / math.sqrt(max(returns.count, 1))
        return returns.mean - math.hypot(error, level.final.error if level else 0.0)

    def _leader(self) -> int:
        """The best of those that have played enough to be believed."""
        enough = [guess for guess, returns in self.returns.items() if returns.count >= MIN_EPISODES]
        return max([self.current, *enough], key=self._floor)

    def _beats(self, guess: int, other: int) -> bool:
        ours, theirs = (
            self.returns[item].estimate(is_growing=self._rules.is_contest) for item in (guess, other)
        )
        return beats(ours, theirs, rate=ERROR_RATE)

    def _is_good_enough(self, guess: int) -> bool:
        """Where returns are noisy, even a guess that has just failed may look like the source."""
        if self.level is None or self.level.start is None:
            return False
        floor, mean = self._floor(guess), self.returns[guess].mean
        return (floor if self._beats(guess, 0) else 2 * floor - mean) >= self._near(self.level).mean

    def _belief(self) -> Belief:
        """Unless an edit has shown itself and lost nothing, rewards or physics may be to blame."""
        leader = self._leader()
        is_edited = not self.guesses.keeps_shapes or self._beats(leader, 0)
        is_attainable = is_edited and self.guesses.loses_nothing(leader)
        return believe(self._costs(), self.candidates.distances, self._results(), self.level, is_attainable)

    def _plan(self) -> None:
        played, playing = np.zeros((2, len(self.candidates.costs)))
        for guess, returns in self.returns.items():
            played[guess], playing[guess] = returns.count, self._ledger.unsettled(guess)
        leader = self._leader()
        gains = self._belief().gains(self._floor(leader)) if self.episodes else np.exp(-self._costs())
        chosen = next_trials(gains, played, playing, max(self._ledger.agents, _REPLAN_EVERY))
        # The guess in use, too, needs enough episodes for its luck to even out.
        wanted = {self.current: self._leader_episodes if self._rules.is_contest else MIN_EPISODES}
        for guess, count in (wanted | {leader: self._leader_episodes}).items():
            chosen = [guess] * int(count - played[guess] - playing[guess]) + chosen
        for guess in chosen:
            self.returns.setdefault(guess, Tally())
        self._planned.extend(chosen)

    def state_dict(self) -> dict[str, Any]:
        returns = {guess: astuple(tally) for guess, tally in self._results().items()}
        looks = {
            "candidates": self._candidates and self._candidates.state_dict(),
            "has_looked_twice": self._has_looked_twice,
        }
        return {"current": self.current, "has_begun": self.has_begun, "returns": returns, **looks}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.current, self.has_begun = int(state["current"]), bool(state["has_begun"])
        self._candidates = state["candidates"] and Candidates.from_state(state["candidates"])
        self._has_looked_twice = bool(state["has_looked_twice"])
        self.returns.update({int(guess): Tally(*tally) for guess, tally in state["returns"].items()})
