"""Under self-play, tell the user how the agent does against its source. An episode's total is its result."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.methods.method import Method
from mlagents_transfer.methods.search.episodes import finished_returns
from mlagents_transfer.methods.search.report import SkillReport

logger = get_logger(__name__)

WIN_RATE = "Transfer/Win Rate"
_GAMES = 100
_PAUSE = 4  # between two matches, in lengths of the last
_LOST = 0.3  # how far below the source's own mean result, from -1 to 1


def describe_games(results: Sequence[float]) -> str:
    decided = np.count_nonzero(results)
    if not decided:
        return f"has none of {len(results)} games decided"
    return f"wins {np.sum(np.greater(results, 0)) / decided:.0%} of {decided} decided games"


class MatchReport(SkillReport):
    """A match is a set number of games against the source. The first says whether the skill arrived."""

    def __init__(self, behavior: str) -> None:
        super().__init__(behavior, None)
        self.par = 0.0  # the source's mean result in the agent's place. A game may favour one team.
        self.is_judged = False
        self._win_rate: float | None = None
        self._match_step = 0  # at which the match began, or the next is to begin
        self.in_match = True
        self.has_opponent = True  # a source, which an opposing team of another behaviour may lack

    @property
    def wants_episodes(self) -> bool:
        return self.in_match and self.has_opponent

    @property
    def is_pending(self) -> bool:
        return not self.is_judged

    def stats(self) -> dict[str, float]:
        return {} if self._win_rate is None else {WIN_RATE: self._win_rate}

    def restart(self, step: int) -> None:
        self.episodes, self._match_step, self.in_match = [], step, True

    def expect(self, results: Sequence[float]) -> None:
        """These are the source's own. Only a clear disadvantage of its team lowers the par."""
        if len(results) > 1:
            self.par = min(float(np.mean(results) + 2 * np.std(results) / math.sqrt(len(results))), 0.0)

    def review(self, method: Method, uses_mapping: bool, last_chance: bool = False) -> None:
        step, results = method.learner.policy.get_current_step(), finished_returns(self.episodes)
        if not (self.has_opponent or self.is_judged):
            logger.info(f"{self._behavior} has nothing to compare with: its opponents have no source.")
            self.is_judged = True
        if not self.in_match:
            if step >= self._match_step:
                self.restart(step)
            return
        if len(results) < _GAMES and not (last_chance and results and not self.is_judged):
            return
        text = f"By step {step:,}, {self._behavior} {describe_games(results)} against its source."
        if decided := np.count_nonzero(results):
            self._win_rate = float(np.sum(np.greater(results, 0)) / decided)
        shortfall = self.par - np.mean(results) - 2 * np.std(results) / math.sqrt(len(results))
        if self.is_judged or len(results) < _GAMES or not decided:
            logger.info(text)
        elif self.par - np.mean(results) <= _LOST:
            logger.info(f"{text} The skill arrived.")
            self.is_judged = True
        elif method.is_teaching and not last_chance:
            logger.info(f"{text} It is still being taught.")
        elif shortfall > 0:
            self.warn(text, uses_mapping)
        else:
            logger.info(text)
        pause = max(_PAUSE * (step - self._match_step), method.learner.trainer_settings.summary_freq)
        self.episodes, self._match_step, self.in_match = [], step + pause, False

    def warn(self, figures: str, uses_mapping: bool) -> None:
        """The matches go on."""
        super().warn(figures, uses_mapping)
        self.is_done, self.is_judged = False, True

    def state_dict(self) -> dict[str, Any]:
        return {"par": self.par, "is_judged": self.is_judged, "win_rate": self._win_rate}

    def load_state_dict(self, state: dict[str, Any], step: int) -> None:
        self.par, self.is_judged, self._win_rate = (
            float(state["par"]),
            bool(state["is_judged"]),
            state["win_rate"],
        )
        self.restart(step)
