"""Under self-play a return depends on the opponent, so the best model is found in matches.

In a match, the agent and the best model so far take turns in the same place, against the same opponents.
"""

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

from mlagents_transfer.returns.estimate import Tally, beats
from mlagents_transfer.returns.ledger import AGENT, Episode, Ledger
from mlagents_transfer.supervision.commands import BEST, Best, Command, KeepBest, Rules, Say, Snapshot, Status
from mlagents_transfer.supervision.messages import Words, win_rate

_GAMES, _GAMES_OF_BEST = 100, 50
_PAUSE = 9  # between two matches, in lengths of the last
_TIME_FOR_LAST = 2  # likewise, before the run's end


class Matches:
    def __init__(self, words: Words, rules: Rules, ledger: Ledger) -> None:
        self._words, self._rules, self._ledger = words, rules, ledger
        self.win_rate: float | None = None  # against the source
        self.forget()

    def forget(self) -> None:
        self.best: Best | None = None
        self.is_on = False
        self._step = 0  # at which the match began, or the next is to begin
        self._first = 0  # of its episodes
        self._results = {AGENT: Tally(), BEST: Tally()}
        self._last = (Tally(), Tally())  # of the best model and the agent, if the best stayed so

    def player(self) -> int:
        begun = {
            player: tally.count + self._ledger.unsettled(player) for player, tally in self._results.items()
        }
        is_due = begun[BEST] < _GAMES_OF_BEST and begun[BEST] * _GAMES <= begun[AGENT] * _GAMES_OF_BEST
        return BEST if self.is_on and self.best is not None and is_due else AGENT

    def add(self, episode: Episode) -> None:
        if self.is_on and episode.number >= self._first and episode.player in self._results:
            self._results[episode.player].add(episode.total)

    def review(self, status: Status) -> Iterator[Command]:
        if not self.is_on and status.step >= self._step:
            self._ledger.forget()
            self.is_on, self._step, self._first = True, status.step, self._ledger.begun
            self._results = {AGENT: Tally(), BEST: Tally()}
        own, best = self._results[AGENT], self._results[BEST]
        if not self.is_on or own.count < _GAMES or (self.best is not None and best.count < _GAMES_OF_BEST):
            return
        if status.faces_source:
            self.win_rate = win_rate(own)
            yield Say(self._words.match(own, status.step))
        self._last = (best, own)
        if status.is_wanted and (self.best is None or own.mean >= best.mean):
            self.best, self._last = Best(status.step, own, Tally()), (Tally(), Tally())
            yield from (Snapshot(status.step), KeepBest(self.best))
        length = status.step - self._step
        final = self._rules.max_steps - _TIME_FOR_LAST * length
        self.is_on, self._step = False, status.step + _PAUSE * length
        if status.step + length < final:
            self._step = min(self._step, final)

    def better_than_last(self) -> tuple[Tally, Tally] | None:
        return self._last if beats(self._last[0].estimate(), self._last[1].estimate()) else None

    def state_dict(self) -> dict[str, Any]:
        return {"win_rate": self.win_rate, "last": [astuple(item) for item in self._last]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A resumed run begins with a match."""
        self.win_rate = state["win_rate"]
        self._last = (Tally(*state["last"][0]), Tally(*state["last"][1]))
