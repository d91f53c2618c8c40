"""Once a transfer has levelled off, a challenger trains in its place for a while, and must clearly beat it.

The challenger is the agent with most of its habits erased. A run has at most one.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from typing import Any

from mlagents_transfer.returns.estimate import Tally, beats
from mlagents_transfer.returns.ledger import AGENT, Episode
from mlagents_transfer.supervision.arrival import MIN_EPISODES
from mlagents_transfer.supervision.commands import BeginChallenge, Command, EndChallenge, Rules, Say, Status
from mlagents_transfer.supervision.messages import FALLEN, LEVELLED, UNUSED, Words
from mlagents_transfer.supervision.progress import Progress

# As shares of the steps that the task takes to learn
_PATIENCE = 0.1
_TO_LEARN_ANEW = 0.5
# As shares of max_steps. A run's record of how it ended must be the incumbent's.
_FIRST_BUDGET = 0.08
_LAST_BEGINNING, _LAST_END = 0.6, 0.8
# Of the use of new inputs
_UNUSED, _RELIED_ON = 0.15, 0.5
_GROWTH = 1.25
_FALL_RATE = 0.05  # nothing but steps is at stake
_WINDOW_EPISODES, _WINDOWS = 12, 20


@dataclass
class _Trial:
    began: int
    ends: int
    window_began: int
    is_promising: bool = False
    first: float | None = None  # the challenger's first return
    last: float | None = None
    incumbent: Tally = field(default_factory=Tally)
    window: Tally = field(default_factory=Tally)


class Challenge:
    def __init__(self, words: Words, rules: Rules, source_steps: float | None) -> None:
        self._words, self._rules = words, rules
        self._task_steps = min(source_steps or rules.max_steps, rules.max_steps)
        self._trial: _Trial | None = None
        self._has_been_held = self._is_too_late = False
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
        age = step - self._trial.began if self._trial else math.inf
        return max(1 - age / (2 * _FIRST_BUDGET * self._rules.max_steps), 0)

    def add(self, episode: Episode) -> None:
        if episode.player != AGENT:
            return
        if self._trial is not None:
            self._trial.window.add(episode.total)
        elif self._first.count < MIN_EPISODES:
            self._first.add(episode.total)
        else:
            self._latest.append(episode.total)

    def forget(self) -> None:
        """The returns so far do not compare with those to come."""
        self._first = Tally()
        self._latest: deque[float] = deque(maxlen=_WINDOW_EPISODES)

    def has_fallen(self, status: Status) -> bool:
        """Between an old habit and what new inputs offer, an agent may earn less than at either end."""
        if not self.is_open or (status.input_use or 0) < _UNUSED or len(self._latest) < MIN_EPISODES:
            return False
        return beats(self._first.estimate(), Tally.of(self._latest).estimate(), rate=_FALL_RATE)

    def follow(self, status: Status) -> None:
        self._is_too_late = status.step > _LAST_BEGINNING * self._rules.max_steps
        if (use := status.input_use) is None or not status.is_free:
            self._last_growth = None
        elif self._last_growth is None or use > _GROWTH * self._last_growth[1]:
            self._last_growth = (status.step, use)

    def consider(self, status: Status, progress: Progress) -> Iterator[Command]:
        budget, has_fallen = int(_FIRST_BUDGET * self._rules.max_steps), self.has_fallen(status)
        returns = Tally.of(self._latest) if has_fallen else progress.latest()
        if not (self.is_open and status.is_free and status.lesson.is_last) or returns.count < MIN_EPISODES:
            return
        patience, growth = _PATIENCE * self._task_steps, self._last_growth
        is_unused = growth is not None and growth[1] < _UNUSED and status.step - growth[0] >= patience
        is_level = progress.flat_steps >= patience and budget >= _TO_LEARN_ANEW * self._task_steps
        if has_fallen or is_unused or is_level:
            self._has_been_held = True
            yield from progress.catch_up(status)
            best = progress.best if has_fallen else None
            incumbent = best.chosen_by + best.returns if best else returns
            self._trial = _Trial(
                status.step,
                status.step + budget,
                status.step,
                incumbent=incumbent,
            )
            cause = FALLEN if has_fallen else UNUSED if is_unused else LEVELLED
            yield Say(self._words.challenge_begins(returns, status.step, budget, cause))
            yield BeginChallenge(keeps_best=best is not None)

    def review(self, status: Status, is_last: bool) -> Iterator[Command]:
        """It takes up first what pays most. If that is a new input, it gets as long as the task takes."""
        assert self._trial is not None
        trial, window = self._trial, self._trial.window
        if status.step >= trial.ends and not trial.is_promising and (status.input_use or 0) > _RELIED_ON:
            longest = min(trial.began + self._task_steps, _LAST_END * self._rules.max_steps)
            trial.is_promising, trial.ends = True, max(trial.ends, int(longest))
            yield Say(self._words.challenge_goes_on(trial.ends))
        length = trial.ends - trial.began
        is_whole = window.count >= _WINDOW_EPISODES and status.step - trial.window_began >= length / _WINDOWS
        is_over = is_last or status.step >= trial.ends
        if not (is_whole or is_over):
            return
        trial.first = window.mean if trial.first is None else trial.first
        trial.last = window.mean if window.count else trial.last
        spent, gap = (status.step - trial.began) / length, trial.incumbent.mean - trial.first
        is_hopeless = trial.is_promising and spent >= 1 / 2 and window.mean - trial.first < gap * spent / 2
        has_won = beats(window.estimate(), trial.incumbent.estimate())
        if has_won or is_hopeless or is_over:
            yield Say(self._words.challenge_ends(has_won, trial.last, trial.incumbent, status.step))
            yield from self.end(has_won)
        else:
            trial.window, trial.window_began = Tally(), status.step

    def end(self, keeps_challenger: bool = False) -> Iterator[Command]:
        if self._trial is not None:
            self._trial = None
            yield EndChallenge(keeps_challenger)

    def state_dict(self) -> dict[str, Any]:
        return {"trial": self._trial and astuple(self._trial), "has_been_held": self._has_been_held}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._has_been_held = bool(state["has_been_held"])
        if state["trial"]:
            *figures, incumbent, window = state["trial"]
            self._trial = _Trial(*figures)
            self._trial.incumbent, self._trial.window = Tally(*incumbent), Tally(*window)
