"""Tell the user whether the skill arrived."""

from typing import Any

import numpy as np
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.methods.method import Method
from mlagents_transfer.methods.search.episodes import Episode, finished_returns
from mlagents_transfer.methods.search.verdict import is_far_below, surely_plays_as_source
from mlagents_transfer.sources.level import Level

logger = get_logger(__name__)

SOURCE_RETURN = "Transfer/Source Return"
START_RETURN = "Transfer/Start Return"
NO_RETURN_RECORDED = "There is nothing to compare with: the source left no return that measures its skill."
NO_RETURN_IN_SELF_PLAY = "There is nothing to compare with: under self_play, a return does not measure skill."
_NOTHING_CARRIED = "Nothing was carried over, so that return is the agent's own."
_EPISODES_WITHOUT_LEVEL = 16


def figure(value: Any) -> str:
    return f"{value:,.1f}" if abs(value) >= 1 else f"{value:.2g}"


def likely_causes(uses_mapping: bool) -> str:
    if uses_mapping:
        first = (
            "the mapping is wrong (state your edit in sensor_map or action_map); the agent needed a sensor "
            "that is gone (put it back while training, and list it in teacher_sensors; or see "
            "`mlagents-transfer convert`)"
        )
    else:
        first = "this method carries over only part of a skill, or none at first"
    return f"Likely causes: {first}; the rewards have changed; the physics have changed."


class SkillReport:
    """It judges the agent's own first episodes. A student is judged again until its teaching is over."""

    def __init__(self, behavior: str, level: Level | None) -> None:
        self._behavior, self.level = behavior, level
        self.episodes: list[Episode] = []
        self.start: float | None = None
        self.is_done = self.is_missing = False
        self.has_given_up = False  # a resumed method no longer knows
        self._has_early_episodes = False  # that began before the teaching was over

    @property
    def wants_episodes(self) -> bool:
        return not self.is_done

    @property
    def is_pending(self) -> bool:
        """Whether it has yet to say if the skill arrived."""
        return not self.is_done

    def restart(self, step: int) -> None:
        """For a run that starts again."""
        if not self.is_done:
            self.episodes, self.start = [], None

    def stats(self) -> dict[str, float]:
        values = {SOURCE_RETURN: self.level and self.level.final, START_RETURN: self.start}
        return {name: value for name, value in values.items() if isinstance(value, float)}

    def follow(self, method: Method) -> None:
        """Called after each step of the scene."""
        self.has_given_up |= method.has_given_up
        self._has_early_episodes |= method.is_teaching

    def review(self, method: Method, uses_mapping: bool, last_chance: bool = False) -> None:
        returns = finished_returns(self.episodes)
        if self.is_done:
            return
        if not returns:
            if last_chance and self.start is not None:
                logger.warning(f"{self._behavior} ended before its episodes could show if the skill arrived.")
            return
        mean = float(np.mean(returns))
        if self.level is None:
            if last_chance or len(returns) >= _EPISODES_WITHOUT_LEVEL:
                self.start, self.is_done = mean, True
                logger.info(f"{self._behavior} starts at a return of {figure(mean)}. {NO_RETURN_RECORDED}")
            return
        far = is_far_below(returns, self.level)
        if far is None and not last_chance:
            return
        step = method.learner.policy.get_current_step()
        verb = "starts at a return of" if self.start is None else f"has, by step {step:,}, a return of"
        text = f"{self._behavior} {verb} {figure(mean)}; the source ended at {figure(self.level.final)}."
        if far and self._has_early_episodes and not last_chance:
            if self.start is None and method.is_teaching:
                logger.info(f"{text} It is still being taught.")
            self.episodes, self._has_early_episodes = [], method.is_teaching
        elif far:
            self.warn(text, uses_mapping)
        else:
            outcome = _NOTHING_CARRIED if self.has_given_up else self._outcome(returns, far)
            logger.info(f"{text} {outcome}")
            self.is_done = True
        self.start = mean if self.start is None else self.start

    def warn(self, figures: str, uses_mapping: bool) -> None:
        logger.warning(f"{figures} The skill did not arrive. {likely_causes(uses_mapping)}")
        self.is_done = self.is_missing = True

    def _outcome(self, returns: list[float], far: bool | None) -> str:
        assert self.level is not None
        if far is None:
            return f"That is from only {len(returns)} episodes, too few to judge by."
        if (
            self.level.final - self.level.start < 2 * self.level.error
            and self.level.gain < self.level.spread / 2
        ):
            return "The source shows too little skill to judge by."
        return (
            "Most of the skill arrived."
            if surely_plays_as_source(returns, self.level) is False
            else "The skill arrived."
        )

    def state_dict(self) -> dict[str, Any]:
        verdict = {"is_done": self.is_done, "is_missing": self.is_missing, "has_given_up": self.has_given_up}
        return {"level": self.level and tuple(self.level), "start": self.start, **verdict}

    def load_state_dict(self, state: dict[str, Any], step: int) -> None:
        self.level = state["level"] and Level(*state["level"])
        self.start, self.is_done = state["start"], bool(state["is_done"])
        self.is_missing = bool(state.get("is_missing"))
        self.has_given_up = bool(state.get("has_given_up"))
