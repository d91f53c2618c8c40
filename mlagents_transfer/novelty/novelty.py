"""A reward for playing unlike a pool, whose multiplier holds the mean novelty at a target."""

import math
from typing import Any

import numpy as np
from mlagents.trainers.buffer import BufferKey
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.logging_util import get_logger

from mlagents_transfer.algorithms.experience import NOVELTY, as_buffer, to_tensor
from mlagents_transfer.algorithms.learner import Learner
from mlagents_transfer.algorithms.rollout import Rollouts
from mlagents_transfer.config.settings import SELF
from mlagents_transfer.novelty.distance import step_novelty
from mlagents_transfer.novelty.members import LiveActor
from mlagents_transfer.novelty.pool import Pool

logger = get_logger(__name__)

_FIRST_MULTIPLIER = 0.5
_MIN_MULTIPLIER = 0.25  # aimless play is novel too, and must not make the agent forget what was asked
_RATE = 0.2  # of the multiplier's logarithm, in each period at the largest error
_MIN_REWARD_SIZE = 1e-4  # where the scene has given none yet
_MET_SHARE = 0.7  # of the target
_PERIODS_BEFORE_RESET = 3
_SCALE_PERIODS = 20  # over which the size of the scene's rewards is averaged


class Novelty:
    """A period is about one update of PPO's. SAC's many small updates each do their share of one."""

    def __init__(self, learner: Learner, pool: Pool, is_transfer: bool) -> None:
        self._periods_to_reset = _PERIODS_BEFORE_RESET if is_transfer and _may_reset(learner) else math.inf
        self._learner, self.pool, self._keys = learner, pool, learner.hyperparameters.novelty
        self._own = LiveActor(learner.policy.actor, learner.policy.sensors)
        self._period = learner.warm_up_steps / 2
        self.multiplier, self.mean = min(_FIRST_MULTIPLIER, self._keys.max_multiplier), 0.0
        self._reward_size, self._steps = 0.0, 0
        self._new_novelty = self._new_rewards = 0.0
        self._new_steps = 0

    @property
    def is_met(self) -> bool:
        return self.mean >= _MET_SHARE * self._keys.target

    def marked(self, rollouts: Rollouts) -> Rollouts:
        """With each step's novelty, against the member that its trajectory is most like."""
        batch, steps = rollouts.trajectories, rollouts.steps
        novelty = np.zeros(steps.num_experiences, np.float32)
        if members := self.pool.members():
            sent = self._learner.policy.actor.action_model.to_env(
                to_tensor(steps[BufferKey.CONTINUOUS_ACTION])
            )
            taken = ActionTuple(sent.cpu().numpy(), np.asarray(steps[BufferKey.DISCRETE_ACTION]))
            own = self._own.samples(rollouts)
            each = np.array([step_novelty(taken, own, member.samples(rollouts)) for member in members])
            nearest = np.repeat(batch.sums(each).argmin(0), batch.lengths)
            novelty[:] = each[nearest, np.arange(len(novelty))]
            self._new_novelty += float(novelty.sum())
            self._new_rewards += float(np.abs(next(iter(rollouts.rewards.values()))).sum())
            self._new_steps += len(novelty)
        return rollouts._replace(steps=as_buffer(dict(steps.items()) | {NOVELTY: novelty}))

    def adapt(self, is_free: bool) -> None:
        """After an update. The multiplier waits while a transfer does not leave the actor free."""
        if not (steps := self._new_steps):
            return
        share = min(steps / self._period, 1)
        self._steps += steps
        self.mean += max(share, steps / self._steps) * (self._new_novelty / steps - self.mean)
        recency = max(share / _SCALE_PERIODS, steps / self._steps)
        self._reward_size += recency * (self._new_rewards / steps - self._reward_size)
        self._new_novelty, self._new_rewards, self._new_steps = 0.0, 0.0, 0
        if is_free:
            error = max(min(1 - self.mean / self._keys.target, 1), -1)
            wanted = self.multiplier * math.exp(_RATE * share * error)
            self.multiplier = min(max(wanted, _MIN_MULTIPLIER), self._keys.max_multiplier)
            self._count_down(share)
        for member in self.pool.members():
            member.follow(steps)
        self._tell_learner()

    def _count_down(self, periods: float) -> None:
        """A trained policy is too sure of itself to try another way, whatever the reward."""
        self._periods_to_reset -= periods
        if self._periods_to_reset > 0:
            return
        self._periods_to_reset = math.inf
        if not self.is_met:
            logger.info(
                f"{self._learner.behavior} still plays as its pool does, so its last layers are reset. "
                "Its return will fall, and then recover as it finds another way."
            )
            self._learner.loosen(inputs_kept=1, outputs_kept=0)  # any trace of its old choice would win again

    def _tell_learner(self) -> None:
        """Less its mean, the reward gives no reason to end an episode sooner or later."""
        self._learner.novelty_weight = self.multiplier * max(self._reward_size, _MIN_REWARD_SIZE)
        self._learner.novelty_mean = self.mean

    def stats(self) -> dict[str, float]:
        return {
            "Novelty/Target": self._keys.target,
            "Novelty/Mean": self.mean,
            "Novelty/Multiplier": self.multiplier,
        }

    def conclude(self, is_worse: bool) -> None:
        """`is_worse` says that even its best novel model is clearly below its source."""
        behavior, target = self._learner.behavior, self._keys.target
        text = f"{behavior} ends at a novelty of {self.mean:.2f}; the target is {target:g}."
        if not self.is_met:
            logger.warning(f"{text} It plays much as its pool does. Train longer, or try another seed.")
        elif is_worse:
            logger.warning(f"{text} It plays worse than its source. Train longer, or lower the target.")
        else:
            logger.info(text)

    def state_dict(self) -> dict[str, Any]:
        figures = (self.multiplier, self.mean, self._reward_size, self._periods_to_reset)
        return {"figures": figures, "steps": self._steps, "pool": self.pool.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        multiplier, self.mean, self._reward_size, periods = map(float, state["figures"])
        self._periods_to_reset = periods if _may_reset(self._learner) else math.inf
        self.multiplier, self._steps = min(multiplier, self._keys.max_multiplier), int(state["steps"])
        self._tell_learner()


def _may_reset(learner: Learner) -> bool:
    """Its own delayed copy is always much like it."""
    keys = learner.hyperparameters.novelty
    return keys.may_reset and SELF not in keys.pool
