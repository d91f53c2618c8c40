"""A run's best model, a return to it after a clear loss, and whether to stop early.

The weights are copied at the end of each window of episodes, and judged by that window and the next. Every
second episode goes to choosing the best copy, and the others to its figure, which is therefore not lucky.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from typing import Any

from mlagents_transfer.returns.estimate import CHOICE_RATE, ERROR_RATE, Estimate, Tally, beats, reaches
from mlagents_transfer.returns.ledger import AGENT, Episode, Ledger
from mlagents_transfer.supervision.commands import (
    Best,
    Command,
    KeepBest,
    RestoreActor,
    Rules,
    Say,
    Snapshot,
    Status,
)
from mlagents_transfer.supervision.messages import Words

# Of a window. Between these, it lasts for a share of the steps so far.
_MIN_EPISODES, _MAX_EPISODES = 12, 200
_MIN_STEPS = 1000
_SHARE_OF_STEPS = 0.05
# So many episodes show an outcome that comes once in twenty, at the error rate.
_EPISODES_BEFORE_STOP = math.ceil(math.log(ERROR_RATE) / math.log(1 - 1 / 20))
_REMEMBERED_EPISODES = 500  # at least. Their lowest return may come again.
_CLEAR_LOSS = 0.1  # as a share of the range of their returns


@dataclass
class _Window:
    first: int  # episode's number
    step: int  # at which it began
    has_copy: bool  # of the weights at that step
    halves: tuple[Tally, Tally] = field(default_factory=lambda: (Tally(), Tally()))

    @property
    def returns(self) -> Tally:
        return self.halves[0] + self.halves[1]


class Progress:
    def __init__(self, words: Words, rules: Rules, ledger: Ledger) -> None:
        self._words, self._rules, self._ledger = words, rules, ledger
        self.forget()

    def forget(self) -> None:
        self.start: float | None = None
        self.best: Best | None = None
        self._first_step: int | None = None
        self._windows: deque[_Window] = deque()  # the first may be judged already
        self._judged = 0  # of those
        self._recent = deque([Tally()], maxlen=2)
        self._towards_goal = Tally()
        self._last_gain: tuple[int, Tally] | None = None
        self.flat_steps = 0
        self._has_returned = False  # to the best, and not played as well since

    def catch_up(self, status: Status) -> Iterator[Command]:
        """Judge the last whole window, without waiting for the next one's episodes."""
        if self._judged < len(self._windows) - 1:
            yield from self._judge(status)

    def pause(self) -> None:
        """The next episodes are not this agent's."""
        self._windows, self._judged = deque(), 0

    def add(self, episode: Episode) -> None:
        window = next((item for item in reversed(self._windows) if item.first <= episode.number), None)
        if episode.player == AGENT and window is not None:
            min(window.halves, key=lambda half: half.count).add(episode.total)
            if self._recent[-1].count == _REMEMBERED_EPISODES:
                self._recent.append(Tally())
            self._recent[-1].add(episode.total)
            self._towards_goal.add(episode.total)

    def latest(self) -> Tally:
        """The returns of the last whole window, and of the episodes since."""
        whole = [window.returns for window in self._windows if window.returns.count]
        return sum(whole[-2:], Tally())

    def estimate(self, returns: Tally, is_growing: bool = False) -> Estimate:
        recent = sum(self._recent, Tally())
        return returns.estimate([recent.low, recent.high] if recent.count else [], is_growing)

    def review(self, status: Status) -> Iterator[Command]:
        if self._first_step is None:
            self._first_step = status.step
        if not self._windows:  # An untrained network is no candidate, but a source's is.
            yield from self._begin_window(status, has_copy=status.has_skill or status.acts_as_source)
        last = self._windows[-1]
        count, steps = last.halves[0].count + last.halves[1].count, status.step - last.step
        # Episodes come in the order of their starts, so one in this window shows that the last is whole.
        if count:
            yield from self.catch_up(status)
        is_long = count >= _MAX_EPISODES or steps >= _SHARE_OF_STEPS * (status.step - self._first_step)
        if count >= _MIN_EPISODES and steps >= _MIN_STEPS and is_long:
            yield from self._begin_window(status, has_copy=True)

    def _begin_window(self, status: Status, has_copy: bool) -> Iterator[Command]:
        self._windows.append(_Window(self._ledger.begun, status.step, has_copy and status.is_wanted))
        if self._windows[-1].has_copy:
            yield Snapshot(status.step)

    def _judge(self, status: Status) -> Iterator[Command]:
        *whole, current = self._windows
        window = whole[-1]
        self._windows, self._judged = deque([window, current]), 1
        self.start = window.returns.mean if self.start is None else self.start
        copy = Best(window.step, *(sum((item.halves[half] for item in whole), Tally()) for half in (0, 1)))
        self._note_gain(current.step, copy.chosen_by + copy.returns)
        if window.has_copy and (self.best is None or _is_likelier_best(copy, self.best)):
            self.best, self._has_returned = copy, False
            yield KeepBest(copy)
        elif self.best is not None and self._rules.may_hold and status.has_skill:
            yield from self._hold(self.best, window.returns, current.step - window.step, status)

    def _hold(self, best: Best, returns: Tally, steps: int, status: Status) -> Iterator[Command]:
        """Each window has its share of the error rate. A scene that grows harder causes one return only."""
        then, now, recent = best.returns.estimate(), returns.estimate(), sum(self._recent, Tally())
        margin = _CLEAR_LOSS * (recent.high - recent.low)
        if self._has_returned:
            self._has_returned = beats(then, now, margin, CHOICE_RATE)
        elif beats(then, now, margin, ERROR_RATE * min(steps / self._rules.max_steps, 1)):
            self._has_returned, self._towards_goal = True, Tally()
            self.pause()
            yield Say(self._words.got_worse(now, best, status.step))
            yield RestoreActor()
            yield from self._begin_window(status, has_copy=False)

    def _note_gain(self, step: int, returns: Tally) -> None:
        if self._last_gain is None or beats(
            returns.estimate(), Estimate(self._last_gain[1].mean), rate=CHOICE_RATE
        ):
            self._last_gain = (step, returns)
        self.flat_steps = step - self._last_gain[0]

    def reason_to_stop(self) -> str | None:
        goal, patience = self._rules.stop_return, self._rules.stop_patience
        if goal is not None and self._towards_goal.mean >= goal:
            returns = self.estimate(self._towards_goal, is_growing=True)
            if self._recent[0].count >= _EPISODES_BEFORE_STOP and reaches(returns, Estimate(goal)):
                return self._words.has_reached(returns)
        elif goal is not None and beats(
            Estimate(goal), self._towards_goal.estimate((), True), rate=CHOICE_RATE
        ):
            self._towards_goal = Tally()  # those were a worse agent's
        if patience is not None and self.flat_steps >= patience:
            return self._words.has_not_risen(self.flat_steps)
        return None

    def better_than_last(self) -> tuple[Tally, Tally] | None:
        """The best model's returns and the last's, if the best is clearly better."""
        latest = self.latest()
        if self.best is None or not beats(self.estimate(self.best.returns), self.estimate(latest)):
            return None
        return self.best.returns, latest

    def state_dict(self) -> dict[str, Any]:
        """The best model is in a file of its own."""
        gain = self._last_gain and (self._last_gain[0], astuple(self._last_gain[1]))
        return {"start": self.start, "last_gain": gain, "has_returned": self._has_returned}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.start, self._has_returned = state["start"], bool(state["has_returned"])
        if gain := state["last_gain"]:
            self._last_gain = (int(gain[0]), Tally(*gain[1]))


def _is_likelier_best(copy: Best, best: Best) -> bool:
    """Each mean counts as two standard errors lower, so that a few lucky episodes do not win."""
    spread = max(item.chosen_by.spread for item in (copy, best))
    new, old = (item.chosen_by.mean - 2 * spread / math.sqrt(item.chosen_by.count) for item in (copy, best))
    return new >= old
