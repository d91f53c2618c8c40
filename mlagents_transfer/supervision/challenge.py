"""A challenger trains in a transferred agent's place for a while, and must clearly beat it.

There are two kinds, and a run has at most one of each. A stand-in reads a new input in place of an old one
that looks alike. A loosened challenger is the agent with most of its habits erased.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from typing import Any

from mlagents_transfer.returns.estimate import CHOICE_RATE, Estimate, Tally, beats
from mlagents_transfer.returns.ledger import AGENT, Episode
from mlagents_transfer.returns.level import Level
from mlagents_transfer.supervision.arrival import ARRIVED_SHARE, MIN_EPISODES, MOST_SHARE, has_share
from mlagents_transfer.supervision.commands import (
    BeginChallenge,
    Command,
    EndChallenge,
    Probation,
    Rules,
    Say,
    Status,
)
from mlagents_transfer.supervision.messages import FALLEN, LEVELLED, UNUSED, Words
from mlagents_transfer.supervision.progress import Progress

_PATIENCE = 0.1  # as a share of the steps that the task takes to learn
# As shares of max_steps
_FIRST_BUDGET, _BOTH_BUDGETS = 0.08, 0.095
_LONGEST_WAIT = 0.1
_LAST_BEGINNING, _LAST_END = 0.6, 0.8  # a run's record of how it ended must be the incumbent's
_UNUSED, _RELIED_ON = 0.15, 0.5  # of the use of new inputs
_UNLIKE = math.sqrt(1 / 2)  # of likeness: it relies as much on other inputs as on the incumbent's
_SLOW_START = 1 / 3  # of its time, in which one that shows promise may be torn between two ways
_GROWTH = 1.25
_FALL_RATE = 0.05  # nothing but steps is at stake
_WINDOW_EPISODES, _WINDOWS = 12, 20


@dataclass
class _Trial:
    began: int
    ends: int
    window_began: int
    is_stand_in: bool
    incumbent_use: float  # of new inputs
    is_promising: bool = False
    windows: int = 0
    first: float | None = None  # the challenger's first return
    last: float | None = None
    incumbent: Tally = field(default_factory=Tally)
    window: Tally = field(default_factory=Tally)

    @property
    def has_failed_as_stand_in(self) -> bool:
        """It has nothing to learn first, so it must pay at once."""
        return (
            self.is_stand_in and self.window.count >= MIN_EPISODES and self.window.mean <= self.incumbent.mean
        )

    def pace(self, spent: float) -> float:
        """Its return after this share of its time, at half the pace that would reach the incumbent."""
        assert self.first is not None
        return self.first + (self.incumbent.mean - self.first) * spent / 2

    def shows_promise(self, status: Status, spent: float) -> bool:
        """A loosened challenger takes up first what pays most, and that may be the old habit."""
        is_new = self.window.count >= MIN_EPISODES
        latest = self.window.mean if is_new else self.last
        if self.is_stand_in:
            return latest is not None and latest > self.incumbent.mean
        is_slow = latest is not None and self.windows + is_new > 1 and latest < self.pace(spent)
        uses_the_edit = self.incumbent_use < _UNUSED and (status.input_use or 0) > _RELIED_ON
        return not is_slow and (uses_the_edit or (status.likeness is not None and status.likeness < _UNLIKE))


class Challenge:
    def __init__(self, words: Words, rules: Rules, source: Level | None) -> None:
        self._words, self._rules, self._source = words, rules, source
        self._task_steps = min(source.steps if source else math.inf, rules.max_steps)
        self._trial: _Trial | None = None
        self._has_been_held = self._is_too_late = False  # the former once no other may follow
        self._stand_in_steps: int | None = None  # once it has had them
        self.waits_for_start = self._is_on_probation = False
        self._last_growth: tuple[int, float] | None = None  # of the use of new inputs
        self.forget()

    @property
    def is_on(self) -> bool:
        return self._trial is not None

    @property
    def is_open(self) -> bool:
        """Whether it is on, or may yet be."""
        return self.is_on or (self._rules.may_challenge and not (self._has_been_held or self._is_too_late))

    @property
    def challenger_return(self) -> float | None:
        return self._trial.last if self._trial else None

    def freshness(self, step: int) -> float:
        """It falls from 1 to 0 over twice the challenger's first budget."""
        age = step - self._trial.began if self._trial and not self._trial.is_stand_in else math.inf
        return max(1 - age / (2 * _FIRST_BUDGET * self._rules.max_steps), 0)

    def add(self, episode: Episode) -> None:
        if episode.player != AGENT:
            return
        if self._trial is not None:
            self._trial.window.add(episode.total)
        elif self.first.count < (_WINDOW_EPISODES if self._rules.may_freeze else MIN_EPISODES):
            self.first.add(episode.total)
        else:
            self._latest.append(episode.total)

    def forget(self) -> None:
        """The returns so far do not compare with those to come."""
        self.first = Tally()
        self._latest: deque[float] = deque(maxlen=_WINDOW_EPISODES)

    def has_fallen(self, status: Status) -> bool:
        """Between an old habit and what new inputs offer, an agent may earn less than at either end."""
        if not self.is_open or (status.input_use or 0) < _UNUSED or len(self._latest) < MIN_EPISODES:
            return False
        return beats(self.first.estimate(), Tally.of(self._latest).estimate(), rate=_FALL_RATE)

    def follow(self, status: Status) -> Iterator[Command]:
        self._is_too_late = status.step > _LAST_BEGINNING * self._rules.max_steps
        # SAC may leave its habit for a new input within one episode, before its source has had a score.
        is_early = status.step - status.skipped_steps < _LONGEST_WAIT * self._rules.max_steps
        may_leave = self._rules.may_freeze and status.acts_as_source and status.input_use is not None
        has_waited = self.waits_for_start
        is_unscored = self.first.count < _WINDOW_EPISODES and not self._is_on_probation
        self.waits_for_start = self.is_open and may_leave and is_early and is_unscored
        if has_waited and not self.waits_for_start:
            self._is_on_probation = True
            yield Probation(is_on=True)
        elif self._is_on_probation and (self._is_too_late or self._has_gained()):
            yield from self.end()
        if (use := status.input_use) is None or not status.is_free or self.waits_for_start:
            self._last_growth = None
        elif self._last_growth is None or use > _GROWTH * self._last_growth[1]:
            self._last_growth = (status.step, use)

    def _has_gained(self) -> bool:
        is_known = len(self._latest) == _WINDOW_EPISODES
        return is_known and beats(Tally.of(self._latest).estimate(), self.first.estimate(), rate=CHOICE_RATE)

    def consider(self, status: Status, progress: Progress) -> Iterator[Command]:
        has_fallen = self.has_fallen(status)
        returns = Tally.of(self._latest) if has_fallen else progress.latest()
        if not (self.is_open and status.is_free and status.lesson.is_last) or returns.count < MIN_EPISODES:
            return
        may_gain = has_fallen or (status.input_use or 0) < _RELIED_ON
        look_alike = status.look_alike if may_gain and self._stand_in_steps is None else None
        cause = FALLEN if has_fallen else self._cause(status, progress)
        if not (look_alike or cause):
            return
        yield from progress.catch_up(status)
        best, budget = progress.best if has_fallen else None, self._budget()
        incumbent = max(best.chosen_by + best.returns, self.first, key=_mean) if best else returns
        use = 0.0 if has_fallen else status.input_use or 0.0
        self._trial = _Trial(status.step, status.step + budget, status.step, bool(look_alike), use)
        self._trial.incumbent, self.waits_for_start = incumbent, False
        if self._is_on_probation and not has_fallen:
            yield Probation(is_on=False)
        self._is_on_probation = False
        self._latest.clear()
        if look_alike:
            yield Say(self._words.stand_in_begins(incumbent, status.step, look_alike))
        else:
            self._has_been_held = True
            yield Say(self._words.challenge_begins(returns, status.step, budget, cause))
        yield BeginChallenge(best is not None, bool(look_alike))

    def _cause(self, status: Status, progress: Progress) -> str:
        patience, growth = _PATIENCE * self._task_steps, self._last_growth
        if growth is not None and growth[1] < _UNUSED and status.step - growth[0] >= patience:
            return UNUSED
        is_flat = progress.flat_steps >= patience or self._is_on_sources_plateau(status, progress.latest())
        return LEVELLED if is_flat else ""

    def is_kept_waiting(self, status: Status, own: Tally) -> bool:
        """By a verdict that could already say that most of the skill arrived."""
        is_late = status.step - status.skipped_steps >= _LONGEST_WAIT * self._rules.max_steps
        if not (is_late and self.is_open and self._source and self._is_on_sources_plateau(status, own)):
            return False
        return has_share(own.estimate(self._source.possible, is_growing=True), self._source, MOST_SHARE)

    def _is_on_sources_plateau(self, status: Status, own: Tally) -> bool:
        """Then waiting would only show again what the source's own steps have shown."""
        if self._source is None or not self._source.is_flat or status.has_additions:
            return False
        if 2 * self._rules.max_steps < self._source.steps:  # too short to learn the task anew
            return False
        low, high = self._source.at(ARRIVED_SHARE), self._source.final
        if own.count < _WINDOW_EPISODES:
            return False
        return not (beats(own.estimate(), high) or beats(low, own.estimate(), rate=CHOICE_RATE))

    def _budget(self) -> int:
        left = _BOTH_BUDGETS - (self._stand_in_steps or 0) / self._rules.max_steps
        return int(min(max(left, _FIRST_BUDGET / 2), _FIRST_BUDGET) * self._rules.max_steps)

    def review(self, status: Status, is_last: bool) -> Iterator[Command]:
        """One that is learning to play in another way gets as long as the task takes."""
        assert self._trial is not None
        trial, window = self._trial, self._trial.window
        is_unplayed = trial.is_stand_in and trial.last is None and window.count < MIN_EPISODES
        if is_unplayed and not is_last and status.step < trial.ends + self._budget():
            return
        longest = max(int(min(trial.began + self._task_steps, _LAST_END * self._rules.max_steps)), trial.ends)
        spent = (status.step - trial.began) / max(longest - trial.began, 1)
        if status.step >= trial.ends and not trial.is_promising and trial.shows_promise(status, spent):
            trial.is_promising, trial.ends = True, longest
            yield Say(self._words.challenge_goes_on(trial.ends))
        length = trial.ends - trial.began
        is_whole = window.count >= _WINDOW_EPISODES and status.step - trial.window_began >= length / _WINDOWS
        is_over = is_last or status.step >= trial.ends or trial.has_failed_as_stand_in
        if not (is_whole or is_over):
            return
        trial.windows += bool(window.count)
        trial.first = window.mean if trial.first is None else trial.first
        trial.last = window.mean if window.count else trial.last
        is_slow = (
            trial.is_promising
            and spent >= _SLOW_START
            and beats(Estimate(trial.pace(spent)), window.estimate(), rate=CHOICE_RATE)
        )
        has_won = beats(window.estimate(), trial.incumbent.estimate())
        if has_won or is_slow or is_over:
            if trial.is_stand_in:
                self._stand_in_steps = status.step - trial.began
            yield Say(self._words.challenge_ends(has_won, trial.last, trial.incumbent, status.step))
            yield from self.end(has_won)
        else:
            trial.window, trial.window_began = Tally(), status.step

    def end(self, keeps_challenger: bool = False) -> Iterator[Command]:
        if self._is_on_probation:
            self._is_on_probation = False
            yield Probation(is_on=False)
        if self._trial is not None:
            self._trial = None
            self._has_been_held |= keeps_challenger
            yield EndChallenge(keeps_challenger)

    def state_dict(self) -> dict[str, Any]:
        return {
            "trial": self._trial and astuple(self._trial),
            "has_been_held": self._has_been_held,
            "stand_in_steps": self._stand_in_steps,
            "probation": astuple(self.first) if self._is_on_probation else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._has_been_held, self._stand_in_steps = bool(state["has_been_held"]), state["stand_in_steps"]
        if state["probation"]:
            self._is_on_probation, self.first = True, Tally(*state["probation"])
        if state["trial"]:
            *figures, incumbent, window = state["trial"]
            self._trial = _Trial(*figures)
            self._trial.incumbent, self._trial.window = Tally(*incumbent), Tally(*window)


def _mean(returns: Tally) -> float:
    return returns.mean
