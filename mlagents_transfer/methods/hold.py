"""Hold a transferred skill while RL goes on, whatever the method and the algorithm.

The anchor is a copy of the actor from when it played best. After each RL step the actor moves part of the
way back to it. That pull is strong in two cases, and otherwise dies away so that RL is free:

- The agent has got clearly worse than the anchor.
- It earns the same in every trajectory. Its critic then has nothing to go by, and RL only drifts.

All scores come from the new scene, so changed rewards or physics do not mislead it.
"""

from collections import deque
from typing import Any

import numpy as np
from mlagents.trainers.buffer import BufferKey
from mlagents_envs.logging_util import get_logger
from torch import Tensor

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.methods.score import Score, Tally, pooled

logger = get_logger(__name__)

PULL = "Transfer/Hold"
_RELEASE = 0.5  # a factor on the pull, after each score that gives no reason for it
_MAX_SLOWING = 7
_NO_PULL = 1e-3
_MIN_STEPS = 1000
_RECENT_SCORES = 3
_ANCHOR_SCORES = 6
_SURE = 3.0  # standard errors
# As shares of a score
_TOLERATED_DROP = 0.05
_NO_SPREAD = 2e-3


class Hold:
    def __init__(self, learner: Learner) -> None:
        self._learner, self._weights = learner, learner.actor_weights()
        self._anchor: dict[str, Tensor] = {}
        self._set_anchor()
        self.strength = 0.0  # the share of the way back, after each gradient step
        self._losses = 0  # how often the skill has slipped. Each makes the release slower.
        self._longest = 1  # trajectory
        self.forget_scores()

    def forget_scores(self) -> None:
        """For a new lesson."""
        settings = self._learner.trainer_settings
        self._tally, self._all_signals = Tally(settings), Tally(settings)
        self._recent: deque[Score] = deque(maxlen=_RECENT_SCORES)
        self._anchor_scores: deque[Score] = deque(maxlen=_ANCHOR_SCORES)

    def take_in(self, rollouts: Rollouts) -> None:
        batch = rollouts.trajectories
        earned = batch.sums(np.asarray(rollouts.steps[BufferKey.ENVIRONMENT_REWARDS]))
        self._tally.extend(earned, batch.lengths, rollouts.ended)
        self._all_signals.extend(
            batch.sums(np.sum([*rollouts.rewards.values()], axis=0)), batch.lengths, rollouts.ended
        )
        # Failures arrive first, so a score waits until every agent could have had its say.
        self._longest = max(self._longest, int(batch.lengths.max()))
        if self._tally.has(max(_MIN_STEPS, self._longest * self._learner.policy.agents)):
            whole = self._all_signals.take()
            self.judge(self._tally.take(), is_flat=whole.error <= _NO_SPREAD * abs(whole.value))
            self._learner.monitor.record({PULL: self.strength})

    def judge(self, score: Score, is_flat: bool) -> None:
        was_flat = all(earlier.error <= _NO_SPREAD * abs(earlier.value) for earlier in self._anchor_scores)
        if self.strength == 1 or not self._anchor_scores:  # the actor has played as the anchor would
            self._anchor_scores.append(score)
        self._recent.append(score)
        anchor, recent = pooled(self._anchor_scores), pooled(self._recent)
        tie = _NO_SPREAD * abs(anchor.value)
        if is_flat and score.value >= anchor.value - tie:
            if score.value > anchor.value + tie:
                self._set_anchor()
                self._anchor_scores = deque([score], maxlen=_ANCHOR_SCORES)
            self.strength = 1.0
        elif _has_lost(score, anchor) or _has_lost(recent, anchor):
            if self.strength < 1:
                step = self._learner.policy.get_current_step()
                logger.info(f"{self._learner.behavior} got worse by step {step:,}, and returns to its best.")
            self._losses = min(self._losses + (self.strength < 1), _MAX_SLOWING)
            self.strength = 1.0
            self._recent.clear()
        else:
            if len(self._recent) == _RECENT_SCORES and recent.value > anchor.value:
                self._set_anchor()
                self._anchor_scores = deque(self._recent, maxlen=_ANCHOR_SCORES)
            release = _RELEASE ** (1 / (1 + self._losses))
            is_surpassed = was_flat and score.value > anchor.value + tie  # a first rare reward, perhaps
            self.strength = self.strength * release if self.strength > _NO_PULL and not is_surpassed else 0.0
        if self.strength == 1:
            self.pull()

    def _set_anchor(self) -> None:
        self._anchor = {name: weight.clone() for name, weight in self._weights.items()}

    def pull(self) -> None:
        if self.strength:
            for name, weight in self._weights.items():
                weight.lerp_(self._anchor[name], self.strength)

    def keep_teaching(self) -> None:
        """After a teacher's steps. While all of RL's are undone, these improve the anchor itself."""
        if self.strength == 1:
            self._set_anchor()

    def state_dict(self) -> dict[str, Any]:
        scores = [tuple(score) for score in self._anchor_scores]
        return {"anchor": self._anchor, "scores": scores, "strength": self.strength, "losses": self._losses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A resumed run may train other parts than before."""
        for name, weight in self._anchor.items():
            weight.copy_(state["anchor"].get(name, weight))
        self._anchor_scores.extend(Score(*map(float, score)) for score in state["scores"])
        self.strength, self._losses = float(state["strength"]), int(state["losses"])


def _has_lost(score: Score, anchor: Score) -> bool:
    return anchor.beats(score, _SURE) and anchor.value - score.value > _TOLERATED_DROP * abs(anchor.value)
