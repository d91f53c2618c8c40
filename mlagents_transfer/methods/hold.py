"""Hold a transferred skill while RL goes on, whatever the method and the algorithm.

The anchor is a copy of the actor from when it played best. After each RL step the actor moves part of the
way back to it. That pull is strong in two cases, and otherwise dies away so that RL is free:

- The agent has got clearly worse than the anchor.
- It does well, and the same in every trajectory. Its critic then has nothing to go by, and RL only drifts.

All scores come from the new scene, so changed rewards or physics do not mislead it.
"""

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np
from mlagents.trainers.buffer import BufferKey
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.methods.score import Score, Tally, pooled

logger = get_logger(__name__)

PULL = "Transfer/Hold"
_RELEASE = 0.5  # a factor on the pull, after each score that gives no reason for it
_MAX_SLOWING = 7
_MAX_PATIENCE = 64
_SCORES_OF_PROOF = 24  # that a source's own policy is flawless in this scene too
_NO_PULL = 1e-3
_MIN_STEPS = 1000
_RECENT_SCORES = 3
_ANCHOR_SCORES = 6
_SURE = 3.0  # standard errors
# As shares of a score
_TOLERATED_DROP = 0.05
_NO_SPREAD = 2e-3


class Hold:
    def __init__(self, learner: Learner, as_source: Tally | None = None) -> None:
        """`as_source` has all signals of the steps so far, if the agent took them as its source would."""
        self._learner, self._weights = learner, learner.actor_weights()
        self.strength = 0.0  # the share of the way back, after each gradient step
        self._losses = 0  # how often the skill has slipped. Each makes the release slower.
        self._flat_scores = 0  # in a row
        self._patience = 0  # how many it takes. It doubles whenever a held agent proves not to be flawless.
        self._unproven = _SCORES_OF_PROOF if as_source else 0  # flat scores that it has yet to show
        self._longest = 1  # trajectory
        self._all_signals = as_source or Tally(learner.trainer_settings)
        self._start_scores()

    def forget_scores(self) -> None:
        """For a new lesson."""
        self._all_signals = Tally(self._learner.trainer_settings)
        self._start_scores()

    def _start_scores(self) -> None:
        self._tally = Tally(self._learner.trainer_settings)
        self._recent: deque[Score] = deque(maxlen=_RECENT_SCORES)
        self._first: Score | None = None
        self._set_anchor([])

    def take_in(self, rollouts: Rollouts, is_missing: bool) -> None:
        """`is_missing` says that the run has found the source's skill not to have arrived."""
        batch = rollouts.trajectories
        earned = batch.sums(np.asarray(rollouts.steps[BufferKey.ENVIRONMENT_REWARDS]))
        self._tally.extend(earned, batch.lengths, rollouts.ended)
        add_all_signals(self._all_signals, rollouts)
        # Failures arrive first, so a score waits until every agent could have had its say.
        self._longest = max(self._longest, int(batch.lengths.max()))
        if self._tally.has(max(_MIN_STEPS, self._longest * self._learner.policy.agents)):
            score, whole = self._tally.take(), self._all_signals.take()
            self._first = self._first or score
            # An agent that never earns is as steady as one that never fails, but it must go on exploring.
            is_good = (score.value > 0 and not is_missing) or score.beats(self._first)
            if not is_good:
                self._unproven = 0
            self.judge(score, is_flat=is_good and whole.error <= _NO_SPREAD * abs(whole.value))
            self._learner.monitor.record({PULL: self.strength})

    def judge(self, score: Score, is_flat: bool) -> None:
        was_flat = all(earlier.error <= _NO_SPREAD * abs(earlier.value) for earlier in self._anchor_scores)
        if self.strength == 1 and self._flat_scores and not is_flat:
            self._patience = min(max(2 * self._patience, 1), _MAX_PATIENCE)
        if is_flat:
            self._unproven = max(self._unproven - 1, 0)
        else:  # The sooner a source fails, the more often it will, and the more there is to learn.
            self._patience, self._unproven = max(self._patience, self._unproven), 0
        if self.strength == 1 or not self._anchor_scores:  # the actor has played as the anchor would
            self._anchor_scores.append(score)
        self._recent.append(score)
        anchor, recent = pooled(self._anchor_scores), pooled(self._recent)
        gain, tie = score.value - anchor.value, _NO_SPREAD * abs(anchor.value)
        self._flat_scores = self._flat_scores + 1 if is_flat and gain >= -tie else 0
        if self._flat_scores:
            if gain > tie or self._flat_scores <= self._patience:
                self._set_anchor([score])
            self.strength = 1.0 if self._flat_scores >= self._patience else self._released()
        elif _has_lost(score, anchor) or _has_lost(recent, anchor):
            self._return_to_anchor()
        else:
            if len(self._recent) == _RECENT_SCORES and recent.value > anchor.value:
                self._set_anchor(self._recent)
            # A first rare reward must be learned from at once.
            self.strength = 0.0 if was_flat and gain > tie else self._released()
        if self.strength == 1:
            self.pull()

    def _released(self) -> float:
        return self.strength * _RELEASE ** (1 / (1 + self._losses)) if self.strength > _NO_PULL else 0.0

    def _return_to_anchor(self) -> None:
        if self.strength < 1:
            step = self._learner.policy.get_current_step()
            logger.info(f"{self._learner.behavior} got worse by step {step:,}, and returns to its best.")
            self._losses = min(self._losses + 1, _MAX_SLOWING)
        self.strength, self._patience = 1.0, 0
        self._recent.clear()

    def _set_anchor(self, scores: Iterable[Score]) -> None:
        self._anchor_scores: deque[Score] = deque(scores, maxlen=_ANCHOR_SCORES)
        self._anchor = {name: weight.clone() for name, weight in self._weights.items()}

    def pull(self) -> None:
        if self.strength:
            for name, weight in self._weights.items():
                weight.lerp_(self._anchor[name], self.strength)

    def keep_teaching(self) -> None:
        """After a teacher's steps. While all of RL's are undone, these improve the anchor itself."""
        if self.strength == 1:
            self._set_anchor(self._anchor_scores)

    def state_dict(self) -> dict[str, Any]:
        scores = [tuple(score) for score in self._anchor_scores]
        counts = (self._losses, self._flat_scores, self._patience)
        state = {"anchor": self._anchor, "scores": scores, "first": self._first and tuple(self._first)}
        return state | {"strength": self.strength, "counts": counts, "unproven": self._unproven}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A resumed run may train other parts than before."""
        for name, weight in self._anchor.items():
            weight.copy_(state["anchor"].get(name, weight))
        self._anchor_scores.extend(Score(*map(float, score)) for score in state["scores"])
        self._first = state["first"] and Score(*map(float, state["first"]))
        self.strength = float(state["strength"])
        self._losses, self._flat_scores, self._patience = map(int, state["counts"])
        self._unproven = int(state.get("unproven", 0))


def add_all_signals(tally: Tally, rollouts: Rollouts) -> None:
    batch = rollouts.trajectories
    tally.extend(batch.sums(np.sum([*rollouts.rewards.values()], axis=0)), batch.lengths, rollouts.ended)


def _has_lost(score: Score, anchor: Score) -> bool:
    return anchor.beats(score, _SURE) and anchor.value - score.value > _TOLERATED_DROP * abs(anchor.value)
